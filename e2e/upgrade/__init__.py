"""From the first release to the current build, and back while that is possible."""

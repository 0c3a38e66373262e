"""Checks the direction of the dependencies between crates."""

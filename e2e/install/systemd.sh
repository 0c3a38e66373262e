#!/bin/bash
# A test runs it as a user's service manager, in namespaces of its own.
set -euo pipefail
. "$(dirname "$0")/common.sh"

install_debian systemd

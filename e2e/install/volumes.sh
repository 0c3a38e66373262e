#!/bin/bash
# What it takes to make a small file system, mount it and freeze it.
set -euo pipefail
. "$(dirname "$0")/common.sh"

install_debian e2fsprogs mount util-linux

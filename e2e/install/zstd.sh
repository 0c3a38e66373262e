#!/bin/bash
# It opens backups as any reader of the store could.
set -euo pipefail
. "$(dirname "$0")/common.sh"

hash zstd 2>/dev/null || install_debian zstd

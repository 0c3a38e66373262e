#!/bin/bash
# ClickHouse as a library. Its data frames, and so pandas and Arrow, are not needed.
set -euo pipefail
. "$(dirname "$0")/common.sh"

home=$QUORATE_TOOLS/chdb
chdb='chdb-core==26.11.1'

create_environment() {
  python3 -m venv "$home"
  "$home/bin/pip" install -q --no-deps --no-compile "$chdb"
}

install_once "$home" "$chdb" create_environment

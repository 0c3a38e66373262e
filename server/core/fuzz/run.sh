#!/bin/bash
# Usage: run.sh SECONDS [TARGET...]
# Fuzzes each target, or all of them, for that long. A finding is saved under artifacts, beside this script.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=../../../e2e/install/common.sh
. ../../../e2e/install/common.sh

seconds=$1
shift
if ! command -v cargo-fuzz >/dev/null; then
  tool=$QUORATE_TOOLS/cargo-fuzz
  install_once "$tool" cargo-fuzz cargo install --debug --locked --root "$tool" cargo-fuzz
  PATH=$tool/bin:$PATH
fi

targets=("$@")
[ $# -gt 0 ] || mapfile -t targets < <(cargo fuzz list --fuzz-dir .)

# The server has no unsafe code for a sanitizer to check, and without one the stable toolchain will do.
# The path is absolute because one target changes its working directory.
for target in "${targets[@]}"; do
  cargo fuzz run --fuzz-dir "$PWD" --sanitizer none "$target" \
    -- -max_total_time="$seconds" -timeout=20 -len_control=0 -max_len=512
done

#!/bin/bash
# The release that supports only feature level 1, built from git history: quorate and
# quorate-operator, both static so that an image can hold them, and its charts/.
set -euo pipefail
. "$(dirname "$0")/common.sh"

commit=c287ee30e783ed881bd5c05ab8be1af0cf4e3f0f
repository=$(realpath "$(dirname "$0")/../..")
home=$QUORATE_TOOLS/first-release

build_release() {
  # A shallow clone lacks it.
  git -C "$repository" cat-file -e "$commit^{commit}" 2>/dev/null ||
    git -C "$repository" fetch --quiet --depth 1 origin "$commit" ||
    fail "neither this clone nor its origin has commit $commit; use a full clone"
  mkdir -p "$home/source"
  git -C "$repository" archive "$commit" | tar -xm -C "$home/source"

  # Cargo keeps apart whatever it compiles through a workspace wrapper. So this build can share the
  # workspace's compiled dependencies, and neither takes nor overwrites the workspace's own crates.
  cat >"$home/rustc-static" <<'END'
#!/bin/sh
exec "$@" ${CARGO_BIN_NAME:+-C target-feature=+crt-static -C strip=symbols}
END
  chmod +x "$home/rustc-static"
  CARGO_BUILD_BUILD_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$repository/target}") \
    CARGO_INCREMENTAL=0 RUSTC_WORKSPACE_WRAPPER=$home/rustc-static \
    cargo build --locked --manifest-path "$home/source/Cargo.toml" --target-dir "$home/target" \
    --workspace --bin quorate --bin quorate-operator

  cp "$home"/target/debug/{quorate,quorate-operator} "$home"
  mv "$home/source/charts" "$home"
  rm -r "$home"/{source,target,rustc-static}
}

install_once "$home" "$commit" build_release

#!/bin/bash
# The image localhost/apache-zookeeper:dev as image.tar: Apache ZooKeeper 3.9.5's jars, a Java
# runtime cut from this machine's, and busybox.
set -euo pipefail
. "$(dirname "$0")/common.sh"

"$(dirname "$0")/apache.sh"
install_debian busybox-static buildah

home=$QUORATE_TOOLS/apache-image
image=localhost/apache-zookeeper:dev
modules=java.logging,java.management,java.naming,java.security.jgss,java.security.sasl,java.xml
modules+=,jdk.crypto.ec,jdk.security.auth,jdk.unsupported

build_image() {
  local root=$home/context/root
  local buildah=(buildah --root "$home/store" --runroot "$home/run" --storage-driver vfs)
  mkdir -p "$root"/{bin,tmp}
  jlink --add-modules "$modules" --no-header-files --no-man-pages --output "$root/java"
  ldd "$root"/java/bin/java "$root"/java/lib/server/libjvm.so "$root"/java/lib/*.so 2>/dev/null |
    grep -oE '\s/(usr/)?lib[^ ]+' | sort -u | xargs cp --dereference --parents -t "$root"
  cp -r "$QUORATE_TOOLS/apache/jars" "$root"
  cp "$(command -v busybox)" "$root/bin"
  for program in sh cat grep nc sleep; do ln -s busybox "$root/bin/$program"; done
  printf 'FROM scratch\nCOPY root /\nENV PATH=/bin:/java/bin\nUSER 1000:1000\n' >"$home/context/Dockerfile"
  "${buildah[@]}" bud -q --isolation chroot -t "$image" "$home/context" >/dev/null
  "${buildah[@]}" push -q "$image" "docker-archive:$home/image.tar:$image"
  rm -rf "$home"/{context,store,run}
}

install_once "$home" "$modules $(cat "$QUORATE_TOOLS/apache/.installed")" build_image

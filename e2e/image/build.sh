#!/bin/bash
# Usage: build.sh ARCHIVE [DIRECTORY [TAG]]
# Builds the Dockerfile into localhost/quorate:TAG, by default dev, and saves it as ARCHIVE. The
# binaries come from DIRECTORY if it is given, and are compiled from source if not.
set -euo pipefail
root=$(dirname "$0")/../..
image=localhost/quorate:${3:-dev} archive=$1
options=(--tag "$image")

if [ $# -gt 1 ]; then
  # A context is copied whole, and cargo's directory holds gigabytes.
  binaries=$(mktemp -d)
  trap 'rm -rf "$binaries"' EXIT
  install -m 755 "$2/quorate" "$2/quorate-operator" "$binaries"
  for roots in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt; do
    [ ! -f "$roots" ] || break
  done
  install -m 644 "$roots" "$binaries/ca-certificates.crt"
  options+=(--build-context "build=$binaries")
fi

mkdir -p "$(dirname "$archive")"
rm -f "$archive"
if docker info >/dev/null 2>&1; then
  docker build "${options[@]}" "$root"
  docker save --output "$archive" "$image"
elif command -v buildah >/dev/null; then
  buildah bud "${options[@]}" "$root"
  buildah push --quiet "$image" "docker-archive:$archive:$image"
else
  echo "building the image needs a running Docker engine, or buildah" >&2
  exit 1
fi
echo "$image is saved as $archive"

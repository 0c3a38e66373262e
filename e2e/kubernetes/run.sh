#!/bin/bash
# Usage: run.sh MARKER_EXPRESSION [KUBECONFIG]
# Runs the scenarios on the given cluster, or else on a local one that lasts for this run.
set -euo pipefail
here=$(dirname "$0")
selected=$1
control=$here/cluster/control
# Scenarios mostly wait, so several run side by side, each in a namespace of its own.
side_by_side=(pytest "$here" --numprocesses 4 --maxschedchunk 1
  -m "($selected) and not (alone or one_node)")

if [ $# -gt 1 ]; then
  QUORATE_KUBECONFIG=$(realpath -e "$2")
  export QUORATE_KUBECONFIG
  pytest "$here" -m "($selected) and (alone or one_node)"
  exec "${side_by_side[@]}"
fi

# No route leads out of the local cluster, so its scenarios cannot install what they use.
for tool in apache apache-image first-release kerberos lua minio prometheus; do
  "$here/../install/$tool.sh"
done

start_cluster() {
  "$control" up "$1"
  "$control" load "${QUORATE_IMAGE_ARCHIVE:-$here/../../target/quorate-image.tar}"
}
trap '"$control" down' EXIT

start_cluster 1
"$control" run pytest "$here" -m "($selected) and one_node"
start_cluster 4
"$control" run "${side_by_side[@]}"
"$control" run pytest "$here" -m "($selected) and alone"

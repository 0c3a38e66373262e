#!/bin/bash
# Runs one box in its own cgroups and namespaces. Started by start_box.
set -euo pipefail
. "$(dirname "$0")/common.sh"
box=$1 own=$STATE/$1

enter_box() {
  local cgroup directory setting
  while read -r cgroup; do
    mkdir -p "$cgroup/$box"
    if [ -f "$cgroup/cpuset.cpus" ]; then # a new cpuset is empty, and accepts no task
      for directory in "$cgroup" "$cgroup/$box"; do
        for setting in cpus mems; do
          cat "$directory/../cpuset.$setting" >"$directory/cpuset.$setting"
        done
      done
    fi
    echo $$ >"$cgroup/$box/cgroup.procs"
  done <"$STATE/cgroups"
  exec nsenter --net="/run/netns/$PREFIX-$box" \
    unshare --mount --uts --ipc --cgroup --pid --fork bash "$0" "$box"
}

# keep_running PROGRAM ARGUMENT...
keep_running() {
  while :; do
    "$@" >>"$own/$1.log" 2>&1 || true
    sleep 1
  done &
}

await_api_server() {
  wait_for 300 "the API server" kubectl --kubeconfig "$STATE/admin.conf" get --raw /readyz
}

run_control_plane() {
  local pki=$STATE/pki
  # The cluster is thrown away, and its syncs would only compete with those of the members.
  mkdir /run/etcd
  keep_running etcd --data-dir /run/etcd --logger zap --listen-peer-urls http://127.0.0.1:2380 \
    --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
  # With this etcd, SizeBasedListCostEstimate only floods the log. Scenarios inject sidecars with
  # a MutatingAdmissionPolicy.
  keep_running kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$LAN.1" \
    --service-cluster-ip-range "$SERVICES.0.0/16" --client-ca-file "$pki/ca.crt" \
    --tls-cert-file "$pki/api.crt" --tls-private-key-file "$pki/api.key" \
    --token-auth-file "$pki/tokens.csv" --authorization-mode Node,RBAC --allow-privileged \
    --enable-admission-plugins NodeRestriction,OwnerReferencesPermissionEnforcement \
    --service-account-issuer https://kubernetes.default.svc.cluster.local \
    --service-account-key-file "$pki/sa.key" --service-account-signing-key-file "$pki/sa.key" \
    --kubelet-client-certificate "$pki/api.crt" --kubelet-client-key "$pki/api.key" \
    --kubelet-preferred-address-types InternalIP \
    --feature-gates SizeBasedListCostEstimate=false,MutatingAdmissionPolicy=true \
    --runtime-config admissionregistration.k8s.io/v1beta1=true \
    --audit-policy-file "$HERE/audit-policy.yaml" --audit-log-path "$own/audit.log"
  await_api_server
  keep_running kube-controller-manager --kubeconfig "$STATE/controllers.conf" --leader-elect=false \
    --secure-port 0 --use-service-account-credentials --root-ca-file "$pki/ca.crt" \
    --service-account-private-key-file "$pki/sa.key" --flex-volume-plugin-dir "$own/flex" \
    --kube-api-qps 200 --kube-api-burst 400 --node-monitor-period 2s --node-monitor-grace-period 25s
  keep_running kube-scheduler --kubeconfig "$STATE/scheduler.conf" --leader-elect=false \
    --secure-port 0
  keep_running coredns -conf "$own/Corefile"
  # The tests run in this network, and reach Services as a process on a node would.
  keep_running kube-proxy --config "$STATE/kube-proxy.yaml" --hostname-override n1
}

isolate_node() {
  local directory controller options setting file
  for directory in var/lib var/log opt; do
    mkdir -p "$own/$directory"
    mount --bind "$own/$directory" "/$directory"
  done
  mount -t sysfs -o ro sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=/ read -r _ _ _ _ controller _; do
    options=${controller/systemd/none,name=systemd}
    mkdir "/sys/fs/cgroup/$controller"
    mount -t cgroup -o "$options" cgroup "/sys/fs/cgroup/$controller"
  done <"$STATE/cgroups"
  # The machine's kernel settings become read-only; net.* belongs to the namespace.
  mount --bind /proc/sys /proc/sys
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,ro /proc/sys
  # The kubelet insists on these. It is shown plain files, and the kernel's values stay.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp -p /run)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
  done
  mount --bind /dev/null /dev/kmsg
  mount --make-rshared / # only within the box: unshare has cut it off from the machine's mounts
}

run_node() {
  local number=${box#n}
  isolate_node
  keep_running containerd --config "$own/containerd.toml"
  wait_for 120 containerd ctr version
  ctr -n k8s.io images import "$INSTALLED/pause/image.tar"
  await_api_server
  keep_running kubelet --config "$STATE/kubelet.yaml" --kubeconfig "$STATE/$box.conf" \
    --node-ip "$LAN.$((10 + number))" \
    --node-labels "topology.kubernetes.io/zone=$(zone_of "$number")"
  keep_running kube-proxy --config "$STATE/kube-proxy.yaml"
}

[ $$ = 1 ] || enter_box

# /proc is still the machine's, so this is our id as seen from outside.
read -r outer_pid _ </proc/self/stat
echo "$outer_pid $(start_time "$outer_pid")" >"$own/pid"
hostname "$box"
mount -t proc proc /proc
mount -t tmpfs tmpfs /run
mount --bind "$STATE/resolv.conf" /etc/resolv.conf
if [ "$box" = cp ]; then run_control_plane; else run_node; fi
wait

#!/bin/bash
# Usage: sandbox.sh node.sh RECORDER OUTPUT-DIR [POD...]
#
# Starts a cluster of one node, with no scheduler or controllers, and runs the
# recorder against it. record.sh calls it, from the top of the repository.
set -euo pipefail
[ -n "${IN_SANDBOX:-}" ] || { echo "${0##*/} runs only under sandbox.sh" >&2; exit 1; }

recorder=$1 output=$2
shift 2
testdata=$PWD/e2e/kubelet/testdata
socket=/run/containerd.sock
node_ip=10.77.1.1
feature_gates=ContainerRestartRules=true
cd "$W"

# A kubelet could run static pods alone, but those have no ConfigMaps, projected
# volumes or restart rules, and no status once they are stopped.
start_api_server() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token" >token
  echo "$token,recorder,1,system:masters" >tokens.csv
  openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=testnode -addext subjectAltName=IP:127.0.0.1 \
    -keyout api.key -out api.crt 2>/dev/null
  cat >kubeconfig <<EOT
apiVersion: v1
kind: Config
clusters: [{name: c, cluster: {server: "https://127.0.0.1:6443", certificate-authority: $W/api.crt}}]
users: [{name: u, user: {token: "$token"}}]
contexts: [{name: x, context: {cluster: c, user: u}}]
current-context: x
EOT
  etcd --data-dir /run/etcd >etcd.log 2>&1 &
  # With no controllers there are no service accounts to admit a pod with.
  # The watch cache needs a newer etcd than some distributions have.
  kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 --advertise-address $node_ip \
    --tls-cert-file api.crt --tls-private-key-file api.key --token-auth-file tokens.csv \
    --service-account-issuer testnode --service-account-key-file api.key --service-account-signing-key-file api.key \
    --service-cluster-ip-range 10.77.2.0/24 --disable-admission-plugins ServiceAccount \
    --watch-cache=false --allow-privileged --feature-gates $feature_gates >api-server.log 2>&1 &
}

start_containerd() {
  mkdir net.d images
  cat >net.d/10-pods.conflist <<EOT
{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "bridge", "bridge": "br0", "isGateway": true,
   "ipam": {"type": "host-local", "subnet": "10.77.0.0/24"}}]}
EOT
  cat >containerd.toml <<EOT
version = 2
root = "$W/containerd"
state = "/run/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[grpc]
address = "$socket"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
# A pod sandbox asks for an oom_score_adj of -998, which needs CAP_SYS_RESOURCE.
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$W/net.d"}
EOT
  # Containers would inherit the signals that the sandbox's init blocks.
  env --default-signal containerd -c containerd.toml >containerd.log 2>&1 &
  "$recorder" -write-images images
  for _ in $(seq 300); do [ -S $socket ] || sleep .1; done
  for archive in images/*.tar; do ctr -a $socket -n k8s.io images import "$archive" >/dev/null; done
}

# The kubelet insists on these values, and would set them for the whole machine.
# It is shown private copies that have them, and protectKernelDefaults forbids it to write.
cover_sysctls() {
  local setting copy
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    copy=$(mktemp)
    echo "${setting#*=}" >"$copy"
    mount --bind "$copy" "/proc/sys/${setting%=*}"
  done
}

start_kubelet() {
  cat >kubelet.yaml <<EOT
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$socket
enableServer: false
protectKernelDefaults: true
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
makeIPTablesUtilChains: false
volumePluginDir: $W/plugins
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
localStorageCapacityIsolation: false
EOT
  # Removing a container's earlier run would also remove the lastState of its status.
  kubelet --config kubelet.yaml --kubeconfig kubeconfig --root-dir "$W/kubelet" --cert-dir "$W/pki" \
    --node-ip $node_ip --feature-gates $feature_gates --maximum-dead-containers-per-container 9 >kubelet.log 2>&1 &
}

sh "$testdata/host.sh"
ip addr add $node_ip/32 dev lo
start_api_server
start_containerd
cover_sysctls
start_kubelet
"$recorder" -certificate api.crt -token token -pods "$testdata/pods" -output "$output" \
  -versions "kubelet $(kubelet --version | cut -d' ' -f2), containerd $(containerd --version | cut -d' ' -f3)" "$@" || {
  tail -n 10 api-server.log kubelet.log | cut -c-300 >&2
  exit 1
}

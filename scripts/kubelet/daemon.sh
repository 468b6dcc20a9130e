#!/bin/bash
# Usage: daemon.sh containerd [MORE-CONFIG] | api-server [FLAG...] | kubelet [FLAG...]
#
# Runs one daemon of a one-node cluster, in the foreground, under sandbox.sh.
# Its files go in $W. The kubelet runs the static pods in $W/pods, and serves
# their status on 127.0.0.1:10255; give it --kubeconfig kubeconfig to join the
# API server, which admits the token in $W/token and is certified by $W/api.crt.
# In a virtual machine, OWN_MACHINE=true adds pods' cgroups and negative OOM scores.
set -euo pipefail
[ -n "${IN_SANDBOX:-}" ] || { echo "${0##*/} runs only under sandbox.sh" >&2; exit 1; }

socket=/run/containerd/containerd.sock
node_ip=10.77.1.1
feature_gates=ContainerRestartRules=true
own_machine=${OWN_MACHINE:-false}
cd "$W"
ip addr replace $node_ip/32 dev lo

run_api_server() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token" >token
  echo "$token,tester,1,system:masters" >tokens.csv
  # A virtual machine reaches this one's loopback at 10.0.2.2.
  openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=testnode -addext subjectAltName=IP:127.0.0.1,IP:10.0.2.2 \
    -keyout api.key -out api.crt 2>/dev/null
  cat >kubeconfig.new <<EOT
apiVersion: v1
kind: Config
clusters: [{name: c, cluster: {server: "https://127.0.0.1:6443", certificate-authority: $W/api.crt}}]
users: [{name: u, user: {token: "$token"}}]
contexts: [{name: x, context: {cluster: c, user: u}}]
current-context: x
EOT
  # Callers wait for this file.
  mv kubeconfig.new kubeconfig
  etcd --data-dir /run/etcd >etcd.log 2>&1 &
  # With no controllers there are no service accounts to admit a pod with.
  # The watch cache needs a newer etcd than some distributions have.
  exec kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 --advertise-address $node_ip \
    --tls-cert-file api.crt --tls-private-key-file api.key --token-auth-file tokens.csv \
    --service-account-issuer testnode --service-account-key-file api.key --service-account-signing-key-file api.key \
    --service-cluster-ip-range 10.77.2.0/24 --disable-admission-plugins ServiceAccount \
    --watch-cache=false --allow-privileged --feature-gates $feature_gates "$@"
}

run_containerd() {
  mkdir -p net.d
  cat >net.d/10-pods.conflist <<EOT
{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "bridge", "bridge": "br0", "isGateway": true,
   "ipam": {"type": "host-local", "subnet": "10.77.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}},
  {"type": "portmap", "capabilities": {"portMappings": true}}]}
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
restrict_oom_score_adj = $($own_machine && echo false || echo true)
disable_apparmor = true
disable_hugetlb_controller = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$W/net.d"}
${1:-}
EOT
  # A shell's background job ignores INT and QUIT, and containers would inherit that.
  exec env --default-signal containerd -c containerd.toml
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

run_kubelet() {
  cover_sysctls
  mkdir -p pods
  cat >kubelet.yaml <<EOT
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$socket
staticPodPath: $W/pods
address: 127.0.0.1
readOnlyPort: 10255
authentication: {anonymous: {enabled: false}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
protectKernelDefaults: true
cgroupDriver: cgroupfs
cgroupsPerQOS: $own_machine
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
  exec kubelet --config kubelet.yaml --root-dir "$W/kubelet" --cert-dir "$W/pki" --node-ip $node_ip \
    --feature-gates $feature_gates --maximum-dead-containers-per-container 9 "$@"
}

case ${1:-} in
api-server | containerd | kubelet) "run_${1//-/_}" "${@:2}" ;;
*) echo "usage: ${0##*/} containerd [MORE-CONFIG] | api-server [FLAG...] | kubelet [FLAG...]" >&2; exit 2 ;;
esac

#!/bin/bash
# Usage: sandbox.sh node.sh WORK-DIR OUTPUT-DIR POD...
#
# Starts a cluster of one node, with no scheduler or controllers, and runs the
# recorder against it. WORK-DIR has the recorder and the images. record.sh calls
# it from the top of the repository. So does machine.sh, with OWN_MACHINE=true and
# the files of an API server that runs outside the machine already in $W.
# $MORE_CONFIG is added to containerd's configuration.
set -euo pipefail
[ -n "${IN_SANDBOX:-}" ] || { echo "${0##*/} runs only under sandbox.sh" >&2; exit 1; }

work=$1 output=$2
shift 2
testdata=$PWD/e2e/kubelet/testdata
daemon=$PWD/scripts/kubelet/daemon.sh
cd "$W"

await() { for _ in $(seq 300); do [ -e "$1" ] || sleep 1; done; }

sh "$testdata/host.sh"
"$daemon" containerd "${MORE_CONFIG:-}" >containerd.log 2>&1 &
await /run/containerd/containerd.sock
for archive in "$work"/images/*.tar; do ctr -n k8s.io images import "$archive" >/dev/null; done
if ${OWN_MACHINE:-false}; then
  node=(-server https://10.0.2.2:6443 -at-once 3)
else
  "$daemon" api-server >api-server.log 2>&1 &
  await kubeconfig
  node=(-server https://127.0.0.1:6443)
fi
"$daemon" kubelet --kubeconfig kubeconfig >kubelet.log 2>&1 &
cgroups=v1
[ ! -e /sys/fs/cgroup/cgroup.controllers ] || cgroups=v2
"$work/record" "${node[@]}" -certificate api.crt -token token \
  -pods "$testdata/pods" -output "$output" -versions "$VERSIONS, cgroup $cgroups" "$@" || {
  tail -n 10 ./*.log | cut -c-300 >&2
  exit 1
}

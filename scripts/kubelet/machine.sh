#!/bin/bash
# Usage: sandbox.sh machine.sh WORK-DIR OUTPUT-DIR POD...
#
# Runs node.sh in an emulated machine, which has cgroup v2 and is the kubelet's
# own. The API server stays in the sandbox, because it is slow to emulate.
# record.sh calls this script from the top of the repository.
set -euo pipefail
[ -n "${IN_SANDBOX:-}" ] || { echo "${0##*/} runs only under sandbox.sh" >&2; exit 1; }
work=$1 output=$2
shift 2
tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT

# Each program keeps its path, by which it finds its libraries.
mkdir "$tree/system" "$tree/work"
programs=$(type -P env ip mount ctr containerd containerd-shim-runc-v2 runc kubelet)
for program in /bin/bash $programs /usr/lib/cni/{bridge,host-local,loopback,portmap}; do
  # shellcheck disable=SC2046
  cp -L --parents "$program" $(ldd "$program" 2>/dev/null | grep -o '/[^ ]*') "$tree/system"
done
cp -r "$work/record" "$work/images" "$tree/work"
cp -r --parents scripts/kubelet e2e/kubelet/testdata "$tree"

scripts/kubelet/daemon.sh api-server >"$W/api-server.log" 2>&1 &
until [ -e "$W/kubeconfig" ]; do sleep 1; done
mkdir "$tree/scratch"
cp "$W/api.crt" "$W/token" "$tree/scratch"
sed "s,127.0.0.1,10.0.2.2,; s,$W,/files/scratch," "$W/kubeconfig" >"$tree/scratch/kubeconfig"

# The machine's clock counts instructions, so that emulation does not use up a probe's timeout.
export VM_FLAGS='-icount shift=0 -netdev user,id=api,ipv6=off -device virtio-net-pci,netdev=api,romfile='
# The drivers of tun, loop and fuse are loaded so that only a device rule can keep a pod from opening those.
# The daemons leave the root cgroup, where they would take the kernel to have no swap accounting.
export VM_MODULES='veth bridge virtio_pci virtio_net tun loop fuse'
VM_TIMEOUT=$((SANDBOX_TIMEOUT - 60)) scripts/vm.sh "$tree" "
  ip addr add 10.0.2.15/24 dev eth0 && ip link set eth0 up || exit
  cp -alf /files/system/. / && cd /files && mkdir -p records /run /var/opt /var/log || exit
  touch /etc/hosts /etc/resolv.conf && mount --make-rshared / || exit
  mkdir /sys/fs/cgroup/system && echo \$\$ >/sys/fs/cgroup/system/cgroup.procs || exit
  echo +memory >/sys/fs/cgroup/cgroup.subtree_control || exit
  PATH='$PATH' VERSIONS='$VERSIONS' W=/files/scratch IN_SANDBOX=1 OWN_MACHINE=true \
    scripts/kubelet/node.sh /files/work /files/records $*
  status=\$?
  tar -cz -C records . | base64 | sed 's/^/records: /'
  exit \$status" >"$tree/printed" || failed=$?
grep -v '^records: ' "$tree/printed"
sed -n 's/^records: //p' "$tree/printed" | base64 -d | tar -xzm -C "$output"
exit "${failed:-0}"

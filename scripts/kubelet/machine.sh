#!/bin/bash
# Usage: machine.sh WORK-DIR OUTPUT-DIR POD...
#
# Runs node.sh in an emulated machine, which has cgroup v2 and is the kubelet's
# own. record.sh calls it, from the top of the repository.
set -euo pipefail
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

# vm.sh loads modules in the order of their names, which is too early for bridge.
# The daemons leave the root cgroup, where they would take the kernel to have no swap accounting.
VM_MODULES='veth bridge' VM_TIMEOUT=1500 scripts/vm.sh "$tree" "
  insmod /modules/bridge.ko*
  cp -alf /files/system/. / && cd /files && mkdir -p records scratch /run /var/opt /var/log || exit
  touch /etc/hosts /etc/resolv.conf && mount --make-rshared / || exit
  mkdir /sys/fs/cgroup/system && echo \$\$ >/sys/fs/cgroup/system/cgroup.procs || exit
  echo +memory >/sys/fs/cgroup/cgroup.subtree_control || exit
  PATH='$PATH' VERSIONS='$VERSIONS' W=/files/scratch IN_SANDBOX=1 OWN_MACHINE=true \
    scripts/kubelet/node.sh /files/work /files/records $* || exit
  tar -cz -C records . | base64 | sed 's/^/records: /'" >"$tree/printed" || failed=$?
grep -v '^records: ' "$tree/printed"
[ -z "${failed:-}" ] || exit "$failed"
sed -n 's/^records: //p' "$tree/printed" | base64 -d | tar -xzm -C "$output"

#!/bin/bash
# Usage: record.sh [POD...]
#
# Records what the real kubelet makes of the pods in e2e/kubelet/testdata/pods:
# those named, or all. It runs them twice, and keeps only the results on which
# both runs agree. Pods named node-* run in an emulated machine, and the rest in
# namespaces of this one. Needs root, and installs what is missing.
set -euo pipefail
cd "$(dirname "$0")/../.."

# Of Debian's containerd, only ctr is used.
packages=(busybox-static catatonit containerd containernetworking-plugins cpio iproute2 iptables kmod openssl
  qemu-system-x86 util-linux)
record=e2e/kubelet/testdata/record

fail() { echo "$*" >&2; exit 1; }

install_packages() {
  local package missing=()
  for package in "${packages[@]}"; do
    [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} != 0 ] || return 0
  command -v apt-get >/dev/null || fail "This script needs Debian's packages ${missing[*]}, and apt-get to install them."
  (
    # The package would start containerd outside the sandbox.
    rule=/usr/sbin/policy-rc.d
    if [ ! -e $rule ]; then
      printf '#!/bin/sh\nexit 101\n' | install -m 755 /dev/stdin $rule
      trap 'rm -f $rule' EXIT
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends --no-remove "${missing[@]}"
  )
}

[ "$(id -u)" = 0 ] || fail "${0##*/} needs root"
install_packages
hash kubelet kube-apiserver etcd 2>/dev/null || PATH=$(scripts/fetch.sh kubelet):$(scripts/fetch.sh api-server):$PATH
PATH=$(scripts/fetch.sh containerd):$(scripts/fetch.sh peers):$PATH
version_of() { echo "$1 $("$1" --version | grep -Eom1 '[0-9]+\.[0-9]+\.[0-9]+')"; }
VERSIONS="$(version_of kubelet), $(version_of containerd), $(version_of runc)"
export VERSIONS

pods=("$@") in_machine=() in_sandbox=()
[ $# != 0 ] || mapfile -t pods < <(basename -s .yaml e2e/kubelet/testdata/pods/*.yaml)
for pod in "${pods[@]}"; do
  case $pod in
  node-*) in_machine+=("$pod") ;;
  *) in_sandbox+=("$pod") ;;
  esac
done

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
go build -o "$scratch/record" ./e2e/kubelet/record
mkdir "$scratch/images"
"$scratch/record" -write-images "$scratch/images"
for run in first second; do
  echo "The $run run:"
  mkdir "$scratch/$run"
  [ ${#in_sandbox[@]} = 0 ] ||
    SANDBOX_TIMEOUT=1500 scripts/sandbox.sh scripts/kubelet/node.sh "$scratch" "$scratch/$run" "${in_sandbox[@]}"
  [ ${#in_machine[@]} = 0 ] || scripts/kubelet/machine.sh "$scratch" "$scratch/$run" "${in_machine[@]}"
done

[ $# != 0 ] || rm -f "$record"/*.yaml
unsteady=()
for result in "$scratch"/first/*.yaml; do
  if diff -u "$result" "$scratch/second/${result##*/}"; then
    cp "$result" "$record/"
  else
    unsteady+=("$(basename "$result" .yaml)")
  fi
done
[ ${#unsteady[@]} = 0 ] || fail "Not recorded, because the two runs disagree: ${unsteady[*]}"
echo "The two runs agree."

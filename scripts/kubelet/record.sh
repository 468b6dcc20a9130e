#!/bin/bash
# Usage: record.sh [POD...]
#
# Records what the real kubelet makes of the pods in e2e/kubelet/testdata/pods:
# those named, or all. It runs them twice, and keeps only the results on which
# both runs agree. The run that is kept is in an emulated machine with cgroup v2.
# The other is in namespaces of this machine, which is quicker, and shows that
# emulation changed nothing; only pods named node-* are emulated both times.
# Needs root, and installs what is missing.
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
# Fetched here, since the sandbox has no network.
scripts/kernel.sh >/dev/null

# A pod that fails has no result, and is named at the end.
run() { # SCRIPT OUTPUT POD...
  mkdir -p "$scratch/$2"
  [ $# = 2 ] || SANDBOX_TIMEOUT=7200 scripts/sandbox.sh "scripts/kubelet/$1" "$scratch" "$scratch/$2" "${@:3}" || :
}
echo "The run to compare with:"
run node.sh compared "${in_sandbox[@]}"
run machine.sh compared "${in_machine[@]}"
echo "The run to keep:"
run machine.sh kept "${pods[@]}"

unsteady=()
for pod in "${pods[@]}"; do
  if diff -u -I '^recordedWith:' "$scratch/compared/$pod.yaml" "$scratch/kept/$pod.yaml"; then
    cp "$scratch/kept/$pod.yaml" "$record/"
  else
    unsteady+=("$pod")
  fi
done
[ ${#unsteady[@]} = 0 ] || fail "Not recorded, because the two runs disagree: ${unsteady[*]}"
echo "The two runs agree."

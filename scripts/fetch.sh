#!/bin/bash
# Usage: fetch.sh kubelet|api-server|containerd|containerd-1.7|cri-tools|runtime-tools|peers|compose|golangci-lint
#
# Prints the directory under .cache that holds the tool's programs, after
# fetching or building them if they are not there. Callers may run at once.
#
#   kubelet        kubelet, from conda-forge (needs micromamba)
#   api-server     kube-apiserver and etcd, likewise
#   containerd     containerd 2 and its shim, from their Go module, which takes minutes
#   containerd-1.7 that older daemon alone, likewise
#   cri-tools      crictl and critest, from their Go module
#   runtime-tools  the OCI validation suite, from its Go module: t/*, runtimetest and a root file system
#   peers          a current crun and runc for the benchmarks, from conda-forge
#   compose        docker-compose from conda-forge, and from Debian what gives podman's networks their names
#   golangci-lint  from conda-forge, or without micromamba from its Go module, which takes minutes
set -euo pipefail
cache=$(dirname "$(readlink -f "$0")")/../.cache

from_conda_forge() { # DIR PACKAGE...
  command -v micromamba >/dev/null || { echo "Put micromamba, from the Mamba project, on PATH." >&2; exit 1; }
  micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}

fetch_kubelet() { from_conda_forge "$1" "kubernetes-node=$version"; }

fetch_api_server() { from_conda_forge "$1" "kubernetes-server=$version" etcd; }

# Debian's crun compiles the seccomp profile at each start, and so takes twice as long as a current one.
fetch_peers() { from_conda_forge "$1" "crun=${version%-*}" "runc=${version#*-}"; }

# The packages are only unpacked: once installed, netavark would be podman's default for the whole machine.
fetch_compose() { # DIR
  from_conda_forge "$1" "docker-compose=$version"
  cd "$scratch"
  apt-get download -qq netavark aardvark-dns
  for package in ./*.deb; do dpkg-deb --extract "$package" .; done
  install usr/lib/podman/netavark usr/lib/podman/aardvark-dns "$1/bin/"
}

fetch_golangci_lint() { # DIR
  if command -v micromamba >/dev/null; then
    from_conda_forge "$1" "golangci-lint=$version"
  else
    GOFLAGS=-trimpath GOBIN=$1/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
  fi
}

# The suites are built in a scratch module, which keeps their dependencies out of go.mod.
new_module() {
  export CGO_ENABLED=0 GOFLAGS="-mod=mod -buildvcs=false" GOWORK=off
  cd "$scratch"
  go mod init suite
}

fetch_containerd() { # DIR
  local module=github.com/containerd/containerd/v2
  new_module
  go get "$module/cmd/containerd@v$version" "$module/cmd/containerd-shim-runc-v2@v$version"
  go build -tags no_btrfs,no_devmapper,no_zfs,no_aufs -gcflags=all=-dwarf=false -ldflags='-s -w' -o "$1/bin/" \
    $module/cmd/containerd $module/cmd/containerd-shim-runc-v2
}

fetch_containerd_1.7() { # DIR
  local program=github.com/containerd/containerd/cmd/containerd
  new_module
  go get "$program@v$version"
  go build -tags no_btrfs,no_devmapper,no_zfs,no_aufs -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' -o "$1/bin/" $program
}

fetch_cri_tools() { # DIR
  local module=sigs.k8s.io/cri-tools
  new_module
  go get "$module/cmd/critest@v$version" "$module/cmd/crictl@v$version"
  # Unoptimised, they compile in much less time.
  go test -c -vet=off -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' -o "$1/bin/critest" $module/cmd/critest
  go build -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' -o "$1/bin/" $module/cmd/crictl
}

fetch_runtime_tools() { # DIR
  local module=github.com/opencontainers/runtime-tools
  new_module
  # This version has no go.mod, and does not compile with the newest of these three.
  go get "$module@v$version" github.com/opencontainers/runtime-spec@v1.0.2 \
    github.com/satori/go.uuid@v1.2.0 github.com/opencontainers/selinux@v1.9.1
  go build -ldflags='-s -w' -o "$1/bin/" $module/cmd/runtimetest
  go build -ldflags='-s -w' -o "$1/bin/t/" $module/validation/...
  install -m 644 "$(go list -m -f '{{.Dir}}' $module)/rootfs-amd64.tar.gz" "$1/bin/"
}

# The file that is written last tells a whole directory from an interrupted one.
kubernetes=1.34.3
case ${1:-} in
kubelet) name=kubernetes version=$kubernetes last=kubelet ;;
api-server) name=kubernetes-server version=$kubernetes last=kube-apiserver ;;
containerd) name=$1 version=2.4.2 last=containerd-shim-runc-v2 ;;
containerd-1.7) name=containerd version=1.7.28 last=containerd ;;
cri-tools) name=$1 version=1.34.0 last=crictl ;;
runtime-tools) name=$1 version=0.9.0 last=rootfs-amd64.tar.gz ;;
peers) name=$1 version=1.27-1.4.1 last=runc ;;
# Over the socket of Debian 12's podman, docker-compose 5 makes every container anew at each `up`.
compose) name=$1 version=2.29.7 last=aardvark-dns ;;
golangci-lint) name=$1 version=2.12.2 last=golangci-lint ;;
*) echo "usage: ${0##*/} kubelet|api-server|containerd|containerd-1.7|cri-tools|runtime-tools|peers|compose|golangci-lint" >&2; exit 2 ;;
esac

mkdir -p "$cache"
dir=$(readlink -f "$cache")/$name-$version
exec 9>"$dir.lock"
flock 9
if [ ! -e "$dir/bin/$last" ]; then
  echo "fetching $1 $version" >&2
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"; [ -n "${fetched:-}" ] || rm -rf "$dir"' EXIT
  rm -rf "$dir"
  "fetch_${1//-/_}" "$dir" >&2
  fetched=1
fi
echo "$dir/bin"

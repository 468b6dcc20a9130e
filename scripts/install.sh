#!/bin/sh
# install.sh build|test|bench|dist|check-dist|arm64: install the Debian packages that are missing for that job.
set -eu
build="gcc libc6-dev pkg-config libseccomp-dev"
programs="busybox-static redis-server nginx-light postgresql"
networks="iproute2 iptables containernetworking-plugins passt"
shells="bash-completion zsh fish mandoc"
case $(uname -m) in
aarch64) cross="gcc-x86-64-linux-gnu libc6-dev-amd64-cross" ;;
*) cross="gcc-aarch64-linux-gnu libc6-dev-arm64-cross" ;;
esac
podman="podman conmon runc catatonit util-linux iproute2"
case $1 in
build) wanted=$build ;;
test) wanted="$build $programs erlang-base qemu-system-x86 cpio kmod libcap2-bin util-linux curl crun runc docker-registry podman skopeo umoci xz-utils bzip2 $networks
	apparmor checkpolicy conmon catatonit containerd tini uidmap e2fsprogs systemd dbus-daemon procps openssl dnsmasq-base bsdutils git file $shells" ;;
dist) wanted="$build $cross git" ;;
check-dist) wanted="$build $cross $podman $shells dnsmasq-base bsdutils git file busybox-static skopeo rpm" ;;
arm64) wanted="$build $cross busybox-static qemu-system-arm qemu-efi-aarch64 cpio kmod" ;;
bench) wanted="$build busybox-static crun runc podman conmon catatonit util-linux $networks
	containerd tini supervisor s6 nginx-light libnginx-mod-stream wrk iperf3" ;;
*) echo "usage: $0 build|test|bench|dist|check-dist|arm64" >&2; exit 2 ;;
esac

if ! command -v dpkg-query >/dev/null; then
	echo "This is not Debian or a relative, so see to these packages yourself: $wanted" >&2
	exit 0
fi
missing=
for package in $wanted; do
	[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
echo "installing$missing" >&2
# The tests start their own redis, nginx and registry, so keep the packages from starting theirs.
rule=/usr/sbin/policy-rc.d
if [ ! -e $rule ]; then
	printf '#!/bin/sh\nexit 101\n' | $sudo install -m 755 /dev/stdin $rule
	trap '$sudo rm -f $rule' EXIT
fi
$sudo apt-get update -qq
# shellcheck disable=SC2086 # a list of words
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null

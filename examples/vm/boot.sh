#!/bin/bash
# boot.sh KERNEL INITRAMFS [QEMU-ARGUMENT...]: boot what `podinit initramfs` wrote,
# show the console, and exit with the pod's code, or 125 if the machine gave none.
#   ARCH    amd64 or arm64; the host's by default
#   ACCEL   tcg, the default, which emulates; or kvm
#   APPEND  more words for the kernel's command line
#   MEMORY  in MiB; 512 by default
set -eu
[ $# -ge 2 ] || { echo "usage: $0 KERNEL INITRAMFS [QEMU-ARGUMENT...]" >&2 && exit 125; }
kernel=$1 initramfs=$2
shift 2
case ${ARCH:-$(uname -m)} in
amd64 | x86_64) processor=x86_64 console=ttyS0 machine=pc cpu=max,-erms,-fsrm ;; # those two make copies slow under emulation
arm64 | aarch64) processor=aarch64 console=ttyAMA0 machine=virt cpu=cortex-a72 ;;
*) echo "$0: ARCH must be amd64 or arm64" >&2 && exit 125 ;;
esac
[ "${ACCEL:-tcg}" = tcg ] || cpu=host

# The job writes to the console too, so podinit marks its own last line with a token that no app can read.
token=$(od -An -N8 -tx8 /dev/urandom | tr -d ' ')
log=$(mktemp)
trap 'rm -f "$log"' EXIT
qemu-system-$processor -machine $machine -accel "${ACCEL:-tcg}" -cpu $cpu -m "${MEMORY:-512}" -nodefaults -display none -no-reboot \
	-kernel "$kernel" ${initramfs:+-initrd "$initramfs"} -append "console=$console quiet panic=-1 podinit.token=$token ${APPEND:-}" \
	-serial stdio "$@" </dev/null | tee "$log"

code=$(LC_ALL=C sed -n "s/.*podinit: exit code \([0-9]*\); [a-z ]*; token $token.*/\1/p" "$log" | tail -n 1)
exit "${code:-125}"

#!/bin/bash
# vm.sh TREE COMMAND: run a shell command as root in an emulated machine
# with Debian's kernel, cgroup v2 alone and no network. TREE is at /files there.
# Prints the command's output and exits with its status, or 125 without one.
# VM_ARCH is amd64, the default, or arm64. VM_MODULES names kernel modules to load, besides overlay.
# VM_DISK names a raw disk image, which is /dev/vda once virtio_pci and virtio_blk are loaded.
# VM_APPEND adds to the kernel's command line, and VM_FLAGS to QEMU's.
set -eu
tree=$1 command=$2 arch=${VM_ARCH:-amd64}
kernel=$("$(dirname "$0")/kernel.sh" "$arch")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
PATH=$PATH:/usr/sbin:/sbin

release=$(ls "$kernel/lib/modules")

root=$work/root
"$(dirname "$0")/rootfs.sh" "$root"
[ "$arch" = "$(dpkg --print-architecture)" ] || cp "$("$(dirname "$0")/foreign.sh" "$arch")/bin/busybox" "$root/bin"
cp -a "$tree" "$root/files"
printf '%s\n' "$command" >"$root/command"
mkdir "$root/modules"
read -ra modules <<<"overlay ${VM_MODULES:-}"
# The numbers have each module loaded after those that it needs.
modprobe -d "$kernel" -S "$release" --show-depends --all "${modules[@]}" |
	awk '$1 == "insmod" && !seen[$2]++ {print $2, 100 + NR}' |
	while read -r file number; do cp "$file" "$root/modules/$number-${file##*/}"; done
cat >"$root/init" <<'END'
#!/bin/sh
export PATH=/bin
# pivot_root is refused while / is the initial ramfs, so move to a tmpfs.
if [ "$1" != moved ]; then
	mkdir /new && mount -t tmpfs -o mode=755,size=90% root /new
	for entry in /*; do [ "$entry" = /new ] || cp -a "$entry" /new/; done
	exec switch_root /new /init moved
fi
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mount -t cgroup2 -o nsdelegate cgroup2 /sys/fs/cgroup
mkdir /dev/pts && mount -t devpts -o ptmxmode=666 pts /dev/pts
for module in /modules/*; do insmod "$module"; done
ip link set lo up
exec 3<>/dev/ttyS1
stty -onlcr <&3
sh /command </dev/null >&3 2>&3 3>&-
echo $? >/dev/ttyS2
stty -onlcr <&3 # returns once the output has drained
poweroff -f
END
chmod +x "$root/init"
(cd "$root" && find . | cpio --quiet -o -H newc) >"$work/initrd"

# A plain processor is the quickest to emulate.
case $arch in
amd64) qemu=(qemu-system-x86_64 -cpu qemu64 -device isa-serial,chardev=console -device isa-serial,chardev=output -device isa-serial,chardev=status) ;;
arm64) qemu=(qemu-system-aarch64 -machine virt -cpu cortex-a72 -device pci-serial-4x,chardev1=console,chardev2=output,chardev3=status) ;;
esac
[ -z "${VM_DISK:-}" ] || qemu+=(-drive "file=$VM_DISK,format=raw,if=virtio")
read -ra flags <<<"${VM_FLAGS:-}"
timeout "${VM_TIMEOUT:-800}" "${qemu[@]}" "${flags[@]}" -accel tcg -m 1536 -nodefaults -nic none -display none -no-reboot \
	-kernel "$kernel/boot/vmlinuz-$release" -initrd "$work/initrd" -append "console=ttyS0 quiet panic=-1 ${VM_APPEND:-}" \
	-chardev "file,id=console,path=$work/console" -chardev "file,id=output,path=$work/output" -chardev "file,id=status,path=$work/status" || :
cat "$work/output"
status=$(tr -dc 0-9 <"$work/status")
[ -n "$status" ] || tail -40 "$work/console" >&2
exit "${status:-125}"

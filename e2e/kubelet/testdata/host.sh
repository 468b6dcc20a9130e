# Makes the host look the same to the kubelet and to podinit. Run it only in
# mount, net and uts namespaces of your own.
set -eu
umask 022
busybox hostname testnode
busybox ip link set lo up

busybox mount -t tmpfs -o mode=755 tmpfs /var/opt
mkdir -p /var/opt/host/dir/sub /var/opt/host/shared /var/opt/host/guarded
echo 'a file of the host' >/var/opt/host/file
echo 'in dir' >/var/opt/host/dir/top
echo 'in dir/sub' >/var/opt/host/dir/sub/deep
ln -s dir /var/opt/host/link

printf 'nameserver 192.0.2.53\nsearch node.test\noptions ndots:2\n' >/var/opt/resolv.conf
printf '127.0.0.1 localhost testnode\n192.0.2.7 known-to-the-host\n' >/var/opt/hosts
busybox mount --bind /var/opt/resolv.conf /etc/resolv.conf
busybox mount --bind /var/opt/hosts /etc/hosts

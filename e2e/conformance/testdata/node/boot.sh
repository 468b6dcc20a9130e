# In a VM: starts systemd, which runs the test that is named in $1 as a service, and prints what that says.
export PATH=/usr/bin:/usr/sbin:/sbin:/bin
units=/etc/systemd/system

cp -alf /files/system/. / && ln -s podinit /usr/bin/podinit-oci && ln -s podinit /usr/bin/containerd-shim-podinit-v2 || exit
mkdir -p $units /run /var /etc/cni/net.d /etc/containers /etc/apparmor.d /etc/selinux/test/contexts /dev/shm
touch /etc/hosts /etc/resolv.conf
mount -t tmpfs shm /dev/shm
mount -t securityfs security /sys/kernel/security
# This kernel cannot map the ids of a tmpfs.
truncate -s 300M /var.img && losetup /dev/loop0 /var.img && mke2fs -I 256 /dev/loop0 >/dev/null || exit
mount -t ext4 /dev/loop0 /var || exit
mkdir -p /var/tmp /var/lib && ln -s /run /var/run
mount --make-rshared /

for target in sysinit basic sockets shutdown; do echo '[Unit]' >$units/$target.target; done
cat >/etc/dbus.conf <<END
<busconfig>
  <listen>unix:path=/run/dbus/system_bus_socket</listen>
  <apparmor mode="disabled"/>
  <policy context="default">
    <allow user="*"/><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>
  </policy>
</busconfig>
END
printf '[Socket]\nListenStream=/run/dbus/system_bus_socket\n' >$units/dbus.socket
cat >$units/dbus.service <<END
[Unit]
Requires=dbus.socket
After=dbus.socket
[Service]
Type=notify
TimeoutStartSec=infinity
ExecStart=/usr/bin/dbus-daemon --config-file=/etc/dbus.conf --address=systemd: --nofork --nopidfile
END
cat >$units/containerd.service <<END
[Service]
Type=notify
TimeoutStartSec=infinity
Delegate=yes
KillMode=process
Environment=PATH=$PATH
ExecStart=/usr/bin/containerd -c /files/containerd.toml
StandardOutput=file:/tmp/containerd.log
END
cat >$units/check.service <<END
[Unit]
Requires=dbus.service
After=dbus.service
SuccessAction=exit-force
FailureAction=exit-force
[Service]
Environment=PATH=$PATH HOME=/root IN_GUEST=1 W=/var/tmp IN_SANDBOX=1
ExecStart=/files/conformance.test -test.v -test.run '$1'
StandardOutput=file:/tmp/out
END

cat >/etc/cni/net.d/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.77.0.0/24"}}]}
END
echo '{"default": [{"type": "insecureAcceptAnything"}]}' >/etc/containers/policy.json
cp /files/containers.conf /etc/containers
echo SELINUXTYPE=test >/etc/selinux/config
cat >/etc/selinux/test/contexts/lxc_contexts <<END
process = "system_u:system_r:container_t:s0"
file = "system_u:object_r:container_file_t:s0"
ro_file = "system_u:object_r:container_ro_file_t:s0"
END

# It is PID 1 of a pid namespace, so that this script can report, and it has the machine's cgroups.
container=other unshare -pfm --mount-proc --propagation shared /lib/systemd/systemd --unit=check.service \
	--log-target=console >/tmp/systemd 2>&1
cat /tmp/out
grep -q '^PASS' /tmp/out || { tail -n 20 /tmp/systemd /tmp/containerd.log; dmesg | grep -i denied | tail -n 30; }

# In a VM: starts systemd, which runs check.sh and then powers off, and prints what they saw.
export PATH=/bin:/usr/bin
units=/etc/systemd/system

cp -a /files/system/. /
mkdir -p /etc/podinit /etc/systemd/user /var/lib /run /home/u /tmp/v $units/podinit@.service.d
cp -r /files/pods /etc/podinit/pods
chmod 777 /tmp/v && chmod -R a+rX /files /etc/podinit && chown 1000:1000 /home/u
echo u:x:1000:1000::/home/u:/bin/sh >>/etc/passwd
echo u:x:1000: >>/etc/group
for target in sysinit basic sockets network; do echo '[Unit]' >$units/$target.target; done
printf '[Unit]\nDefaultDependencies=no\n' >$units/shutdown.target
echo '[Unit]' >/etc/systemd/user/basic.target

# The apps take longer to stop than systemd allows a unit by default.
for manager in system user; do
	cat >/etc/systemd/$manager.conf <<END
[Manager]
DefaultTimeoutStopSec=1s
DefaultEnvironment=PODINIT_NETWORK=private
END
done

cat >$units/podinit@.service.d/test.conf <<END
[Service]
Restart=on-failure
RestartPreventExitStatus=3
StandardOutput=append:/tmp/v/output
END

# The pod "talk" writes to the journal, as a unit does by default.
mkdir $units/podinit@talk.service.d
printf '[Service]\nRestart=no\nStandardOutput=journal\n' >$units/podinit@talk.service.d/verbose.conf
printf '[Journal]\nStorage=volatile\nReadKMsg=no\n' >/etc/systemd/journald.conf
cat >$units/systemd-journald.socket <<END
[Unit]
DefaultDependencies=no
[Socket]
ListenStream=/run/systemd/journal/stdout
ListenDatagram=/run/systemd/journal/socket
SocketMode=0666
PassCredentials=yes
END
cat >$units/systemd-journald.service <<END
[Unit]
DefaultDependencies=no
Requires=systemd-journald.socket
After=systemd-journald.socket
[Service]
Type=notify
ExecStart=/lib/systemd/systemd-journald
StandardOutput=null
END

cat >$units/check.service <<END
[Unit]
FailureAction=exit-force
[Service]
# The power-off stops this unit too, and a timeout would take the action above.
TimeoutStopSec=60
ExecStart=/bin/sh /files/check.sh
StandardOutput=file:/tmp/out
END

# A user's manager needs the bus to take a process from one of the system's units.
cat >/etc/dbus.conf <<END
<busconfig>
  <listen>unix:path=/run/dbus/system_bus_socket</listen>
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
ExecStart=/usr/bin/dbus-daemon --config-file=/etc/dbus.conf --address=systemd: --nofork --nopidfile
END

# The journal knows a user's units only under this name.
cat >$units/user@1000.service <<END
[Unit]
Requires=dbus.service
After=dbus.service
[Service]
Type=notify
User=u
Slice=system.slice
Delegate=yes
KillMode=mixed
TasksMax=infinity
TimeoutStopSec=120s
RuntimeDirectory=user/1000
Environment=XDG_RUNTIME_DIR=/run/user/1000
ExecStart=/lib/systemd/systemd --user --unit=basic.target
END
printf '[Unit]\nDefaultDependencies=no\n' >/etc/systemd/user/shutdown.target
cat >/etc/systemd/user/exit.service <<END
[Unit]
DefaultDependencies=no
Requires=shutdown.target
After=shutdown.target
SuccessAction=exit-force
[Service]
Type=oneshot
Slice=-.slice
ExecStart=/bin/true
END
cat >/etc/systemd/user/exit.target <<END
[Unit]
DefaultDependencies=no
Requires=exit.service
After=exit.service
END
cp /etc/systemd/user/exit.service $units/poweroff.service

# This stands for the network: a server on an interface of the guest's own.
cat >$units/network.service <<END
[Unit]
Wants=network.target
Before=network.target
[Service]
ExecStart=/bin/httpd -f -p 192.0.2.1:80 -h /etc/podinit/pods
END
ip link add net0 type dummy
ip addr add 192.0.2.1/24 dev net0
ip link set net0 up
ip route add default via 192.0.2.254

# It is PID 1 of a pid namespace, so that this script can report, and it has the machine's cgroups.
container=other unshare -pfm --mount-proc /lib/systemd/systemd --unit=check.service --log-target=console \
	>/tmp/systemd 2>&1
cat /tmp/out
for log in /tmp/v/off-*.stops; do
	echo "$(basename "$log" .stops | sed -E 's/^(off-deployment).*/\1/'): $(xargs <"$log")"
done
# The power-off was no `podinit stop`.
echo "after the boot: $(podinit resume 2>&1 | sed 's/ resumed$//' | xargs)"
[ -e /tmp/v/off-detached.stops ] || cat /tmp/systemd /tmp/v/output

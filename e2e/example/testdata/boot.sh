# Usage, in a VM: boot.sh APPLY END
# Boots systemd with the state root on the disk, and prints the notes that the example has. It then posts more, and
# prints each that is acknowledged, while the machine goes down. APPLY is "apply" or "resume", and END is "shutdown",
# "cut" or "nothing".
export PATH=/bin:/usr/bin
units=/etc/systemd/system

cp -a /files/system/. /
# A probe each second would leave an emulated machine no time for anything else.
sed -i 's/periodSeconds: 1/&5/; s/sleep 0.2/sleep 5/' /files/application/k8s/*.yaml
mkdir -p /var/lib/podinit /run
mount -t ext4 /dev/vda /var/lib/podinit || exit
for target in sysinit basic network-online remote-fs; do echo '[Unit]' >$units/$target.target; done
printf '[Unit]\nDefaultDependencies=no\n' >$units/shutdown.target
mkdir $units/service.d
printf '[Service]\nEnvironment=PODINIT_NETWORK=private\nStandardOutput=append:/tmp/log\n' >$units/service.d/test.conf
cat >$units/poweroff.service <<END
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

# This stands for the operator, who applies the files at the first boot, and later only looks.
cat >$units/operator.service <<END
[Unit]
Requires=podinit-resume.service
After=podinit-resume.service
[Service]
ExecStart=/bin/sh /tmp/operator.sh $1
END
cat >/tmp/operator.sh <<'END'
if [ "$1" = apply ]; then
	podinit apply /files/application/k8s && podinit up -d /files/counter.yaml || touch /tmp/failed
fi
for name in db web proxy counter; do podinit wait --for ready $name || touch /tmp/failed; done
until podinit exec counter -- test -e /dev/shm/counted; do sleep 1; done
echo "postgres: $(podinit logs db-0 2>&1 | grep -om1 'was shut down\|was interrupted')" >>/tmp/report
echo "own file: $(podinit exec counter -- cat /tmp/runs | xargs)" >>/tmp/report
echo "migrations: $(podinit events migrate | grep -c ' started')" >>/tmp/report
echo "history: $(podinit rollout history cache | grep -c '^[0-9]')" >>/tmp/report
podinit rollout restart cache
touch /tmp/up
until [ -e /tmp/shutdown ]; do sleep 0.2; done
exec systemctl start --no-block --job-mode=replace-irreversibly poweroff.service
END

# It is PID 1 of a pid namespace, so that this script can be a client throughout.
container=other unshare -pfm --mount-proc /lib/systemd/systemd --unit=operator.service --log-target=console \
	>/tmp/systemd 2>&1 &
systemd=$!

await() {
	deadline=$(($(date +%s) + 900))
	until eval "$1"; do
		if [ -e /tmp/failed ] || [ "$(date +%s)" -gt $deadline ]; then
			echo "never saw: $1"
			cat /tmp/systemd /tmp/log
			top -b -n 1
			exit 1
		fi
		sleep 1
	done
}
site=http://127.0.0.1:8080
await '[ -e /tmp/up ] && wget -qO /tmp/stored $site/notes'
sed 's/^/report /' /tmp/report
sed 's/^/stored /' /tmp/stored
[ "$2" != nothing ] || exit 0

: >/tmp/acknowledged
for n in $(seq 100000); do
	wget -qO /dev/null --post-data "$2-$n" $site/notes 2>/dev/null || { sleep 0.2 && continue; }
	echo "acknowledged $2-$n" | tee -a /tmp/acknowledged
done &
client=$!
await '[ "$(wc -l </tmp/acknowledged)" -ge 20 ]'
if [ "$2" = cut ]; then
	# This gives scripts/vm.sh its status. Nothing is synced, so all that the guest has not yet written is lost.
	echo 0 >/dev/ttyS2
	poweroff -f -n
fi
touch /tmp/shutdown
wait $systemd
kill $client
umount /var/lib/podinit

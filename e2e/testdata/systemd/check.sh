# Runs as a service of the VM's systemd, prints a line for each thing that it sees, and powers off.
set -e
export PATH=/bin:/usr/bin
cd /etc/podinit/pods
cp /files/app.sh /tmp/v
chmod 666 /dev/net/tun
: >/tmp/v/output && chmod 666 /tmp/v/output

show() { systemctl show --value -p "$2" "$1"; }
as_user() { su u -c "PATH=$PATH XDG_RUNTIME_DIR=/run/user/1000 $*"; }
# systemd may remove a cgroup while it is being listed.
cgroups() { find /sys/fs/cgroup -name "$1" 2>/dev/null; }
scopes() { cgroups 'podinit-*.scope'; }
plain() {
	sed -E 's,/sys/fs/cgroup,,; s,/apps/,/,; s/-[0-9a-f]{8}([./]|$)/-ID\1/g; s/podinit-(caller)?[0-9]+-/podinit-\1N-/'
}
placed() {
	app=$(cgroups app-a)
	echo "$(echo "$app" | plain) $(cat "$app/memory.max")"
}
ending() { echo "$(show "$1" ActiveState) $(show "$1" Result)"; }
await_up() { for pod; do await "ls /tmp/v/$pod.db /tmp/v/$pod.client >/dev/null 2>&1"; done; }
stops() { xargs <"/tmp/v/$1.stops"; }

await() {
	deadline=$(($(date +%s) + 180))
	while [ "$(date +%s)" -lt $deadline ]; do
		eval "$1" && return
		sleep 0.2
	done
	echo "gave up on: $1"
	return 1
}

# caller UNIT SCRIPT [OPTION...] starts a service that is not delegated, and whose main process is a shell.
caller() {
	unit=$1 script=$2
	shift 2
	systemd-run -q --unit "$unit" -p WorkingDirectory="$PWD" -p StandardOutput=append:/tmp/v/output \
		-p TimeoutStopSec=60 "$@" sh -c "trap : TERM; $script; true"
}
user="-p User=u -E XDG_RUNTIME_DIR=/run/user/1000"

check_template() {
	systemctl start podinit@web
	rm /tmp/v/ready
	state=$(show podinit@web ActiveState)
	await 'show podinit@web StatusText | grep -q "1 of 1"'
	echo "unit: $state once ready, $(show podinit@web StatusText)"
	echo "unit: $(placed)"
	app=$(pidof sleep)
	systemctl reload podinit@web
	echo "reload: $(pidof sleep | grep -cx "$app") app runs on"
	kill "$(show podinit@web MainPID)"
	await '[ "$(show podinit@web NRestarts) $(show podinit@web ActiveState)" = "1 active" ]'
	echo "stray TERM: restarted"
	systemctl stop podinit@web
	echo "systemctl stop: $(ending podinit@web)"
	systemctl start podinit@web
	podinit stop web
	await '[ "$(show podinit@web MainPID)" = 0 ]'
	echo "podinit stop: $(ending podinit@web)"
	systemctl start podinit@job
	echo "job: $(ending podinit@job)"
	systemctl start podinit@bad 2>/dev/null ||
		echo "failing unit: $(ending podinit@bad) $(show podinit@bad ExecMainStatus)"

	systemd-run -q --unit own -p Type=notify -p Delegate=yes podinit run --name own "$PWD/shop.yaml"
	await_up own
	systemctl stop own
	echo "own unit: $(stops own)"

	caller once 'exec podinit run -d --name once shop.yaml' -p Delegate=yes -p RemainAfterExit=yes -p MemoryMax=200M
	await_up once
	limit=$(cat "$(scopes)/memory.max")
	systemctl stop once
	echo "own unit that has exited: $limit, $(stops once)"
	podinit rm once
}

# entries UNIT_FIELD MATCH... prints the priority, the name and the text of each entry of the unit podinit@talk.
entries() {
	field=$1
	shift
	# A field that is not text would be exported with empty lines in it.
	journalctl -q -o export --output-fields PRIORITY,SYSLOG_IDENTIFIER,MESSAGE \
		"$field=podinit@talk.service" PODINIT_POD=talk "$@" | awk '
		/^PRIORITY=/ { priority = substr($0, 10) }
		/^SYSLOG_IDENTIFIER=/ { name = substr($0, 19) }
		/^MESSAGE=/ { message = substr($0, 9) }
		/^$/ { print priority, name, message }'
}

# check_reload_and_journal MANAGER MANIFEST UNIT_FIELD [PREFIX] takes a pod through its life under either manager.
check_reload_and_journal() {
	manager=$1 manifest=$2 field=$3 as=${4:-}
	ctl="$as systemctl --$manager"
	status() { $ctl show --value -p StatusText podinit@talk; }
	runs() { $as podinit events talk | grep -c "$1 started"; }
	rm -f /tmp/v/talk.*
	$ctl start podinit@talk
	await "entries $field | grep -q 'web old'"
	$as podinit stop talk/web
	await 'status | grep -q "web: stopped"'
	echo "$manager: status $(status)"
	$as podinit start talk/web
	await "[ \$(entries $field | grep -c 'web old') = 2 ]"

	db=$(runs db) web=$(runs web)
	sed -i s/old/new/ "$manifest"
	$ctl reload podinit@talk
	await "entries $field | grep -q 'web new'"
	echo "$manager: reload starts db $(($(runs db) - db)) and web $(($(runs web) - web)) times," \
		"and web says $($as podinit logs talk/web | tail -1)"
	echo 'nonsense: true' >>"$manifest"
	$ctl reload podinit@talk 2>/dev/null ||
		echo "$manager: a bad manifest fails the reload, and the unit is $($ctl is-active podinit@talk)"
	echo "$manager: journal $( (entries "$field" PODINIT_APP=db | sort -r; entries "$field" PODINIT_APP=web) |
		sed '$!s/$/,/' | xargs)"

	touch /tmp/v/talk.fail
	await "$ctl -q is-failed podinit@talk"
	echo "$manager: ends as $(status)"
	await "entries $field PRIORITY=3 | grep -q failed"
	echo "$manager: report $(entries "$field" PRIORITY=3 SYSLOG_IDENTIFIER=podinit | head -1)"
	$ctl reset-failed podinit@talk
}

check_detached() {
	echo 'cgroupParent: pods.slice' >/tmp/slice.yaml
	podinit run -d --config /tmp/slice.yaml web.yaml >/dev/null
	podinit wait --for ready web
	echo "slice: $(placed)"
	systemctl daemon-reload
	echo "scope: outlives its launcher and a reload, $(placed | cut -d' ' -f2), $(cat "$(scopes)/pids.max") tasks"
	echo "scope: weighs as its pod, $(cat "$(scopes)/cpu.weight" "$(scopes)"/podinit-web-*/cpu.weight | xargs)"
	systemctl stop "$(basename "$(scopes)")"
	systemctl start podinit-resume
	podinit wait --for ready web
	echo "resume: $(show podinit-resume ActiveState), $(placed)"
	systemctl stop podinit-resume
	podinit stop web
	await '[ -z "$(scopes)" ]'
	echo "scope: gone with the pod"
}

check_root_caller() {
	caller two 'podinit run --name two-a shop.yaml & podinit run --name two-b shop.yaml; wait' \
		-p MemoryMax=200M -p CPUQuota=90% -p TasksMax=300 -p AllowedCPUs=0 --slice jobs-ci.slice
	await_up two-a two-b
	systemctl daemon-reload
	echo "caller: $(scopes | plain) $(cd "$(scopes)" && cat memory.max cpu.max pids.max cpuset.cpus | xargs)"
	systemctl stop two
	echo "caller stopped: $(stops two-a), $(stops two-b)"

	caller killed 'podinit run --name killed shop.yaml' -p KillMode=mixed
	await_up killed
	systemctl kill --signal KILL killed
	podinit wait killed
	echo "caller killed: $(stops killed)"

	caller hog 'podinit run hog.yaml; echo $? >/tmp/v/hog' -p MemoryMax=64M -p Type=oneshot
	echo "caller's memory: $(cat /tmp/v/hog)"
}

check_user() {
	echo "user with no manager: $(as_user podinit run web.yaml 2>&1 | grep -om1 'cannot be enforced')"
	systemctl start user@1000
	systemctl set-property --runtime jobs.slice MemoryMax=64M
	caller user-hog 'podinit run hog.yaml; echo $? >/tmp/v/user-hog' $user --slice jobs-ci.slice -p Type=oneshot
	echo "user's caller's slice: $(cat /tmp/v/user-hog)"

	caller session 'podinit run --name session shop.yaml' $user
	await_up session
	systemctl stop session
	echo "user's caller stopped: $(stops session)"

	rm -f /tmp/v/ready
	as_user systemd-run --user -q --unit web -p Type=notify -p TimeoutStopSec=60 podinit run "$PWD/web.yaml"
	echo "user: $(placed)"
	as_user systemctl --user stop web
	echo "user's stop: $(as_user systemctl --user is-failed web)"

	as_user mkdir -p /home/u/.config/podinit/pods
	cp /files/pods/talk.yaml /home/u/.config/podinit/pods
	check_reload_and_journal user /home/u/.config/podinit/pods/talk.yaml _SYSTEMD_USER_UNIT as_user

	echo "claim with no home: $(as_user HOME=/ podinit run claim.yaml 2>&1 | grep -o 'kept in [^,]*')"
	echo "piped rules: $(echo 'allow: {hostPaths: false}' |
		su u -c 'cat | podinit run --config /dev/stdin job.yaml' 2>&1 | grep -o "forbidden by the operator's")"
}

check_nothing_left() {
	await '! systemctl list-units --all --no-legend "podinit-*" | grep -q .'
	await '[ -z "$(scopes)" ]'
	echo "strays: $(cgroups 'podinit-*' | wc -l) $(ps | grep -c '[p]odinit')"
}

start_pods_for_poweroff() {
	systemctl start network
	podinit run -d --net pasta --name off-detached shop.yaml >/dev/null
	# At a first boot, systemd enables every unit that has no preset.
	rm /etc/systemd/system/multi-user.target.wants/podinit-resume.service
	podinit apply --net pasta --image shop=/files/rootfs deployment.yaml 2>&1 | tr '\140' "'" | sed 's/^/apply: /'
	echo 'cgroupParent: /pods' >/tmp/path.yaml
	podinit run -d --net pasta --config /tmp/path.yaml --name off-path shop.yaml >/dev/null
	caller off 'podinit run --net pasta --name off-foreground shop.yaml' -p After=network.target
	caller off-unit 'exec podinit run -d --net pasta --name off-delegated shop.yaml' -p Delegate=yes -p Type=forking
	echo "no linger: $(as_user podinit run -d --name off-user shop.yaml 2>&1 | grep -o 'end at logout')"
	await_up off-user
	kill -KILL "$(ps | awk '/[p]odinit pod off-user/ { print $1 }')"
	rm /tmp/v/off-user.*
	await '! scopes | grep -q user@1000'
	as_user systemctl --user start podinit-resume
	echo "user's resume: $(as_user systemctl --user is-active podinit-resume), $(scopes | grep -c user@1000) scope"
	mkdir -p /var/lib/systemd/linger && touch /var/lib/systemd/linger/u
	echo "linger: $(as_user podinit run -d --name lingering job.yaml 2>&1)"
	await_up off-detached 'off-deployment*' off-path off-foreground off-delegated off-user
	# What systemd has been told must last.
	systemctl daemon-reload
}

check_template
systemctl start systemd-journald
check_reload_and_journal system /etc/podinit/pods/talk.yaml _SYSTEMD_UNIT
check_detached
check_root_caller
check_user
check_nothing_left
start_pods_for_poweroff
echo "powering off"
trap '' TERM
systemctl start --no-block --job-mode=replace-irreversibly poweroff.service || true

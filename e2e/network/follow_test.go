package network

import "testing"

// fetches defines `reaches POD URL`, which waits until the pod can fetch the URL.
const fetches = `
	reaches() { await eval "$AS podinit exec $1 -- timeout 2 wget -qO- $2 | grep afar"; echo "$1 reaches $2"; }
	helper_of() { pids "podinit.network.$1.\$"; }
	# The helper is asleep when it waits with one thread, and has a watch on the host's routes.
	asleep() {
		local pid=$(helper_of $1)
		grep -q '^Threads:.1$' /proc/$pid/status && grep -qa 'WAIT=-1 ' /proc/$pid/environ &&
			grep -q '^State:.S' /proc/$pid/status
	}
`

func TestAPodThatStartsBeforeTheRouteReachesOutOnceThereIsOne(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]string{
		"pasta":         "POD=10.0.2.100",
		"bridge":        `hide "$(command -v pasta)"; POD=10.87.0.2`,
		"pasta as user": asUser + "AS=user POD=10.0.2.100",
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, setUp+fetches+`
				ip route del default
				echo '# written before DHCP' >/etc/resolv.conf
				$AS podinit run -d idle.yaml
				await asleep idle
				echo 'nameserver 198.51.100.1' >/etc/resolv.conf
				ip route add default via 192.0.2.1
				reaches idle http://web.example/
				await eval "$AS podinit status idle | grep 'address $POD'"
				$AS podinit exec idle -- grep idle /etc/hosts | sed "s/$POD/POD/"
				$AS podinit status -o json idle | grep hostIP.: | tr -d ' ,'
				$AS podinit events idle | grep -c warning
				$AS podinit stop idle
				echo '# attached'
				ip route del default
				pod patient 'echo begun; until wget -qO- http://web.example/; do sleep .1; done 2>/dev/null'
				$AS podinit run -q --rm patient.yaml >said &
				await grep begun said
				ip route add default via 192.0.2.1
				wait $!
				cat said
				await not pasta_runs
				remains
				pids podinit.network || :`, `
idle
idle reaches http://web.example/
POD	idle
"hostIP":"192.0.2.2"
0
# attached
begun
hello from afar`)
		})
	}
}

// At boot, a router's advertisement often comes before the DHCP lease.
func TestAPodGetsAFamilyThatComesLaterAndKeepsItsConnections(t *testing.T) {
	inLab(t, fetches+`
		ip route del default
		ipv6
		world busybox httpd -p '[2001:db8::1]:80' -h "$W/www"
		echo 'nameserver 2001:db8::1' >/etc/resolv.conf
		serve world dns '[2001:db8::1]:53' 198.51.100.1
		podinit run -d idle.yaml
		reaches idle 'http://[2001:db8::1]/'
		first=$(pids pasta.--foreground)
		ip route add default via 192.0.2.1
		reaches idle http://web.example/
		reaches idle 'http://[2001:db8::1]/'
		kill -0 $first && echo 'the first pasta is still there'
		podinit exec idle -- grep idle /etc/hosts
		podinit stop idle
		await not pasta_runs`, `
idle
idle reaches http://[2001:db8::1]/
idle reaches http://web.example/
idle reaches http://[2001:db8::1]/
the first pasta is still there
10.0.2.100	idle
fd00:0:0:2::100	idle`)
}

func TestAKilledPastaIsReplaced(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]string{"root": "", "user": asUser + "AS=user"} {
		t.Run(name, func(t *testing.T) {
			inLab(t, setUp+fetches+`
				$AS podinit run -d --net pasta idle.yaml
				$AS podinit wait --for ready idle
				for round in 1 2; do
					kill -9 $(pids pasta.--foreground)
					await eval "$AS podinit events idle | grep -c 'pasta has ended' | grep $round"
					reaches idle http://web.example/
				done
				echo '# the new one outlives the helper, and ends with the pod'
				await asleep idle
				kill -9 $(helper_of idle)
				await eval "$AS podinit events idle | grep 'network helper has ended'"
				reaches idle http://web.example/
				kill -9 $(init_of idle)
				await not pasta_runs`, `
idle
idle reaches http://web.example/
idle reaches http://web.example/
# the new one outlives the helper, and ends with the pod
idle reaches http://web.example/`)
		})
	}
}

// ownEtc makes /etc a directory of the sandbox's own, in which resolv.conf can be replaced.
const ownEtc = `
	mkdir layer
	mount -t tmpfs tmpfs layer
	mkdir layer/upper layer/work
	mount -t overlay -o lowerdir=/etc,upperdir=$W/layer/upper,workdir=$W/layer/work overlay /etc
	echo 'nameserver 198.51.100.1' >/etc/resolv.conf
`

// Each server gives another address, so that an answer says who was asked. "big." is asked for over TCP.
func TestAPodFollowsTheHostsResolver(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]string{
		"pasta":         "NET=pasta",
		"bridge":        "NET=bridge",
		"host":          "NET=host",
		"pasta as user": asUser + "NET=pasta AS=user",
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, ownEtc+setUp+fetches+`
				ln files/peer fs/bin/peer
				ip -n world addr add 198.51.100.2/32 dev lo
				serve world dns 198.51.100.2:53 203.0.113.2
				serve dns 127.0.0.3:53 203.0.113.3
				serve dns '[::1]:53' 203.0.113.4
				$AS podinit run -d --net $NET idle.yaml
				await asleep idle
				answers() {
					await eval "$AS podinit exec idle -- timeout 2 peer peer look-up big.example. |
						grep -F 'map[[$1] <nil>:20]'"
					await asleep idle
					echo "$2"
				}
				echo 'nameserver 198.51.100.2' >/etc/resolv.conf
				answers 203.0.113.2 rewritten
				echo 'nameserver 127.0.0.3' >/etc/next && mv /etc/next /etc/resolv.conf
				answers 203.0.113.3 'renamed, to a server on loopback'
				rm /etc/resolv.conf
				ln -s ../run/lease/resolv.conf /etc/resolv.conf
				await eval "! $AS podinit exec idle -- grep 127.0.0.3 /etc/resolv.conf"
				await asleep idle
				mkdir /run/lease
				echo 'nameserver ::1' >/run/lease/resolv.conf
				answers 203.0.113.4 'a symlink whose target comes later'
				echo 'nameserver 198.51.100.2' >/run/lease/next && mv /run/lease/next /run/lease/resolv.conf
				answers 203.0.113.2 'its target replaced'
				printf 'nameserver 127.0.0.3\nsearch example\n' >/run/other.conf
				ln -sf /run/other.conf /etc/resolv.conf
				answers 203.0.113.3 'another symlink'
				$AS podinit exec idle -- grep search /etc/resolv.conf
				$AS podinit events idle | grep -c warning
				$AS podinit stop idle`, `
idle
rewritten
renamed, to a server on loopback
a symlink whose target comes later
its target replaced
another symlink
search example
0`)
		})
	}
}

func TestHelpersShareAWatchAndSleepThroughOtherChanges(t *testing.T) {
	inLab(t, ownEtc+fetches+`
		pod extra 'exec sleep 1000' $'terminationGracePeriodSeconds: 0\ndnsConfig: {searches: [extra]}'
		podinit run -d --net host idle.yaml --name first
		await asleep first
		podinit run -d --net host extra.yaml
		podinit run -d --net host idle.yaml --name edited
		podinit run -d --net private idle.yaml --name private
		await asleep extra
		await asleep edited
		echo "$(pids podinit.network | wc -l) helpers," \
			"$(for pid in $(pids podinit.network); do ls -l /proc/$pid/fd; done | grep -c inotify) with inotify"
		switches() { for pid in $(pids podinit.network); do grep ^voluntary /proc/$pid/status; done; }
		before=$(switches)
		echo other >/etc/other
		ip route add 203.0.113.0/24 via 192.0.2.1
		podinit exec edited -- sh -c 'echo nameserver 203.0.113.9 >/etc/resolv.conf'
		[ "$before" = "$(switches)" ] && echo 'none woke'
		podinit stop first
		echo 'nameserver 198.51.100.2' >/etc/resolv.conf
		await eval 'podinit exec extra -- grep 100.2 /etc/resolv.conf'
		await asleep edited
		for name in extra edited; do podinit exec $name -- cat /etc/resolv.conf; done`, `
first
extra
edited
private
3 helpers, 1 with inotify
none woke
search extra
nameserver 198.51.100.2
nameserver 203.0.113.9`)
}

func TestAWorkloadThatPublishesPort53KeepsItAndFollowsTheResolver(t *testing.T) {
	inLab(t, fetches+`
		serve dns 127.0.0.3:53 203.0.113.3
		serve dns 127.0.0.4:53 198.51.100.1
		echo 'nameserver 127.0.0.3' >/etc/resolv.conf
		mirrors :80 :53
		apply web.yaml --net pasta $(both 5353:53)
		world files/peer peer ask tcp,udp 192.0.2.2 5353
		name=$(podinit ps | grep -o '^web-[^ ]*')
		podinit exec $name -- peer peer look-up web.example.
		echo 'nameserver 127.0.0.4' >/etc/resolv.conf
		reaches $name http://web.example/ | sed s/$name/it/
		podinit rm -f web`, `
192.0.2.1
map[[203.0.113.3] <nil>:20]
it reaches http://web.example/`)
}

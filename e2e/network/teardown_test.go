package network

import "testing"

func TestADetachedPodKeepsItsNetworkAndNoMore(t *testing.T) {
	inEachNetwork(t, `
		# This returns only once nothing holds the launcher's output.
		echo "$(podinit run -d --net $NET idle.yaml 2>&1)"
		podinit wait --for ready idle && podinit exec idle -- wget -qO- http://web.example/
		[ -n "$(remains)" ] && echo attached
		podinit stop idle
		await not pasta_runs
		remains
		podinit stop idle && podinit gc && podinit gc`, `
idle
hello from afar
attached
idle`)
}

func TestEachCommandClearsUpAfterAKilledPod(t *testing.T) {
	inEachNetwork(t, `
		for command in 'stop idle' 'wait idle' 'rm idle' gc "run -q --rm --net $NET --name idle fetch.yaml"; do
			podinit run -d --net $NET idle.yaml >/dev/null
			init=$(init_of idle)
			kill -9 $init
			await not test -e /proc/$init
			await not pasta_runs
			echo "${command%% *}:" $(podinit $command 2>&1 | grep -v idle; remains)
		done`, `
stop:
wait:
rm:
gc:
run: hello from afar`)
}

func TestAnAttachedPodLosesItsLauncherOrItsInit(t *testing.T) {
	inEachNetwork(t, `
		for victim in init launcher; do
			podinit run -q --net $NET idle.yaml 2>/dev/null &
			launcher=$!
			await podinit exec idle -- true
			init=$(init_of idle)
			{ kill -9 ${!victim}; wait $launcher; } 2>/dev/null
			await not test -e /proc/$init
			await not pasta_runs
			[ $victim = init ] || podinit gc >/dev/null
			echo "$victim:" $(remains)
		done`, `
init:
launcher:`)
}

// The plugin "slow" is the real bridge, which stalls before or after its work.
func TestALauncherIsKilledWhileAPluginAdds(t *testing.T) {
	inLab(t, `
		cat >plugins/slow <<END
#!/bin/bash
config=\$(cat)
[ \$CNI_COMMAND = ADD ] || exec $CNI/bridge <<<"\$config"
exec 9<\$CNI_NETNS
export CNI_NETNS=/proc/\$\$/fd/9
stall() { echo \$\$ >$W/stalled; until [ -e $W/go ]; do sleep .02; done; }
[ \$STALL = after ] || stall
result=\$($CNI/bridge <<<"\$config")
[ \$STALL = before ] || stall
echo "\$result"
END
		chmod +x plugins/slow
		cni lab slow '' ', {"type": "firewall"}'
		stall() {
			rm -f stalled go
			STALL=$1 podinit run --config config.yaml --net lab idle.yaml &
			await test -s stalled
			{ kill -9 $!; wait $!; } 2>/dev/null
		}
		echo '# the plugin is killed too, with its work done and unreported'
		stall after
		kill -9 -$(cat stalled)
		iptables-save | grep -c MASQUERADE
		podinit gc
		await not eval 'ip link show type veth | grep veth.*@'
		remains
		echo '# the plugin does its work after gc has begun'
		stall before
		podinit gc &
		await eval 'ls -l /proc/$(pids podinit.cni-leave)/fd | grep plan.json || ! kill -0 '$!
		touch go
		wait $!
		await not test -e /proc/$(cat stalled)
		remains
		ls state/pods`, `
# the plugin is killed too, with its work done and unreported
1
idle
# the plugin does its work after gc has begun
idle`)
}

func TestAfterARebootOnlyTheLeaseIsLeft(t *testing.T) {
	inLab(t, `
		podinit run -d --net bridge idle.yaml
		init=$(init_of idle)
		kill -9 $init
		await not test -e /proc/$init
		cp state/pods/idle/network/plan.json .
		sed -i 's/"version":1/"version":2/' state/pods/idle/network/plan.json
		podinit gc 2>&1 | sed "s|$W|W|"
		cp plan.json state/pods/idle/network
		find /var/lib/cni -name '10.*'
		# A new network namespace has none of the links and rules.
		unshare -n podinit gc
		find /var/lib/cni -name '10.*'
		ls state/pods`, `
idle
podinit: W/state/pods/idle/network was made by a newer podinit (format 2); use that one
/var/lib/cni/networks/podinit/10.87.0.2
idle`)
}

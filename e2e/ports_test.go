package e2e

import (
	"strings"
	"testing"

	"podinit/internal/podtest"
)

// script runs shell commands, with podinit and the test rootfs's programs at
// hand, in a network namespace that stands in for the host's.
func script(t *testing.T, p *podtest.Pod, commands string) string {
	podtest.Need(t, "unshare", "bash")
	cmd := p.Command()
	cmd.Path, cmd.Args = "/usr/bin/env", []string{
		"env",
		"PODINIT_ROOT=" + p.Path("state"),
		"FILES=" + podtest.Files(t),
		"unshare",
		"-n",
		"bash",
		"-c",
		`PATH=$FILES:$PATH; fs=$FILES/rootfs/bin; $fs/ip link set lo up
		trap 'podinit rm -f $(ls "$PODINIT_ROOT/pods") 2>/dev/null || :; podinit gc >/dev/null' EXIT
		` + commands,
	}
	return output(p, cmd)
}

const echoPod = `
apps:
- <<: *app
  name: echo
  command: [payload, echo, "7"]
  ports: [{containerPort: 7, hostPort: 7007}, {containerPort: 7, hostPort: 7007, protocol: UDP}]
  readinessProbe: {tcpSocket: {port: 7}}`

func TestPublishedPorts(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, echoPod)
	p.Equal(script(t, p, `
		podinit run -d pod.yaml --name `+p.Name+` -p 127.0.0.2:7008:7 -p 7009:9 >/dev/null && podinit wait --for ready
		head -c 20000000 /dev/urandom >sent
		$fs/nc 127.0.0.1 7007 <sent | cmp - sent && echo whole
		echo bound | $fs/nc 127.0.0.2 7008
		$fs/nc 127.0.0.1 7008 2>/dev/null </dev/null || echo refused
		$fs/nc 127.0.0.1 7009 2>/dev/null </dev/null | wc -c
		$fs/payload ask-udp 127.0.0.5:7007 one two
		podinit restart echo && podinit wait --for ready && echo again | $fs/nc 127.0.0.1 7007
		podinit run pod.yaml --name other 2>&1
		podinit stop
		$fs/nc 127.0.0.1 7007 2>/dev/null </dev/null || echo freed`),
		"whole\nbound\nrefused\n0\none\ntwo\nagain\npodinit: host port 7007/tcp is in use by pod "+p.Name+"\nfreed\n")
}

func TestBadPortsStartNothing(t *testing.T) {
	t.Parallel()
	p := podtest.New(t, echoPod)
	said := script(t, p, `
		for flags in '-p 80' '-p 0:80' '-p 1:2/sctp' '-p ::1:80:80' '-p 1:7 -p 1:8' '-p 192.0.2.1:80:80' '--net host'; do podinit run pod.yaml $flags 2>&1; done
		ls state/pods`)
	p.Equal(
		strings.ReplaceAll(said, " is not [IP:]HOST:POD[/tcp|/udp], as in 8080:80 or [::1]:53:53/udp", ""),
		`podinit: --publish: "80"
podinit: --publish: "0:80"
podinit: --publish: "1:2/sctp"
podinit: --publish: "::1:80:80"
podinit: host port 1/tcp is in use by this pod, which publishes it twice
podinit: host port 192.0.2.1 80/tcp: cannot assign requested address
pod.yaml:7:40: apps[0].ports[0].hostPort: must equal containerPort on the host's network, where nothing is forwarded
pod.yaml:7:76: apps[0].ports[1].hostPort: must equal containerPort on the host's network, where nothing is forwarded
`,
	)
}

func TestDockersNetworkNoneIsLoopbackAlone(t *testing.T) {
	t.Parallel()
	p := podtest.Run(
		t,
		0,
		`apps: [{<<: *app, name: a, command: [sh, -c, 'ip -o addr | grep -vw lo; ip route; ip -o -4 addr | grep -c 127.0.0.1']}]`,
		"--network",
		"none",
	)
	p.Equal(p.Stdout(), "1\n")
}

package main

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// The plain bridge joins a client, a server and nginx's stream proxy, each in a network namespace of its own.
const bridgedServer, bridgedProxy = "10.78.0.2", "10.78.0.3"

// A networkLab has two pods on a namespace's network. The same servers listen in one of them and behind the bridge.
type networkLab struct {
	*lab
	bridged sync.Once
	// addresses are by the name of a Service, and "pod" gives the server's own.
	addresses map[string]string
	// round tells the pods of each contest from those of the last.
	round int
}

func networkContests(l *lab) []contest {
	n := &networkLab{lab: l}
	type measure func(title, from, address string) time.Duration
	entrants := func(service, peer, peerAddress string, port int, target float64, once measure) []entrant {
		prepare := sync.OnceFunc(func() {
			n.bridged.Do(n.prepareBridge)
			n.preparePods()
		})
		ours := func() time.Duration {
			prepare()
			return once(service, n.client(), n.addresses[service]+":"+strconv.Itoa(port))
		}
		theirs := func() time.Duration {
			prepare()
			return once(peer, "bridged-client", peerAddress+":"+strconv.Itoa(port))
		}
		return []entrant{{"podinit", ours, 0}, {peer, theirs, target}}
	}
	bulk := func(_, from, address string) time.Duration {
		took, err := send(from, address, 1, bulkBytes)
		must(err)
		return took
	}
	requests := func(title, from, address string) time.Duration {
		took, _ := runWrk(title, []string{"nsenter", "--net=" + namespacePath(from)}, address)
		return took
	}
	const proxy = "nginx stream"
	return []contest{
		{"network: 256 MiB from pod to pod", entrants("pod", "a plain bridge", bridgedServer, 80, 0.9, bulk), 2},
		{"network: 256 MiB to a Service, translated", entrants("translated", proxy, bridgedProxy, 80, 1, bulk), 4},
		{"network: 256 MiB to a Service, balanced", entrants("balanced", proxy, bridgedProxy, 80, 1, bulk), 4},
		{"network: 10,000 requests to a Service", entrants("balanced", proxy, bridgedProxy, 8080, 1, requests), 8},
	}
}

func (n *networkLab) client() string { return "shared-client-" + strconv.Itoa(n.round) }

func (n *networkLab) prepareBridge() {
	run(exec.Command("sh", "-ec", `
		ip netns add bridged-hub
		ip -n bridged-hub link add bridge up type bridge
		ip netns exec bridged-hub sh -c 'f=/proc/sys/net/bridge/bridge-nf-call-iptables; [ ! -e $f ] || echo 0 >$f'
		number=1
		for name in client server proxy; do
			ip netns add bridged-$name
			ip -n bridged-hub link add $name master bridge up type veth peer name eth0 netns bridged-$name
			ip -n bridged-$name addr add 10.78.0.$number/24 dev eth0
			ip -n bridged-$name link set eth0 up
			number=$((number + 1))
		done`))
	n.serveIn("bridged-server")
	n.startNginx("bridged-proxy", fmt.Sprintf(`load_module /usr/lib/nginx/modules/ngx_stream_module.so;
		daemon off; master_process off; pid /dev/null; events {}
		stream { server { listen 80; proxy_pass %s:80; } server { listen 8080; proxy_pass %[1]s:8080; } }`,
		bridgedServer))
}

// serveIn starts the sink on port 80, and nginx on port 8080.
func (n *networkLab) serveIn(namespace string) {
	serveSink(namespacePath(namespace))
	n.startNginx(namespace, nginxApp(8080))
}

// startNginx leaves a server, which ends with the sandbox.
func (n *networkLab) startNginx(namespace, config string) {
	cmd := exec.Command("nsenter", "--net="+namespacePath(namespace),
		"nginx", "-e", "stderr", "-c", n.write(namespace+".conf", config))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	n.startPeer(cmd)
	time.Sleep(quietGap)
}

func (n *networkLab) preparePods() {
	n.round++
	var objects []string
	for _, name := range []string{"client", "server"} {
		objects = append(objects, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %[1]s}},
			spec: {terminationGracePeriodSeconds: 0, containers: [{name: a, image: host, command: [sleep, infinity]}]}}`,
			name))
		n.detached = append(n.detached, name)
	}
	for name, protocol := range map[string]string{"translated": "tcp", "balanced": "http"} {
		objects = append(objects, fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {
			selector: {app: server}, ports: [{port: 80, appProtocol: %s}, {port: 8080, appProtocol: %[2]s}]}}`,
			name, protocol))
	}
	manifest := n.write("network.yaml", strings.Join(objects, "\n---\n"))
	run(n.command("apply", "--wait", "-n", "network", "--image", "host=/", "--net", "shared", manifest))
	inPod := func(pod string, command ...string) string {
		out, err := n.command(append([]string{"exec", pod, "--"}, command...)...).Output()
		must(err)
		return strings.TrimSpace(string(out))
	}
	n.addresses = map[string]string{
		"pod":        inPod("server", "hostname", "-i"),
		"translated": inPod("client", "printenv", "TRANSLATED_SERVICE_HOST"),
		"balanced":   inPod("client", "printenv", "BALANCED_SERVICE_HOST"),
	}
	server := "shared-server-" + strconv.Itoa(n.round)
	run(exec.Command("ip", "netns", "attach", n.client(), initOfPod("client.network")))
	run(exec.Command("ip", "netns", "attach", server, initOfPod("server.network")))
	n.serveIn(server)
}

package firewall

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"podinit/controller/network/internal/hub"
	"podinit/controller/network/internal/topology"
	"podinit/internal/podtest"
	"podinit/manifest"
	"podinit/oci"
)

func newHub(t testing.TB) *hub.Hub {
	t.Helper()
	h, err := hub.Create(hub.Plan{Subnet: netip.MustParsePrefix("10.86.0.0/16")})
	if errors.Is(err, os.ErrPermission) {
		podtest.Missing(t, "root")
	}
	check(t, err)
	t.Cleanup(h.Close)
	return h
}

func check(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// A plugged pod has a UDP socket on each of testPorts.
type plugged struct {
	*topology.Pod
	sockets []*net.UDPConn
}

var testPorts = []int{7000, 7001, 7002}

func plug(t *testing.T, h *hub.Hub, number int) *plugged {
	t.Helper()
	pod := &plugged{Pod: &topology.Pod{Name: fmt.Sprint(number), Link: number, Address: h.Plan.Address(number)}}
	namespace, err := oci.NewNetwork()
	check(t, err)
	defer func() { _ = namespace.Close() }()
	check(t, h.Plug(namespace, hub.Link{Number: number}), oci.InOtherNetwork(namespace, func() error {
		for _, port := range testPorts {
			socket, err := net.ListenUDP("udp4", &net.UDPAddr{Port: port})
			if err != nil {
				return err
			}
			t.Cleanup(func() { _ = socket.Close() })
			pod.sockets = append(pod.sockets, socket)
		}
		return nil
	}))
	return pod
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomPolicy(random *rand.Rand, plan hub.Plan) *manifest.NetworkPolicy {
	selector := func() *manifest.LabelSelector {
		return &manifest.LabelSelector{MatchLabels: pick(random, nil, map[string]string{"app": pick(random, "a", "b")})}
	}
	inNamespace := func(name string) *manifest.LabelSelector {
		return &manifest.LabelSelector{MatchLabels: map[string]string{"kubernetes.io/metadata.name": name}}
	}
	rules := func() (all []manifest.PolicyRule) {
		for range random.IntN(3) {
			var rule manifest.PolicyRule
			for range random.IntN(3) {
				except := netip.PrefixFrom(plan.Address(hub.PodNumbers().First+random.IntN(4)), 32)
				rule.Peers = append(rule.Peers, pick(random,
					manifest.PolicyPeer{PodSelector: selector()},
					manifest.PolicyPeer{PodSelector: selector(), NamespaceSelector: inNamespace(pick(random, "own", "other"))},
					manifest.PolicyPeer{IPBlock: &manifest.IPBlock{CIDR: plan.Subnet, Except: []netip.Prefix{except}}},
				))
			}
			for range random.IntN(3) {
				port := pick(random, manifest.PolicyPort{}, manifest.PolicyPort{Port: "named"},
					manifest.PolicyPort{Port: "7000"}, manifest.PolicyPort{Port: "7001", EndPort: 7002})
				port.Protocol = pick[manifest.Protocol](random, "UDP", "UDP", "TCP")
				rule.Ports = append(rule.Ports, port)
			}
			all = append(all, rule)
		}
		return all
	}
	return &manifest.NetworkPolicy{
		PodSelector:   *selector(),
		LimitsIngress: pick(random, true, false),
		LimitsEgress:  pick(random, true, false),
		Ingress:       rules(),
		Egress:        rules(),
	}
}

// The balancer and the kernel must judge each connection alike.
func TestTheKernelAgreesWithTheTopology(t *testing.T) {
	h := newHub(t)
	rules := New(h.Inside)
	defer rules.Close()
	var pods []*plugged
	for i := range 4 {
		pods = append(pods, plug(t, h, hub.PodNumbers().First+i))
	}
	open := &topology.Topology{Gateway: h.Plan.Gateway()}
	for _, pod := range pods {
		bare := &topology.Pod{Link: pod.Link, Address: pod.Address, Attachments: []manifest.Attachment{{}}}
		open.Pods = append(open.Pods, bare)
	}
	random := rand.New(rand.NewPCG(1, 2))
	verdicts := map[bool]int{}
	for round := range 20 {
		network := &topology.Topology{Namespace: "own", Gateway: h.Plan.Gateway()}
		for _, pod := range pods {
			pod.Labels = map[string]string{"app": pick(random, "a", "b")}
			pod.Ports = []manifest.Port{{Name: "named", Protocol: "UDP", ContainerPort: pick(random, testPorts...)}}
			pod.Attachments = []manifest.Attachment{{Network: pick(random, "x", "y")}, {Network: pick(random, "x", "z")}}
			network.Pods = append(network.Pods, pod.Pod)
		}
		for range random.IntN(4) {
			network.Policies = append(network.Policies, randomPolicy(random, h.Plan))
		}
		for i, from := range pods {
			to := pods[(i+1+round%3)%len(pods)]
			check(t, rules.Apply(Plan{Topology: network}))
			send(t, h, from, to, "first")
			// The second datagram shows that the first is not merely late.
			check(t, rules.Apply(Plan{Topology: open}))
			send(t, h, from, to, "second")
			for j, port := range testPorts {
				want := network.Allows(from.Pod, topology.Endpoint{Pod: to.Pod, Port: port}, "UDP")
				verdicts[want]++
				if got := firstArrives(t, to.sockets[j]); got != want {
					t.Errorf("round %d, from %s to %s:%d: the kernel says %v", round, from.Name, to.Name, port, got)
				}
			}
		}
	}
	if verdicts[true] < 30 || verdicts[false] < 30 {
		t.Errorf("the verdicts are too one-sided: %v", verdicts)
	}
}

// send begins a new flow to each of a pod's ports.
func send(t *testing.T, h *hub.Hub, from, to *plugged, text string) {
	t.Helper()
	var all []netip.AddrPort
	for _, port := range testPorts {
		all = append(all, netip.AddrPortFrom(from.Address, uint16(port)), netip.AddrPortFrom(to.Address, uint16(port)))
	}
	check(t, h.ForgetFlows(all))
	for _, port := range testPorts {
		_, err := from.sockets[0].WriteToUDPAddrPort([]byte(text), netip.AddrPortFrom(to.Address, uint16(port)))
		check(t, err)
	}
}

func firstArrives(t *testing.T, socket *net.UDPConn) (arrived bool) {
	t.Helper()
	check(t, socket.SetDeadline(time.Now().Add(podtest.Timeout)))
	for buffer := make([]byte, 10); ; arrived = true {
		n, err := socket.Read(buffer)
		check(t, err)
		if string(buffer[:n]) == "second" {
			return arrived
		}
	}
}

// A netlink socket's buffers are small.
func TestALargeRulesetFits(t *testing.T) {
	h := newHub(t)
	rules := New(h.Inside)
	defer rules.Close()
	network := &topology.Topology{Gateway: h.Plan.Gateway()}
	plan := Plan{Topology: network, Translated: map[Port][]netip.AddrPort{}}
	random := rand.New(rand.NewPCG(3, 4))
	for i := range 1000 {
		number := hub.PodNumbers().First + i
		pod := &topology.Pod{Link: number, Address: h.Plan.Address(number), Attachments: []manifest.Attachment{{}}}
		network.Pods = append(network.Pods, pod)
		port := Port{Address: netip.AddrPortFrom(h.Plan.Address(10+i%5), 80), Protocol: "TCP"}
		plan.Translated[port] = append(plan.Translated[port], netip.AddrPortFrom(pod.Address, 80))
	}
	for range 100 {
		network.Policies = append(network.Policies, randomPolicy(random, h.Plan))
	}
	check(t, rules.Apply(plan))
	network.Pods = network.Pods[:10]
	check(t, rules.Apply(plan))
}

// BenchmarkAttach is what the network adds to a pod's start.
func BenchmarkAttach(b *testing.B) {
	h := newHub(b)
	rules := New(h.Inside)
	defer rules.Close()
	network := &topology.Topology{Gateway: h.Plan.Gateway()}
	for number := 0; b.Loop(); {
		b.StopTimer()
		namespace, err := oci.NewNetwork()
		check(b, err)
		b.Cleanup(func() { _ = namespace.Close() })
		number = hub.PodNumbers().Next(number, func(int) bool { return false })
		pod := &topology.Pod{Link: number, Address: h.Plan.Address(number), Attachments: []manifest.Attachment{{}}}
		network.Pods = append(network.Pods, pod)
		b.StartTimer()
		check(b, rules.Apply(Plan{Topology: network}), h.Plug(namespace, hub.Link{Number: number, ReachesOut: true}))
	}
}

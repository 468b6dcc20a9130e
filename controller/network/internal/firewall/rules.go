package firewall

import (
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"podinit/controller/network/internal/hub"
	"podinit/controller/network/internal/topology"
	"podinit/manifest"
)

// A Plan is all that the rules depend on.
type Plan struct {
	*topology.Topology
	// Translated are the ports that the kernel leads to an endpoint.
	Translated map[Port][]netip.AddrPort
	// Served are the ports on which podinit takes clients. The hub refuses a connection to any other.
	Served []Port
	// Denied are those that a pod may not use.
	Denied []Denial
}

// A Port is one of a Service's, or of the name server's.
type Port struct {
	Address  netip.AddrPort
	Protocol manifest.Protocol
}

func (p Port) String() string { return p.Address.String() + "/" + string(p.Protocol) }

func (p Port) key() string {
	return addressKey(p.Address.Addr()) + protocolKey(p.Protocol) + portKey(int(p.Address.Port()))
}

func portFields() []field { return []field{destination(), protocol(), destinationPort()} }

// A Denial keeps the pod on a link from a port.
type Denial struct {
	Link int
	Port Port
}

// A compiler turns a plan into a ruleset. Pods are known by their links, which they cannot forge.
type compiler struct {
	Plan
	ruleset
}

func compile(plan Plan) *ruleset {
	c := &compiler{Plan: plan, ruleset: ruleset{sets: map[string]*set{}}}
	c.addAntiSpoofing()
	c.addServices()
	c.addInput()
	c.addForward()
	c.addMasquerading()
	return &c.ruleset
}

func (c *chain) add(parts ...[]expr.Any) { c.rules = append(c.rules, slices.Concat(parts...)) }

// hook adds a chain that sees every packet at a hook.
func (c *compiler) hook(ch *chain, kind nftables.ChainType, at *nftables.ChainHook, priority *nftables.ChainPriority) {
	ch.kind, ch.hook, ch.priority = kind, at, priority
	c.chains = append(c.chains, ch)
}

// in defines a set, and returns the test that the fields together are one of its keys.
func (c *compiler) in(name string, keys []string, fields ...field) []expr.Any {
	s := &set{key: keyType(fields), elements: map[string]string{}}
	for _, key := range keys {
		s.elements[key] = ""
	}
	c.sets[name] = s
	return append(loadAll(fields), &expr.Lookup{SourceRegister: register, SetName: name})
}

// links lists the keys of the pods that pass a test.
func (c *compiler) links(test func(*topology.Pod) bool) (keys []string) {
	for _, pod := range c.Pods {
		if pod.Link != 0 && test(pod) {
			keys = append(keys, word(pod.Link))
		}
	}
	return keys
}

func fromPod() []expr.Any { return linkBegins(expr.MetaKeyIIFNAME, expr.CmpOpEq, hub.LinkPrefix) }
func toPod() []expr.Any   { return linkBegins(expr.MetaKeyOIFNAME, expr.CmpOpEq, hub.LinkPrefix) }
func toOutside() []expr.Any {
	return linkBegins(expr.MetaKeyOIFNAME, expr.CmpOpNeq, hub.LinkPrefix)
}

func isKnownFlow() []expr.Any { return hasState(expr.CtStateBitESTABLISHED | expr.CtStateBitRELATED) }

// addAntiSpoofing comes before connection tracking, so that a forged packet cannot disturb another pod's connection.
func (c *compiler) addAntiSpoofing() {
	ch := &chain{name: "sources"}
	ch.add(fromPod(), sourceIsForged(), drop())
	c.hook(ch, nftables.ChainTypeFilter, nftables.ChainHookPrerouting, nftables.ChainPriorityRaw)
}

// addServices translates a Service's port to one of its endpoints. A random number's bound is a constant of its rule,
// so there is a rule for each number of endpoints, and a port has keys only under its own.
func (c *compiler) addServices() {
	fields := func(count int) []field { return append(portFields(), constant(count), randomBelow(count)) }
	endpoints := &set{
		key:      keyType(fields(1)),
		value:    keyType([]field{destination(), destinationPort()}),
		elements: map[string]string{},
	}
	c.sets["endpoints"] = endpoints
	// The rules are made in steps, so that most changes of scale leave them as they are.
	most := 4
	for port, all := range c.Translated {
		for i, to := range all {
			endpoints.elements[port.key()+word(len(all))+word(i)] = addressKey(to.Addr()) + portKey(int(to.Port()))
		}
		for most < len(all) {
			most *= 2
		}
	}
	for _, protocol := range []manifest.Protocol{"TCP", "UDP"} {
		alias := Port{Address: netip.AddrPortFrom(hub.DockerResolver(), topology.DNSPort), Protocol: protocol}
		endpoints.elements[alias.key()+word(1)+word(0)] = addressKey(c.Gateway) + portKey(topology.DNSPort)
	}
	ch := &chain{name: "services"}
	for count := 1; count <= most; count++ {
		ch.add(isIPv4(), loadAll(fields(count)), []expr.Any{
			&expr.Lookup{SourceRegister: register, DestRegister: register, IsDestRegSet: true, SetName: "endpoints"},
			&expr.NAT{
				Type:        expr.NATTypeDestNAT,
				Family:      unix.NFPROTO_IPV4,
				RegAddrMin:  register,
				RegProtoMin: register + 1,
			},
		})
	}
	c.hook(ch, nftables.ChainTypeNAT, nftables.ChainHookPrerouting, nftables.ChainPriorityNATDest)
}

// addInput guards the hub's own addresses.
func (c *compiler) addInput() {
	var served, denied []string
	for _, port := range c.Served {
		served = append(served, port.key())
	}
	for _, denial := range c.Denied {
		denied = append(denied, word(denial.Link)+denial.Port.key())
	}
	ch := &chain{name: "input"}
	ch.add(isKnownFlow(), accept())
	ch.add(protocol().is(unix.IPPROTO_ICMP), accept())
	ch.add(protocol().is(unix.IPPROTO_ICMPV6), accept())
	ch.add(linkBegins(expr.MetaKeyIIFNAME, expr.CmpOpNeq, hub.LinkPrefix), drop())
	ch.add(isIPv4(), c.in("denied", denied, append([]field{inputLink()}, portFields()...)...), drop())
	ch.add(isIPv4(), c.in("served", served, portFields()...), accept())
	// A packet that is rejected here leaves no flow behind, which would keep a UDP client from a later endpoint.
	ch.add(protocol().is(unix.IPPROTO_TCP), []expr.Any{&expr.Reject{Type: unix.NFT_REJECT_TCP_RST}})
	ch.add([]expr.Any{&expr.Reject{Type: unix.NFT_REJECT_ICMPX_UNREACH, Code: unix.NFT_REJECT_ICMPX_PORT_UNREACH}})
	c.hook(ch, nftables.ChainTypeFilter, nftables.ChainHookInput, nftables.ChainPriorityFilter)
}

// isHairpin matches a connection that a Service has led back to the pod that made it.
func (c *compiler) isHairpin() []expr.Any {
	var keys []string
	for _, pod := range c.Pods {
		if pod.Link != 0 {
			keys = append(keys, addressKey(pod.Address)+addressKey(pod.Address))
		}
	}
	return slices.Concat(isIPv4(), c.in("hairpins", keys, source(), destination()))
}

// addForward judges the first packet of each connection. A Service's address has been translated by then.
func (c *compiler) addForward() {
	ch := &chain{name: "forward"}
	ch.add(isKnownFlow(), accept())
	ch.add(hasState(expr.CtStateBitINVALID), drop())
	ch.add(c.isHairpin(), accept())
	ch.add(jump(c.addReach()))
	if len(c.Policies) > 0 {
		ch.add(jump(c.addPolicies(egress)))
		ch.add(jump(c.addPolicies(ingress)))
	}
	c.hook(ch, nftables.ChainTypeFilter, nftables.ChainHookForward, nftables.ChainPriorityFilter)
}

// addReach adds a chain that lets pods reach those on their own networks, and the outside. It drops all else, and so
// every connection from outside.
func (c *compiler) addReach() (name string) {
	ch := &chain{name: "reach"}
	ch.add(toPod(), isIPv6(), drop())
	for i, network := range c.NetworksInUse() {
		members := c.links(func(pod *topology.Pod) bool { return pod.IsOn(network) })
		name := numbered("network", i)
		ch.add(c.in(name, members, inputLink()), c.in(name, members, outputLink()), back())
	}
	ch.add(toOutside(), c.in("reach-out", c.links(c.ReachesOut), inputLink()), back())
	ch.add(drop())
	c.chains = append(c.chains, ch)
	return ch.name
}

func (c *compiler) addMasquerading() {
	ch := &chain{name: "masquerading"}
	// The pod would take a packet from its own address for a forgery.
	ch.add(c.isHairpin(), []expr.Any{
		&expr.Immediate{Register: register, Data: c.Gateway.AsSlice()},
		&expr.NAT{Type: expr.NATTypeSourceNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: register},
	})
	ch.add(fromPod(), toOutside(), []expr.Any{&expr.Masq{}})
	c.hook(ch, nftables.ChainTypeNAT, nftables.ChainHookPostrouting, nftables.ChainPriorityNATSource)
}

package firewall

import (
	"slices"
	"strconv"

	"github.com/google/nftables/expr"

	"podinit/controller/network/internal/topology"
	"podinit/manifest"
)

// A direction is that of a connection, as the pod that a policy selects sees it.
type direction string

const (
	ingress direction = "ingress"
	egress  direction = "egress"
)

// ends returns the links of the selected pod and of its peer.
func (d direction) ends() (own, peer field) {
	if d == ingress {
		return outputLink(), inputLink()
	}
	return inputLink(), outputLink()
}

func (d direction) rules(policy *manifest.NetworkPolicy) (rules []manifest.PolicyRule, limits bool) {
	if d == ingress {
		return policy.Ingress, policy.LimitsIngress
	}
	return policy.Egress, policy.LimitsEgress
}

func numbered(name string, number int) string { return name + "-" + strconv.Itoa(number) }

// addPolicies adds a chain that returns what any policy allows, and what none limits. It drops the rest.
func (c *compiler) addPolicies(d direction) (name string) {
	ch := &chain{name: string(d)}
	own, _ := d.ends()
	var limited []string
	for i, policy := range c.Policies {
		rules, limits := d.rules(policy)
		if !limits {
			continue
		}
		selected := c.links(func(pod *topology.Pod) bool { return policy.PodSelector.Matches(pod.Labels) })
		limited = append(limited, selected...)
		for j, rule := range rules {
			name := numbered(numbered(string(d), i), j)
			isSelected := c.in(name, selected, own)
			ports := c.portTests(name, rule.Ports)
			for _, isPeer := range c.peerTests(name, d, rule.Peers) {
				for _, isPort := range ports {
					ch.add(isSelected, isPeer, isPort, back())
				}
			}
		}
	}
	ch.add(c.in(string(d)+"-limited", limited, own), drop())
	c.chains = append(c.chains, ch)
	return ch.name
}

// peerTests returns tests, of which a peer passes at least one.
func (c *compiler) peerTests(name string, d direction, peers []manifest.PolicyPeer) (tests [][]expr.Any) {
	if len(peers) == 0 {
		return [][]expr.Any{nil}
	}
	var selected []string
	for _, peer := range peers {
		if peer.IPBlock != nil {
			tests = append(tests, inBlock(d, peer.IPBlock))
		} else {
			selected = append(selected, c.links(func(pod *topology.Pod) bool { return c.Selects(peer, pod) })...)
		}
	}
	_, link := d.ends()
	return append(tests, c.in(name+"-peers", selected, link))
}

func inBlock(d direction, block *manifest.IPBlock) []expr.Any {
	test := isIPv4()
	if block.CIDR.Addr().Is6() {
		test = isIPv6()
	}
	test = append(test, addressIn(d == ingress, expr.CmpOpEq, block.CIDR)...)
	for _, except := range block.Except {
		test = append(test, addressIn(d == ingress, expr.CmpOpNeq, except)...)
	}
	return test
}

// portTests returns tests, of which an allowed port passes at least one.
func (c *compiler) portTests(name string, ports []manifest.PolicyPort) (tests [][]expr.Any) {
	if len(ports) == 0 {
		return [][]expr.Any{nil}
	}
	for i, port := range ports {
		test := protocol().is(protocolNumber(port.Protocol))
		switch number := port.Port.Among(nil, port.Protocol); {
		case port.Port == "":
		case number != 0:
			test = slices.Concat(test, portBetween(number, max(number, port.EndPort)))
		default:
			test = slices.Concat(test, c.isNamedPort(numbered(name+"-port", i), port))
		}
		tests = append(tests, test)
	}
	return tests
}

// isNamedPort matches a connection to whichever port has that name in the pod that it goes to.
func (c *compiler) isNamedPort(name string, port manifest.PolicyPort) []expr.Any {
	var keys []string
	for _, pod := range c.Pods {
		if number := port.Port.Among(pod.Ports, port.Protocol); number != 0 && pod.Link != 0 {
			keys = append(keys, word(pod.Link)+portKey(number))
		}
	}
	return c.in(name, keys, outputLink(), destinationPort())
}

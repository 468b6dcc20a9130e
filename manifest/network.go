package manifest

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"
)

// Network is what is known only once a pod has joined its network. A pod with
// loopback alone has the zero value.
type Network struct {
	// Each list has at most one address of a family, IPv4 first.
	PodIPs, HostIPs []string
	// ResolvConf, unless nil, stands in for the host's file.
	ResolvConf []byte
	// Domain, if set, follows the hostname in the pod's full name.
	Domain string
	// Variables name the Services of the pod's namespace. An app's own come after them, and so override them.
	Variables Env

	// latest is set only in a PID 1 whose network can change. The fields above then stay as they were at the start.
	latest *atomic.Pointer[Network]
}

// AllowUpdates must come before any other goroutine uses the network.
func (n *Network) AllowUpdates() { n.latest = new(atomic.Pointer[Network]) }

// Update replaces what Current returns.
func (n *Network) Update(next *Network) { n.latest.Store(next) }

// Current returns the network as it is now. Any goroutine may call it.
func (n *Network) Current() *Network {
	if n.latest == nil {
		return n
	}
	return cmp.Or(n.latest.Load(), n)
}

// LoopbackAddress is the pod's own address and, for want of a route, the host's.
const LoopbackAddress = "127.0.0.1"

// Reported gives the addresses for the status and the downward API. Neither list is empty.
func (n *Network) Reported() (pod, host []string) {
	orLoopback := func(addresses []string) []string {
		if len(addresses) == 0 {
			return []string{LoopbackAddress}
		}
		return addresses
	}
	current := n.Current()
	return orLoopback(current.PodIPs), orLoopback(current.HostIPs)
}

// Joined returns a copy of the pod that is on that network, with the addresses in its variables.
func (p *Pod) Joined(network Network) *Pod {
	joined := *p
	joined.Network, joined.Apps = network, slices.Clone(p.Apps)
	pod, host := network.Reported()
	values := map[string]string{
		"status.podIP": pod[0], "status.podIPs": strings.Join(pod, ","),
		"status.hostIP": host[0], "status.hostIPs": strings.Join(host, ","),
	}
	for i, shared := range p.Apps {
		app := *shared
		joined.Apps[i], app.Env = &app, slices.Concat(network.Variables, app.Env)
		for j, variable := range app.Env {
			if variable.StatusField != "" {
				app.Env[j].Value = Literal(values[variable.StatusField])
			}
		}
	}
	return &joined
}

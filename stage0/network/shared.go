package network

import (
	"net/netip"
	"os"

	"podinit/internal/resolvconf"
	"podinit/manifest"
)

// Shared is what --net calls the network of a pod's namespace. It is never the Name of Settings, which for a pod on
// that network says how the network reaches out.
const Shared = "shared"

// A Joiner puts a pod on the network of its namespace, which is the full program's work. For a pod on the host's
// network it gets no network namespace, and only lets Services select the pod.
type Joiner func(pod *manifest.Pod, namespace *os.File, settings Settings) (Membership, error)

// A Membership is a pod's place on the network of its namespace.
type Membership struct {
	manifest.Network
	// Held are descriptors that PID 1 must hold, since they keep the network alive.
	Held []int
}

// joinShared needs no helper, since the network follows the host for all of its pods.
func (a *Attachment) joinShared(r Request) (err error) {
	if !a.HostNetwork {
		a.namespace, err = r.Prealloc.Network()
		if err != nil {
			return err
		}
	}
	membership, err := r.Join(r.Pod, a.namespace, r.Settings)
	a.Network, a.DeathPipes = membership.Network, membership.Held
	return err
}

// HostResolver reads the host's resolv.conf.
func HostResolver() resolvconf.Config { return resolvconf.Parse(readResolverFile(hostResolvConf)) }

// HostNameServers lists the servers that the host's C library would ask now.
func HostNameServers() (servers []netip.AddrPort) {
	const maxServers = 3
	for _, server := range serversIn(readResolverFile(hostResolvConf)) {
		servers = append(servers, netip.AddrPortFrom(server, dnsPort))
	}
	if len(servers) == 0 {
		return []netip.AddrPort{netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), dnsPort)}
	}
	return servers[:min(len(servers), maxServers)]
}

// HostAddress is the IPv4 address of the interface with the host's default route. It is invalid if there is none.
func HostAddress() netip.Addr {
	for _, text := range readDefaultRoutes().addresses {
		if address, _ := netip.ParseAddr(text); address.Is4() {
			return address
		}
	}
	return netip.Addr{}
}

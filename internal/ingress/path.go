// Package ingress connects to an app on behalf of a client of a published port, from the client's own address.
// The connection is made inside the pod's network namespace, where a few routes return the app's replies to it.
package ingress

import (
	"errors"
	"net/netip"
	"slices"
)

// ErrLocalOnly is for a pod that could show an outside client only as a local one, and so does not get it.
var ErrLocalOnly = errors.New("the pod takes no clients from other hosts")

// The stand-ins are the source for an outside client whose own address cannot be used. Neither is an address of
// the pod or of a private network, which apps trust, and neither is routed on the internet.
var (
	standIn4 = netip.AddrFrom4([4]byte{192, 0, 0, 8})
	standIn6 = netip.AddrFrom16([16]byte{0: 0x01, 15: 0x01})
)

// StandIn gives the stand-in of the family of an address.
func StandIn(family netip.Addr) netip.Addr {
	if family.Is4() {
		return standIn4
	}
	return standIn6
}

// Loopback gives the loopback address of the family of an address.
func Loopback(family netip.Addr) netip.Addr {
	if family.Is4() {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return netip.IPv6Loopback()
}

// A Path is one way to reach an app: the address that it will see, and one on which it may listen.
type Path struct{ Source, Target netip.Addr }

// Outside reports whether replies need the routes of this package.
func (p Path) Outside() bool { return !p.Source.IsLoopback() && p.Source != p.Target }

// WithStandIn is the path for a pod that cannot return replies to every address.
func (p Path) WithStandIn() Path { return Path{Source: StandIn(p.Target), Target: p.Target} }

// Paths lists the ways to try for a client, given the pod's own addresses. Those of the client's family come
// first, since only they can show its address.
func Paths(client netip.Addr, own []netip.Addr) []Path {
	targets := append(slices.Clip(own), Loopback(standIn4), Loopback(standIn6))
	if client.IsLoopback() {
		// An app that listens on every address then sees this client on loopback in either family.
		targets = append([]netip.Addr{Loopback(standIn4), Loopback(standIn6)}, own...)
	}
	paths := make([]Path, 0, len(targets))
	for _, sameFamily := range []bool{true, false} {
		for _, target := range targets {
			if (target.Is4() == client.Is4()) == sameFamily {
				paths = append(paths, Path{Source: sourceFor(client, target, own), Target: target})
			}
		}
	}
	return paths
}

// sourceFor gives a local address only to a client that came over the host's loopback interface.
func sourceFor(client, target netip.Addr, own []netip.Addr) netip.Addr {
	sameFamily := client.Is4() == target.Is4()
	// An IPv6 link-local address has no meaning away from its link.
	routable := client.IsGlobalUnicast() || client.Is4() && client.IsLinkLocalUnicast()
	switch {
	case client.IsLoopback() && !target.IsLoopback():
		// This is what any local client of that address gets. Some replies from there cannot be routed to loopback.
		return target
	case client.IsLoopback() && sameFamily:
		return client
	case client.IsLoopback():
		return Loopback(target)
	case sameFamily && routable && !slices.Contains(own, client):
		return client
	default:
		return StandIn(target)
	}
}

// ParseAddresses keeps those of a pod's addresses that are not on loopback.
func ParseAddresses(texts []string) (own []netip.Addr) {
	for _, text := range texts {
		if address, err := netip.ParseAddr(text); err == nil && !address.IsLoopback() {
			own = append(own, address)
		}
	}
	return own
}

package netconf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Hooks are what Configure needs of the machine.
type Hooks struct {
	// Await tries until it succeeds or the context ends.
	Await func(ctx context.Context, try func() error) error
	// Resolver gets the text for resolv.conf, whenever that changes.
	Resolver func(text string)
	Say      func(format string, args ...any)
}

// Configure brings up loopback and then each interface, and returns the first
// hostname that was given or offered. Leases are renewed for as long as the process lives.
func Configure(ctx context.Context, specs []Spec, hooks Hooks) (hostname string, err error) {
	const loopback = 1
	if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopback}}); err != nil {
		return "", fmt.Errorf("bring up the loopback interface: %w", err)
	}
	names := &resolver{write: hooks.Resolver, configs: make([]config, len(specs))}
	for i, spec := range specs {
		c := spec.static
		if !spec.dhcp && !c.address.IsValid() {
			hostname = cmp.Or(hostname, c.hostname)
			names.update(i, c)
			continue
		}
		n := &nic{spec: spec, rank: i, names: names, say: hooks.Say}
		if err := hooks.Await(ctx, n.find); err != nil {
			return "", err
		}
		if c, err = n.start(ctx); err != nil {
			return "", fmt.Errorf("configure %s: %w", n.link.Attrs().Name, err)
		}
		hostname = cmp.Or(hostname, spec.static.hostname, c.hostname)
	}
	return hostname, nil
}

// A nic is a network interface.
type nic struct {
	spec Spec
	// rank is its place among the specs, and so the metric of its routes.
	rank    int
	names   *resolver
	say     func(format string, args ...any)
	link    netlink.Link
	applied config
}

func (n *nic) find() error {
	links, err := netlink.LinkList()
	if err != nil {
		return fmt.Errorf("list the network interfaces: %w", err)
	}
	for _, link := range links {
		n.link = link
		if link.Attrs().Name == n.spec.device ||
			n.spec.device == "" && link.Type() == "device" && link.Attrs().EncapType == "ether" {
			return nil
		}
	}
	return fmt.Errorf(
		"there is no interface %s, or its driver, such as virtio_net, is not loaded",
		cmp.Or(n.spec.device, "for Ethernet"),
	)
}

func (n *nic) start(ctx context.Context) (config, error) {
	if err := netlink.LinkSetUp(n.link); err != nil {
		return config{}, err
	}
	if !n.spec.dhcp {
		return n.spec.static, n.apply(n.spec.static)
	}
	granted, err := n.acquire(ctx)
	if err == nil {
		err = n.accept(granted)
	}
	if err != nil {
		return config{}, fmt.Errorf("DHCP: %w", err)
	}
	go n.keep(granted)
	return granted.config, nil
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}

func (n *nic) route(r route) *netlink.Route {
	// IPv6 reads a metric of 0 as 1024.
	out := &netlink.Route{
		LinkIndex: n.link.Attrs().Index,
		Dst:       ipNet(r.to),
		Priority:  1 + n.rank,
		Scope:     netlink.SCOPE_LINK,
	}
	if !r.gateway.IsUnspecified() {
		// Clouds give a /32, with the gateway outside it.
		out.Gw, out.Scope, out.Flags = r.gateway.AsSlice(), netlink.SCOPE_UNIVERSE, unix.RTNH_F_ONLINK
	}
	return out
}

// apply replaces what was applied before. What has not changed is left alone.
func (n *nic) apply(c config) error {
	old := n.applied
	n.applied = c
	for _, r := range old.routes {
		if !slices.Contains(c.routes, r) {
			_ = netlink.RouteDel(n.route(r))
		}
	}
	if old.address.IsValid() && old.address != c.address {
		_ = netlink.AddrDel(n.link, &netlink.Addr{IPNet: ipNet(old.address)})
	}
	if !c.address.IsValid() {
		return nil
	}
	if c.mtu != 0 && c.mtu != old.mtu {
		if err := netlink.LinkSetMTU(n.link, c.mtu); err != nil {
			n.say("warning: %s cannot have the MTU %d: %v", n.link.Attrs().Name, c.mtu, err)
		}
	}
	// With duplicate detection, an app could not bind an IPv6 address at once.
	if err := netlink.AddrReplace(n.link, &netlink.Addr{IPNet: ipNet(c.address), Flags: unix.IFA_F_NODAD}); err != nil {
		return fmt.Errorf("set the address %s: %w", c.address, err)
	}
	var faults error
	for _, r := range c.routes {
		if err := netlink.RouteReplace(n.route(r)); err != nil {
			faults = errors.Join(faults, fmt.Errorf("add a route to %s by %s: %w", r.to, r.gateway, err))
		}
	}
	n.names.update(n.rank, c)
	if old.address != c.address {
		n.say("%s has the address %s", n.link.Attrs().Name, c.address)
	}
	return faults
}

// A resolver merges the name servers of all interfaces.
type resolver struct {
	mu      sync.Mutex
	configs []config
	written string
	write   func(text string)
}

func (r *resolver) update(rank int, c config) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.configs[rank] = c
	var search, text string
	for _, c := range r.configs {
		if c.domain != "" {
			search += " " + c.domain
		}
		for _, server := range c.servers {
			text += "nameserver " + server.String() + "\n"
		}
	}
	if search != "" && text != "" {
		text = "search" + search + "\n" + text
	}
	if text != "" && text != r.written {
		r.written = text
		r.write(text)
	}
}

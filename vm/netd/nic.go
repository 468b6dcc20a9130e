package netd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"podinit/vm/netconf"
)

// A nic is a network interface.
type nic struct {
	*daemon
	spec netconf.Spec
	// rank is its place among the specs, and so the metric of its routes.
	rank    int
	link    netlink.Link
	applied netconf.Config
}

func (n *nic) name() string { return n.link.Attrs().Name }

// find looks for the interface that the spec names, or else for the first Ethernet interface.
func (n *nic) find() error {
	links, err := netlink.LinkList()
	if err != nil {
		return fmt.Errorf("list the network interfaces: %w", err)
	}
	for _, link := range links {
		isEthernet := link.Type() == "device" && link.Attrs().EncapType == "ether"
		if link.Attrs().Name == n.spec.Device || n.spec.Device == "" && isEthernet {
			n.link = link
			return nil
		}
	}
	device := cmp.Or(n.spec.Device, "for Ethernet")
	return fmt.Errorf("there is no interface %s, or its driver, such as virtio_net, is not loaded", device)
}

// start brings the interface up and gives it its address. The lease is zero without DHCP.
func (n *nic) start(ctx context.Context) (lease, error) {
	if err := netlink.LinkSetUp(n.link); err != nil {
		return lease{}, err
	}
	if !n.spec.DHCP {
		return lease{}, n.apply(n.spec.Static)
	}
	granted, err := n.acquire(ctx)
	if err == nil {
		err = n.accept(granted)
	}
	if err != nil {
		return lease{}, fmt.Errorf("DHCP: %w", err)
	}
	return granted, nil
}

// apply replaces what was applied before. What has not changed is left alone.
func (n *nic) apply(c netconf.Config) error {
	old := n.applied
	n.applied = c
	for _, r := range old.Routes {
		if !slices.Contains(c.Routes, r) {
			_ = netlink.RouteDel(n.route(r))
		}
	}
	if old.Address.IsValid() && old.Address != c.Address {
		_ = netlink.AddrDel(n.link, &netlink.Addr{IPNet: ipNet(old.Address)})
	}
	if !c.Address.IsValid() {
		return nil
	}
	if c.MTU != 0 && c.MTU != old.MTU {
		if err := netlink.LinkSetMTU(n.link, c.MTU); err != nil {
			n.reporter.Warnf("%s cannot have the MTU %d: %v", n.name(), c.MTU, err)
		}
	}
	// With duplicate detection, an app could not bind an IPv6 address at once.
	address := &netlink.Addr{IPNet: ipNet(c.Address), Flags: unix.IFA_F_NODAD}
	if err := netlink.AddrReplace(n.link, address); err != nil {
		return fmt.Errorf("set the address %s: %w", c.Address, err)
	}
	var errs error
	for _, r := range c.Routes {
		if err := netlink.RouteReplace(n.route(r)); err != nil {
			errs = errors.Join(errs, fmt.Errorf("add a route to %s by %s: %w", r.To, r.Gateway, err))
		}
	}
	n.updateResolver(n.rank, c)
	if old.Address != c.Address {
		n.reporter.Infof("%s has the address %s", n.name(), c.Address)
	}
	return errs
}

func (n *nic) route(r netconf.Route) *netlink.Route {
	route := &netlink.Route{
		LinkIndex: n.link.Attrs().Index,
		Dst:       ipNet(r.To),
		// IPv6 reads a metric of 0 as 1024.
		Priority: 1 + n.rank,
		Scope:    netlink.SCOPE_LINK,
	}
	if !r.Gateway.IsUnspecified() {
		route.Gw = r.Gateway.AsSlice()
		route.Scope = netlink.SCOPE_UNIVERSE
		// Clouds give a /32, with the gateway outside it.
		route.Flags = unix.RTNH_F_ONLINK
	}
	return route
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}

// Package hub makes the network namespace that routes between the pods of a namespace.
//
// Each pod has a veth pair and a route of its own there. With no bridge, no pod sees or answers another's ARP, and
// every packet passes the IP hooks of netfilter, which would otherwise take the br_netfilter module.
package hub

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"podinit/oci"
)

const loopbackIndex = 1

// A Hub is the namespace, with a way to configure it from any thread.
type Hub struct {
	Namespace *os.File
	Plan      Plan
	netlink   *netlink.Handle
}

// Create makes a hub.
func Create(plan Plan) (*Hub, error) {
	namespace, err := oci.NewNetwork()
	if err != nil {
		return nil, err
	}
	h, err := Open(namespace, plan)
	if err != nil {
		return nil, err
	}
	if err := h.setUp(); err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

// Open takes over the namespace of a hub that exists.
func Open(namespace *os.File, plan Plan) (*Hub, error) {
	h := &Hub{Namespace: namespace, Plan: plan}
	err := h.Inside(func() (err error) {
		h.netlink, err = netlink.NewHandle(unix.NETLINK_ROUTE)
		return err
	})
	if err != nil {
		_ = namespace.Close()
		return nil, err
	}
	return h, nil
}

// Inside does work in the hub's namespace.
func (h *Hub) Inside(work func() error) error { return oci.InOtherNetwork(h.Namespace, work) }

func (h *Hub) setUp() error {
	if err := h.Inside(setSysctls); err != nil {
		return err
	}
	// An address on loopback makes its whole prefix local, and so the address of every Service.
	own := &netlink.Addr{IPNet: ipNet(netip.PrefixFrom(h.Plan.Gateway(), serviceBits))}
	if err := h.netlink.AddrAdd(device(loopbackIndex), own); err != nil {
		return fmt.Errorf("add the gateway's address: %w", err)
	}
	// A packet for a pod that has gone must not take the way out.
	if err := h.netlink.RouteAdd(&netlink.Route{Dst: ipNet(h.Plan.Subnet), Type: unix.RTN_UNREACHABLE}); err != nil {
		return fmt.Errorf("add the subnet's route: %w", err)
	}
	return nil
}

func setSysctls() error {
	set := func(name, value string) error { return os.WriteFile("/proc/sys/net/"+name, []byte(value), 0) }
	// A new namespace inherits these from the host. A pod's address counts only on its own link.
	errs := []error{set("ipv4/ip_forward", "1"), set("ipv4/icmp_ratelimit", "0")}
	for _, devices := range []string{"all", "default"} {
		errs = append(errs,
			set("ipv4/conf/"+devices+"/rp_filter", "1"),
			set("ipv4/conf/"+devices+"/send_redirects", "0"),
			set("ipv4/conf/"+devices+"/accept_redirects", "0"),
			set("ipv4/conf/"+devices+"/arp_ignore", "0"),
		)
	}
	// The kernel may lack IPv6.
	_ = set("ipv6/conf/all/forwarding", "1")
	return errors.Join(errs...)
}

// Listen returns a socket that is bound to one of the hub's addresses.
func (h *Hub) Listen(address netip.AddrPort, udp bool) (fd int, err error) {
	kind := unix.SOCK_STREAM
	if udp {
		kind = unix.SOCK_DGRAM
	}
	err = h.Inside(func() (err error) {
		fd, err = unix.Socket(unix.AF_INET, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
		return os.NewSyscallError("socket", err)
	})
	if err != nil {
		return -1, err
	}
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	err = unix.Bind(fd, &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())})
	if err == nil && !udp {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, fmt.Errorf("listen on %s: %w", address, err)
	}
	return fd, nil
}

// ForgetFlows makes the kernel choose anew where the UDP clients go that it has been sending to these endpoints.
func (h *Hub) ForgetFlows(endpoints []netip.AddrPort) error {
	return h.Inside(func() error {
		_, err := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, unix.AF_INET, flowsTo(endpoints))
		return err
	})
}

// flowsTo matches the UDP flows that one of the endpoints answers.
type flowsTo []netip.AddrPort

func (f flowsTo) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	for _, endpoint := range f {
		answers := flow.Reverse.SrcIP.Equal(endpoint.Addr().AsSlice()) && flow.Reverse.SrcPort == endpoint.Port()
		if answers && flow.Forward.Protocol == unix.IPPROTO_UDP {
			return true
		}
	}
	return false
}

// Close lets go of the namespace, which ends unless something else holds it.
func (h *Hub) Close() {
	h.netlink.Close()
	_ = h.Namespace.Close()
}

// device stands for the link of that index, and spares a look-up.
func device(index int) netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index}}
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}

func hostRoute(address netip.Addr) *net.IPNet {
	return ipNet(netip.PrefixFrom(address, address.BitLen()))
}

package hub

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"podinit/oci"
	"podinit/stage0/network"
)

// LinkPrefix begins the name of each pod's link at the hub.
const LinkPrefix = "pod"

// A Link describes a pod's connection to the hub.
type Link struct {
	Number int `json:"number"`
	// ReachesOut gives the pod a default route. Without one, a connection to the outside fails at once.
	ReachesOut bool `json:"reachesOut,omitempty"`
	// IPv6 gives it one in that family too.
	IPv6 bool `json:"ipv6,omitempty"`
	// HasDockerResolver routes DockerResolver to the hub. The pod's launcher sets it.
	HasDockerResolver bool `json:"-"`
}

// DockerResolver is where a container finds Docker's name server. Configuration files name it, as nginx's must.
func DockerResolver() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 11}) }

func (l Link) hubMAC() net.HardwareAddr { return net.HardwareAddr{0x02, 0x70, 0, 0, 0, 1} }

func (l Link) podMAC() net.HardwareAddr {
	return net.HardwareAddr{0x02, 0x70, 0, 0, byte(l.Number >> 8), byte(l.Number)}
}

// address6 serves only for the way out. It is in fd00:0:0:3::/64.
func (l Link) address6() netip.Addr {
	return netip.AddrFrom16([16]byte{0: 0xfd, 7: 3, 14: byte(l.Number >> 8), 15: byte(l.Number)})
}

// Plug connects a pod's network namespace.
func (h *Hub) Plug(pod *os.File, link Link) error {
	if err := h.addPair(pod, link); err != nil {
		return fmt.Errorf("make the pod's veth pair: %w", err)
	}
	address := h.Plan.Address(link.Number)
	route := &netlink.Route{
		LinkIndex: link.Number,
		Dst:       hostRoute(address),
		Scope:     netlink.SCOPE_LINK,
		Src:       h.Plan.Gateway().AsSlice(),
	}
	if err := h.netlink.RouteAdd(route); err != nil {
		return fmt.Errorf("add the route to the pod: %w", err)
	}
	if err := inPod(pod, func(own podEnd) error { return own.configure(h.Plan, link) }); err != nil {
		return fmt.Errorf("configure the pod's %s: %w", network.PodInterface, err)
	}
	if err := h.netlink.NeighSet(neighbour(link.Number, address, link.podMAC())); err != nil {
		return fmt.Errorf("add the pod as a neighbour: %w", err)
	}
	if link.IPv6 {
		return h.AddIPv6(pod, link)
	}
	return nil
}

func (h *Hub) addPair(pod *os.File, link Link) error {
	attributes := netlink.NewLinkAttrs()
	attributes.Name, attributes.Index = LinkPrefix+strconv.Itoa(link.Number), link.Number
	attributes.HardwareAddr, attributes.Flags = link.hubMAC(), net.FlagUp
	// By default each end gets a queue for every CPU that the machine could have.
	attributes.NumTxQueues, attributes.NumRxQueues = 1, 1
	pair := netlink.NewVeth(attributes)
	pair.PeerName, pair.PeerHardwareAddr = network.PodInterface, link.podMAC()
	pair.PeerNamespace = netlink.NsFd(pod.Fd())
	err := h.netlink.LinkAdd(pair)
	if errors.Is(err, unix.EEXIST) || errors.Is(err, unix.EBUSY) {
		// The namespace of the last pod with this number lingers while it has sockets that are closing.
		_ = h.netlink.LinkDel(device(link.Number))
		err = h.netlink.LinkAdd(pair)
	}
	return err
}

// AddIPv6 gives a pod that is plugged in a way out over IPv6. It may be called again.
func (h *Hub) AddIPv6(pod *os.File, link Link) error {
	err := errors.Join(
		h.netlink.RouteReplace(&netlink.Route{LinkIndex: link.Number, Dst: hostRoute(link.address6())}),
		h.netlink.NeighSet(neighbour(link.Number, link.address6(), link.podMAC())),
		inPod(pod, func(own podEnd) error { return own.configureIPv6(link) }),
	)
	if err != nil {
		return fmt.Errorf("give the pod a way out over IPv6: %w", err)
	}
	return nil
}

// neighbour is permanent, so it needs no ARP and does not count against the host's limit on neighbours.
func neighbour(link int, address netip.Addr, mac net.HardwareAddr) *netlink.Neigh {
	return &netlink.Neigh{LinkIndex: link, IP: address.AsSlice(), HardwareAddr: mac, State: netlink.NUD_PERMANENT}
}

// A podEnd is the pod's interface.
type podEnd struct {
	*netlink.Handle
	index int
}

func inPod(pod *os.File, work func(podEnd) error) error {
	return oci.InOtherNetwork(pod, func() error {
		handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
		if err != nil {
			return err
		}
		defer handle.Close()
		own, err := handle.LinkByName(network.PodInterface)
		if err != nil {
			return err
		}
		return work(podEnd{handle, own.Attrs().Index})
	})
}

func (e podEnd) configure(plan Plan, link Link) error {
	network.ReusePorts()
	if err := e.LinkSetUp(device(e.index)); err != nil {
		return err
	}
	// Programs that trust their own subnet find it in the address's mask, though all of it is behind the gateway.
	own := netip.PrefixFrom(plan.Address(link.Number), plan.Subnet.Bits())
	gateway := plan.Gateway()
	reached := plan.Subnet
	if link.ReachesOut {
		reached = netip.PrefixFrom(netip.IPv4Unspecified(), 0)
	}
	err := errors.Join(
		e.AddrAdd(device(e.index), &netlink.Addr{IPNet: ipNet(own), Flags: unix.IFA_F_NOPREFIXROUTE}),
		e.RouteAdd(&netlink.Route{LinkIndex: e.index, Dst: hostRoute(gateway), Scope: netlink.SCOPE_LINK}),
		e.RouteAdd(&netlink.Route{LinkIndex: e.index, Dst: ipNet(reached), Gw: gateway.AsSlice()}),
		e.NeighSet(neighbour(e.index, gateway, link.hubMAC())),
	)
	if err != nil || !link.HasDockerResolver {
		return err
	}
	return e.routeDockerResolver(own.Addr(), gateway)
}

// routeDockerResolver takes one address out of the pod's loopback range, and so leaves port 53 free for its apps.
// The hub routes only the pod's own address to it, so no other pod can use this to reach its loopback interface.
func (e podEnd) routeDockerResolver(own, gateway netip.Addr) error {
	const sysctl = "/proc/sys/net/ipv4/conf/" + network.PodInterface + "/route_localnet"
	if err := os.WriteFile(sysctl, []byte("1"), 0); err != nil {
		return err
	}
	return e.RouteAdd(&netlink.Route{
		Table:     unix.RT_TABLE_LOCAL,
		LinkIndex: e.index,
		Dst:       hostRoute(DockerResolver()),
		Gw:        gateway.AsSlice(),
		Src:       own.AsSlice(),
		Flags:     int(netlink.FLAG_ONLINK),
	})
}

func (e podEnd) configureIPv6(link Link) error {
	gateway := netip.MustParseAddr("fe80::1")
	everything := ipNet(netip.PrefixFrom(netip.IPv6Unspecified(), 0))
	return errors.Join(
		e.AddrReplace(device(e.index), &netlink.Addr{IPNet: hostRoute(link.address6()), Flags: unix.IFA_F_NODAD}),
		e.NeighSet(neighbour(e.index, gateway, link.hubMAC())),
		e.RouteReplace(&netlink.Route{LinkIndex: e.index, Dst: everything, Gw: gateway.AsSlice()}),
	)
}

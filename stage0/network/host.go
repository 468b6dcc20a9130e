package network

import (
	"cmp"
	"encoding/binary"
	"net"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// defaultRoutes describes the host's way out.
type defaultRoutes struct {
	// device4 and device6 are interface indexes, and 0 where a family has no default route.
	device4, device6 int
	addresses        []string
}

func (r defaultRoutes) exist() bool { return r.device4 != 0 || r.device6 != 0 }

func readDefaultRoutes() defaultRoutes {
	routes := defaultRoutes{device4: defaultDevice(unix.AF_INET), device6: defaultDevice(unix.AF_INET6)}
	if routes.exist() {
		routes.addresses = addressesOf(net.InterfaceByIndex(cmp.Or(routes.device4, routes.device6)))
	}
	return routes
}

// defaultDevice returns the device of a family's default route with the lowest metric, or 0.
func defaultDevice(family int) (device int) {
	// These are offsets in struct rtmsg.
	const atFamily, atPrefixBits, atTable, atType = 0, 1, 4, 7
	const loopback = 1
	dump, _ := syscall.NetlinkRIB(unix.RTM_GETROUTE, family)
	messages, _ := syscall.ParseNetlinkMessage(dump)
	var lowest uint32
	for _, message := range messages {
		// A kernel that lacks the family answers with the routes of all the others.
		if message.Header.Type != unix.RTM_NEWROUTE || int(message.Data[atFamily]) != family {
			continue
		}
		isDefault := message.Data[atPrefixBits] == 0 && message.Data[atType] == unix.RTN_UNICAST
		// A tunnel's own table may hold the only way out over IPv6.
		if !isDefault || family == unix.AF_INET && message.Data[atTable] != unix.RT_TABLE_MAIN {
			continue
		}
		if next, metric := nextHop(&message); next > loopback && (device == 0 || metric < lowest) {
			device, lowest = next, metric
		}
	}
	return device
}

// nextHop returns a route's metric, and its device or the first of several.
func nextHop(route *syscall.NetlinkMessage) (device int, metric uint32) {
	// This is the offset in struct rtnexthop.
	const atDevice = 4
	attributes, _ := syscall.ParseNetlinkRouteAttr(route)
	for _, attribute := range attributes {
		switch attribute.Attr.Type {
		case unix.RTA_OIF:
			device = int(binary.NativeEndian.Uint32(attribute.Value))
		case unix.RTA_MULTIPATH:
			device = int(binary.NativeEndian.Uint32(attribute.Value[atDevice:]))
		case unix.RTA_PRIORITY:
			metric = binary.NativeEndian.Uint32(attribute.Value)
		}
	}
	return device, metric
}

// addressesOf gives the first routable address of each family, IPv4 first, of a device that has been looked up.
func addressesOf(device *net.Interface, lookupErr error) []string {
	if lookupErr != nil {
		return nil
	}
	all, _ := device.Addrs()
	var v4, v6 string
	for _, address := range all {
		network, _ := address.(*net.IPNet)
		switch {
		case network == nil:
		case network.IP.To4() != nil:
			v4 = cmp.Or(v4, network.IP.String())
		case network.IP.IsGlobalUnicast():
			v6 = cmp.Or(v6, network.IP.String())
		}
	}
	return slices.DeleteFunc([]string{v4, v6}, func(address string) bool { return address == "" })
}

// ownsNetwork reports whether this process is root over the network namespace
// that it is in. The root of an ordinary user's user namespace is not.
func ownsNetwork() bool {
	namespace, err := unix.Open("/proc/self/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(namespace) }()
	// The kernel refuses to show an owner that is above the caller's own user namespace.
	owner, err := unix.IoctlRetInt(namespace, unix.NS_GET_USERNS)
	if err == nil {
		_ = unix.Close(owner)
	}
	return err == nil && os.Geteuid() == 0
}

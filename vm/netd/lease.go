package netd

import (
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"podinit/vm/netconf"
)

const smallestMTU = 576

// A lease is a server's answer.
type lease struct {
	netconf.Config
	server net.IP
	// refused is set for a NAK, which has nothing else.
	refused bool
	// These count from asked.
	renewal, rebinding, expiry time.Duration
	asked                      time.Time
}

// readAnswer reads a message, and reports whether it is a usable answer to a query of that type.
func readAnswer(asked dhcpv4.MessageType, m *dhcpv4.DHCPv4) (l lease, usable bool) {
	l.server = m.ServerIdentifier()
	if l.server == nil || l.server.IsUnspecified() {
		return l, false
	}
	if m.MessageType() == dhcpv4.MessageTypeNak {
		l.refused = true
		return l, asked == dhcpv4.MessageTypeRequest
	}
	l.Config = readConfig(m)
	// A lease without end is one of 136 years.
	l.expiry = m.IPAddressLeaseTime(0)
	l.rebinding = m.IPAddressRebindingTime(0)
	if l.rebinding == 0 || l.rebinding >= l.expiry {
		l.rebinding = l.expiry / 8 * 7
	}
	l.renewal = m.IPAddressRenewalTime(0)
	if l.renewal == 0 || l.renewal >= l.rebinding {
		l.renewal = min(l.expiry/2, l.rebinding)
	}
	address := l.Address.Addr()
	if !l.Address.IsValid() || !address.IsGlobalUnicast() && !address.IsLinkLocalUnicast() {
		return l, false
	}
	if asked == dhcpv4.MessageTypeDiscover {
		return l, m.MessageType() == dhcpv4.MessageTypeOffer
	}
	return l, m.MessageType() == dhcpv4.MessageTypeAck && l.expiry > 0
}

// readConfig reads what a message gives the interface. It drops a name that could add a line to resolv.conf.
func readConfig(m *dhcpv4.DHCPv4) (c netconf.Config) {
	mask := m.SubnetMask()
	if mask == nil {
		mask = m.YourIPAddr.DefaultMask()
	}
	c.Address = netip.PrefixFrom(addressOf(m.YourIPAddr), netconf.MaskLength(mask))
	c.Servers = specified(m.DNS())
	for _, route := range m.ClasslessStaticRoute() {
		to := netip.PrefixFrom(addressOf(route.Dest.IP), netconf.MaskLength(route.Dest.Mask))
		c.Routes = append(c.Routes, netconf.Route{To: to.Masked(), Gateway: addressOf(route.Router)})
	}
	// Classless routes replace the router.
	if routers := specified(m.Router()); c.Routes == nil && routers != nil {
		c.Routes = []netconf.Route{netconf.DefaultRoute(routers[0])}
	}
	if name := m.HostName(); netconf.IsHostname(name) {
		c.Hostname = name
	}
	if name := strings.TrimRight(m.DomainName(), "\x00"); netconf.IsDomain(name) {
		c.Domain = name
	}
	if mtu, _ := dhcpv4.GetUint16(dhcpv4.OptionInterfaceMTU, m.Options); mtu >= smallestMTU {
		c.MTU = int(mtu)
	}
	return c
}

func addressOf(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}

func specified(ips []net.IP) (addresses []netip.Addr) {
	for _, ip := range ips {
		if !ip.IsUnspecified() {
			addresses = append(addresses, addressOf(ip))
		}
	}
	return addresses
}

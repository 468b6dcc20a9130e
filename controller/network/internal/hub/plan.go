package hub

import (
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
)

// A Plan numbers the addresses of a /16. The gateway has 1, Services the rest of the first /20, and pods all others.
// A pod's number is also the index of its link at the hub.
type Plan struct{ Subnet netip.Prefix }

// serviceBits is the length of the prefix that the hub keeps for itself.
const serviceBits = 20

// A Range is the numbers from First to Last.
type Range struct{ First, Last int }

// ServiceNumbers are those that Services get.
func ServiceNumbers() Range { return Range{10, 1<<(32-serviceBits) - 2} }

// PodNumbers are those that pods get.
func PodNumbers() Range { return Range{1<<(32-serviceBits) + 1, 1<<16 - 2} }

// Next returns the first free number after the last that was given, or 0. So a number rests for as long as it can,
// and a client that remembers an address does not reach a stranger.
func (r Range) Next(last int, taken func(int) bool) int {
	number := max(last, r.First-1)
	for range r.Last - r.First + 1 {
		number++
		if number > r.Last {
			number = r.First
		}
		// Some programs refuse an address that ends in 0 or 255.
		if low := byte(number); low != 0 && low != 255 && !taken(number) {
			return number
		}
	}
	return 0
}

// Address returns the address of that number.
func (p Plan) Address(number int) netip.Addr {
	bytes := p.Subnet.Addr().As4()
	bytes[2], bytes[3] = byte(number>>8), byte(number)
	return netip.AddrFrom4(bytes)
}

// Gateway is the hub's own address.
func (p Plan) Gateway() netip.Addr { return p.Address(1) }

// ChoosePlan returns a plan whose subnet hides nothing that the host has a route to. It prefers the earlier one.
func ChoosePlan(earlier Plan) Plan {
	var routed []netip.Prefix
	routes, _ := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{}, netlink.RT_FILTER_TABLE)
	for _, route := range routes {
		// A shorter prefix is a default route, or half of one.
		if prefix, err := netip.ParsePrefix(route.Dst.String()); err == nil && prefix.Bits() >= 8 {
			routed = append(routed, prefix)
		}
	}
	var candidates []netip.Prefix
	if earlier.Subnet.IsValid() {
		candidates = append(candidates, earlier.Subnet)
	}
	for _, text := range []string{"10.86.0.0/16", "10.85.0.0/16", "172.30.0.0/16", "100.86.0.0/16", "198.19.0.0/16"} {
		candidates = append(candidates, netip.MustParsePrefix(text))
	}
	for _, subnet := range candidates {
		if !slices.ContainsFunc(routed, subnet.Overlaps) {
			return Plan{subnet}
		}
	}
	return Plan{candidates[0]}
}

// Package netconf reads a machine's network settings, and has package netd apply them.
package netconf

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// A Spec is one `ip=` of the kernel's command line. The zero Spec does nothing.
type Spec struct {
	// Device is empty for the first Ethernet interface.
	Device string
	DHCP   bool
	Static Config
}

// A Config is what an interface is given.
type Config struct {
	Address          netip.Prefix
	Routes           []Route
	Servers          []netip.Addr
	Hostname, Domain string
	MTU              int
}

// A Route with an unspecified gateway is on the link.
type Route struct {
	To      netip.Prefix
	Gateway netip.Addr
}

// DefaultRoute leads to every address of the gateway's family.
func DefaultRoute(gateway netip.Addr) Route {
	return Route{netip.PrefixFrom(gateway, 0).Masked(), gateway}
}

// IsHostname reports whether a name is fit for sethostname and resolv.conf.
func IsHostname(name string) bool { return len(name) <= 64 && IsDomain(name) }

// IsDomain reports whether a name is fit for resolv.conf.
func IsDomain(name string) bool {
	return name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._") == ""
}

const form = "ADDRESS:SERVER:GATEWAY:NETMASK:HOSTNAME:DEVICE:METHOD:DNS0:DNS1"

// Parse reads a method alone, or the kernel's long form. An IPv6 address stands in brackets.
func Parse(text string) (spec Spec, err error) {
	fields := splitFields(text)
	if len(fields) == 1 && !strings.ContainsAny(text, ".[") {
		fields = []string{6: text}
	}
	const count = 10
	if len(fields) > count {
		return spec, errors.New("has too many fields for " + form + "; an IPv6 address goes in brackets")
	}
	fields = append(fields, make([]string, count-len(fields))...)
	address := func(what, text string) netip.Addr {
		parsed, parseErr := netip.ParseAddr(strings.Trim(text, "[]"))
		if text != "" && (parseErr != nil || parsed.Zone() != "" || parsed.Is4In6()) {
			err = errors.Join(err, fmt.Errorf("the %s %q is not an IP address", what, text))
		}
		if parsed.IsUnspecified() {
			return netip.Addr{}
		}
		return parsed
	}
	own, gateway := address("address", fields[0]), address("gateway", fields[2])
	for _, field := range fields[7:9] {
		if server := address("name server", field); server.IsValid() {
			spec.Static.Servers = append(spec.Static.Servers, server)
		}
	}
	spec.Static.Hostname, spec.Device = fields[4], fields[5]
	method := fields[6]
	switch {
	case err != nil:
		return spec, err
	case !slices.Contains([]string{"", "off", "none", "static", "on", "any", "dhcp"}, method):
		return spec, fmt.Errorf("the method %q is not dhcp or off; the long form is %s", method, form)
	case fields[4] != "" && !IsHostname(fields[4]):
		return spec, fmt.Errorf("%q is not a hostname", fields[4])
	case fields[9] != "":
		return spec, errors.New("names a time server, which podinit cannot use")
	case own.IsValid() && method == "dhcp":
		return spec, errors.New("has both an address and dhcp; choose one")
	case !own.IsValid() && (gateway.IsValid() || fields[3] != "" || method == "static"):
		return spec, errors.New("needs an address, as in 10.0.2.15::10.0.2.2:255.255.255.0")
	case !own.IsValid():
		spec.DHCP = method != "off" && method != "none"
		return spec, nil
	case gateway.IsValid() && gateway.Is4() != own.Is4():
		return spec, errors.New("the address and the gateway must both be IPv4, or both IPv6")
	case gateway.IsValid():
		spec.Static.Routes = []Route{DefaultRoute(gateway)}
	}
	spec.Static.Address = netip.PrefixFrom(own, prefixLength(own, fields[3]))
	if !spec.Static.Address.IsValid() {
		return spec, fmt.Errorf("%q is not a netmask or a prefix length", fields[3])
	}
	return spec, nil
}

// splitFields splits at the colons that are outside brackets.
func splitFields(text string) (fields []string) {
	start, bracketed := 0, false
	for i := range len(text) {
		switch c := text[i]; {
		case c == '[' || c == ']':
			bracketed = c == '['
		case c == ':' && !bracketed:
			fields, start = append(fields, text[start:i]), i+1
		}
	}
	return append(fields, text[start:])
}

// prefixLength reads a netmask or a length, and is -1 for a bad one.
// With none it goes by the address's class, as the kernel does.
func prefixLength(own netip.Addr, mask string) int {
	dotted, _ := netip.ParseAddr(mask)
	length, err := strconv.ParseUint(mask, 10, 8)
	switch {
	case err == nil:
		return int(length)
	case mask == "" && own.Is6():
		return 64
	case mask == "":
		return MaskLength(net.IP(own.AsSlice()).DefaultMask())
	case dotted.Is4() && own.Is4():
		return MaskLength(dotted.AsSlice())
	}
	return -1
}

// MaskLength is the prefix length of an IPv4 netmask, or -1 for a bad one.
func MaskLength(mask net.IPMask) int {
	if ones, bits := mask.Size(); bits == 32 {
		return ones
	}
	return -1
}

package netconf

import (
	"bytes"
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Message types and options, of RFC 2132 and RFC 3442.
const (
	discover, offer, request, ack, nak = 1, 2, 3, 5, 6

	optionPad, optionMask, optionRouter, optionDNS, optionHostname, optionDomain, optionMTU = 0, 1, 3, 6, 12, 15, 26
	optionAddress, optionLease, optionOverload, optionType, optionServer, optionWanted      = 50, 51, 52, 53, 54, 55
	optionRenewal, optionRebinding, optionRoutes, optionEnd                                 = 58, 59, 121, 255
)

// Offsets in a message, of RFC 2131.
const atID, atClient, atYours, atHardware, atServerName, atFile, atCookie, atOptions = 4, 12, 16, 28, 44, 108, 236, 240

const (
	cookie                 = "\x63\x82\x53\x63"
	serverPort, clientPort = 67, 68
)

// A query is a message to a server.
type query struct {
	kind     byte
	id       uint32
	hardware net.HardwareAddr
	// own is set to renew a lease; wanted and server, to take up an offer.
	own, wanted, server netip.Addr
	hostname            string
}

func (q query) encode() []byte {
	const bootRequest, ethernet, shortest = 1, 1, 300
	b := make([]byte, atOptions, shortest)
	b[0], b[1], b[2] = bootRequest, ethernet, byte(len(q.hardware))
	binary.BigEndian.PutUint32(b[atID:], q.id)
	copy(b[atClient:], q.own.AsSlice())
	copy(b[atHardware:atServerName], q.hardware)
	copy(b[atCookie:], cookie)
	add := func(code byte, value ...byte) {
		if len(value) > 0 {
			b = append(append(b, code, byte(len(value))), value...)
		}
	}
	add(optionType, q.kind)
	add(optionAddress, q.wanted.AsSlice()...)
	add(optionServer, q.server.AsSlice()...)
	add(optionHostname, []byte(q.hostname)...)
	add(
		optionWanted,
		optionMask,
		optionRoutes,
		optionRouter,
		optionDNS,
		optionHostname,
		optionDomain,
		optionMTU,
		optionRenewal,
		optionRebinding,
	)
	b = append(b, optionEnd)
	return append(b, make([]byte, max(0, shortest-len(b)))...)
}

// A lease is a server's answer.
type lease struct {
	kind byte
	config
	server netip.Addr
	// These count from asked.
	renewal, rebinding, expiry time.Duration
	asked                      time.Time
}

// udpPayload takes apart an IPv4 packet that the socket's filter has let through.
func udpPayload(packet []byte) []byte {
	const udpHeader = 8
	if len(packet) < 20 {
		return nil
	}
	start, end := int(packet[0]&0xf)*4+udpHeader, int(binary.BigEndian.Uint16(packet[2:]))
	if start > end || end > len(packet) {
		return nil
	}
	return packet[start:end]
}

type options map[byte][]byte

// read joins an option that comes in parts.
func (o options) read(b []byte) (whole bool) {
	for len(b) > 0 && b[0] != optionEnd {
		if b[0] == optionPad {
			b = b[1:]
			continue
		}
		if len(b) < 2 || len(b) < 2+int(b[1]) {
			return false
		}
		end := 2 + int(b[1])
		o[b[0]], b = append(o[b[0]], b[2:end]...), b[end:]
	}
	return true
}

func (o options) addresses(code byte) (all []netip.Addr) {
	for four := range slices.Chunk(o[code], 4) {
		if address, ok := netip.AddrFromSlice(four); ok && !address.IsUnspecified() {
			all = append(all, address)
		}
	}
	return all
}

func (o options) seconds(code byte) time.Duration {
	if len(o[code]) != 4 {
		return 0
	}
	return time.Duration(binary.BigEndian.Uint32(o[code])) * time.Second
}

// name drops what could add a line to resolv.conf.
func (o options) name(code byte, valid func(string) bool) string {
	if name := strings.TrimRight(string(o[code]), "\x00"); valid(name) {
		return name
	}
	return ""
}

// routes are the classless ones, which replace the router if there are any.
func (o options) routes() (all []route) {
	for b := o[optionRoutes]; len(b) > 0; {
		length, gatewayAt := int(b[0]), 1+(int(b[0])+7)/8
		if length > 32 || len(b) < gatewayAt+4 {
			all = nil
			break
		}
		var to [4]byte
		copy(to[:], b[1:gatewayAt])
		all = append(
			all,
			route{netip.PrefixFrom(netip.AddrFrom4(to), length).Masked(), netip.AddrFrom4([4]byte(b[gatewayAt:]))},
		)
		b = b[gatewayAt+4:]
	}
	if routers := o.addresses(optionRouter); all == nil && routers != nil {
		return []route{defaultRoute(routers[0])}
	}
	return all
}

// readAnswer refuses what is malformed, or is meant for another query.
func (q query) readAnswer(b []byte) (l lease, ok bool) {
	const bootReply, inFile, inServerName = 2, 1, 2
	o := options{}
	if len(b) < atOptions || b[0] != bootReply || binary.BigEndian.Uint32(b[atID:]) != q.id ||
		!bytes.HasPrefix(
			b[atHardware:],
			q.hardware,
		) || string(b[atCookie:atOptions]) != cookie || !o.read(b[atOptions:]) {
		return l, false
	}
	if more := o[optionOverload]; len(more) == 1 &&
		(more[0]&inFile != 0 && !o.read(b[atFile:atCookie]) || more[0]&inServerName != 0 && !o.read(b[atServerName:atFile])) {
		return l, false
	}
	servers := o.addresses(optionServer)
	if len(o[optionType]) != 1 || len(servers) != 1 {
		return l, false
	}
	l.kind, l.server = o[optionType][0], servers[0]
	if l.kind == nak {
		return l, q.kind == request
	}
	yours, mask := netip.AddrFrom4([4]byte(b[atYours:])), o[optionMask]
	if mask == nil {
		mask = net.IP(yours.AsSlice()).DefaultMask()
	}
	l.config = config{
		address: netip.PrefixFrom(yours, maskLength(mask)), routes: o.routes(), servers: o.addresses(optionDNS),
		hostname: o.name(optionHostname, IsHostname), domain: o.name(optionDomain, isDomain),
	}
	const smallestMTU = 576
	if mtu := o[optionMTU]; len(mtu) == 2 && binary.BigEndian.Uint16(mtu) >= smallestMTU {
		l.mtu = int(binary.BigEndian.Uint16(mtu))
	}
	// A lease without end is one of 136 years.
	l.expiry, l.rebinding, l.renewal = o.seconds(optionLease), o.seconds(optionRebinding), o.seconds(optionRenewal)
	if l.rebinding == 0 || l.rebinding >= l.expiry {
		l.rebinding = l.expiry / 8 * 7
	}
	if l.renewal == 0 || l.renewal >= l.rebinding {
		l.renewal = min(l.expiry/2, l.rebinding)
	}
	expected := q.kind == discover && l.kind == offer || q.kind == request && l.kind == ack && l.expiry > 0
	return l, expected && l.address.IsValid() && (yours.IsGlobalUnicast() || yours.IsLinkLocalUnicast())
}

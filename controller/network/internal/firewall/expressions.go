package firewall

import (
	"encoding/binary"
	"net"
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"podinit/manifest"
)

// register is the first of the kernel's 4-byte registers. The parts of a key go in those that follow.
const register = unix.NFT_REG32_00

// A field is something of a packet that fits one register.
type field struct {
	kind nftables.SetDatatype
	load func(register uint32) expr.Any
}

func metaField(kind nftables.SetDatatype, key expr.MetaKey) field {
	return field{kind, func(to uint32) expr.Any { return &expr.Meta{Key: key, Register: to} }}
}

func headerField(kind nftables.SetDatatype, base expr.PayloadBase, offset uint32) field {
	return field{kind, func(to uint32) expr.Any {
		return &expr.Payload{DestRegister: to, Base: base, Offset: offset, Len: kind.Bytes}
	}}
}

func inputLink() field  { return metaField(nftables.TypeIFIndex, expr.MetaKeyIIF) }
func outputLink() field { return metaField(nftables.TypeIFIndex, expr.MetaKeyOIF) }
func protocol() field   { return metaField(nftables.TypeInetProto, expr.MetaKeyL4PROTO) }
func family() field     { return metaField(nftables.TypeNFProto, expr.MetaKeyNFPROTO) }

// source and destination are those of an IPv4 packet.
func source() field      { return headerField(nftables.TypeIPAddr, expr.PayloadBaseNetworkHeader, 12) }
func destination() field { return headerField(nftables.TypeIPAddr, expr.PayloadBaseNetworkHeader, 16) }

func destinationPort() field {
	return headerField(nftables.TypeInetService, expr.PayloadBaseTransportHeader, 2)
}

func constant(number int) field {
	return field{nftables.TypeMark, func(to uint32) expr.Any {
		return &expr.Immediate{Register: to, Data: []byte(word(number))}
	}}
}

// randomBelow is not a counter, since Services share a rule. Calls that alternate between two of them would always
// get the same pod of each.
func randomBelow(number int) field {
	return field{nftables.TypeMark, func(to uint32) expr.Any {
		return &expr.Numgen{Register: to, Modulus: uint32(number), Type: unix.NFT_NG_RANDOM}
	}}
}

// word, addressKey, portKey and protocolKey give a value as it is in a register.
func word(number int) string { return string(binary.NativeEndian.AppendUint32(nil, uint32(number))) }

func addressKey(address netip.Addr) string { return string(address.AsSlice()) }

func portKey(port int) string { return string([]byte{byte(port >> 8), byte(port), 0, 0}) }

func protocolKey(name manifest.Protocol) string { return string([]byte{protocolNumber(name), 0, 0, 0}) }

func protocolNumber(name manifest.Protocol) byte {
	switch name {
	case "UDP":
		return unix.IPPROTO_UDP
	case "SCTP":
		return unix.IPPROTO_SCTP
	default:
		return unix.IPPROTO_TCP
	}
}

func keyType(fields []field) nftables.SetDatatype {
	kinds := make([]nftables.SetDatatype, len(fields))
	for i, f := range fields {
		kinds[i] = f.kind
	}
	return nftables.MustConcatSetType(kinds...)
}

func loadAll(fields []field) (loads []expr.Any) {
	for i, f := range fields {
		loads = append(loads, f.load(register+uint32(i)))
	}
	return loads
}

func (f field) is(value ...byte) []expr.Any {
	return []expr.Any{f.load(register), &expr.Cmp{Op: expr.CmpOpEq, Register: register, Data: value}}
}

func isIPv4() []expr.Any { return family().is(unix.NFPROTO_IPV4) }
func isIPv6() []expr.Any { return family().is(unix.NFPROTO_IPV6) }

// linkBegins tests the name of the link that meta's key gives.
func linkBegins(key expr.MetaKey, op expr.CmpOp, prefix string) []expr.Any {
	return []expr.Any{
		&expr.Meta{Key: key, Register: register},
		&expr.Cmp{Op: op, Register: register, Data: []byte(prefix)},
	}
}

func hasState(states uint32) []expr.Any {
	return []expr.Any{
		&expr.Ct{Key: expr.CtKeySTATE, Register: register},
		mask([]byte(word(int(states)))),
		&expr.Cmp{Op: expr.CmpOpNeq, Register: register, Data: []byte(word(0))},
	}
}

func mask(bits []byte) expr.Any {
	return &expr.Bitwise{
		SourceRegister: register,
		DestRegister:   register,
		Len:            uint32(len(bits)),
		Mask:           bits,
		Xor:            make([]byte, len(bits)),
	}
}

// addressIn tests a packet's source or destination. The packet must be of the prefix's family.
func addressIn(isSource bool, op expr.CmpOp, prefix netip.Prefix) []expr.Any {
	length, offset := uint32(net.IPv4len), uint32(12)
	if prefix.Addr().Is6() {
		length, offset = net.IPv6len, 8
	}
	if !isSource {
		offset += length
	}
	return []expr.Any{
		&expr.Payload{DestRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: length},
		mask(net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())),
		&expr.Cmp{Op: op, Register: register, Data: prefix.Masked().Addr().AsSlice()},
	}
}

func portBetween(first, last int) []expr.Any {
	return []expr.Any{
		destinationPort().load(register),
		&expr.Cmp{Op: expr.CmpOpGte, Register: register, Data: []byte(portKey(first)[:2])},
		&expr.Cmp{Op: expr.CmpOpLte, Register: register, Data: []byte(portKey(last)[:2])},
	}
}

// sourceIsForged matches a packet whose reply would not leave by the link that it came in on.
func sourceIsForged() []expr.Any {
	return []expr.Any{
		&expr.Fib{Register: register, FlagSADDR: true, FlagIIF: true, ResultOIF: true},
		&expr.Cmp{Op: expr.CmpOpEq, Register: register, Data: []byte(word(0))},
	}
}

func accept() []expr.Any { return []expr.Any{&expr.Verdict{Kind: expr.VerdictAccept}} }
func drop() []expr.Any   { return []expr.Any{&expr.Verdict{Kind: expr.VerdictDrop}} }
func back() []expr.Any   { return []expr.Any{&expr.Verdict{Kind: expr.VerdictReturn}} }

func jump(chain string) []expr.Any {
	return []expr.Any{&expr.Verdict{Kind: expr.VerdictJump, Chain: chain}}
}

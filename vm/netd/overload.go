package netd

import (
	"net"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

// A server that runs out of room continues its options in two fields of the header, and says so in option 52
// (RFC 2132, 9.3). The library reads those fields only as names.
const (
	// These are the offsets of the two fields, and of what follows them.
	atServerName, atFile, atCookie = 44, 108, 236
	// These are the bits of option 52.
	inFile, inServerName = 1, 2
)

// An unfoldingConn gives the library messages that have all their options in the usual place.
type unfoldingConn struct{ net.PacketConn }

func (c unfoldingConn) ReadFrom(buffer []byte) (int, net.Addr, error) {
	n, from, err := c.PacketConn.ReadFrom(buffer)
	if err != nil {
		return n, from, err
	}
	return copy(buffer, unfold(buffer[:n])), from, nil
}

// unfold moves the options in a message's header to after its others, in the order of RFC 3396.
// It returns nil for a message that is malformed.
func unfold(packet []byte) []byte {
	message, err := dhcpv4.FromBytes(packet)
	if err != nil {
		return nil
	}
	overload := message.Options.Get(dhcpv4.OptionOptionOverload)
	if len(overload) != 1 {
		return packet
	}
	if overload[0]&inFile != 0 && message.Options.FromBytes(packet[atFile:atCookie]) != nil {
		return nil
	}
	if overload[0]&inServerName != 0 && message.Options.FromBytes(packet[atServerName:atFile]) != nil {
		return nil
	}
	return message.ToBytes()
}

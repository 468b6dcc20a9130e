package ingress

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// PID 1 sends three kinds of rtnetlink message, and writes them by hand because a netlink
// library would be linked into every pod's PID 1.

// rulePriority puts the rules ahead of the main table.
const rulePriority = 10

// A message is the body of a request about a route or a rule: a header, and then attributes.
// The headers of both have the same layout.
type message []byte

func newMessage(family netip.Addr, prefixBits int, protocol, scope, kind byte) message {
	header := make(message, unix.SizeofRtMsg)
	// The fields are those of struct rtmsg. The table is in an attribute, which holds larger numbers.
	copy(header, []byte{byte(familyOf(family)), byte(prefixBits), 0, 0, unix.RT_TABLE_UNSPEC, protocol, scope, kind})
	return header
}

func (m message) with(attribute uint16, value []byte) message {
	m = binary.NativeEndian.AppendUint16(m, uint16(unix.SizeofRtAttr+len(value)))
	m = binary.NativeEndian.AppendUint16(m, attribute)
	m = append(m, value...)
	for len(m)%unix.RTA_ALIGNTO != 0 {
		m = append(m, 0)
	}
	return m
}

func (m message) withNumber(attribute uint16, value int) message {
	return m.with(attribute, binary.NativeEndian.AppendUint32(nil, uint32(value)))
}

func (m message) withPorts(attribute, first, last uint16) message {
	value := binary.NativeEndian.AppendUint16(nil, first)
	return m.with(attribute, binary.NativeEndian.AppendUint16(value, last))
}

// send makes the request in the calling thread's network namespace, and returns the kernel's verdict.
// The kernel has answered by the time the write returns, so this never waits.
func (m message) send(verb, flags uint16) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	defer func() { _ = unix.Close(fd) }()
	request := make([]byte, unix.SizeofNlMsghdr)
	binary.NativeEndian.PutUint32(request, uint32(len(request)+len(m)))
	binary.NativeEndian.PutUint16(request[4:], verb)
	binary.NativeEndian.PutUint16(request[6:], flags|unix.NLM_F_REQUEST|unix.NLM_F_ACK)
	if _, err := unix.Write(fd, append(request, m...)); err != nil {
		return err
	}
	// The answer is a header and then a negated errno. The rest repeats the request.
	var answer [unix.SizeofNlMsghdr + 4]byte
	if _, err := unix.Read(fd, answer[:]); err != nil {
		return err
	}
	if errno := -int32(binary.NativeEndian.Uint32(answer[unix.SizeofNlMsghdr:])); errno != 0 {
		return unix.Errno(errno)
	}
	return nil
}

// localRoute describes a route that delivers a prefix within the pod. The loopback device has the best
// metric. By its route, a UDP socket that is bound to no address replies from loopback, where it was asked.
func localRoute(prefix netip.Prefix, table, device int) message {
	address := prefix.Masked().Addr()
	route := newMessage(address, prefix.Bits(), unix.RTPROT_BOOT, unix.RT_SCOPE_HOST, unix.RTN_LOCAL).
		with(unix.RTA_DST, address.AsSlice()).
		withNumber(unix.RTA_TABLE, table).
		withNumber(unix.RTA_OIF, device).
		withNumber(unix.RTA_PRIORITY, device)
	if device == loopbackIndex {
		return route.with(unix.RTA_PREFSRC, Loopback(address).AsSlice())
	}
	return route
}

func replaceRoute(route message) error {
	return route.send(unix.RTM_NEWROUTE, unix.NLM_F_CREATE|unix.NLM_F_REPLACE)
}

func deleteRoute(route message) error { return route.send(unix.RTM_DELROUTE, 0) }

// newRule describes a rule that looks up, in a table, what the pod itself sends.
func newRule(family netip.Addr, table int) message {
	return newMessage(family, 0, 0, 0, unix.FR_ACT_TO_TBL).
		withNumber(unix.FRA_PRIORITY, rulePriority).
		with(unix.FRA_IIFNAME, []byte("lo\x00")).
		withNumber(unix.FRA_TABLE, table)
}

func addRule(rule message) error {
	err := rule.send(unix.RTM_NEWRULE, unix.NLM_F_CREATE|unix.NLM_F_EXCL)
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("add a routing rule: %w", err)
	}
	return nil
}

package network

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"podinit/oci"
)

// PID 1 relays DNS to a server that only the host can reach. It has left the host's network, so
// the launcher or the helper makes the sockets of both sides.

// openRelay makes the sockets in the order that PID 1 takes them. A relay that is running needs only the host's.
func (a *Attachment) openRelay(server netip.Addr) error {
	if a.DNS.Served {
		return errors.New("the pod uses that port itself")
	}
	sockets, err := socketsTo(server)
	if err == nil && !a.DNS.RelayedTo.IsValid() {
		var inside, listener int
		inside, listener, err = a.listenForDNS()
		if err == nil {
			sockets = slices.Concat([]int{inside, sockets[0], listener}, sockets[1:])
		}
	}
	if err != nil {
		closeAll(sockets)
		return err
	}
	a.Resolver, a.DNS.RelayedTo = sockets, server
	return nil
}

// socketsTo makes a UDP socket that is connected to the server, and unconnected ones for TCP. It returns those
// that it has made even with an error.
func socketsTo(server netip.Addr) ([]int, error) {
	outside, err := descriptorOf(net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(server, dnsPort))))
	if err != nil {
		return nil, err
	}
	family := unix.AF_INET6
	if server.Is4() {
		family = unix.AF_INET
	}
	sockets := []int{outside}
	for range dnsStreams {
		fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return sockets, os.NewSyscallError("socket", err)
		}
		sockets = append(sockets, fd)
	}
	return sockets, nil
}

func (a *Attachment) listenForDNS() (datagrams, streams int, err error) {
	own := netip.AddrPortFrom(netip.MustParseAddr(relayAddress), dnsPort)
	err = oci.InOtherNetwork(a.namespace, func() (err error) {
		datagrams, err = descriptorOf(net.ListenUDP("udp4", net.UDPAddrFromAddrPort(own)))
		if err != nil {
			return err
		}
		// An app that also asks for this may still bind the UDP port on every address.
		_ = unix.SetsockoptInt(datagrams, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
		streams, err = descriptorOf(net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(own)))
		if err != nil {
			_ = unix.Close(datagrams)
		}
		return err
	})
	return datagrams, streams, err
}

type socket interface {
	io.Closer
	syscall.Conn
}

// descriptorOf trades a socket for its bare descriptor.
func descriptorOf(conn socket, err error) (fd int, _ error) {
	if err != nil {
		return -1, err
	}
	defer func() { _ = conn.Close() }()
	raw, err := conn.SyscallConn()
	if err != nil {
		return -1, err
	}
	controlErr := raw.Control(func(own uintptr) { fd, err = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 0) })
	return fd, errors.Join(controlErr, err)
}

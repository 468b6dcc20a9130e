package ingress

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"
)

// Bind makes the socket of a published port. The zero address means all of them.
func Bind(address netip.Addr, port int, udp bool) (fd int, err error) {
	fd, err = Listen(address, port, udp)
	if err != nil || !udp {
		return fd, err
	}
	// This lets an answer come from the address that was asked.
	if unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO, 1) != nil {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_PKTINFO, 1)
	}
	return fd, nil
}

// Listen makes a blocking socket that takes a port's traffic. The zero address means all of them.
func Listen(address netip.Addr, port int, udp bool) (fd int, err error) {
	kind := unix.SOCK_STREAM
	if udp {
		kind = unix.SOCK_DGRAM
	}
	family := unix.AF_INET6
	var where unix.Sockaddr = &unix.SockaddrInet6{Addr: address.As16(), Port: port}
	if address.Is4() {
		family = unix.AF_INET
		where = &unix.SockaddrInet4{Addr: address.As4(), Port: port}
	}
	fd, err = unix.Socket(family, kind|unix.SOCK_CLOEXEC, 0)
	if errors.Is(err, unix.EAFNOSUPPORT) && !address.IsValid() {
		return Listen(netip.IPv4Unspecified(), port, udp)
	}
	if err != nil {
		return -1, err
	}
	if !address.IsValid() {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
	}
	if !udp {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	err = unix.Bind(fd, where)
	if err == nil && !udp {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

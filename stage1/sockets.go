package stage1

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"podinit/manifest"
)

// listen opens an app's socket-activated ports, in order. Each file is named
// after its port.
func listen(ports []manifest.Port) (sockets []*os.File, err error) {
	var each []manifest.Port
	for _, port := range ports {
		for i := 0; port.SocketActivated && i < max(port.Count, 1); i++ {
			each = append(each, port)
			each[len(each)-1].ContainerPort += i
		}
	}
	for _, port := range each {
		// The app gets them as 3 and up, so they must not start out among those.
		fd, err := listenAbove(port, 3+len(each))
		if err != nil {
			return nil, fmt.Errorf("listen on %s port %d: %w", port.Protocol, port.ContainerPort, err)
		}
		sockets = append(sockets, os.NewFile(uintptr(fd), cmp.Or(port.Name, "unknown")))
	}
	return sockets, nil
}

func listenAbove(port manifest.Port, lowestFD int) (int, error) {
	fd, err := bind(netip.Addr{}, port.ContainerPort, port.Protocol)
	if err != nil {
		return -1, err
	}
	defer func() { _ = unix.Close(fd) }()
	return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, lowestFD)
}

// Bind makes the socket of a Forward. The zero address means all of them.
func Bind(address netip.Addr, port int, protocol manifest.Protocol) (int, error) {
	fd, err := bind(address, port, protocol)
	// So that an answer can come from the address that was asked.
	if err == nil && protocol == "UDP" && unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO, 1) != nil {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_PKTINFO, 1)
	}
	return fd, err
}

func bind(address netip.Addr, port int, protocol manifest.Protocol) (int, error) {
	kind := unix.SOCK_STREAM
	if protocol == "UDP" {
		kind = unix.SOCK_DGRAM
	}
	family, where := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: address.As16(), Port: port})
	if address.Is4() {
		family, where = unix.AF_INET, &unix.SockaddrInet4{Addr: address.As4(), Port: port}
	}
	fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC, 0)
	if errors.Is(err, unix.EAFNOSUPPORT) && !address.IsValid() {
		return bind(netip.IPv4Unspecified(), port, protocol)
	} else if err != nil {
		return -1, err
	}
	if !address.IsValid() {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
	}
	if kind == unix.SOCK_STREAM {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	if err = unix.Bind(fd, where); err == nil && kind == unix.SOCK_STREAM {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

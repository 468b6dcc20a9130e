package stage1

import (
	"cmp"
	"errors"
	"fmt"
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
		fd, err := listenOn(port, 3+len(each))
		if err != nil {
			return nil, fmt.Errorf("listen on %s port %d: %w", port.Protocol, port.ContainerPort, err)
		}
		sockets = append(sockets, os.NewFile(uintptr(fd), cmp.Or(port.Name, "unknown")))
	}
	return sockets, nil
}

func listenOn(port manifest.Port, lowestFD int) (int, error) {
	kind, protocol := unix.SOCK_STREAM, 0
	switch port.Protocol {
	case "UDP":
		kind = unix.SOCK_DGRAM
	case "SCTP":
		protocol = unix.IPPROTO_SCTP
	}
	var address unix.Sockaddr = &unix.SockaddrInet6{Port: port.ContainerPort}
	fd, err := unix.Socket(unix.AF_INET6, kind|unix.SOCK_CLOEXEC, protocol)
	if errors.Is(err, unix.EAFNOSUPPORT) {
		address = &unix.SockaddrInet4{Port: port.ContainerPort}
		fd, err = unix.Socket(unix.AF_INET, kind|unix.SOCK_CLOEXEC, protocol)
	}
	if err != nil {
		return -1, err
	}
	defer func() { _ = unix.Close(fd) }()
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
	if kind == unix.SOCK_STREAM {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	if err = unix.Bind(fd, address); err == nil && kind == unix.SOCK_STREAM {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		return -1, err
	}
	return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, lowestFD)
}

package stage1

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"podinit/internal/ingress"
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
	fd, err := ingress.Listen(netip.Addr{}, port.ContainerPort, port.Protocol == "UDP")
	if err != nil {
		return -1, err
	}
	defer func() { _ = unix.Close(fd) }()
	return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, lowestFD)
}

package pods

import (
	"os"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
)

// OpenNetwork opens a running pod's network namespace, by way of a socket that its PID 1 has made.
func (p *Pod) OpenNetwork() (*os.File, error) {
	dialer := NewDialer(p)
	defer dialer.Close()
	socket, _, err := dialer.socket(stockKind{kind: api.TCP4})
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(socket) }()
	fd, err := unix.IoctlRetInt(socket, unix.SIOCGSKNS)
	if err != nil {
		return nil, os.NewSyscallError("SIOCGSKNS", err)
	}
	return os.NewFile(uintptr(fd), "network namespace"), nil
}

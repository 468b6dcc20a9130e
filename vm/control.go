package vm

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// DefaultVsockPort is that of `control=vsock`.
const DefaultVsockPort = 703

// A Control is a way in for `podinit --host`: the name of a virtio port, or else a port of vsock.
type Control struct {
	Port  string `json:",omitempty"`
	Vsock uint32 `json:",omitempty"`
}

func (c Control) String() string {
	if c.Port != "" {
		return c.Port
	}
	return fmt.Sprint("vsock:", c.Vsock)
}

// addControl reads a value of the setting control.
func (s *Settings) addControl(value string) error {
	number, isVsock := strings.CutPrefix(value, "vsock:")
	port, err := strconv.ParseUint(number, 10, 31)
	switch {
	case value == "off":
		s.controls = []Control{}
	case value == "vsock":
		s.controls = append(s.controls, Control{Vsock: DefaultVsockPort})
	case isVsock && err == nil && port > 0:
		s.controls = append(s.controls, Control{Vsock: uint32(port)})
	case strings.ContainsAny(value, "/:, "):
		return errors.New("must be vsock, vsock:PORT, the name of a virtio port, or off")
	default:
		s.controls = append(s.controls, Control{Port: value})
	}
	return nil
}

// open returns a listening socket, or the port. The boot stage holds it for as long as the machine runs.
// The kernel lets a virtio port be open only once, so no app can use it even if it sees the device.
func (c Control) open(ctx context.Context) (fd int, err error) {
	if c.Port != "" {
		device, err := findOutput(ctx, c.Port)
		if err != nil {
			return -1, err
		}
		return unix.Open(device, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	}
	fd, err = unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if errors.Is(err, unix.EAFNOSUPPORT) {
		return -1, errors.New("the kernel has no vsock; list the module vmw_vsock_virtio_transport")
	}
	if err == nil {
		err = unix.Bind(fd, &unix.SockaddrVM{CID: unix.VMADDR_CID_ANY, Port: c.Vsock})
	}
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	return fd, err
}

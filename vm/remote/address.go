package remote

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"podinit/vm"
)

// An Address is where a machine listens, as its host sees that.
type Address struct {
	// Socket is the path of a unix socket. Without it, CID is the machine's number on the host's vsock.
	Socket string
	CID    uint32
	// Port is that of vsock, or 0 if Socket is a virtio port's.
	Port uint32
}

// ParseAddress reads unix:PATH, vsock:CID[:PORT] or vsock:PATH[:PORT]. A bare path is a unix socket's.
func ParseAddress(text string) (Address, error) {
	scheme, rest, hasScheme := strings.Cut(text, ":")
	switch {
	case scheme == "unix" && rest != "":
		return Address{Socket: rest}, nil
	case scheme == "vsock" && rest != "":
		return parseVsock(rest)
	case strings.Contains(scheme, "/"), !hasScheme && strings.HasSuffix(text, ".sock"):
		return Address{Socket: text}, nil
	default:
		return Address{}, fmt.Errorf("%q is not unix:PATH, vsock:CID[:PORT] or vsock:PATH[:PORT]", text)
	}
}

func parseVsock(text string) (Address, error) {
	a := Address{Socket: text, Port: vm.DefaultVsockPort}
	if colon := strings.LastIndexByte(text, ':'); colon >= 0 {
		port, err := strconv.ParseUint(text[colon+1:], 10, 31)
		if err != nil || port == 0 {
			return a, fmt.Errorf("%q is not a port of vsock", text[colon+1:])
		}
		a.Socket, a.Port = text[:colon], uint32(port)
	}
	if strings.Trim(a.Socket, "0123456789") != "" {
		return a, nil
	}
	cid, err := strconv.ParseUint(a.Socket, 10, 32)
	if err != nil {
		return a, fmt.Errorf("%q is not a machine's CID", a.Socket)
	}
	return Address{CID: uint32(cid), Port: a.Port}, nil
}

// errNotListening means that the machine is there, but has refused the port.
var errNotListening = errors.New("the machine does not listen on that port; it needs the setting control=vsock, " +
	"and must have booted")

// dial connects. Reads and writes of the result end at the deadline.
func (a Address) dial(deadline time.Time) (*os.File, error) {
	family, to := unix.AF_UNIX, unix.Sockaddr(&unix.SockaddrUnix{Name: a.Socket})
	if a.Socket == "" {
		family, to = unix.AF_VSOCK, &unix.SockaddrVM{CID: a.CID, Port: a.Port}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, explainDialError(err)
	}
	// This bounds the wait in the queue of a socket whose port is in use.
	limit := unix.NsecToTimeval(max(time.Until(deadline), time.Millisecond).Nanoseconds())
	_ = unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &limit)
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Connect(fd, to)
	}
	if err == nil {
		err = unix.SetNonblock(fd, true)
	}
	conn := os.NewFile(uintptr(fd), "the machine")
	if err == nil {
		err = conn.SetDeadline(deadline)
	}
	if err == nil && a.Socket != "" && a.Port != 0 {
		err = askForPort(conn, a.Port)
	}
	if err != nil {
		_ = conn.Close()
		return nil, explainDialError(err)
	}
	return conn, nil
}

func explainDialError(err error) error {
	switch {
	case errors.Is(err, unix.EAFNOSUPPORT), errors.Is(err, unix.ENODEV):
		return errors.New("this host has no vsock, or no machine with that CID; is vhost_vsock loaded?")
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ECONNREFUSED):
		return fmt.Errorf("%w; is the machine running?", err)
	case errors.Is(err, unix.ECONNRESET), errors.Is(err, io.EOF):
		return errNotListening
	case errors.Is(err, unix.EAGAIN):
		return os.ErrDeadlineExceeded
	default:
		return err
	}
}

// askForPort has Firecracker or Cloud Hypervisor join its unix socket to a port of the machine's vsock.
// It reads by the byte, since what follows the answer is the machine's.
func askForPort(conn io.ReadWriter, port uint32) error {
	if _, err := fmt.Fprintf(conn, "CONNECT %d\n", port); err != nil {
		return err
	}
	const longest = 32
	var answer []byte
	for one := make([]byte, 1); len(answer) < longest && one[0] != '\n'; answer = append(answer, one[0]) {
		if _, err := io.ReadFull(conn, one); err != nil {
			return err
		}
	}
	if !strings.HasPrefix(string(answer), "OK ") {
		return fmt.Errorf("the socket answered %q, and so is not a hypervisor's for vsock", answer)
	}
	return nil
}

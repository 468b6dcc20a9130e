package ingress

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/relay"
)

func socketAddress(address netip.Addr, port int) unix.Sockaddr {
	if address.Is4() {
		return &unix.SockaddrInet4{Addr: address.As4(), Port: port}
	}
	return &unix.SockaddrInet6{Addr: address.As16(), Port: port}
}

// Family gives the first argument of socket(2).
func (p Path) Family() int { return familyOf(p.Target) }

func familyOf(address netip.Addr) int {
	if address.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

// bind gives a socket its source address, and no port yet. It needs no privilege.
func (p Path) bind(fd int) error {
	// A port that was chosen at the bind could not be one in TIME_WAIT. Without one, a socket can be bound again.
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)
	if !p.Target.IsLoopback() {
		// This fails if the target is no longer the pod's, so a client cannot be routed out. A transparent
		// socket passes, but its mark keeps it in the pod.
		if err := unix.Bind(fd, socketAddress(p.Target, 0)); err != nil {
			return os.NewSyscallError("bind", err)
		}
	}
	if p.Source == standIn6 {
		// IPv6 looks for the address on an interface, where IPv4 is content with its route.
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_FREEBIND, 1)
	}
	return os.NewSyscallError("bind", unix.Bind(fd, socketAddress(p.Source, 0)))
}

// ConnectTCP takes over a non-blocking socket of the pod's network. The timeout bounds the wait at an app whose
// queue of connections is full; with 0, the kernel's retries do.
func (p Path) ConnectTCP(fd, port int, timeout time.Duration) (*net.TCPConn, error) {
	if err := p.bind(fd); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	address := socketAddress(p.Target, port)
	// Within a pod the handshake is over when the first call returns, and the second gives its result.
	err := unix.Connect(fd, address)
	if errors.Is(err, unix.EINPROGRESS) {
		err = unix.Connect(fd, address)
	}
	if err == nil {
		return relay.TCPConn(fd)
	}
	if errors.Is(err, unix.EALREADY) {
		return awaitConnection(fd, address, timeout)
	}
	_ = unix.Close(fd)
	return nil, os.NewSyscallError("connect", err)
}

// awaitConnection waits in the runtime's poller, so that it holds no thread.
func awaitConnection(fd int, address unix.Sockaddr, timeout time.Duration) (*net.TCPConn, error) {
	conn, err := relay.TCPConn(fd)
	if err != nil {
		return nil, err
	}
	if timeout > 0 {
		_ = conn.SetWriteDeadline(time.Now().Add(timeout))
	}
	var result error
	raw, err := conn.SyscallConn()
	if err == nil {
		err = raw.Write(func(fd uintptr) (done bool) {
			result = unix.Connect(int(fd), address)
			return !errors.Is(result, unix.EALREADY)
		})
	}
	if err != nil {
		result = unix.ETIMEDOUT
	}
	if result != nil {
		_ = conn.Close()
		return nil, os.NewSyscallError("connect", result)
	}
	_ = conn.SetWriteDeadline(time.Time{})
	return conn, nil
}

// ConnectUDP connects a socket of the pod's network from any port. The source must be an address that is
// local without a rule, as loopback and the stand-ins are.
func (p Path) ConnectUDP(fd, port int) error {
	if err := p.bind(fd); err != nil {
		return err
	}
	return os.NewSyscallError("connect", unix.Connect(fd, socketAddress(p.Target, port)))
}

// ReceivedDescriptors gives those that came with a message on a Unix socket.
func ReceivedDescriptors(control []byte) []int {
	messages, _ := unix.ParseSocketControlMessage(control)
	if len(messages) == 0 {
		return nil
	}
	descriptors, _ := unix.ParseUnixRights(&messages[0])
	return descriptors
}

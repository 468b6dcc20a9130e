package forward

import (
	"errors"
	"net"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"podinit/internal/relay"
)

// dnsStreamLifetime keeps a client that stays connected from starving the others. It will connect again.
const dnsStreamLifetime = 10 * time.Second

// dnsStreams are the host's TCP sockets for one server. PID 1 cannot make more of those, but Linux lets a TCP
// socket connect again once it is disconnected. The Resolver's lock guards free.
type dnsStreams struct {
	server unix.Sockaddr
	free   []int
}

func (r *Resolver) replaceStreams(next *dnsStreams) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.streams != nil {
		for _, fd := range r.streams.free {
			_ = unix.Close(fd)
		}
	}
	r.streams = next
}

// takeStream takes a free socket. It returns nil only if a server came with fewer sockets
// than the listener accepts clients.
func (r *Resolver) takeStream() (from *dnsStreams, fd int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	from = r.streams
	if len(from.free) == 0 {
		return nil, -1
	}
	fd, from.free = from.free[0], from.free[1:]
	return from, fd
}

func (r *Resolver) returnStream(to *dnsStreams, fd int) {
	disconnect(fd)
	r.mu.Lock()
	defer r.mu.Unlock()
	if to == r.streams {
		to.free = append(to.free, fd)
	} else {
		_ = unix.Close(fd)
	}
}

func (r *Resolver) relayStream(client *net.TCPConn) {
	streams, fd := r.takeStream()
	if streams == nil {
		return
	}
	defer r.returnStream(streams, fd)
	server, err := connect(fd, streams.server)
	if err != nil {
		_ = client.SetLinger(0)
		return
	}
	deadline := time.Now().Add(dnsStreamLifetime)
	_ = client.SetDeadline(deadline)
	_ = server.SetDeadline(deadline)
	relay.Join(client, server)
	_ = server.Close()
}

// connect connects fd, and returns a copy of it, so that fd stays open when the connection is closed.
func connect(fd int, to unix.Sockaddr) (*net.TCPConn, error) {
	timeout := unix.NsecToTimeval(dnsStreamLifetime.Nanoseconds())
	_ = unix.SetNonblock(fd, false)
	_ = unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &timeout)
	// Connect writes to its address, which the other clients share.
	switch shared := to.(type) {
	case *unix.SockaddrInet4:
		to = new(*shared)
	case *unix.SockaddrInet6:
		to = new(*shared)
	}
	err := unix.Connect(fd, to)
	for errors.Is(err, unix.EINTR) {
		err = unix.Connect(fd, to)
	}
	if err == nil {
		fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	}
	if err != nil {
		return nil, err
	}
	return relay.TCPConn(fd)
}

func disconnect(fd int) {
	nowhere := unix.RawSockaddr{Family: unix.AF_UNSPEC}
	_, _, _ = unix.Syscall(unix.SYS_CONNECT, uintptr(fd), uintptr(unsafe.Pointer(&nowhere)), unsafe.Sizeof(nowhere))
}

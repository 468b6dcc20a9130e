// Package control is the protocol of podinit's control sockets, a pod's and a
// workload's: HTTP/1.1, with one request on each connection.
//
// It is built on net/textproto because net/http links TLS, which would add
// megabytes to every PID 1. The tests hold both ends to net/http.
package control

import (
	"fmt"
	"math"
	"net"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Socket is the name of the socket in a pod's or a workload's directory.
const Socket = "control.sock"

// Listen makes the socket in dir, which must be closed to other users. Closing the
// listener leaves the file.
func Listen(dir string) (listener *net.UnixListener, err error) {
	err = withAddress(dir, func(address *net.UnixAddr) (err error) {
		listener, err = listenAt(address.Name)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("make the control socket: %w", err)
	}
	return listener, nil
}

// listenAt is net.ListenUnix, without its look at /proc for a backlog to which the kernel keeps anyway.
func listenAt(name string) (*net.UnixListener, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	file := os.NewFile(uintptr(fd), name)
	defer func() { _ = file.Close() }()
	if err := unix.Bind(fd, &unix.SockaddrUnix{Name: name}); err != nil {
		return nil, &os.PathError{Op: "bind", Path: name, Err: err}
	}
	if err := unix.Listen(fd, math.MaxInt32); err != nil {
		return nil, os.NewSyscallError("listen", err)
	}
	if err := os.Chmod(name, 0o600); err != nil {
		return nil, err
	}
	listener, err := net.FileListener(file)
	made, _ := listener.(*net.UnixListener)
	return made, err
}

func connect(dir string) (conn *net.UnixConn, err error) {
	err = withAddress(dir, func(address *net.UnixAddr) (err error) {
		conn, err = net.DialUnix("unix", nil, address)
		return err
	})
	return conn, err
}

// withAddress calls use with an address of the socket in dir. An address holds 108 bytes,
// so a longer path is reached through a descriptor of the directory.
func withAddress(dir string, use func(*net.UnixAddr) error) error {
	name := dir + "/" + Socket
	// An address that starts with "@" would be an abstract one.
	if len(name) < len(unix.RawSockaddrUnix{}.Path) && name[0] != '@' {
		return use(&net.UnixAddr{Name: name})
	}
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	return use(&net.UnixAddr{Name: "/proc/self/fd/" + strconv.Itoa(fd) + "/" + Socket})
}

// Peer gives the process at the other end of a unix socket, or nil.
func Peer(conn net.Conn) (peer *unix.Ucred) {
	withDescriptor(conn, func(fd uintptr) {
		peer, _ = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	return peer
}

// HasHungUp reports whether the other end of a unix socket is closed, though its data may be unread.
func HasHungUp(conn net.Conn) (hungUp bool) {
	withDescriptor(conn, func(fd uintptr) {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd)}}, 0)
		hungUp = ready > 0
	})
	return hungUp
}

// withDescriptor does nothing unless conn is an open unix socket.
func withDescriptor(conn net.Conn, use func(fd uintptr)) {
	socket, isUnix := conn.(*net.UnixConn)
	if !isUnix {
		return
	}
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(use)
	}
}

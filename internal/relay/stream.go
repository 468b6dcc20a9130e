// Package relay passes TCP streams and UDP flows between two sockets, within
// bounds that leave this process the descriptors for its own work.
package relay

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// TCPListener takes over the descriptor of a listening socket.
func TCPListener(fd int) (*net.TCPListener, error) {
	return takeOver[*net.TCPListener](fd, net.FileListener)
}

// TCPConn takes over the descriptor of a connected socket.
func TCPConn(fd int) (*net.TCPConn, error) { return takeOver[*net.TCPConn](fd, net.FileConn) }

// UDPConn takes over the descriptor of a datagram socket.
func UDPConn(fd int) (*net.UDPConn, error) { return takeOver[*net.UDPConn](fd, net.FilePacketConn) }

func takeOver[Socket any, Opened io.Closer](fd int, open func(*os.File) (Opened, error)) (socket Socket, err error) {
	file := os.NewFile(uintptr(fd), "port")
	defer func() { _ = file.Close() }()
	opened, err := open(file)
	if err != nil {
		return socket, err
	}
	socket, fits := io.Closer(opened).(Socket)
	if !fits {
		_ = opened.Close()
		return socket, unix.EPROTOTYPE
	}
	return socket, nil
}

// ClientOf gives the address of a connection's other end. An IPv4 address is never in its IPv6 form.
func ClientOf(conn net.Conn) netip.Addr {
	address, _ := conn.RemoteAddr().(*net.TCPAddr)
	return address.AddrPort().Addr().Unmap()
}

// Join relays both ways, until both have ended.
func Join(client, app *net.TCPConn) {
	var ending Ending
	sent := make(chan struct{})
	go func() {
		ending.Pour(app, client)
		close(sent)
	}()
	ending.Pour(client, app)
	<-sent
}

// An Ending passes on how each of a connection's two ways ends.
type Ending struct {
	mu sync.Mutex
	// oneOver is set when the first way ends, and broken when any has broken.
	oneOver, broken bool
}

// resetDelay is how long a reset waits for the bytes that came before it.
const resetDelay = time.Second

// Pour relays one way.
func (e *Ending) Pour(to, from *net.TCPConn) {
	e.Pass(to, from, Copy(to, from))
}

// Pass passes on an orderly end as one, and a broken one as a reset.
func (e *Ending) Pass(to, from *net.TCPConn, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	reset := func() {
		_ = to.SetLinger(0)
		_ = to.Close()
		_ = from.Close()
	}
	first := !e.oneOver
	e.oneOver = true
	e.broken = e.broken || err != nil && !errors.Is(err, io.EOF)
	switch {
	case !e.broken:
		_ = to.CloseWrite()
	case first && isGone(to):
		// It may have refused an upload, and the other way has yet to pass that on.
		time.AfterFunc(resetDelay, reset)
	default:
		reset()
	}
}

func isGone(conn *net.TCPConn) (gone bool) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_, err := unix.Getpeername(int(fd))
			gone = errors.Is(err, unix.ENOTCONN)
		})
	}
	return gone
}

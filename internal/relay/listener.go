package relay

import (
	"errors"
	"net"
	"sync"
	"time"
)

// relayedDescriptors is what a relayed connection holds: the client's socket and the app's.
const relayedDescriptors = 2

// A Listener accepts as many connections as its Limits allow. Further clients wait in the kernel's queue.
type Listener struct {
	host   *net.TCPListener
	limits *Limits
	// inode and relay are set by Serve.
	inode uint64
	relay func(client *net.TCPConn)

	closeOnce sync.Once
	closed    chan struct{}
}

// Listen holds a listening socket to the limits.
func (l *Limits) Listen(host *net.TCPListener) *Listener {
	return &Listener{host: host, limits: l, closed: make(chan struct{})}
}

// Addr is where it listens.
func (l *Listener) Addr() net.Addr { return l.host.Addr() }

// Close frees the port, and wakes an Accept that is waiting for room.
func (l *Listener) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	return l.host.Close()
}

// accept takes the descriptors only once a client has come, so that an idle port holds none.
func (l *Listener) accept(descriptors int, leaveShare bool) (*net.TCPConn, error) {
	conn, err := l.host.AcceptTCP()
	if err != nil {
		return nil, err
	}
	for {
		retry := l.limits.take(descriptors, leaveShare)
		if retry == nil {
			return conn, nil
		}
		select {
		case <-retry:
		case <-l.closed:
			_ = conn.Close()
			return nil, net.ErrClosed
		}
	}
}

// Serve calls relay for each client in a goroutine and then closes the client, until the listener is closed.
// The limits allow each call one more socket.
func (l *Listener) Serve(relay func(client *net.TCPConn)) {
	l.inode, l.relay = inodeOf(l.host), relay
	l.limits.handover.serving.Store(l.inode, l)
	defer l.limits.handover.serving.Delete(l.inode)
	for {
		client, err := l.accept(relayedDescriptors, false)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			// Something else has used up the descriptors, and trying again at once would spin.
			time.Sleep(time.Second)
			continue
		}
		go l.relayAndClose(client)
	}
}

func (l *Listener) relayAndClose(client *net.TCPConn) {
	l.relay(client)
	_ = client.Close()
	l.limits.release(relayedDescriptors)
}

// Accept is for a proxy that makes its connections to the app with Limits.Dial. It leaves a share of the
// descriptors to those, since clients that had taken all could never be answered.
func (l *Listener) Accept() (net.Conn, error) {
	conn, err := l.accept(1, true)
	if err != nil {
		return nil, err
	}
	return &Conn{TCPConn: conn, limits: l.limits}, nil
}

// ErrLimit means that no descriptor can be spared at the moment.
var ErrLimit = errors.New("too many connections are open")

// Dial calls dial if the limits have room for its connection.
func (l *Limits) Dial(dial func() (*net.TCPConn, error)) (*Conn, error) {
	if l.take(1, false) != nil {
		return nil, ErrLimit
	}
	conn, err := dial()
	if err != nil {
		l.release(1)
		return nil, err
	}
	return &Conn{TCPConn: conn, limits: l}, nil
}

// A Conn counts against its Limits until it is closed.
type Conn struct {
	*net.TCPConn
	limits    *Limits
	closeOnce sync.Once
}

// Close may be called more than once.
func (c *Conn) Close() error {
	defer c.closeOnce.Do(func() { c.limits.release(1) })
	return c.TCPConn.Close()
}

package activator

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"
)

// net/http's work on a small request is more than the kernel's. So while it waits for a connection's next request,
// the connection's Read passes plain ones to the app itself. Whatever would mean a wait, such as a queue, a new link
// or a slow or streamed answer, goes to net/http after all, and the handler takes it up where it was left.

const (
	// directTimeout is how long an answer is awaited before net/http is to watch for the client's leaving.
	directTimeout = 50 * time.Millisecond
	// directBytes bounds a request that is passed directly, with its body.
	directBytes = 4 << 10
)

// A directConn is a client's connection, with no TLS. net/http never has two Reads under way.
type directConn struct {
	net.Conn
	server *Server
	peer   netip.Addr

	// unread has been taken from the connection, and lies in buffer.
	buffer [directBytes]byte
	unread []byte
	// owed is what net/http has yet to read of the request that it was given. It gets no more until it is idle.
	owed int
	// isOpaque is set once net/http has been given anything but a plain request, whose end is then unknown.
	isOpaque bool
	// isFresh is set until the first request, and isIdle while net/http waits for a later one.
	isFresh, isIdle bool
	followsPost     bool

	request plainRequest
	answer  plainAnswer
	begun   atomic.Pointer[begun]
}

// A begun request is one that net/http is to finish.
type begun struct {
	ticket ticket
	// link is set if the request has been written to it, and deadline is then that of the answer's start.
	link     *link
	deadline time.Time
}

type directConnKey struct{}

// followState is the server's ConnState. It is called between two Reads.
func followState(conn net.Conn, state http.ConnState) {
	c, isDirect := conn.(*directConn)
	switch {
	case !isDirect:
	case state == http.StateIdle && !c.isOpaque:
		c.isIdle, c.isOpaque = true, c.owed > 0
	case state == http.StateClosed:
		if b := c.takeBegun(); b != nil {
			b.abandon(c.server.dispatcher)
		}
	}
}

// withConn is the server's ConnContext.
func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, directConnKey{}, conn)
}

// begunOf returns what has been done for a request already, or nil.
func begunOf(r *http.Request) *begun {
	if c, isDirect := r.Context().Value(directConnKey{}).(*directConn); isDirect {
		return c.takeBegun()
	}
	return nil
}

func (c *directConn) takeBegun() *begun {
	b := c.begun.Swap(nil)
	if b != nil {
		c.server.direct.RUnlock()
	}
	return b
}

// abandon is for a request that has never reached the handler.
func (b *begun) abandon(d *Dispatcher) {
	if b.link != nil {
		_ = b.link.Close()
	}
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	if i, err := d.await(ended, b.ticket); err == nil {
		d.release(i)
	}
}

// CloseWrite is what net/http and an upgraded connection look for.
func (c *directConn) CloseWrite() error {
	if half, can := c.Conn.(interface{ CloseWrite() error }); can {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

func (c *directConn) Read(into []byte) (n int, err error) {
	if !c.isOpaque && c.owed == 0 {
		if !c.isFresh && !c.isIdle {
			// This Read watches for the client's leaving while a request is answered.
			return 0, c.fill()
		}
		if err := c.serve(); err != nil {
			return 0, err
		}
		c.isFresh, c.isIdle = false, false
	}
	if !c.isOpaque {
		into = into[:min(len(into), c.owed)]
	}
	if len(c.unread) > 0 {
		n = copy(into, c.unread)
		c.unread = c.unread[n:]
	} else {
		n, err = c.Conn.Read(into)
	}
	c.owed = max(c.owed-n, 0)
	return n, err
}

// fill waits until there is something unread.
func (c *directConn) fill() error {
	for len(c.unread) == 0 {
		n, err := c.Conn.Read(c.buffer[:])
		if n == 0 && err != nil {
			return err
		}
		c.unread = c.buffer[:n]
		if c.followsPost {
			c.unread = skipLineEnds(c.unread)
		}
	}
	return nil
}

// serve answers requests until one is for net/http. The first always is, so that it then counts the connection
// as idle.
func (c *directConn) serve() error {
	for {
		if c.followsPost {
			c.unread = skipLineEnds(c.unread)
		}
		if err := c.fill(); err != nil {
			return err
		}
		r := &c.request
		if !r.read(c.unread) {
			c.isOpaque = true
			return nil
		}
		c.followsPost = string(r.method) == http.MethodPost
		size := r.size + r.bodySize
		isFit := c.isIdle && size <= len(c.unread) && string(r.method) != http.MethodHead
		if !isFit || c.server.retired.Load() || !c.server.direct.TryRLock() {
			c.owed = size
			return nil
		}
		b, err := c.pass(c.unread[r.size:size])
		if b != nil {
			c.owed = size
			c.begun.Store(b)
			return nil
		}
		c.server.direct.RUnlock()
		if err != nil {
			return err
		}
		c.unread = c.unread[size:]
	}
}

// pass passes the request on, and its answer back. If it cannot finish, it returns how far it has got.
func (c *directConn) pass(body []byte) (*begun, error) {
	d, from, now := c.server.dispatcher, c.server.originOf(c.peer), time.Now()
	t := d.arrive(now)
	if t.instance == nil || t.instance.upstream.http2.Load() != nil {
		return &begun{ticket: t}, nil
	}
	to := t.instance.upstream
	l := to.links.take(from.address)
	if l == nil {
		return &begun{ticket: t}, nil
	}
	buffer := getBuffer()
	defer buffers.Put(buffer)
	_ = l.SetDeadline(now.Add(min(directTimeout, to.revision.ResponseStartTimeout)))
	l.limit.N = maxHeaderBytes
	_, err := l.Write(append(c.request.appendFor(buffer[:0], from), body...))
	l.sent.Store(err == nil)
	if err == nil {
		_, err = l.in.Peek(1)
	}
	text, _ := l.in.Peek(l.in.Buffered())
	if err != nil || !c.answer.read(text) {
		return &begun{ticket: t, link: l, deadline: now.Add(to.revision.ResponseStartTimeout)}, nil
	}
	answer := c.answer.appendTo(buffer[:0], now)
	_, _ = l.in.Discard(len(text))
	to.links.put(l)
	d.release(t.instance)
	if _, err := c.Write(answer); err != nil {
		return nil, err
	}
	return nil, c.SetReadDeadline(time.Now().Add(idleTimeout))
}

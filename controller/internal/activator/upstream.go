package activator

import (
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"podinit/internal/ingress"
	"podinit/internal/relay"
)

const (
	// maxIdle is how many unused connections to an instance are kept.
	maxIdle = 256
	// idleLifetime is below the time after which common servers close a
	// connection, which could cross with a request.
	idleLifetime = time.Second
)

// An upstream sends requests to one instance.
type upstream struct {
	pod      Pod
	revision Revision
	// http2 is nil unless the container speaks h2c. An upgrade always goes over a link.
	http2 atomic.Pointer[http.Transport]
	links pool
}

func newUpstream(pod Pod, revision Revision) *upstream {
	u := &upstream{pod: pod, revision: revision}
	u.speak(revision.Protocol)
	return u
}

// speak sets the protocol of further requests, which is HTTP/1 until it is called with "h2c".
func (u *upstream) speak(protocol string) {
	if protocol == "h2c" {
		u.http2.CompareAndSwap(nil, u.newHTTP2Transport())
	}
}

func (u *upstream) closeIdle() {
	u.links.closeIdle()
	if transport := u.http2.Load(); transport != nil {
		transport.CloseIdleConnections()
	}
}

// dial connects from the client's address, so no other client's requests may use the connection.
func (u *upstream) dial(from origin) (*relay.Conn, error) {
	conn, err := from.limits.Dial(func() (*net.TCPConn, error) { return u.pod.DialTCP(from.address, u.revision.Port) })
	if err != nil && !errors.Is(err, ingress.ErrLocalOnly) {
		return nil, errUnreached
	}
	return conn, err
}

// serve has written no final answer if it returns an error.
func (u *upstream) serve(c *client) error {
	deadline, buffer := time.Now().Add(u.revision.ResponseStartTimeout), getBuffer()
	defer buffers.Put(buffer)
	if c.begun.link != nil {
		return u.serveHTTP1(c, c.begun.deadline, buffer[:])
	}
	if u.http2.Load() != nil && c.upgrade == nil {
		return u.serveHTTP2(c, deadline, buffer[:])
	}
	return u.serveHTTP1(c, deadline, buffer[:])
}

const bufferSize = 32 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

func getBuffer() *[bufferSize]byte {
	buffer, _ := buffers.Get().(*[bufferSize]byte)
	return buffer
}

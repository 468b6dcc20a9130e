package control

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/textproto"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/stack"
)

// ClientTimeout is how long a client has to send its request, and to take each answer.
const ClientTimeout = 5 * time.Second

const defaultMaxRequestBytes = 1 << 20

// A Server answers requests within fixed bounds on clients, bytes and time.
type Server struct {
	// Handle answers a request. The connection is closed when it returns.
	Handle func(*Exchange)
	// Authorize, if set, refuses a peer with an error, before its body is read. The
	// peer is nil if the kernel did not name it.
	Authorize func(peer *unix.Ucred) error
	// MaxClients is the most that are served at once. Any more get status 503.
	MaxClients int
	// MaxRequestBytes bounds a whole request. It is a number of MiB, and 1 MiB if zero.
	MaxRequestBytes int64

	clients, longPolls Quota
}

// A Quota counts the holders of something that only so many may have at once.
type Quota struct{ held atomic.Int32 }

// Take reports whether fewer than most held it. If so, Release must follow.
func (q *Quota) Take(most int) bool {
	if int(q.held.Add(1)) > most {
		q.Release()
		return false
	}
	return true
}

// Release undoes a Take.
func (q *Quota) Release() { q.held.Add(-1) }

// MaxInitClients is MaxClients for a server in a pod's PID 1. It is 64, or fewer under a low
// limit on descriptors: a client may cost several, and PID 1 needs the rest to restart and stop its apps.
func MaxInitClients() int {
	const least, most, share = 4, 64, 16
	limit := unix.Rlimit{Cur: most * share}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return int(min(max(limit.Cur/share, least), most))
}

// Serve answers clients until the listener is closed, and returns when the last has been answered.
func (s *Server) Serve(listener net.Listener) {
	var serving sync.WaitGroup
	defer serving.Wait()
	for {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			// Descriptors have run out. Trying again at once would spin.
			time.Sleep(time.Second)
		case s.clients.Take(s.MaxClients):
			serving.Go(func() {
				defer s.clients.Release()
				stack.Grow()
				s.serve(conn)
				_ = conn.Close()
			})
		default:
			// So short an answer fits in the socket's buffer, and cannot block.
			(&Exchange{Conn: conn}).Error(StatusServiceUnavailable, "too many clients")
			_ = conn.Close()
		}
	}
}

// serve reads a connection's one request, and has it answered.
func (s *Server) serve(conn net.Conn) {
	reader := newMessageReader(conn)
	e := &Exchange{Conn: conn, Peer: Peer(conn), Rest: reader.Reader, server: s}
	maxBytes := cmp.Or(s.MaxRequestBytes, defaultMaxRequestBytes)
	_ = conn.SetDeadline(time.Now().Add(ClientTimeout))
	header, err := e.readHead(reader)
	if err == nil && s.Authorize != nil {
		if refusal := s.Authorize(e.Peer); refusal != nil {
			e.Error(StatusForbidden, refusal.Error())
			return
		}
	}
	if err == nil {
		if strings.EqualFold(header.Get("Expect"), "100-continue") {
			_, _ = conn.Write(responseHead(StatusContinue))
		}
		reader.allow(maxBytes)
		e.Body, err = reader.body(header)
	}
	if err != nil {
		e.Error(StatusBadRequest, fmt.Sprintf("send one HTTP request of at most %d MiB, within %.0f s",
			maxBytes>>20, ClientTimeout.Seconds()))
		return
	}
	reader.unlimit()
	_ = conn.SetDeadline(time.Time{})
	s.Handle(e)
}

// readHead fills in the method, the path and the query, and returns the header.
func (e *Exchange) readHead(reader *messageReader) (textproto.MIMEHeader, error) {
	line, err := reader.line()
	if err != nil {
		return nil, err
	}
	method, rest, _ := strings.Cut(line, " ")
	target, version, _ := strings.Cut(rest, " ")
	address, err := url.ParseRequestURI(target)
	if err != nil || method == "" || !isHTTP1(version) {
		return nil, errMalformed
	}
	e.Method, e.Path, e.Query = method, address.Path, address.Query()
	return reader.header()
}

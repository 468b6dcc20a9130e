package activator

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/relay"
)

// These bound what clients can make the proxy hold.
const (
	maxHeaderBytes = 64 << 10
	maxStreams     = 100
	// streamWindow is how much of an HTTP/2 body is taken ahead of its reader.
	streamWindow  = 256 << 10
	headerTimeout = 30 * time.Second
	idleTimeout   = 2 * time.Minute
	// lastAnswers is how long a server that closes waits for answers that are on their way.
	lastAnswers = time.Second
)

// A Server answers on one published port.
type Server struct {
	http     *http.Server
	listener *switchedListener
	limits   *relay.Limits
	start    sync.Once
	// proxies are those, besides loopback, whose forwarding headers are believed.
	proxies atomic.Pointer[[]netip.Prefix]
	// requests are those that are being answered, and retired is set by Retire.
	requests sync.WaitGroup
	retired  atomic.Bool
	// dispatcher is set before the first connection.
	dispatcher *Dispatcher
	// direct is held shared for each request of which net/http does not know yet, and alone from the shutdown on.
	direct    sync.RWMutex
	endDirect func() <-chan struct{}
}

// NewServer takes over a listening socket. Clients wait in its queue until Serve.
func NewServer(fd int, limits *relay.Limits) (*Server, error) {
	// Each connection inherits this, which ends one whose client has stopped reading.
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(idleTimeout.Milliseconds()))
	host, err := relay.TCPListener(fd)
	if err != nil {
		return nil, err
	}
	s := &Server{limits: limits, listener: &switchedListener{Listener: limits.Listen(host)}, http: &http.Server{
		Protocols: &http.Protocols{},
		// With less for the connection, queued uploads would fill it, and starve the one that has an instance.
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams:          maxStreams,
			MaxReceiveBufferPerStream:     streamWindow,
			MaxReceiveBufferPerConnection: (maxStreams + 1) * streamWindow,
		},
		MaxHeaderBytes:               maxHeaderBytes,
		ReadHeaderTimeout:            headerTimeout,
		IdleTimeout:                  idleTimeout,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     quiet(),
		ConnState:                    followState,
		ConnContext:                  withConn,
	}}
	s.listener.server = s
	s.endDirect = sync.OnceValue(func() <-chan struct{} {
		ended := make(chan struct{})
		go func() {
			s.direct.Lock()
			close(ended)
		}()
		return ended
	})
	s.http.Protocols.SetHTTP1(true)
	s.http.Protocols.SetHTTP2(true)
	s.http.Protocols.SetUnencryptedHTTP2(true)
	return s, nil
}

// Address is where it listens.
func (s *Server) Address() netip.AddrPort {
	address, _ := s.listener.Addr().(*net.TCPAddr)
	return address.AddrPort()
}

// Serve may be called again, to change the certificate. With one, new connections must speak TLS.
func (s *Server) Serve(d *Dispatcher, certificate *Certificate) {
	s.listener.certificate.Store(certificate)
	s.start.Do(func() {
		s.dispatcher = d
		s.http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s.requests.Add(1)
			defer s.requests.Done()
			if s.retired.Load() && r.Header.Get("Upgrade") == "" {
				w.Header().Set("Connection", "close")
			}
			peer, _ := netip.ParseAddrPort(r.RemoteAddr)
			d.serveHTTP(w, r, s.originOf(peer.Addr()))
		})
		go func() { _ = s.http.Serve(s.listener) }()
	})
}

// Trust names the proxies, besides those on loopback, that may say for whom they forward a request.
func (s *Server) Trust(proxies []netip.Prefix) { s.proxies.Store(&proxies) }

func (s *Server) originOf(peer netip.Addr) origin {
	from := origin{address: peer.Unmap().WithZone(""), limits: s.limits}
	from.trusted = from.address.IsLoopback()
	if proxies := s.proxies.Load(); proxies != nil && !from.trusted {
		from.trusted = slices.ContainsFunc(*proxies, func(proxy netip.Prefix) bool {
			return proxy.Contains(from.address)
		})
	}
	return from
}

type switchedListener struct {
	net.Listener
	server      *Server
	certificate atomic.Pointer[Certificate]
}

func (l *switchedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	if certificate := l.certificate.Load(); certificate != nil {
		return tls.Server(conn, certificate.config), nil
	}
	peer, _ := conn.RemoteAddr().(*net.TCPAddr)
	return &directConn{Conn: conn, server: l.server, peer: peer.AddrPort().Addr(), isFresh: true}, nil
}

// quiet drops what net/http says of bad clients, who could otherwise fill the log.
func quiet() *log.Logger { return log.New(io.Discard, "", 0) }

// Close frees the port at once. The channel is closed when its requests have
// been answered, or after lastAnswers; those that take longer go on.
func (s *Server) Close() <-chan struct{} {
	_ = s.listener.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(context.Background(), lastAnswers)
		defer cancel()
		s.shutDown(ctx)
	}()
	return done
}

// shutDown closes each connection once it is idle. net/http takes one that is passing a request directly for idle.
func (s *Server) shutDown(ctx context.Context) {
	select {
	case <-s.endDirect():
	case <-ctx.Done():
	}
	_ = s.http.Shutdown(ctx)
}

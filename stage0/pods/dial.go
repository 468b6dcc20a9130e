package pods

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/ingress"
	"podinit/internal/relay"
)

// A Dialer connects to a pod's ports on behalf of clients, with sockets that the pod's PID 1 has made.
// Any goroutine may use it.
type Dialer struct {
	// Warn, if set before the first dial, is told why a pod cannot take outside clients.
	Warn func(error)
	// pod is never asked, since asking changes a Pod. Each request takes a copy.
	pod Pod

	// mu is held across a request for sockets.
	mu sync.Mutex
	// network is nil until PID 1 has answered once.
	network *podNetwork
	unused  map[stockKind]*stock
	// batch doubles with each request, so that a quiet pod costs few descriptors.
	batch int
	// expiry gives the unused sockets back when the pod has been quiet.
	expiry *time.Timer
	closed bool

	// silence is the error of a request that PID 1 left unanswered, and silentUntil when to ask again.
	silenceMu   sync.Mutex
	silence     error
	silentUntil time.Time
}

// A podNetwork is what PID 1 has last said of the pod's network.
type podNetwork struct {
	addresses []netip.Addr
	// router is set only for a PID 1 that cannot prepare for outside clients itself.
	router *ingress.Router
}

// NewDialer returns a way into the pod's network. It holds nothing until it is used.
func NewDialer(p *Pod) *Dialer {
	return &Dialer{pod: *p, unused: map[stockKind]*stock{}, batch: 1}
}

// connectTimeout bounds the wait at an app whose queue of connections is full.
const connectTimeout = 5 * time.Second

// DialTCP connects to a port from the client's address, as package ingress chooses it.
func (d *Dialer) DialTCP(client netip.Addr, port int) (conn *net.TCPConn, err error) {
	network, err := d.describe()
	if err != nil {
		return nil, err
	}
	paths := ingress.Paths(client, network.addresses)
	if network.router != nil && !client.IsLoopback() {
		err = d.inNetwork(func() (err error) {
			conn, err = network.router.DialTCP(paths, port)
			return err
		})
		return conn, err
	}
	var first error
	for _, path := range paths {
		conn, err = d.connect(path, port)
		if err == nil {
			return conn, nil
		}
		first = cmp.Or(first, err)
		if errors.Is(err, unix.ETIMEDOUT) || errors.Is(err, errEnded) || errors.Is(err, errSocketsUnanswered) {
			break
		}
	}
	return nil, first
}

func (d *Dialer) connect(path ingress.Path, port int) (*net.TCPConn, error) {
	kind := stockKind{kind: api.TCP6, forOutsiders: path.Outside()}
	if path.Target.Is4() {
		kind.kind = api.TCP4
	}
	fd, transparent, err := d.socket(kind)
	if err != nil {
		return nil, err
	}
	if path.Outside() && !transparent {
		path = path.WithStandIn()
	}
	return path.ConnectTCP(fd, port, connectTimeout)
}

// DialUDP is DialTCP for a flow of datagrams.
func (d *Dialer) DialUDP(client netip.Addr, port int) (*net.UDPConn, error) {
	network, err := d.describe()
	if err != nil {
		return nil, err
	}
	var fd int
	if network.router != nil {
		fd, err = d.connectOutdatedUDP(network, client, port)
	} else {
		fd, err = d.requestFlow(client, port)
	}
	if err != nil {
		return nil, err
	}
	return relay.UDPConn(fd)
}

func (d *Dialer) requestFlow(client netip.Addr, port int) (int, error) {
	sockets, _, err := d.request(url.Values{
		"kind":   {string(api.Flow)},
		"client": {client.String()},
		"port":   {strconv.Itoa(port)},
	})
	if err != nil {
		return -1, err
	}
	return sockets[0], nil
}

// Close frees the unused sockets, which would keep the pod's network namespace
// alive. It does not block.
func (d *Dialer) Close() {
	go func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.closeUnused()
		d.closed = true
	}()
}

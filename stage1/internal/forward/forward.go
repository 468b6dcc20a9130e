// Package forward relays a socket of the host's network to a port of the
// pod's, and the pod's DNS queries to a resolver that only the host can reach.
package forward

import (
	"io"
	"net"
	"net/netip"
	"sync"

	"podinit/internal/ingress"
	"podinit/internal/relay"
)

// A Forwarder takes the clients of a pod's published ports to its apps, from their own addresses.
type Forwarder struct {
	*ingress.Router
	limits *relay.Limits
	// own gives the pod's addresses, which it may get while it runs.
	own func() []netip.Addr

	mu sync.Mutex
	// found caches where apps have bound each UDP port.
	found map[int]binding
}

// New returns a Forwarder whose ports leave this process the reserved descriptors, beyond the usual ones.
func New(own func() []netip.Addr, reserved int, warn func(error)) *Forwarder {
	f := &Forwarder{
		Router: ingress.NewRouter(warn),
		limits: relay.NewLimits(warn),
		own:    own,
		found:  map[int]binding{},
	}
	f.limits.Reserve(reserved)
	return f
}

// Start takes over a bound socket, and relays it until it is closed. Open connections outlast that.
func (f *Forwarder) Start(fd int, udp bool, port int) (io.Closer, error) {
	if udp {
		host, err := relay.UDPConn(fd)
		if err != nil {
			return nil, err
		}
		go f.limits.Datagrams(host, func(client netip.Addr) *relay.Flow { return f.openFlow(client, port) })
		return host, nil
	}
	host, err := relay.TCPListener(fd)
	if err != nil {
		return nil, err
	}
	listener := f.limits.Listen(host)
	go listener.Serve(func(client *net.TCPConn) { f.relayStream(client, port) })
	return listener, nil
}

func (f *Forwarder) relayStream(client *net.TCPConn, port int) {
	app, err := f.DialTCP(ingress.Paths(relay.ClientOf(client), f.own()), port)
	if err != nil {
		// A reset is the nearest thing to the refusal that the client should have had.
		_ = client.SetLinger(0)
		return
	}
	relay.Join(client, app)
	_ = app.Close()
}

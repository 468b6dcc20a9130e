package forward

import (
	"net/netip"
	"time"

	"podinit/internal/ingress"
	"podinit/internal/relay"
)

// A binding is where apps had bound a UDP port.
type binding struct {
	bound []netip.Addr
	until time.Time
}

// bindingTTL keeps a crowd of new clients from each reading the kernel's tables.
const bindingTTL = 100 * time.Millisecond

// ConnectUDP returns a socket that speaks for a client to the app on a port.
func (f *Forwarder) ConnectUDP(client netip.Addr, port int) (fd int, err error) {
	return f.DialUDP(ingress.ChooseUDP(ingress.Paths(client, f.own()), f.find(port)), port)
}

func (f *Forwarder) openFlow(client netip.Addr, port int) *relay.Flow {
	fd, err := f.ConnectUDP(client, port)
	if err != nil {
		return nil
	}
	app, err := relay.UDPConn(fd)
	if err != nil {
		return nil
	}
	return &relay.Flow{App: app}
}

// find gives the addresses to which apps have bound a port. A datagram sent to find out would be lost, and a
// trial bind could take the port from an app that is starting, so it reads the kernel's tables.
func (f *Forwarder) find(port int) []netip.Addr {
	f.mu.Lock()
	defer f.mu.Unlock()
	if last := f.found[port]; time.Now().Before(last.until) {
		return last.bound
	}
	bound := ingress.BoundUDP(port)
	if len(bound) > 0 {
		f.found[port] = binding{bound: bound, until: time.Now().Add(bindingTTL)}
	}
	return bound
}

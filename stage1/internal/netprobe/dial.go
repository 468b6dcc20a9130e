// Package netprobe checks an app from inside its pod, by the
// kubelet's rules. Each check returns nil for a pass, and otherwise one short
// line for the user. It ends when its context does, and keeps nothing open.
package netprobe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"syscall"

	"podinit/manifest"
)

// A Prober makes the checks of one pod.
type Prober struct {
	// PodAddresses are tried after loopback, by a check that names no host.
	PodAddresses []string
	// NamesPod has such a check ask for the first of them, whichever address it reaches.
	NamesPod bool
	// TLS makes each https request.
	TLS Exchange
	// InNetwork, if set, calls its argument on a thread that is in the pod's network.
	InNetwork func(func()) error
}

// TCP passes if the port accepts a connection.
func (p Prober) TCP(ctx context.Context, action *manifest.TCPSocketAction) error {
	conn, err := p.connect(ctx, action.Host, string(action.Port))
	if err != nil {
		return Explain(ctx, err)
	}
	_ = conn.Close()
	return nil
}

// Dial returns a connection that is closed by hangUp, or when ctx ends.
func (p Prober) Dial(ctx context.Context, host, port string) (conn net.Conn, hangUp func(), err error) {
	conn, err = p.connect(ctx, host, port)
	if err != nil {
		return nil, nil, err
	}
	stopWatching := context.AfterFunc(ctx, func() { _ = conn.Close() })
	return conn, func() {
		stopWatching()
		_ = conn.Close()
	}, nil
}

// connect makes every connection of a check. It never asks a resolver, and
// reaches only loopback and the pod's own addresses.
func (p Prober) connect(ctx context.Context, host, port string) (conn net.Conn, err error) {
	if p.InNetwork == nil {
		return p.connectHere(ctx, host, port)
	}
	if err := p.InNetwork(func() { conn, err = p.connectHere(ctx, host, port) }); err != nil {
		return nil, err
	}
	return conn, err
}

// connectHere makes its sockets in the network of the calling thread.
func (p Prober) connectHere(ctx context.Context, host, port string) (net.Conn, error) {
	addresses, err := loopbackAddresses(host)
	if err != nil {
		return nil, err
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return nil, fmt.Errorf("%q is not a port number", port)
	}
	if host == "" {
		for _, address := range p.PodAddresses {
			addresses = append(addresses, netip.MustParseAddr(address))
		}
	}
	dialer := net.Dialer{KeepAlive: -1}
	for i, address := range addresses {
		var from netip.AddrPort
		if !address.IsLoopback() {
			// Binding fails if the address is no longer the pod's, so the check cannot be routed out.
			from = netip.AddrPortFrom(address, 0)
		}
		conn, err := dialer.DialTCP(ctx, "tcp", from, netip.AddrPortFrom(address, uint16(number)))
		if err == nil {
			return conn, nil
		}
		// A pod may have no IPv6, which says nothing about the app.
		if ended(ctx) != nil || (i == 0 && !errors.Is(err, syscall.ECONNREFUSED)) {
			return nil, err
		}
	}
	return nil, fmt.Errorf("%w on port %d", syscall.ECONNREFUSED, number)
}

// loopbackAddresses lists what to try for host, in order.
func loopbackAddresses(host string) ([]netip.Addr, error) {
	if host == "" || host == "localhost" {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, nil
	}
	address, err := netip.ParseAddr(host)
	if err != nil || !address.IsLoopback() {
		return nil, fmt.Errorf("host %q is outside the pod", host)
	}
	return []netip.Addr{address.Unmap()}, nil
}

package forward

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/relay"
)

const (
	dnsHeaderBytes = 12
	// maxDNSBytes is the most that resolvers send over UDP.
	maxDNSBytes = 4096
	// maxQueries is how many are remembered; one more takes the place of the oldest.
	maxQueries = 1024
	// lastAnswers is how long a server that has been replaced may still answer.
	lastAnswers = time.Second
)

// A Resolver relays the pod's DNS queries. It has one UDP socket to the server, since PID 1 cannot make more in
// the host's network, and tells queries apart by giving each an id of its own.
type Resolver struct {
	inside  *net.UDPConn
	outside atomic.Pointer[net.UDPConn]

	mu      sync.Mutex
	queries [maxQueries]dnsQuery
	streams *dnsStreams
}

type dnsQuery struct {
	client        netip.AddrPort
	theirID, ours uint16
}

// StartResolver relays queries for as long as this process lives. It takes over a UDP
// socket that is bound in the pod, and one that is connected to a resolver. Any further
// sockets are for TCP: one that listens in the pod, and unconnected ones of the host's.
func StartResolver(sockets ...int) (*Resolver, error) {
	if len(sockets) < 2 {
		return nil, errors.New("its sockets are missing")
	}
	inside, err := relay.UDPConn(sockets[0])
	if err != nil {
		return nil, err
	}
	r := &Resolver{inside: inside}
	streams := sockets[min(3, len(sockets)):]
	if err := r.Redirect(append([]int{sockets[1]}, streams...)...); err != nil {
		return nil, err
	}
	if len(streams) > 0 {
		listener, err := relay.TCPListener(sockets[2])
		if err != nil {
			return nil, err
		}
		go relay.LimitTo(len(streams)).Listen(listener).Serve(r.relayStream)
	}
	go r.relayQueries()
	return r, nil
}

// Redirect sends further queries to another server. It takes over a UDP socket that is connected to it, and as
// many unconnected TCP sockets of the host's as StartResolver had.
func (r *Resolver) Redirect(sockets ...int) error {
	if len(sockets) == 0 {
		return errors.New("its sockets are missing")
	}
	server, err := unix.Getpeername(sockets[0])
	if err != nil {
		return err
	}
	outside, err := relay.UDPConn(sockets[0])
	if err != nil {
		return err
	}
	r.replaceStreams(&dnsStreams{server: server, free: slices.Clone(sockets[1:])})
	if earlier := r.outside.Swap(outside); earlier != nil {
		time.AfterFunc(lastAnswers, func() { _ = earlier.Close() })
	}
	go r.relayAnswers(outside)
	return nil
}

func (r *Resolver) relayQueries() {
	message := make([]byte, maxDNSBytes)
	for id := uint16(0); ; id++ {
		n, client, err := r.inside.ReadFromUDPAddrPort(message)
		if err != nil || n < dnsHeaderBytes {
			continue
		}
		r.mu.Lock()
		r.queries[id%maxQueries] = dnsQuery{client, binary.BigEndian.Uint16(message), id}
		r.mu.Unlock()
		binary.BigEndian.PutUint16(message, id)
		_, _ = r.outside.Load().Write(message[:n])
	}
}

func (r *Resolver) relayAnswers(outside *net.UDPConn) {
	for message := make([]byte, maxDNSBytes); ; {
		n, err := outside.Read(message)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		// Any other error is the refusal of one query, so this cannot spin.
		if err != nil || n < dnsHeaderBytes {
			continue
		}
		id := binary.BigEndian.Uint16(message)
		r.mu.Lock()
		query := r.queries[id%maxQueries]
		r.mu.Unlock()
		if query.ours == id && query.client.IsValid() {
			binary.BigEndian.PutUint16(message, query.theirID)
			_, _ = r.inside.WriteToUDPAddrPort(message[:n], query.client)
		}
	}
}

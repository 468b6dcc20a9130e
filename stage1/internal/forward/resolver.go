package forward

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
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
	// drainTimeout is how long a server that has been replaced may still answer.
	drainTimeout = time.Second
)

// A Resolver relays the pod's DNS queries. It has one UDP socket to the server, since PID 1 cannot make more in
// the host's network, and tells queries apart by giving each an id of its own.
type Resolver struct {
	inside  *net.UDPConn
	outside atomic.Pointer[net.UDPConn]

	mu sync.Mutex
	// queries are the latest ones by the relay's id, and order has their ids, the oldest first.
	queries map[uint16]dnsQuery
	order   []uint16
	streams *dnsStreams
}

type dnsQuery struct {
	client  netip.AddrPort
	theirID uint16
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
	r := &Resolver{inside: inside, queries: map[uint16]dnsQuery{}}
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
		time.AfterFunc(drainTimeout, func() { _ = earlier.Close() })
	}
	go r.relayAnswers(outside)
	return nil
}

func (r *Resolver) relayQueries() {
	message := make([]byte, maxDNSBytes)
	for {
		n, client, err := r.inside.ReadFromUDPAddrPort(message)
		if err != nil || n < dnsHeaderBytes {
			continue
		}
		id := r.remember(dnsQuery{client: client, theirID: binary.BigEndian.Uint16(message)})
		binary.BigEndian.PutUint16(message, id)
		_, _ = r.outside.Load().Write(message[:n])
	}
}

// remember gives a query its id. That is random, so that an answer from another host is hard to forge.
func (r *Resolver) remember(query dnsQuery) (id uint16) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for taken := true; taken; _, taken = r.queries[id] {
		id = uint16(rand.Uint32())
	}
	if len(r.order) == maxQueries {
		delete(r.queries, r.order[0])
		r.order = r.order[1:]
	}
	r.queries[id] = query
	r.order = append(r.order, id)
	return id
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
		query, known := r.queries[id]
		r.mu.Unlock()
		if known {
			binary.BigEndian.PutUint16(message, query.theirID)
			_, _ = r.inside.WriteToUDPAddrPort(message[:n], query.client)
		}
	}
}

// Package balance spreads a published port over a workload's ready pods.
package balance

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"podinit/internal/relay"
)

// A Dialer reaches the ports of one pod, from the address of a client.
type Dialer interface {
	DialTCP(client netip.Addr, port int) (*net.TCPConn, error)
	DialUDP(client netip.Addr, port int) (*net.UDPConn, error)
}

const (
	// backendTimeout is how long a connection waits for a pod that takes it.
	backendTimeout = 5 * time.Second
	// redialInterval spaces the tries at pods that count as ready and do not listen.
	redialInterval = 10 * time.Millisecond
	// opaqueTimeout is how long a pod's stop waits for a connection whose
	// protocol does not show when it is idle.
	opaqueTimeout = time.Second
)

// A Balancer serves one port. Its methods do not block.
type Balancer struct {
	closeHost func() error
	// listener is nil for UDP.
	listener *relay.Listener
	// answered is set once any pod has answered a client.
	answered atomic.Bool

	mu       sync.Mutex
	affinity affinity
	// onOtherProtocol may be nil.
	onOtherProtocol func()

	rotation []*backend
	turn     int
	// leaving has, for a pod that is out of the rotation, what Remove gave, until that is closed.
	leaving map[string]chan struct{}
	// changed is closed and replaced when a pod is added, or the port closed.
	changed chan struct{}
	closed  bool
}

// A backend is a pod's port. Its fields are guarded by the Balancer's lock.
type backend struct {
	name string
	pod  Dialer
	port int
	// users are the connections and flows that are on it, or on their way to it.
	users map[user]struct{}
	// drained is set once it has left the rotation.
	drained func()
}

// A user is told, under the Balancer's lock, that its backend has left the rotation.
type user interface{ evict(*backend) }

// New takes over a bound socket. All of a process's ports share one set of limits.
func New(fd int, udp bool, limits *relay.Limits) (*Balancer, error) {
	b := &Balancer{changed: make(chan struct{}), leaving: map[string]chan struct{}{}}
	if udp {
		host, err := relay.UDPConn(fd)
		if err != nil {
			return nil, err
		}
		b.closeHost = host.Close
		go limits.Datagrams(host, b.openFlow)
		return b, nil
	}
	host, err := relay.TCPListener(fd)
	if err != nil {
		return nil, err
	}
	listener := limits.Listen(host)
	b.listener, b.closeHost = listener, listener.Close
	go listener.Serve(b.serveStream)
	return b, nil
}

// Add puts a pod in the rotation, unless it is there.
func (b *Balancer) Add(name string, pod Dialer, port int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.indexOf(name) < 0 {
		b.rotation = append(b.rotation, &backend{name: name, pod: pod, port: port, users: map[user]struct{}{}})
		b.noteChange()
	}
}

func (b *Balancer) indexOf(name string) int {
	return slices.IndexFunc(b.rotation, func(to *backend) bool { return to.name == name })
}

func (b *Balancer) noteChange() {
	close(b.changed)
	b.changed = make(chan struct{})
}

// Remove takes a pod out of the rotation. The channel is closed when the pod can
// be told to stop: its HTTP/1 requests have been answered, or timeout has run out.
func (b *Balancer) Remove(name string, timeout time.Duration) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	i, earlier := b.indexOf(name), b.leaving[name]
	if i < 0 && earlier != nil {
		return earlier
	}
	drained := make(chan struct{})
	if i < 0 {
		close(drained)
		return drained
	}
	leaving := b.rotation[i]
	b.rotation, b.leaving[name] = slices.Delete(b.rotation, i, i+1), drained
	unused := make(chan struct{})
	leaving.drained = sync.OnceFunc(func() { close(unused) })
	go func() {
		select {
		case <-unused:
		case <-time.After(timeout):
		}
		// It may still have requests from an earlier turn in the rotation.
		if earlier != nil {
			<-earlier
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		close(drained)
		if b.leaving[name] == drained {
			delete(b.leaving, name)
		}
	}()
	if len(leaving.users) == 0 {
		leaving.drained()
	}
	for u := range leaving.users {
		u.evict(leaving)
	}
	return drained
}

// Close frees the port. Connections that have a pod keep it, unless they can move to a successor.
func (b *Balancer) Close() {
	_ = b.closeHost()
	if b.isRetired() {
		b.evictAll()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	b.noteChange()
}

// OnOtherProtocol has notify called, once, if the first answer that any pod gives is not in HTTP/1.
func (b *Balancer) OnOtherProtocol(notify func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.onOtherProtocol = notify
}

// noteAnswer goes by the server's word, since anyone may send anything to a server of HTTP.
func (b *Balancer) noteAnswer(data []byte) {
	if b.answered.Load() || b.answered.Swap(true) {
		return
	}
	b.mu.Lock()
	notify := b.onOtherProtocol
	b.mu.Unlock()
	const version = "HTTP/1."
	if start := data[:min(len(data), len(version))]; notify != nil && !strings.HasPrefix(version, string(start)) {
		notify()
	}
}

// pick gives u the client's pod or the next in turn, or nil.
func (b *Balancer) pick(u user, client netip.Addr) *backend {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.rotation) == 0 {
		return nil
	}
	to := b.affinity.choose(client, func() *backend {
		b.turn = (b.turn + 1) % len(b.rotation)
		return b.rotation[b.turn]
	})
	to.users[u] = struct{}{}
	return to
}

func (b *Balancer) release(from *backend, u user) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(from.users, u)
	if len(from.users) == 0 && from.drained != nil {
		from.drained()
	}
}

// connect tries each pod in turn, again and again. It gives nil if none takes the connection in time.
func (b *Balancer) connect(u user, client netip.Addr) (*backend, *net.TCPConn) {
	for deadline := time.Now().Add(backendTimeout); time.Now().Before(deadline); {
		b.mu.Lock()
		pods, changed, closed := len(b.rotation), b.changed, b.closed
		b.mu.Unlock()
		for range pods {
			if to := b.pick(u, client); to != nil {
				if app, err := to.pod.DialTCP(client, to.port); err == nil {
					return to, app
				}
				b.refused(to, u, client)
			}
		}
		if closed {
			break
		}
		pause := time.Until(deadline)
		if pods > 0 {
			pause = redialInterval
		}
		select {
		case <-changed:
		case <-time.After(pause):
		}
	}
	return nil, nil
}

// A flow is a UDP client's. It goes to one pod for as long as that is in the rotation.
type flow struct {
	relay.Flow
	// opened is set under the Balancer's lock.
	opened bool
}

func (f *flow) evict(*backend) {
	if f.opened {
		f.Retire()
	}
}

func (b *Balancer) openFlow(client netip.Addr) *relay.Flow {
	f := &flow{}
	to := b.pick(f, client)
	if to == nil {
		return nil
	}
	app, err := to.pod.DialUDP(client, to.port)
	if err != nil {
		b.refused(to, f, client)
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	f.App, f.Ended, f.opened = app, func() { b.release(to, f) }, true
	if to.drained != nil {
		f.Retire()
	}
	return &f.Flow
}

package relay

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxDatagram = 1<<16 - 1
	// flowLifetime is how long after its last datagram a client is remembered.
	flowLifetime = time.Minute
	// drainTimeout is how long a retired flow waits for what it is still owed.
	drainTimeout = time.Second
)

// A Flow is one client's socket to an app, by which answers find their way back.
type Flow struct {
	App *net.UDPConn
	// Ended, if set, is called once App is closed.
	Ended   func()
	retired atomic.Bool
	// used is when it last carried a datagram, and gone is closed once its place is free.
	used atomic.Int64
	gone chan struct{}
}

// Retire has the client's next datagram open a new flow.
func (f *Flow) Retire() {
	f.retired.Store(true)
	_ = f.App.SetReadDeadline(time.Now().Add(drainTimeout))
}

func (f *Flow) renew() {
	f.used.Store(time.Now().UnixNano())
	if f.retired.Load() {
		return
	}
	_ = f.App.SetReadDeadline(time.Now().Add(flowLifetime))
	if f.retired.Load() {
		f.Retire()
	}
}

type udpRelay struct {
	host  *net.UDPConn
	flows sync.Map
	// answer is the one buffer that all flows read into.
	answer   []byte
	answerMu sync.Mutex
}

// Datagrams relays until host is closed. It calls open for each new client, whose datagram is lost if that
// returns nil.
func (l *Limits) Datagrams(host *net.UDPConn, open func(client netip.Addr) *Flow) {
	slots := l.flowSlots()
	r := &udpRelay{host: host, answer: make([]byte, maxDatagram)}
	for data, control := make([]byte, maxDatagram), make([]byte, 128); ; {
		n, controlBytes, _, client, err := host.ReadMsgUDPAddrPort(data, control)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil || posesAsIPv4(client.Addr(), control[:controlBytes]) {
			continue
		}
		known, _ := r.flows.Load(client)
		flow, _ := known.(*Flow)
		if flow == nil || flow.retired.Load() {
			flow = l.newFlow(slots, func() *Flow { return open(client.Addr().Unmap()) })
			if flow == nil {
				continue
			}
			r.flows.Store(client, flow)
			// Sent back with each answer, this makes it come from the address that was asked.
			arrival := slices.Clone(control[:controlBytes])
			go func() {
				r.relayAnswers(flow, client, arrival)
				r.flows.CompareAndDelete(client, flow)
				_ = flow.App.Close()
				if flow.Ended != nil {
					flow.Ended()
				}
				l.open.Delete(flow)
				<-slots
				close(flow.gone)
			}()
		}
		flow.renew()
		_, _ = flow.App.Write(data[:n])
	}
}

// posesAsIPv4 reports whether an IPv6 datagram names an IPv4 address as its source, which the kernel does not
// refuse. It could otherwise pass for one from 127.0.0.1. The control message has the address that was asked.
func posesAsIPv4(client netip.Addr, control []byte) bool {
	if !client.Is4In6() || len(control) < unix.CmsgLen(unix.SizeofInet6Pktinfo) {
		return false
	}
	return !netip.AddrFrom16([16]byte(control[unix.CmsgLen(0):])).Is4In6()
}

// newFlow takes a slot, evicting another flow if need be, and opens a flow in it.
func (l *Limits) newFlow(slots chan struct{}, open func() *Flow) *Flow {
	for placed := false; !placed; {
		select {
		case slots <- struct{}{}:
			placed = true
		default:
			if !l.evictIdlest() {
				return nil
			}
		}
	}
	flow := open()
	if flow == nil {
		<-slots
		return nil
	}
	flow.gone = make(chan struct{})
	flow.renew()
	l.open.Store(flow, nil)
	return flow
}

// evictIdlest makes room, since a client such as a resolver takes a new port for each question.
func (l *Limits) evictIdlest() (evicted bool) {
	var idlest *Flow
	for key := range l.open.Range {
		if flow, _ := key.(*Flow); idlest == nil || flow.used.Load() < idlest.used.Load() {
			idlest = flow
		}
	}
	if idlest != nil {
		_ = idlest.App.Close()
		<-idlest.gone
	}
	return idlest != nil
}

// relayAnswers sends the app's datagrams to the client, until the flow has been idle too long or nothing listens.
func (r *udpRelay) relayAnswers(flow *Flow, client netip.AddrPort, arrival []byte) {
	raw, err := flow.App.SyscallConn()
	if err != nil {
		return
	}
	for ended := false; !ended && err == nil; {
		err = raw.Read(func(fd uintptr) (done bool) {
			r.answerMu.Lock()
			defer r.answerMu.Unlock()
			n, err := unix.Read(int(fd), r.answer)
			if errors.Is(err, unix.EAGAIN) {
				return false
			}
			ended = err != nil
			if !ended {
				flow.renew()
				_, _, _ = r.host.WriteMsgUDPAddrPort(r.answer[:n], arrival, client)
			}
			return true
		})
	}
}

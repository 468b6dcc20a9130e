package activator

import (
	"bufio"
	"errors"
	"io"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/relay"
)

// A link is an HTTP/1 connection to an instance.
type link struct {
	*relay.Conn
	// client is the address that the app sees it come from.
	client netip.Addr
	// limit is under in, and bounds the head of an answer.
	limit     io.LimitedReader
	in        *bufio.Reader
	idleSince time.Time
	// sent is set once all of the latest request has left.
	sent atomic.Bool
}

func newLink(conn *relay.Conn, client netip.Addr) *link {
	l := &link{Conn: conn, client: client, limit: io.LimitedReader{R: conn}}
	l.in = bufio.NewReader(&l.limit)
	return l
}

// isQuiet reports whether the app has neither closed the link nor written to it unasked.
func (l *link) isQuiet() (quiet bool) {
	if raw, err := l.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			var next [1]byte
			_, _, err := unix.Recvfrom(int(fd), next[:], unix.MSG_PEEK|unix.MSG_DONTWAIT)
			quiet = errors.Is(err, unix.EAGAIN)
		})
	}
	return quiet
}

// A pool keeps idle links, the oldest first.
type pool struct {
	mu   sync.Mutex
	idle []*link
	// sweeping is set while a sweep is due.
	sweeping bool
}

// take gives nil if no link of that client is left that is fit for use.
func (p *pool) take(client netip.Addr) *link {
	for {
		p.mu.Lock()
		last := len(p.idle) - 1
		for last >= 0 && p.idle[last].client != client {
			last--
		}
		if last < 0 {
			p.mu.Unlock()
			return nil
		}
		l := p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
		p.mu.Unlock()
		if l.isQuiet() {
			return l
		}
		_ = l.Close()
	}
}

func (p *pool) put(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) >= maxIdle {
		_ = p.idle[0].Close()
		p.idle = slices.Delete(p.idle, 0, 1)
	}
	l.idleSince = time.Now()
	p.idle = append(p.idle, l)
	if !p.sweeping {
		p.sweeping = true
		time.AfterFunc(idleLifetime, p.sweep)
	}
}

func (p *pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeOlderThan(idleLifetime)
	p.sweeping = len(p.idle) > 0
	if p.sweeping {
		time.AfterFunc(idleLifetime-time.Since(p.idle[0].idleSince), p.sweep)
	}
}

func (p *pool) closeIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeOlderThan(0)
}

func (p *pool) closeOlderThan(age time.Duration) {
	p.idle = slices.DeleteFunc(p.idle, func(l *link) bool {
		old := time.Since(l.idleSince) >= age
		if old {
			_ = l.Close()
		}
		return old
	})
}

package balance

import (
	"errors"
	"os"
	"time"
)

// When a successor takes over the port, a stream of HTTP/1 moves to it between two requests, as it would to another
// pod. So it follows the successor's rollouts. Any other stream stays with its pod until it ends.

// handoverTimeout is how long a pod counts as in use for a request that was open at the handover.
const handoverTimeout = time.Hour

func (b *Balancer) isRetired() bool { return b.listener != nil && b.listener.IsRetired() }

// evictAll has every stream look whether it can move.
func (b *Balancer) evictAll() {
	b.mu.Lock()
	var names []string
	for _, to := range b.rotation {
		names = append(names, to.name)
	}
	b.mu.Unlock()
	for _, name := range names {
		b.Remove(name, handoverTimeout)
	}
}

// interruptRequests has passRequests call handOverIfIdle. Only it can know that no byte of the client's has been read.
func (s *stream) interruptRequests() { _ = s.client.SetReadDeadline(time.Unix(1, 0)) }

// handOverIfIdle follows a read from the client that was interrupted, and reports whether the stream is over.
func (s *stream) handOverIfIdle() bool {
	_ = s.client.SetReadDeadline(time.Time{})
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.talk.idle() || s.answering || !s.balancer.listener.HandOver(s.client) {
		return false
	}
	_ = s.app.Close()
	return true
}

func isInterruption(err error) bool { return errors.Is(err, os.ErrDeadlineExceeded) }

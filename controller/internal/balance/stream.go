package balance

import (
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"podinit/internal/relay"
)

// A stream is a client's TCP connection. Its bytes pass unchanged. While they
// are HTTP/1, it can move to another pod between two requests: a pod that closed
// an idle connection would race with the client's next request.
type stream struct {
	balancer *Balancer
	client   *net.TCPConn
	ending   relay.Ending
	// evicted is the latest of its backends to have left the rotation.
	evicted atomic.Pointer[backend]
	// interrupt is the connection whose reader an eviction wakes.
	interrupt atomic.Pointer[net.TCPConn]

	// mu is held throughout a move, which holds back the client's next request.
	mu      sync.Mutex
	backend *backend
	app     *net.TCPConn
	talk    conversation
	// sending is set while bytes that talk has counted are on their way to app.
	sending bool
	// answering is the same for the other way.
	answering bool
}

func (b *Balancer) serveStream(client *net.TCPConn) {
	s := &stream{balancer: b, client: client}
	if !s.connect() {
		return
	}
	sent := make(chan struct{})
	go func() {
		s.passRequests()
		close(sent)
	}()
	s.passAnswers()
	// The pod has no more to say, so its stop need not wait for the client.
	s.release()
	<-sent
	_ = s.app.Close()
}

// connect resets the client if it fails, as the nearest thing to a refusal.
func (s *stream) connect() bool {
	to, app := s.balancer.connect(s, relay.ClientOf(s.client))
	if to == nil && s.app == nil && s.balancer.listener.HandOver(s.client) {
		return false
	}
	if to == nil {
		_ = s.client.SetLinger(0)
		_ = s.client.Close()
		return false
	}
	s.backend, s.app = to, app
	s.interrupt.Store(app)
	return true
}

func (s *stream) release() { s.balancer.release(s.backend, s) }

func (s *stream) evict(from *backend) {
	s.evicted.Store(from)
	s.wake()
	time.AfterFunc(opaqueTimeout, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.talk.opaque {
			s.balancer.release(from, s)
		}
	})
}

// wake has passAnswers look whether it can move. An opaque stream cannot, and its splice ignores this.
func (s *stream) wake() {
	if app := s.interrupt.Load(); app != nil {
		_ = app.SetReadDeadline(time.Unix(1, 0))
	}
}

func (s *stream) passRequests() {
	for {
		chunk, err := relay.Receive(s.client)
		if isInterruption(err) && s.handOverIfIdle() {
			return
		} else if isInterruption(err) {
			continue
		}
		s.mu.Lock()
		s.talk.fromClient(chunk.Bytes())
		if err != nil {
			s.talk.opaque = s.talk.opaque || s.talk.idle()
			s.talk.ended = true
		}
		app, opaque := s.app, s.talk.opaque
		s.sending = true
		s.mu.Unlock()
		if err == nil {
			_, err = app.Write(chunk.Bytes())
		}
		chunk.Release()
		if err != nil {
			s.ending.Pass(app, s.client, err)
			return
		}
		if opaque {
			// An interruption may have come just before the bytes that made the stream opaque.
			_ = s.client.SetReadDeadline(time.Time{})
			s.ending.Pour(app, s.client)
			return
		}
		s.mu.Lock()
		s.sending = false
		if s.evicted.Load() == s.backend {
			s.wake()
		}
		s.mu.Unlock()
	}
}

func (s *stream) passAnswers() {
	for opaque := false; ; {
		var err error
		if opaque {
			err = relay.Copy(s.client, s.app)
		} else if !s.moveIfEvicted() {
			return
		} else if opaque, err = s.passAnswer(); err == nil {
			continue
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			s.ending.Pass(s.client, s.app, err)
			return
		}
		_ = s.app.SetReadDeadline(time.Time{})
	}
}

func (s *stream) passAnswer() (opaque bool, err error) {
	chunk, err := relay.Receive(s.app)
	if err != nil {
		return false, err
	}
	defer chunk.Release()
	s.balancer.noteAnswer(chunk.Bytes())
	s.mu.Lock()
	s.talk.fromApp(chunk.Bytes())
	opaque, s.answering = s.talk.opaque, true
	s.mu.Unlock()
	_, err = s.client.Write(chunk.Bytes())
	s.mu.Lock()
	s.answering = false
	s.mu.Unlock()
	return opaque, err
}

// moveIfEvicted reports whether the stream still has a pod.
func (s *stream) moveIfEvicted() bool {
	// A pod can leave the rotation during the move to it.
	for s.evicted.Load() == s.backend {
		s.mu.Lock()
		if !s.talk.idle() || s.sending {
			s.mu.Unlock()
			break
		}
		if s.balancer.isRetired() {
			s.interruptRequests()
			s.mu.Unlock()
			break
		}
		_ = s.app.Close()
		s.release()
		moved := s.connect()
		s.mu.Unlock()
		if !moved {
			return false
		}
	}
	return true
}

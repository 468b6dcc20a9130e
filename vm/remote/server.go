package remote

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Server answers calls.
type Server struct {
	BootBefore string
	// Handle carries out a call and returns its exit code. The context ends if the client goes.
	Handle func(context.Context, *Call) (code int)

	// open counts the calls that have not been answered in full.
	open atomic.Int32
}

// A Call is a request with its streams.
type Call struct {
	Request
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Resized has the latest size of the terminal, after each change.
	Resized <-chan Size
}

// Drain returns when no call is open, or after the timeout.
func (s *Server) Drain(timeout time.Duration) {
	const interval = 20 * time.Millisecond
	for deadline := time.Now().Add(timeout); s.open.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(interval)
	}
}

// serve answers the calls on a stream, one at a time, until a read fails.
func (s *Server) serve(from io.Reader, to *link) error {
	var current *session
	defer func() { current.end() }()
	for frames := newFrameReader(from); ; {
		f, err := readFrame(frames)
		switch {
		case errors.Is(err, errDamaged):
			current.end()
		case err != nil:
			return err
		case f.kind == kindHello:
			current.end()
			current = newSession(f.call, to)
			go current.greet(Welcome{Version: protocolVersion, BootBefore: s.BootBefore})
		case current == nil || f.call != current.id || current.ctx.Err() != nil:
		case f.kind == kindRequest:
			current.begin.Do(func() {
				s.open.Add(1)
				go s.answer(current, f.data)
			})
		default:
			current.take(f)
		}
	}
}

func (s *Server) answer(c *session, request []byte) {
	// On a port, a write to a client that has gone waits for the next one.
	done := sync.OnceFunc(func() { s.open.Add(-1) })
	context.AfterFunc(c.ctx, done)
	defer c.end()
	call := &Call{Stdin: c, Stdout: output{c, kindStdout}, Stderr: output{c, kindStderr}, Resized: c.resized}
	const internalError = 125
	code := internalError
	if json.Unmarshal(request, &call.Request) == nil {
		code = s.Handle(c.ctx, call)
	}
	_ = c.send(kindExit, []byte{byte(code)})
}

// A session is the machine's side of one call. It is the reader of the call's input.
type session struct {
	id      uint64
	link    *link
	ctx     context.Context
	cancel  context.CancelFunc
	begin   sync.Once
	input   chan []byte
	resized chan Size

	// These belong to Read.
	unread []byte
	isOver bool
}

func newSession(id uint64, to *link) *session {
	c := &session{id: id, link: to, input: make(chan []byte, window), resized: make(chan Size, 1)}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

func (c *session) end() {
	if c != nil {
		c.cancel()
	}
}

func (c *session) greet(welcome Welcome) { _ = c.send(kindWelcome, encode(welcome)) }

func (c *session) send(kind kind, data []byte) error {
	if c.ctx.Err() != nil {
		return ErrCutOff
	}
	return c.link.send(c.id, kind, data)
}

// take never blocks.
func (c *session) take(f frame) {
	var size Size
	switch {
	case f.kind == kindStdin:
		select {
		case c.input <- f.data:
		default:
			c.end()
		}
	case f.kind == kindResize && json.Unmarshal(f.data, &size) == nil:
		select {
		case <-c.resized:
		default:
		}
		c.resized <- size
	}
}

// Read gives io.EOF only if the client has ended its input, so that a part is never taken for the whole.
func (c *session) Read(buffer []byte) (int, error) {
	if len(c.unread) == 0 && !c.isOver {
		select {
		case c.unread = <-c.input:
			c.isOver = len(c.unread) == 0
			_ = c.send(kindCredit, nil)
		case <-c.ctx.Done():
			return 0, ErrCutOff
		}
	}
	if c.isOver {
		return 0, io.EOF
	}
	n := copy(buffer, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// An output is a call's stdout or stderr.
type output struct {
	session *session
	kind    kind
}

func (o output) Write(data []byte) (written int, err error) {
	for chunk := range slices.Chunk(data, chunkSize) {
		if err := o.session.send(o.kind, chunk); err != nil {
			return written, err
		}
		written += len(chunk)
	}
	return written, nil
}

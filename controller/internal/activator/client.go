package activator

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A client is one request's near side: its body, and the way back for its answer.
type client struct {
	w      http.ResponseWriter
	r      *http.Request
	origin origin
	// upgrade is the protocol that it asks for, if any.
	upgrade []string
	// awaitsContinue is set until a client that has sent Expect is told to go on.
	awaitsContinue bool
	// small is a body that has been read whole.
	small []byte
	// stallTimeout is how long it may take no data.
	stallTimeout time.Duration
	// begun is the try that is under way.
	begun *begun

	// uploaded and broken say how its body has ended.
	uploaded, broken atomic.Bool
	// reading is held across a Read, which may be on another goroutine, and must not outlast the handler.
	reading  sync.Mutex
	finished bool
}

func newClient(w http.ResponseWriter, r *http.Request, from origin, stallTimeout time.Duration) *client {
	c := &client{w: w, r: r, origin: from, stallTimeout: stallTimeout}
	c.uploaded.Store(r.ContentLength == 0)
	if r.ProtoAtLeast(1, 1) {
		c.upgrade, c.awaitsContinue = upgradeOf(r), r.Header["Expect"] != nil && r.ContentLength != 0
	}
	prepareHeaders(r, from)
	keepEscapes(r.URL)
	return c
}

func (c *client) control() *http.ResponseController { return http.NewResponseController(c.w) }

// invite comes before the first Read. net/http would do this in Read, and so beside the handler's own writes.
func (c *client) invite() {
	if c.awaitsContinue {
		c.awaitsContinue = false
		c.w.WriteHeader(http.StatusContinue)
	}
}

// Read gives the request's body.
func (c *client) Read(buffer []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	if c.finished {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := c.r.Body.Read(buffer)
	if errors.Is(err, io.EOF) {
		c.uploaded.Store(true)
	} else if err != nil {
		c.broken.Store(true)
	}
	return n, err
}

// readSmall reads the body, unless an earlier try has.
func (c *client) readSmall(deadline time.Time) error {
	if c.uploaded.Load() {
		return nil
	}
	c.invite()
	// A client that stalls in its body must not keep its place for ever.
	_ = c.control().SetReadDeadline(deadline)
	c.small = make([]byte, c.r.ContentLength)
	if _, err := io.ReadFull(c, c.small); err != nil {
		return err
	}
	c.uploaded.Store(true)
	_ = c.control().SetReadDeadline(time.Time{})
	return nil
}

// finish gives up on what is left of the body, for which net/http would wait without end.
func (c *client) finish() {
	if c.uploaded.Load() {
		return
	}
	_ = c.control().SetReadDeadline(time.Unix(1, 0))
	c.reading.Lock()
	defer c.reading.Unlock()
	c.finished = true
}

// beginAnswer comes before the head of a final answer.
func (c *client) beginAnswer() {
	c.boundWrites(c.stallTimeout)
	if c.r.ProtoMajor == 1 && !c.uploaded.Load() {
		// The rest of the body may never be read, so no request can follow it. Only this
		// has net/http close with a pause, in which the client reads the answer before any reset.
		_, _ = http.MaxBytesReader(c.w, io.NopCloser(strings.NewReader(".")), 0).Read(make([]byte, 1))
	}
}

// boundWrites lifts the bound if limit is 0. TCP itself gives up on a client that takes
// no data, but one that speaks HTTP/2 can hold back a stream on a healthy connection.
func (c *client) boundWrites(limit time.Duration) {
	if c.r.ProtoMajor == 2 && c.r.Context().Err() == nil {
		_ = c.control().SetWriteDeadline(deadlineIn(limit))
	}
}

// deadlineIn gives none for a limit of 0.
func deadlineIn(limit time.Duration) time.Time {
	if limit == 0 {
		return time.Time{}
	}
	return time.Now().Add(limit)
}

func (c *client) copyHeaders(from http.Header) http.Header {
	dropHopHeaders(from)
	h := c.w.Header()
	// This keeps net/http from guessing a type that the app did not give.
	h["Content-Type"] = nil
	for name, values := range from {
		h[name] = values
	}
	return h
}

// passInterim leaves out a 100, which the proxy has sent itself, and what HTTP/1.0 would take for the answer.
func (c *client) passInterim(status int, from http.Header) {
	if status != http.StatusContinue && c.r.ProtoAtLeast(1, 1) {
		h := c.copyHeaders(from)
		c.boundWrites(c.stallTimeout)
		c.w.WriteHeader(status)
		c.boundWrites(0)
		clear(h)
	}
}

// An answerBody is what follows the head of an app's answer.
type answerBody interface {
	io.Reader
	// atHand reports whether the next Read will not wait for the app.
	atHand() bool
}

// passAnswer ends the handler if the body breaks off: only a broken connection tells the client so.
func (c *client) passAnswer(response *http.Response, body answerBody, buffer []byte) {
	h := c.copyHeaders(response.Header)
	for name := range response.Trailer {
		// HTTP/1 has trailers only after chunks.
		delete(h, "Content-Length")
		h.Add("Trailer", name)
	}
	c.beginAnswer()
	c.w.WriteHeader(response.StatusCode)
	if response.Body != http.NoBody && c.passBody(body, buffer) != nil {
		panic(http.ErrAbortHandler)
	}
	for name, values := range response.Trailer {
		h[http.TrailerPrefix+name] = values
	}
}

func (c *client) passBody(body answerBody, buffer []byte) error {
	for {
		// What the app has sent so far must not wait for what it has not.
		if !body.atHand() {
			if err := c.control().Flush(); err != nil {
				return err
			}
			c.boundWrites(0)
		}
		n, err := body.Read(buffer)
		c.boundWrites(c.stallTimeout)
		if _, writeErr := c.w.Write(buffer[:n]); writeErr != nil && n > 0 {
			return writeErr
		} else if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

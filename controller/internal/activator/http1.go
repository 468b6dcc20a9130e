package activator

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"
)

// A request to an HTTP/1 app is sent and answered on the handler's own goroutine.
// http.Transport would hand each to two others and back, and loses an answer
// that comes before the end of an upload. net/http still parses both sides.

const (
	// A body of up to maxSmallBody leaves in one write with its head.
	maxSmallBody = 16 << 10
	// maxInterimAnswers bounds the 1xx answers before the real one.
	maxInterimAnswers = 16
)

func isChunked(r *http.Request) bool {
	return r.ContentLength < 0 || r.ContentLength > 0 && r.Trailer != nil
}

func appendHeader(text []byte, name, value string) []byte {
	return append(append(append(append(text, name...), ": "...), value...), "\r\n"...)
}

// appendHead trusts net/http to have refused any name or value that could end a line.
func appendHead(text []byte, c *client) []byte {
	r := c.r
	text = append(append(append(append(text, r.Method...), ' '), r.URL.RequestURI()...), " HTTP/1.1\r\n"...)
	text = appendHeader(text, "Host", r.Host)
	for name, values := range r.Header {
		for _, value := range values {
			if name != "Content-Length" && name != "Host" {
				text = appendHeader(text, name, value)
			}
		}
	}
	for _, protocol := range c.upgrade {
		text = appendHeader(text, "Upgrade", protocol)
	}
	if c.upgrade != nil {
		text = appendHeader(text, "Connection", "Upgrade")
	}
	expectsBody := r.Method == http.MethodPost || r.Method == http.MethodPut
	if isChunked(r) {
		text = appendHeader(text, "Transfer-Encoding", "chunked")
		for name := range r.Trailer {
			text = appendHeader(text, "Trailer", name)
		}
	} else if r.ContentLength > 0 || r.Header["Content-Length"] != nil || expectsBody {
		text = appendHeader(text, "Content-Length", strconv.FormatInt(r.ContentLength, 10))
	}
	return append(text, "\r\n"...)
}

func isSafe(method string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions
}

// An exchange is one request to an HTTP/1 app.
type exchange struct {
	*client
	to       *upstream
	deadline time.Time
	// request is the head, and the body unless that is streamed. It may lie in buffer.
	request, buffer []byte
	streamed        bool
}

func (u *upstream) serveHTTP1(c *client, deadline time.Time, buffer []byte) error {
	e := exchange{
		client:   c,
		to:       u,
		deadline: deadline,
		buffer:   buffer,
		streamed: isChunked(c.r) || c.r.ContentLength > maxSmallBody,
	}
	if !e.streamed {
		if err := c.readSmall(deadline); err != nil {
			if l := c.begun.link; l != nil {
				_ = l.Close()
			}
			return err
		}
	}
	e.request = append(appendHead(buffer[:0], c), c.small...)
	l := c.begun.link
	if l == nil {
		l = u.links.take(c.origin.address)
	}
	if l != nil {
		// The app may have closed the link just as the request left.
		if heard, err := e.over(l); heard || e.streamed || !isSafe(c.r.Method) {
			return err
		}
	}
	conn, err := u.dial(c.origin)
	if err != nil {
		return err
	}
	_, err = e.over(newLink(conn, c.origin.address))
	return err
}

// over gives up the link. heard is false if that broke before any answer, and request is then unchanged.
func (e *exchange) over(l *link) (heard bool, err error) {
	reusable := false
	keep := context.AfterFunc(e.r.Context(), func() { _ = l.Close() })
	defer func() {
		if keep() && reusable {
			e.to.links.put(l)
		} else {
			_ = l.Close()
		}
	}()
	_ = l.SetDeadline(e.deadline)
	l.limit.N = maxHeaderBytes
	// A write may fail because the app has answered and closed, so only a read can tell.
	if l != e.begun.link {
		_, err = l.Write(e.request)
		l.sent.Store(err == nil && !e.streamed)
	}
	if err == nil && e.streamed {
		e.invite()
		go upload(l, e.client)
	}
	if _, err = l.in.Peek(1); err != nil {
		return errors.Is(err, os.ErrDeadlineExceeded) || e.r.Context().Err() != nil, err
	}
	response, err := e.readFinalHead(l)
	if err != nil {
		return true, err
	}
	l.limit.N = math.MaxInt64
	_ = l.SetDeadline(time.Time{})
	if response.StatusCode == http.StatusSwitchingProtocols {
		return true, e.switchProtocols(l, response, e.to.revision.IdleTimeout)
	}
	e.passAnswer(response, linkBody{l, response, e.to.revision.IdleTimeout}, e.buffer)
	reusable = !response.Close && l.in.Buffered() == 0 && l.sent.Load()
	return true, nil
}

// readFinalHead passes on the interim answers before it.
func (e *exchange) readFinalHead(l *link) (*http.Response, error) {
	for range maxInterimAnswers {
		response, err := http.ReadResponse(l.in, e.r)
		if err != nil {
			return nil, err
		}
		switching := response.StatusCode == http.StatusSwitchingProtocols
		if response.StatusCode >= http.StatusOK || switching && e.upgrade != nil {
			return response, nil
		} else if switching || response.StatusCode < http.StatusContinue {
			break
		}
		e.passInterim(response.StatusCode, response.Header)
	}
	return nil, errors.New("no final answer")
}

// upload sends the body beside the answer. If the client breaks it off, the app must not take it for whole.
func upload(l *link, c *client) {
	buffer := getBuffer()
	defer buffers.Put(buffer)
	for chunked := isChunked(c.r); ; {
		n, err := c.Read(buffer[:])
		if err != nil && !errors.Is(err, io.EOF) {
			_ = l.Close()
			return
		}
		parts := net.Buffers{buffer[:n]}
		if chunked && n > 0 {
			parts = net.Buffers{[]byte(strconv.FormatInt(int64(n), 16) + "\r\n"), buffer[:n], []byte("\r\n")}
		}
		if chunked && err != nil {
			last := bytes.NewBufferString("0\r\n")
			_ = c.r.Trailer.WriteSubset(last, addedHeaders)
			parts = append(parts, append(last.Bytes(), "\r\n"...))
		}
		if _, writeErr := parts.WriteTo(l.TCPConn); writeErr != nil || err != nil {
			l.sent.Store(writeErr == nil)
			return
		}
	}
}

type linkBody struct {
	*link
	response *http.Response
	// silence, unless 0, bounds each Read.
	silence time.Duration
}

func (b linkBody) atHand() bool {
	ahead, _ := b.in.Peek(b.in.Buffered())
	return len(ahead) > 0 && (b.response.ContentLength >= 0 || bytes.HasSuffix(ahead, []byte("\r\n0\r\n\r\n")))
}

func (b linkBody) Read(buffer []byte) (int, error) {
	if b.silence > 0 {
		_ = b.SetReadDeadline(deadlineIn(b.silence))
	}
	return b.response.Body.Read(buffer)
}

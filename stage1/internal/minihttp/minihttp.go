// Package minihttp serves one HTTP request on each connection, within fixed
// bounds. net/http's server would add to the size of every PID 1, for a few routes.
package minihttp

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"
)

const (
	maxRequestBytes = 1 << 20
	// patience is how long a client has to send its request, and to take its answer.
	patience = 5 * time.Second
)

// Exchange is one request, whose body has been read.
type Exchange struct {
	*http.Request
	Body []byte
	Conn net.Conn
	// Rest is what the client sends after the request.
	Rest *bufio.Reader
}

// MaxClients is 64, or fewer under a low limit on descriptors, since a client may
// cost several and PID 1 needs the rest to restart and stop its apps.
func MaxClients() int {
	const least, most, share = 4, 64, 16
	limit := syscall.Rlimit{Cur: most * share}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	return int(min(max(limit.Cur/share, least), most))
}

// Serve answers clients, up to MaxClients at once, until the listener is closed.
func Serve(listener net.Listener, handle func(*Exchange)) {
	slots := make(chan struct{}, MaxClients())
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			// Descriptors have run out. Trying again at once would spin.
			time.Sleep(time.Second)
			continue
		}
		select {
		case slots <- struct{}{}:
			go func() {
				serveOne(conn, handle)
				_ = conn.Close()
				<-slots
			}()
		default:
			// So short an answer fits in the socket's buffer, and cannot block.
			(&Exchange{Conn: conn}).Text(http.StatusServiceUnavailable, "too many clients\n")
			_ = conn.Close()
		}
	}
}

func serveOne(conn net.Conn, handle func(*Exchange)) {
	limited := &io.LimitedReader{R: conn, N: maxRequestBytes}
	e := &Exchange{Conn: conn, Rest: bufio.NewReader(limited)}
	err := conn.SetDeadline(time.Now().Add(patience))
	if err == nil {
		e.Request, err = http.ReadRequest(e.Rest)
	}
	if err == nil {
		if strings.EqualFold(e.Header.Get("Expect"), "100-continue") {
			_, _ = io.WriteString(conn, "HTTP/1.1 100 Continue\r\n\r\n")
		}
		e.Body, err = io.ReadAll(e.Request.Body)
	}
	if err != nil {
		e.Text(http.StatusBadRequest, "send one HTTP request of at most 1 MiB, within 5 s\n")
		return
	}
	limited.N = 1 << 62
	_ = conn.SetDeadline(time.Time{})
	handle(e)
}

// Answer sends the response.
func (e *Exchange) Answer(status int, contentType string, body []byte) {
	_ = e.Conn.SetWriteDeadline(time.Now().Add(patience))
	var whole bytes.Buffer
	_ = (&http.Response{
		StatusCode: status, ProtoMajor: 1, ProtoMinor: 1, Close: true, Header: http.Header{"Content-Type": {contentType}},
		ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body)),
	}).Write(&whole)
	_, _ = e.Conn.Write(whole.Bytes())
}

// Text answers in plain text.
func (e *Exchange) Text(status int, body string) {
	e.Answer(status, "text/plain; charset=utf-8", []byte(body))
}

// JSON answers with a document.
func (e *Exchange) JSON(body []byte) { e.Answer(http.StatusOK, "application/json", body) }

// Gone is closed when the client hangs up. Nothing else may then read Rest.
func (e *Exchange) Gone() <-chan struct{} {
	gone := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, e.Rest)
		close(gone)
	}()
	return gone
}

// Upgrade hands the connection over to another protocol.
func (e *Exchange) Upgrade(protocol string) {
	_, _ = io.WriteString(
		e.Conn,
		"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+protocol+"\r\n\r\n",
	)
}

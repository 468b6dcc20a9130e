package control

import (
	"bufio"
	"io"
	"net"
	"net/url"
	"time"

	"golang.org/x/sys/unix"
)

// An Exchange is one request, whose body has been read, and the ways to answer it.
type Exchange struct {
	Method, Path string
	Query        url.Values
	Body         []byte
	// Peer is the client, if the connection is a unix socket.
	Peer *unix.Ucred
	Conn net.Conn
	// Rest is what the client sends after the request.
	Rest *bufio.Reader

	server *Server
}

// Route is as in "GET /v1/status".
func (e *Exchange) Route() string { return e.Method + " " + e.Path }

// Send writes bytes that the client must take within ClientTimeout.
func (e *Exchange) Send(data []byte) error {
	_ = e.Conn.SetWriteDeadline(time.Now().Add(ClientTimeout))
	_, err := e.Conn.Write(data)
	return err
}

// Answer sends a whole response.
func (e *Exchange) Answer(status int, contentType string, body []byte) {
	head := responseHead(status, "Connection: close", contentLength(body), "Content-Type: "+contentType)
	_ = e.Send(append(head, body...))
}

// Text answers in plain text.
func (e *Exchange) Text(status int, body string) {
	e.Answer(status, "text/plain; charset=utf-8", []byte(body))
}

// Error refuses the request with a line of text, which a client gets as a [StatusError].
func (e *Exchange) Error(status int, message string) { e.Text(status, message+"\n") }

// JSON answers with a document.
func (e *Exchange) JSON(body []byte) { e.Answer(StatusOK, "application/json", body) }

// Upgrade hands the connection over to another protocol.
func (e *Exchange) Upgrade(protocol string) {
	_, _ = e.Conn.Write(responseHead(StatusSwitchingProtocols, "Connection: Upgrade", "Upgrade: "+protocol))
}

// Begin answers with status 200, and an empty body that ends when the handler returns.
func (e *Exchange) Begin() { _, _ = e.Conn.Write(responseHead(StatusOK, "Connection: close")) }

// PassFiles answers with status 204 and copies of the descriptors. Each field is as in "Name: value".
func (e *Exchange) PassFiles(descriptors []int, fields ...string) {
	if socket, isUnix := e.Conn.(*net.UnixConn); isUnix {
		head := responseHead(StatusNoContent, append([]string{"Connection: close"}, fields...)...)
		// So short an answer fits in the socket's buffer, and cannot block.
		_, _, _ = socket.WriteMsgUnix(head, unix.UnixRights(descriptors...), nil)
	}
}

// Gone is closed when the client hangs up. Nothing else may then read Rest.
func (e *Exchange) Gone() <-chan struct{} {
	gone := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, e.Rest)
		close(gone)
	}()
	return gone
}

// LongPoll runs an answer that may take any time, and reports whether there was room for
// it. Such answers leave a quarter of the server's places free, so that a stop always gets through.
func (e *Exchange) LongPoll(answer func()) bool {
	if !e.server.longPolls.Take(e.server.MaxClients * 3 / 4) {
		return false
	}
	defer e.server.longPolls.Release()
	answer()
	return true
}

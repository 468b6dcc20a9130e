package activator

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

// upgradeOf gives the protocols that the app is offered.
func upgradeOf(r *http.Request) []string {
	offer := r.Header["Upgrade"]
	if offer == nil || r.ContentLength != 0 || !hasToken(r.Header["Connection"], "upgrade") {
		return nil
	}
	// An instance that took this offer would get further requests past the proxy.
	if strings.Contains(strings.ToLower(strings.Join(offer, ",")), "h2c") {
		return nil
	}
	return offer
}

// switchProtocols passes on a 101, and then bytes until both ways have ended, or none has passed for the
// time of silence.
func (c *client) switchProtocols(l *link, response *http.Response, silence time.Duration) error {
	conn, buffered, err := c.control().Hijack()
	if err != nil {
		return err
	}
	cut := func() { _, _ = l.Close(), conn.Close() }
	defer cut()
	_, _ = buffered.WriteString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = response.Header.Write(buffered)
	_, _ = buffered.WriteString("\r\n")
	_ = buffered.Flush()

	passed := func() {}
	if silence > 0 {
		timer := time.AfterFunc(silence, cut)
		defer timer.Stop()
		passed = func() { timer.Reset(silence) }
	}
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		// Reading on through that buffer would end the request at a half-close.
		early := io.LimitReader(buffered, int64(buffered.Reader.Buffered()))
		if pour(l, io.MultiReader(early, conn), passed) != nil {
			cut()
		}
	}()
	if pour(conn, l.in, passed) != nil {
		cut()
	}
	// The app has ended its side, and a client that never does would keep its place for ever.
	_ = conn.SetReadDeadline(deadlineIn(c.stallTimeout))
	<-sent
	return nil
}

// pour passes on an orderly end as one.
func pour(to net.Conn, from io.Reader, passed func()) error {
	buffer := getBuffer()
	defer buffers.Put(buffer)
	for {
		n, err := from.Read(buffer[:])
		passed()
		if _, writeErr := to.Write(buffer[:n]); writeErr != nil {
			return writeErr
		} else if half, can := to.(interface{ CloseWrite() error }); can && errors.Is(err, io.EOF) {
			return half.CloseWrite()
		} else if err != nil {
			return err
		}
	}
}

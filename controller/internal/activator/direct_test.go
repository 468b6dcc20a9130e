package activator

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// A keptConn has had its first answer, after which its requests may be passed directly.
type keptConn struct {
	net.Conn
	in *bufio.Reader
}

func keep(t *testing.T, address string) keptConn {
	conn := must(net.Dial("tcp", address))
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	c := keptConn{conn, bufio.NewReader(conn)}
	c.send(plainGet("/first"))
	c.answer()
	return c
}

func plainGet(path string) string { return "GET " + path + " HTTP/1.1\r\nHost: a\r\n\r\n" }

func (c keptConn) send(text string) { must(io.WriteString(c, text)) }

func (c keptConn) answer() string {
	response := must(http.ReadResponse(c.in, nil))
	defer func() { _ = response.Body.Close() }()
	return string(must(io.ReadAll(response.Body)))
}

func TestOneConnectionCarriesEveryKindOfRequestOnceAndInOrder(t *testing.T) {
	var served atomic.Int64
	_, address := proxyTo(t, "http1", func(w http.ResponseWriter, r *http.Request) {
		served.Add(1)
		body := must(io.ReadAll(r.Body))
		switch r.URL.Path {
		case "/slow":
			time.Sleep(2 * directTimeout)
		case "/streamed":
			_ = http.NewResponseController(w).Flush()
		case "/last":
			w.Header().Set("Connection", "close")
		}
		_, _ = fmt.Fprint(w, r.URL.Path, len(body))
	})
	post := func(path, body string) string {
		return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s", path, len(body), body)
	}
	inner := plainGet("/inner")
	exchanges := [][2]string{
		{plainGet("/a"), "/a0"},
		{post("/b", inner) + "\r\n", fmt.Sprint("/b", len(inner))},
		{post("/slow", "xyz"), "/slow3"},
		{plainGet("/c"), "/c0"},
		{plainGet("/streamed"), "/streamed0"},
		{plainGet("/last"), "/last0"},
		{post("/large", strings.Repeat(inner, 999)), fmt.Sprint("/large", 999*len(inner))},
		{plainGet("/d"), "/d0"},
		{"POST /chunked HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n", "/chunked1"},
		{plainGet("/e"), "/e0"},
	}
	for _, pipelined := range []bool{false, true} {
		c := keep(t, address)
		served.Store(0)
		all := ""
		for _, e := range exchanges {
			all += e[0]
		}
		if pipelined {
			c.send(all)
		}
		for _, e := range exchanges {
			if !pipelined {
				c.send(e[0])
			}
			if got := c.answer(); got != e[1] {
				t.Errorf("pipelined %v: got %q, want %q", pipelined, got, e[1])
			}
		}
		if served.Load() != int64(len(exchanges)) {
			t.Errorf("pipelined %v: the app got %d requests", pipelined, served.Load())
		}
	}
}

// Unlike net/http, the direct way keeps the order of the app's fields, by which this test knows it.
func TestAKeptConnectionsPlainRequestsArePassedDirectly(t *testing.T) {
	const answer = "HTTP/1.1 200 OK\r\nZ: 1\r\nDate: today\r\nContent-Length: 0\r\n\r\n"
	_, address := proxyTo(t, "http1", func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer func() { _ = conn.Close() }()
		for err := error(nil); err == nil; _, err = http.ReadRequest(buffered.Reader) {
			_, _ = io.WriteString(conn, answer)
		}
	})
	c := keep(t, address)
	await(t, "an answer that came directly", func() bool {
		c.send(plainGet("/"))
		got := make([]byte, len(answer))
		must(io.ReadFull(c.in, got))
		return string(got) == answer
	})
}

func TestAKeptConnectionWaitsItsTurnAndFreesItsPlaceByLeaving(t *testing.T) {
	var dispatcher *Dispatcher
	arrived := make(chan struct{})
	_, address := proxyTo(t, "http1", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/endless" {
			close(arrived)
			<-r.Context().Done()
		}
		_, _ = io.WriteString(w, r.URL.Path)
	}, func(d *Dispatcher, _ *Revision) { dispatcher = d })
	holder, leaver, waiter := keep(t, address), keep(t, address), keep(t, address)
	holder.send(plainGet("/endless"))
	<-arrived
	leaver.send(plainGet("/left"))
	waiter.send(plainGet("/waited"))
	await(t, "two in the queue", func() bool { return dispatcher.Status().Queued == 2 })
	_ = leaver.Close()
	await(t, "one in the queue", func() bool { return dispatcher.Status().Queued == 1 })
	_ = holder.Close()
	if got := waiter.answer(); got != "/waited" {
		t.Errorf("got %q", got)
	}
}

func TestAServerThatClosesAnswersARequestThatItIsPassingDirectly(t *testing.T) {
	for _, delay := range []time.Duration{directTimeout / 5, 2 * directTimeout} {
		var server atomic.Pointer[Server]
		_, started := serveProxyTo(t, "http1", func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/closing" {
				server.Load().Close()
				time.Sleep(delay)
			}
			_, _ = io.WriteString(w, r.URL.Path)
		})
		server.Store(started)
		c := keep(t, started.Address().String())
		c.send(plainGet("/closing"))
		if got := c.answer(); got != "/closing" {
			t.Errorf("got %q", got)
		}
	}
}

package activator

import (
	"bufio"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/netip"
	"net/textproto"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/relay"
	"podinit/policy/workload"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A localPod is a server of the test's own. Its first refusals dials fail.
type localPod struct {
	address  net.Addr
	refusals atomic.Int64
	dials    atomic.Int64
}

func (p *localPod) DialTCP(netip.Addr, int) (*net.TCPConn, error) {
	if p.refusals.Add(-1) >= 0 {
		return nil, net.ErrClosed
	}
	p.dials.Add(1)
	address, _ := p.address.(*net.TCPAddr)
	return net.DialTCP("tcp", nil, address)
}

func (*localPod) Freeze(context.Context) error { return nil }

func bothProtocols(server *httptest.Server) *httptest.Server {
	server.Config.Protocols = &http.Protocols{}
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Config.ErrorLog = quiet()
	server.Start()
	return server
}

// proxyTo gives the proxy's address. Its one instance takes one request at a time.
func proxyTo(
	t *testing.T,
	protocol string,
	app http.HandlerFunc,
	changes ...func(*Dispatcher, *Revision),
) (*localPod, string) {
	pod, server := serveProxyTo(t, protocol, app, changes...)
	return pod, server.Address().String()
}

func serveProxyTo(
	t *testing.T,
	protocol string,
	app http.HandlerFunc,
	changes ...func(*Dispatcher, *Revision),
) (*localPod, *Server) {
	backend := bothProtocols(httptest.NewUnstartedServer(app))
	t.Cleanup(backend.Close)
	pod, d := &localPod{address: backend.Listener.Addr()}, NewDispatcher(nil, func() {})
	revision := &Revision{Protocol: protocol, Timeout: time.Minute, ResponseStartTimeout: time.Minute,
		ServiceRevision: workload.ServiceRevision{
			Name: "a", Concurrency: 1, Target: 1, MinScale: 1, MaxScale: 1, InitialScale: 1, QueueDepth: 999,
			ProgressDeadline: time.Hour,
		}}
	for _, change := range changes {
		change(d, revision)
	}
	d.Deploy(revision)
	d.SetReady(d.TakeOrders()[0].Instance, pod, true)
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	file := must(listener.File())
	server := must(NewServer(must(unix.Dup(int(file.Fd()))), relay.NewLimits(nil)))
	_, _ = file.Close(), listener.Close()
	server.Serve(d, nil)
	t.Cleanup(func() {
		await(t, "every place to be free", func() bool { return d.Status().InFlight+d.Status().Queued == 0 })
		_ = server.http.Close()
	})
	return pod, server
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

// eachPath runs a test on each way to an app, with the size of body that takes it.
func eachPath(t *testing.T, test func(t *testing.T, protocol string, size int)) {
	t.Run("small", func(t *testing.T) { test(t, "http1", 100) })
	t.Run("streamed", func(t *testing.T) { test(t, "http1", 1<<20) })
	t.Run("h2c", func(t *testing.T) { test(t, "h2c", 100) })
}

func http2Client(t *testing.T) *http.Client {
	transport := &http.Transport{Protocols: &http.Protocols{},
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 10}}
	transport.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: time.Minute}
}

func TestEachPathPassesTheSameRequestAndAnswer(t *testing.T) {
	eachPath(t, func(t *testing.T, protocol string, size int) {
		pod, address := proxyTo(t, protocol, func(w http.ResponseWriter, r *http.Request) {
			body := must(io.ReadAll(r.Body))
			w.Header().Set("Link", "</early>")
			w.WriteHeader(http.StatusEarlyHints)
			w.Header()["Content-Type"], w.Header()["Set-Cookie"], w.Header()["Trailer"] = nil, []string{"a", "b"},
				[]string{"Sum"}
			w.WriteHeader(http.StatusTeapot)
			_, _ = fmt.Fprintf(w, "<html>%s %s %s %v", r.Method, r.Host, r.RequestURI, r.Header)
			w.Header().Set("Sum", fmt.Sprintf("%x", sha256.Sum256(body)))
		})
		pod.refusals.Store(2)
		body, hints := strings.Repeat("x", size), ""
		ctx := httptrace.WithClientTrace(t.Context(),
			&httptrace.ClientTrace{Got1xxResponse: func(_ int, h textproto.MIMEHeader) error {
				hints += h.Get("Link")
				return nil
			}})
		request := must(http.NewRequestWithContext(ctx, http.MethodPatch, "http://"+address+"//a%2Fb/../c?x=1;y=%zz",
			strings.NewReader(body)))
		request.Host, request.Header = "shop:1", http.Header{
			"User-Agent": nil, "Twice": {"1", "2"}, "Hop": {"1"}, "Connection": {"hop, forwarded"},
			"Proxy-Authorization": {"x"},
			"Forwarded":           {"for=a"}, "X-Forwarded-For": {"a", "b"}, "X-Forwarded-Proto": {"https"},
			"X-Forwarded-Host": {"c"}, "Traceparent": {"t"},
		}
		response := must((&http.Transport{DisableCompression: true}).RoundTrip(request))
		defer func() { _ = response.Body.Close() }()
		got := fmt.Sprintln(hints, response.StatusCode, response.Header["Content-Type"], response.Header["Set-Cookie"],
			string(must(io.ReadAll(response.Body))), response.Trailer)
		want := fmt.Sprintf(
			`</early> 418 [] [a b] <html>PATCH shop:1 //a%%2Fb/../c?x=1;y=%%zz map[Content-Length:[%d] Forwarded:[for=a, for=127.0.0.1;host="shop:1";proto=http] `+
				"Traceparent:[t] Twice:[1 2] X-Forwarded-For:[a, b, 127.0.0.1] X-Forwarded-Host:[c] X-Forwarded-Proto:[http]] map[Sum:[%x]]\n",
			size,
			sha256.Sum256([]byte(body)),
		)
		if got != want {
			t.Errorf("got  %swant %s", got, want)
		}
	})
}

func TestAnAnswerIsStreamedAndACutOneIsNotTakenForWhole(t *testing.T) {
	eachPath(t, func(t *testing.T, protocol string, size int) {
		seen := make(chan struct{})
		_, address := proxyTo(t, protocol, func(w http.ResponseWriter, r *http.Request) {
			must(io.ReadAll(r.Body))
			must(io.WriteString(w, "a"))
			_ = http.NewResponseController(w).Flush()
			<-seen
			panic(http.ErrAbortHandler)
		})
		response := must(http.Post("http://"+address, "", strings.NewReader(strings.Repeat("x", size))))
		defer func() { _ = response.Body.Close() }()
		must(response.Body.Read(make([]byte, 1)))
		close(seen)
		if _, err := io.ReadAll(response.Body); err == nil {
			t.Error("the answer ended as if it were whole")
		}
	})
}

func TestAClientThatLeavesFreesItsPlace(t *testing.T) {
	eachPath(t, func(t *testing.T, protocol string, size int) {
		arrived := make(chan struct{})
		_, address := proxyTo(t, protocol, func(_ http.ResponseWriter, r *http.Request) {
			must(io.ReadAll(r.Body))
			arrived <- struct{}{}
			<-r.Context().Done()
		})
		for range 2 {
			conn := must(net.Dial("tcp", address))
			must(fmt.Fprintf(conn, "PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s", size,
				strings.Repeat("x", size)))
			<-arrived
			_ = conn.Close()
		}
	})
}

func status(conn net.Conn, request string) int {
	must(io.WriteString(conn, request))
	response := must(http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: strings.Fields(request)[0]}))
	_ = response.Body.Close()
	return response.StatusCode
}

func TestOnlyASafeRequestIsRepeatedWhenALinkBreaks(t *testing.T) {
	var calls atomic.Int64
	pod, address := proxyTo(t, "http1", func(w http.ResponseWriter, _ *http.Request) {
		if call := calls.Add(1); call == 3 || call == 5 {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Content-Length", "0")
	})
	conn := must(net.Dial("tcp", address))
	defer func() { _ = conn.Close() }()
	var got []int
	for _, method := range []string{"HEAD", "POST", "GET", "POST"} {
		got = append(got, status(conn, method+" / HTTP/1.1\r\nHost: a\r\n\r\n"))
	}
	// A machine that stalls for a second makes the proxy dial again.
	if fmt.Sprint(got, calls.Load()) != "[200 200 200 502] 5" || pod.dials.Load() > 3 {
		t.Errorf("got %v, after %d calls on %d connections", got, calls.Load(), pod.dials.Load())
	}
}

func TestNoRequestGetsPastTheProxy(t *testing.T) {
	_, address := proxyTo(t, "http1", func(w http.ResponseWriter, r *http.Request) {
		if r.Header["Upgrade"] != nil || r.Header["Http2-Settings"] != nil || r.Host == "" {
			w.WriteHeader(http.StatusConflict)
		}
	})
	for request, want := range map[string]int{
		"GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: \r\n\r\n": http.StatusOK,
		"GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: x\r\nUpgrade: H2C\r\n\r\n":                       http.StatusOK,
		"GET / HTTP/1.0\r\n\r\n":                    http.StatusOK,
		"CONNECT a:1 HTTP/1.1\r\nHost: a:1\r\n\r\n": http.StatusMethodNotAllowed,
	} {
		conn := must(net.Dial("tcp", address))
		if got := status(conn, request); got != want {
			t.Errorf("%q: got %d", request, got)
		}
		_ = conn.Close()
	}
	request := must(http.NewRequest(http.MethodGet, "http://"+address, nil))
	request.URL.RawQuery = "a HTTP/1.0"
	response := must(http2Client(t).Do(request))
	_ = response.Body.Close()
	if response.StatusCode != http.StatusBadRequest {
		t.Errorf("a path with a space got %d", response.StatusCode)
	}
}

func TestTheTimeoutCoversABodyThatEitherSideStalls(t *testing.T) {
	eachPath(t, func(t *testing.T, protocol string, size int) {
		over := make(chan struct{})
		defer close(over)
		_, address := proxyTo(t, protocol, func(http.ResponseWriter, *http.Request) { <-over },
			func(_ *Dispatcher, r *Revision) { r.ResponseStartTimeout = 50 * time.Millisecond })
		// The second is more than the sockets hold.
		for _, body := range [][2]int{{size, 1}, {64 << 20, 64 << 20}} {
			conn := must(net.Dial("tcp", address))
			_ = conn.SetDeadline(time.Now().Add(time.Minute))
			must(fmt.Fprintf(conn, "PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n", body[0]))
			go func() { _, _ = conn.Write(make([]byte, body[1])) }()
			line, err := bufio.NewReader(conn).ReadString('\n')
			_ = conn.Close()
			if !strings.Contains(line, " 504 ") {
				t.Errorf("%d of %d bytes got %q, %v", body[1], body[0], line, err)
			}
		}
	})
}

package netprobe_test

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"podinit/manifest"
)

func serveTLS(t *testing.T, http2 bool, handler http.HandlerFunc) manifest.PortRef {
	t.Helper()
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2 = http2
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return portOf(server.Listener)
}

func TestStatusDecides(t *testing.T) {
	for _, test := range []struct {
		status     int
		body, want string
	}{
		{200, "fine", ""},
		{204, "", ""},
		{302, "nowhere to go", ""},
		{399, "", ""},
		{400, "", "HTTP 400: Bad Request"},
		{599, "", "HTTP 599: no body"},
		{503, "\n warming up\r\nsecond line", "HTTP 503: warming up"},
		{500, "a\x1b[2Jb\tc\xff\u202e", "HTTP 500: a\ufffd[2Jb c\ufffd\ufffd"},
		{500, strings.Repeat("é", 3000), "HTTP 500: " + strings.Repeat("é", 189) + "…"},
	} {
		action := &manifest.HTTPGetAction{Port: serveHTTP(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(test.status)
			_, _ = io.WriteString(w, test.body)
		})}
		expect(t, prober.HTTP(generous(t), action), test.want)
		expect(t, prober.HTTPHook(generous(t), action), "")
	}
}

func TestRequest(t *testing.T) {
	requests := make(chan *http.Request, 1)
	port := serveHTTP(t, func(_ http.ResponseWriter, r *http.Request) { requests <- r })
	address := "127.0.0.1:" + string(port)
	for name, test := range map[string]struct {
		action    manifest.HTTPGetAction
		hook      bool
		host, uri string
		header    http.Header
	}{
		"probe": {host: address, uri: "/", header: http.Header{"User-Agent": {"kube-probe/1.37"}, "Accept": {"*/*"}}},
		"hook": {
			hook: true, host: address, uri: "/",
			header: http.Header{"User-Agent": {"kube-lifecycle/1.37"}, "Accept": {"*/*"}},
		},
		"overrides": {
			action: manifest.HTTPGetAction{Path: "/a b/c%2Fd?deep=1#part", HTTPHeaders: []manifest.HTTPHeader{
				{Name: "user-agent", Value: "mine"}, {Name: "accept", Value: "text/plain"},
				{Name: "host", Value: "app.invalid"},
				{Name: "X-Twice", Value: "1"}, {Name: "X-Twice", Value: "2"},
			}},
			host: "app.invalid", uri: "/a%20b/c/d?deep=1",
			header: http.Header{"User-Agent": {"mine"}, "Accept": {"text/plain"}, "X-Twice": {"1", "2"}},
		},
		"removals": {
			action: manifest.HTTPGetAction{
				Host: "localhost", Path: "//app.invalid/c%2Fd",
				HTTPHeaders: []manifest.HTTPHeader{{Name: "Accept"}, {Name: "User-Agent"}},
			},
			host: "localhost:" + string(port), uri: "//app.invalid/c%2Fd", header: http.Header{},
		},
	} {
		t.Run(name, func(t *testing.T) {
			check := prober.HTTP
			if test.hook {
				check = prober.HTTPHook
			}
			test.action.Port = port
			if err := check(generous(t), &test.action); err != nil {
				t.Fatal(err)
			}
			test.header.Set("Connection", "close")
			if r := <-requests; r.Method != http.MethodGet || r.Host != test.host || r.RequestURI != test.uri ||
				!reflect.DeepEqual(r.Header, test.header) {
				t.Errorf("got %s %s %s %v, want GET %s %s %v", r.Method, r.Host, r.RequestURI, r.Header, test.host,
					test.uri, test.header)
			}
		})
	}
}

func TestHTTPSAcceptsAnyCertificate(t *testing.T) {
	for http2, protocol := range map[bool]string{false: "HTTP/1.1", true: "HTTP/2.0"} {
		port := serveTLS(t, http2, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/fail" {
				http.Error(w, fmt.Sprint(r.Proto, " TLS ", r.TLS != nil), http.StatusTeapot)
			}
		})
		expect(t, prober.HTTP(generous(t), &manifest.HTTPGetAction{Scheme: "HTTPS", Port: port}), "")
		expect(t, prober.HTTP(generous(t), &manifest.HTTPGetAction{Scheme: "HTTPS", Port: port, Path: "/fail"}),
			"HTTP 418: "+protocol+" TLS true")
	}
	plain := serveRaw(t, sayThenWait("HTTP/1.1 400 Bad Request\r\n\r\n"))
	expect(t, prober.HTTP(generous(t), &manifest.HTTPGetAction{Scheme: "HTTPS", Port: plain}),
		"the server does not speak TLS; try scheme HTTP")
}

func TestTheTenthRedirectFails(t *testing.T) {
	port := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		if left, _ := strconv.Atoi(r.URL.Path[1:]); left > 0 {
			http.Redirect(w, r, "/"+strconv.Itoa(left-1), http.StatusFound)
		}
	})
	expect(t, prober.HTTP(generous(t), &manifest.HTTPGetAction{Port: port, Path: "/9"}), "")
	expect(t, prober.HTTP(generous(t), &manifest.HTTPGetAction{Port: port, Path: "/10"}), "gave up after 10 redirects")
}

func TestRedirectMayChangePortAndScheme(t *testing.T) {
	secure := serveTLS(t, false, func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, r.UserAgent(), http.StatusGone)
	})
	for scheme, want := range map[string]string{
		"https": "HTTP 410: kube-probe/1.37", "ftp": `unsupported scheme "ftp"`,
	} {
		port := serveHTTP(t, http.RedirectHandler(scheme+"://127.0.0.1:"+string(secure), http.StatusFound).ServeHTTP)
		expect(t, prober.HTTP(generous(t), &manifest.HTTPGetAction{Port: port}), want)
	}
}

func TestNoProxyOrOtherHostIsContacted(t *testing.T) {
	var contacts atomic.Int32
	bystander := string(serveRaw(t, func(net.Conn) { contacts.Add(1) }))
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"} {
		t.Setenv(name, "http://127.0.0.1:"+bystander)
		t.Setenv(strings.ToLower(name), "http://127.0.0.1:"+bystander)
	}
	t.Setenv("NO_PROXY", "")
	t.Setenv("no_proxy", "")

	// As in the kubelet, hosts are compared by name.
	elsewhere := http.RedirectHandler("http://localhost:"+bystander, http.StatusFound).ServeHTTP
	for _, action := range []*manifest.HTTPGetAction{
		{Port: serveHTTP(t, elsewhere)},
		{
			Port:        serveHTTP(t, elsewhere),
			HTTPHeaders: []manifest.HTTPHeader{{Name: "Host", Value: manifest.Literal("localhost:" + bystander)}},
		},
		{Port: serveTLS(t, true, elsewhere), Scheme: "HTTPS"},
	} {
		expect(t, prober.HTTP(generous(t), action), "")
		expect(t, prober.HTTPHook(generous(t), action), "")
	}
	healthy, _ := serveHealth(t, listen(t, "127.0.0.1:0"))
	expect(t, checkGRPC(generous(t), &manifest.GRPCAction{Port: healthy}), "")
	if n := contacts.Load(); n != 0 {
		t.Errorf("the second server got %d connections", n)
	}
}

// answerForever sends start, and then filler until the client hangs up.
func answerForever(start, filler string) func(net.Conn) {
	return func(conn net.Conn) {
		_, err := io.WriteString(conn, start)
		for err == nil {
			_, err = io.WriteString(conn, filler)
		}
	}
}

func answerAndClose(text string) func(net.Conn) {
	return func(conn net.Conn) {
		_, _ = http.ReadRequest(bufio.NewReader(conn))
		_, _ = io.WriteString(conn, text)
	}
}

func TestUnusualServers(t *testing.T) {
	const (
		ok       = "HTTP/1.1 200 OK\r\n"
		closed   = "connection closed before a whole answer came"
		tooLarge = "response headers are over 64 KiB"
	)
	kibibyte := strings.Repeat("x", 1<<10)
	for name, test := range map[string]struct {
		talk        func(net.Conn)
		probe, hook string
	}{
		"endless body":   {answerForever(ok+"\r\n", kibibyte), "", ""},
		"endless chunks": {answerForever(ok+"Transfer-Encoding: chunked\r\n\r\n", "1\r\nx\r\n"), "", ""},
		"silent after 10 KiB": {
			sayThenWait(ok + "Content-Length: 99999\r\n\r\n" + strings.Repeat(kibibyte, 10)), "", "",
		},
		"endless header":      {answerForever(ok+"X: ", kibibyte), tooLarge, tooLarge},
		"endless early hints": {answerForever("", "HTTP/1.1 103 Early Hints\r\n\r\n"), tooLarge, tooLarge},
		"one early hint":      {answerAndClose("HTTP/1.1 103 Early Hints\r\n\r\n" + ok + "\r\n"), "", ""},
		"switching protocols": {
			sayThenWait("HTTP/1.1 101 Switching Protocols\r\n\r\n"), "HTTP 101: Switching Protocols", "",
		},
		"no answer":       {answerAndClose(""), closed, closed},
		"body breaks off": {answerAndClose(ok + "Content-Length: 9\r\n\r\nhalf"), closed, ""},
		"error body breaks off": {
			answerAndClose("HTTP/1.1 500 Oh\r\nContent-Length: 9\r\n\r\nhalf"), "HTTP 500: half", "",
		},
		"status zero": {answerAndClose("HTTP/1.1 000 Oh\r\n\r\n"), "HTTP 0: no body", ""},
		"another protocol": {
			sayThenWait("SSH-2.0-test\r\n"), `malformed HTTP response "SSH-2.0-test"`,
			`malformed HTTP response "SSH-2.0-test"`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			action := &manifest.HTTPGetAction{Port: serveRaw(t, test.talk)}
			expect(t, prober.HTTP(generous(t), action), test.probe)
			expect(t, prober.HTTPHook(generous(t), action), test.hook)
		})
	}
}

func TestAStalledBodyTimesOut(t *testing.T) {
	port := serveRaw(t, sayThenWait("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf"))
	expect(t, prober.HTTP(brief(t), &manifest.HTTPGetAction{Port: port}), "timed out")
}

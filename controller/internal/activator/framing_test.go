package activator

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"
)

func dial(t *testing.T, address, first string) *net.TCPConn {
	conn, _ := must(net.Dial("tcp", address)).(*net.TCPConn)
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	must(io.WriteString(conn, first))
	return conn
}

// rest reads to the end, and writes | for CRLF.
func rest(from io.Reader) string {
	text := regexp.MustCompile(`(Date|Content-Type|X-Content-Type-Options): .*\n`).
		ReplaceAllString(string(must(io.ReadAll(from))), "")
	return strings.ReplaceAll(text, "\r\n", "|")
}

func crlf(text string) string { return strings.ReplaceAll(text, "|", "\r\n") }

// describe answers with what it was sent, or with the bytes of the header Raw.
func describe(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if raw := r.Header.Get("Raw"); raw != "" {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, strings.ReplaceAll(raw, "~", "\r\n"))
		_ = conn.Close()
	} else if err == nil {
		_, _ = fmt.Fprint(w, r.RequestURI, " ", string(body), r.Header["Expect"], r.Header["Te"], r.Trailer)
	}
}

func TestFraming(t *testing.T) {
	const (
		get, post = "GET / HTTP/1.1|Host: a|", "POST / HTTP/1.1|Host: a|"
		// Each case is followed on its connection by this, which shows whether that is still in step.
		next, inStep = "HEAD / HTTP/1.1|Host: a|Connection: close||",
			"HTTP/1.1 200 OK|Content-Length: 13|Connection: close||"
		badGateway = "HTTP/1.1 502 Bad Gateway|Content-Length: 34||the instance gave no valid answer\n" + inStep
	)
	for name, c := range map[string][2]string{
		"204":                            {get + "Raw: HTTP/1.1 204 x~~||", "HTTP/1.1 204 No Content||" + inStep},
		"304":                            {get + "Raw: HTTP/1.1 304 x~Content-Length: 9~~||", "HTTP/1.1 304 Not Modified||" + inStep},
		"103":                            {get + "Raw: HTTP/1.1 103 x~Link: a~~HTTP/1.1 204 x~~||", "HTTP/1.1 103 Early Hints|Link: a||HTTP/1.1 204 No Content||" + inStep},
		"103 for 1.0":                    {"GET / HTTP/1.0|Raw: HTTP/1.1 103 x~~HTTP/1.1 204 x~~||", "HTTP/1.0 204 No Content||"},
		"101 unasked":                    {get + "Raw: HTTP/1.1 101 x~~||", badGateway},
		"not HTTP":                       {get + "Raw: hello~||", badGateway},
		"answer to the connection's end": {get + "Raw: HTTP/1.0 200 x~~abc||", "HTTP/1.1 200 OK|Transfer-Encoding: chunked||3|abc|0||" + inStep},
		"answer with two lengths": {
			get + "Raw: HTTP/1.1 200 x~Connection: close~Content-Length: 1~Transfer-Encoding: chunked~~3~abc~0~~||",
			"HTTP/1.1 200 OK|Content-Length: 3||abc" + inStep,
		},
		"request with two lengths": {post + "Content-Length: 1|Transfer-Encoding: chunked||3|abc|0||", "HTTP/1.1 200 OK|Content-Length: 16||/ abc[] [] map[]" + inStep},
		"malformed chunk": {
			post + "Transfer-Encoding: chunked||zz|",
			"HTTP/1.1 400 Bad Request|Connection: close|Content-Length: 45||the request's body is malformed or cut short\n",
		},
		"Expect": {post + "Expect: 100-continue|Content-Length: 3||abc", "HTTP/1.1 100 Continue||HTTP/1.1 200 OK|Content-Length: 16||/ abc[] [] map[]" + inStep},
	} {
		t.Run(name, func(t *testing.T) {
			_, address := proxyTo(t, "http1", describe)
			if got := rest(dial(t, address, crlf(c[0]+next))); got != c[1] {
				t.Errorf("got  %q\nwant %q", got, c[1])
			}
		})
	}
}

func TestEscapesAndTrailersReachTheApp(t *testing.T) {
	for _, protocol := range []string{"http1", "h2c"} {
		pod, address := proxyTo(t, protocol, describe)
		pod.refusals.Store(2)
		got := rest(
			dial(
				t,
				address,
				crlf(
					"POST /a%2Fb{c} HTTP/1.1|Host: a|Connection: close|Te: trailers|Expect: 100-continue|Transfer-Encoding: chunked|Trailer: Sum||1|a|2|bc|0|Sum: 3||",
				),
			),
		)
		if !strings.HasPrefix(got, "HTTP/1.1 100 Continue||HTTP/1.1 200 OK|") ||
			!strings.HasSuffix(got, "||/a%2Fb%7Bc%7D abc[] [trailers] map[Sum:[3]]") {
			t.Errorf("%s: got %q", protocol, got)
		}
	}
}

func TestAnAnswerMayComeBeforeTheEndOfAnUpload(t *testing.T) {
	refuse := func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 2 {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
			return
		}
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, crlf("HTTP/1.1 413 x|Connection: close|Content-Length: 0||"))
		_ = conn.Close()
	}
	for _, protocol := range []string{"http1", "h2c"} {
		_, address := proxyTo(t, protocol, refuse)
		// The first client stalls, and must be let go all the same.
		const want = "HTTP/1.1 413 Request Entity Too Large|Connection: close|Content-Length: 0||"
		if got := rest(dial(t, address, crlf("PUT / HTTP/1.1|Host: a|Content-Length: 99999||a"))); got != want {
			t.Errorf("%s: got %q", protocol, got)
		}
		body := make([]byte, 8<<20)
		for range 20 {
			conn := dial(t, address, crlf(fmt.Sprintf("PUT / HTTP/1.1|Host: a|Content-Length: %d||", len(body))))
			go func() { _, _ = conn.Write(body) }()
			if line, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, " 413 ") {
				t.Fatalf("%s: got %q, %v", protocol, line, err)
			}
		}
	}
}

// This is how a gRPC server ends a call in which both sides stream.
func TestAnAppMayEndAStreamThatItsClientKeepsOpen(t *testing.T) {
	_, address := proxyTo(t, "h2c", func(w http.ResponseWriter, r *http.Request) {
		must(io.CopyN(w, r.Body, 1))
		w.Header().Set(http.TrailerPrefix+"Status", "done")
	})
	open, more := io.Pipe()
	defer func() { _ = more.Close() }()
	response := must(http2Client(t).Post("http://"+address, "", io.MultiReader(strings.NewReader("a"), open)))
	if got := fmt.Sprint(rest(response.Body), response.Trailer); got != "amap[Status:[done]]" {
		t.Errorf("got %s", got)
	}
	_, _ = more.Close(), response.Body.Close()
}

func TestTheTimeoutSparesAnAnswerThatHasBegun(t *testing.T) {
	eachPath(t, func(t *testing.T, protocol string, size int) {
		t.Parallel()
		const timeout = time.Second
		pod, address := proxyTo(t, protocol, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			_ = http.NewResponseController(w).Flush()
			time.Sleep(timeout * 3 / 2)
			_, _ = io.WriteString(w, "late")
		}, func(_ *Dispatcher, r *Revision) { r.ResponseStartTimeout = timeout })
		// A machine that stalls may miss the timeout itself.
		await(t, "an answer to begin", func() bool {
			pod.refusals.Store(1)
			response, err := http.Post("http://"+address, "", bytes.NewReader(make([]byte, size)))
			if err != nil {
				return false
			}
			defer func() { _ = response.Body.Close() }()
			if got, err := io.ReadAll(response.Body); response.StatusCode == http.StatusOK &&
				(err != nil || string(got) != "late") {
				t.Errorf("got %q, %v", got, err)
			}
			return response.StatusCode == http.StatusOK
		})
	})
}

func TestAClientThatClosesItsSideGetsNoMadeUpAnswer(t *testing.T) {
	for _, refusals := range []int64{0, 1 << 30} {
		pod, address := proxyTo(t, "http1", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		pod.refusals.Store(refusals)
		conn := dial(t, address, crlf("GET / HTTP/1.1|Host: a||"))
		_ = conn.CloseWrite()
		if got := rest(conn); got != "" {
			t.Errorf("got %q", got)
		}
	}
}

const upgradeRequest, upgradeAnswer = "GET / HTTP/1.1|Host: a|Connection: Upgrade|Upgrade: x||",
	"HTTP/1.1 101 Switching Protocols|Connection: Upgrade|Upgrade: x||"

// upgraded is an app that switches protocols, and then does that.
func upgraded(then func(from io.Reader, to net.Conn)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		_, _ = fmt.Fprintf(conn, crlf("HTTP/1.1 101 x|Connection: %s|Upgrade: %s||hello "), r.Header.Get("Connection"),
			r.Header.Get("Upgrade"))
		then(buffered, conn)
		_ = conn.Close()
	}
}

func TestAnUpgradeKeepsEarlyBytesAndAHalfClose(t *testing.T) {
	for _, protocol := range []string{"http1", "h2c"} {
		_, address := proxyTo(t, protocol,
			upgraded(func(from io.Reader, to net.Conn) { must(io.WriteString(to, rest(from))) }),
			func(_ *Dispatcher, r *Revision) { r.IdleTimeout = time.Minute })
		conn := dial(t, address, crlf(upgradeRequest)+"early ")
		answer := bufio.NewReader(conn)
		must(answer.Peek(1))
		must(io.WriteString(conn, "late"))
		_ = conn.CloseWrite()
		if got := rest(answer); got != upgradeAnswer+"hello early late" {
			t.Errorf("%s: got %q", protocol, got)
		}
	}
}

func TestAnUpgradedClientLosesItsPlace(t *testing.T) {
	for name, c := range map[string]struct {
		app     func(from io.Reader, to net.Conn)
		silence time.Duration
	}{
		"once the app has left": {func(io.Reader, net.Conn) {}, 0},
		"after a silence":       {func(from io.Reader, _ net.Conn) { _, _ = io.Copy(io.Discard, from) }, 50 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			var d *Dispatcher
			_, address := proxyTo(t, "http1", upgraded(c.app), func(own *Dispatcher, r *Revision) {
				d, own.stallTimeout, r.IdleTimeout = own, 50*time.Millisecond, c.silence
			})
			if got := rest(dial(t, address, crlf(upgradeRequest))); !strings.HasPrefix(got, upgradeAnswer) {
				t.Errorf("got %q", got)
			}
			await(t, "the place", func() bool { return d.Status().InFlight == 0 })
		})
	}
}

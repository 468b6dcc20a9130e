package activator

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"testing"
	"time"
)

var plainRequests = []string{
	"GET / HTTP/1.1\r\nHost: a\r\n\r\n",
	"POST //a%2Fb/../c?x=1;y=%20 HTTP/1.1\r\nhost:[::1]:8\r\ncontent-LENGTH: 2\r\nConnection: Keep-Alive\r\n\r\nhi",
	"PUT /? HTTP/1.1\r\nHost: a\r\nTwice: 1\r\ntwice:  2 \r\nEmpty:\r\nA_b: \xff\r\nKeep-Alive: 5\r\n\r\n",
	"GET / HTTP/1.1\r\nHost: a\r\nForwarded: for=a\r\nx-forwarded-for: a\r\nX-Forwarded-For: b\r\n" +
		"X-Real-IP: 127.0.0.1\r\nX-Forwarded-Proto: https\r\nTraceparent: t\r\n\r\n",
}

var otherRequests = []string{
	"GET / HTTP/1.0\r\nHost: a\r\n\r\n",
	"GET / HTTP/1.1\r\n\r\n",
	"GET / HTTP/1.1\r\nHost: a\r\nHost: b\r\n\r\n",
	"GET / HTTP/1.1\r\nHost: a\"\r\n\r\n",
	"GET / HTTP/1.1\r\nHost: a\r\n",
	"GET / HTTP/1.1\r\nHost: a\nB: c\r\n\r\n",
	"GET / HTTP/1.1\r\nHost: a\r\nB: c\r\n d\r\n\r\n",
	"GET http://b/ HTTP/1.1\r\nHost: a\r\n\r\n",
	"GET /%z HTTP/1.1\r\nHost: a\r\n\r\n",
	"GET / HTTP/1.1\r\nHost: a\r\nConnection: hop\r\nHop: 1\r\n\r\n",
	"POST / HTTP/1.1\r\nHost: a\r\nContent-Length : 1\r\n\r\nx",
	"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: +1\r\n\r\nx",
	"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nxx",
	"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\ntransfer-encoding: chunked\r\n\r\n0\r\n\r\n",
}

func TestWhichRequestsArePlain(t *testing.T) {
	for want, texts := range map[bool][]string{true: plainRequests, false: otherRequests} {
		for _, text := range texts {
			if new(plainRequest).read([]byte(text)) != want {
				t.Errorf("%q: plain is not %v", text, want)
			}
		}
	}
}

// asAnAppSees describes a head, less the random part of a trace.
func asAnAppSees(head []byte) string {
	r := must(http.ReadRequest(bufio.NewReader(bytes.NewReader(head))))
	for i, trace := range r.Header["Traceparent"] {
		r.Header["Traceparent"][i] = fmt.Sprint(len(trace))
	}
	return fmt.Sprintf("%s %q %q %d %q", r.Method, r.RequestURI, r.Host, r.ContentLength, r.Header)
}

func FuzzPlainRequest(f *testing.F) {
	for _, text := range append(plainRequests, otherRequests...) {
		f.Add([]byte(text), true)
		f.Add([]byte(text), false)
	}
	f.Fuzz(func(t *testing.T, text []byte, trusted bool) {
		var plain plainRequest
		if !plain.read(bytes.Clone(text)) {
			return
		}
		from := origin{address: netip.MustParseAddr("2001:db8::1"), trusted: trusted}
		if trusted {
			from.address = netip.MustParseAddr("192.0.2.1")
		}
		rest := bufio.NewReaderSize(bytes.NewReader(text), len(text))
		r, err := http.ReadRequest(rest)
		if err != nil || r.Close || r.ContentLength != int64(plain.bodySize) || rest.Buffered() != len(text)-plain.size {
			t.Fatalf("net/http frames it otherwise: %v", err)
		}
		got, want := plain.appendFor(nil, from), appendHead(nil, newClient(nil, r, from, 0))
		if asAnAppSees(got) != asAnAppSees(want) {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	})
}

func FuzzPlainAnswer(f *testing.F) {
	for _, text := range []string{
		"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: keep-alive\r\nKeep-Alive: timeout=5\r\n\r\nhi",
		"HTTP/1.1 404\r\ncontent-length: 0\r\nSet-Cookie: a\r\nSet-Cookie: b\r\nDate: today\r\n\r\n",
		"HTTP/1.1 304 Not Modified\r\nContent-Length: 2\r\n\r\nhi",
		"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nhi",
		"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nhi",
		"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
	} {
		f.Add([]byte(text))
	}
	describe := func(text []byte, change func(http.Header)) string {
		rest := bufio.NewReader(bytes.NewReader(text))
		r := must(http.ReadResponse(rest, nil))
		defer func() { _ = r.Body.Close() }()
		change(r.Header)
		return fmt.Sprintf("%d %v %q %q %q", r.StatusCode, r.Close, r.Header, must(io.ReadAll(r.Body)), must(io.ReadAll(rest)))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var plain plainAnswer
		if !plain.read(bytes.Clone(text)) {
			return
		}
		got := describe(plain.appendTo(nil, time.Unix(0, 0)), func(http.Header) {})
		want := describe(text, func(h http.Header) {
			dropHopHeaders(h)
			if h["Date"] == nil {
				h.Set("Date", "Thu, 01 Jan 1970 00:00:00 GMT")
			}
		})
		if got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	})
}

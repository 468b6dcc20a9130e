package control

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

// scriptedConn sends fixed bytes and then hangs up.
type scriptedConn struct {
	net.Conn
	sent     io.Reader
	answered bytes.Buffer
}

func (c *scriptedConn) Read(data []byte) (int, error)    { return c.sent.Read(data) }
func (c *scriptedConn) Write(data []byte) (int, error)   { return c.answered.Write(data) }
func (c *scriptedConn) SetDeadline(time.Time) error      { return nil }
func (c *scriptedConn) SetWriteDeadline(time.Time) error { return nil }

// FuzzRequest holds that any bytes get one well-formed answer: the handler's, with
// a bounded body, or a 400. Where net/http takes the request too, both read the same one.
func FuzzRequest(f *testing.F) {
	const post = "POST /v1/exec?target=a HTTP/1.1\r\nHost: pod\r\n"
	for _, seed := range []string{
		"", "\r\n\r\n", "GET", "\x16\x03\x01\x00\x05hello", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
		"GET /v1/status HTTP/1.1\r\nHost: pod\r\n\r\n", "GET /v1/%zz?%=; HTTP/1.0\r\n\r\n",
		"GET http://pod/v1/why?a=b HTTP/1.1\n\n", "CONNECT pod:1 HTTP/1.1\r\n\r\n",
		post + "Content-Length: 2\r\n\r\n{}\x00\x00\x00\x00\x01x", post + "Content-Length: 9\r\n\r\nshort",
		post + "Content-Length: -1\r\n\r\n", post + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
		post + "Content-Length: 99999999999999999999\r\n\r\n",
		post + "Expect: 100-continue\r\nContent-Length: 1\r\n\r\nx",
		post + "Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\nTrailer: x\r\n\r\n",
		post + "Transfer-Encoding: chunked\r\n\r\n1;a=b\r\nx\r\n0\r\n\r\n",
		post + "Transfer-Encoding: chunked\r\n\r\nffffffffffffffff\r\n",
	} {
		f.Add([]byte(seed), false)
	}
	f.Add([]byte(post+"Content-Length: 2000000\r\n\r\n"), true)
	f.Add([]byte(post+"X: "), true)
	filler := strings.Repeat("x", 2*defaultMaxRequestBytes)
	f.Fuzz(func(t *testing.T, sent []byte, flood bool) {
		more := strings.NewReader("")
		if flood {
			more.Reset(filler)
		}
		conn, want := &scriptedConn{sent: io.MultiReader(bytes.NewReader(sent), more)}, http.StatusBadRequest
		server := &Server{Handle: func(e *Exchange) {
			want = http.StatusOK
			compareWithNetHTTP(t, sent, e)
			e.JSON(e.Body)
		}}
		server.serve(conn)
		if taken := int(more.Size()) - more.Len(); taken > defaultMaxRequestBytes {
			t.Errorf("read %d bytes of one request", taken)
		}
		final := bytes.TrimPrefix(conn.answered.Bytes(), []byte("HTTP/1.1 100 Continue\r\n\r\n"))
		answers := bufio.NewReader(bytes.NewReader(final))
		answer, err := http.ReadResponse(answers, nil)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = answer.Body.Close() }()
		_, err = io.Copy(io.Discard, answer.Body)
		if _, end := answers.ReadByte(); err != nil || end == nil || answer.StatusCode != want {
			t.Errorf("want one answer of %d, got %.200q", want, conn.answered.Bytes())
		}
	})
}

func compareWithNetHTTP(t *testing.T, sent []byte, e *Exchange) {
	t.Helper()
	request, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(sent)))
	// net/http gives CONNECT a target of its own form, and ignores the chunks of HTTP/1.0.
	if err != nil || request.Method == http.MethodConnect || request.ProtoMinor == 0 {
		return
	}
	body, err := io.ReadAll(request.Body)
	sameRoute := e.Route() == request.Method+" "+request.URL.Path && e.Query.Encode() == request.URL.Query().Encode()
	if !sameRoute || err == nil && !bytes.Equal(e.Body, body) {
		t.Errorf("read %s %v %.100q, but net/http reads %s %s %.100q",
			e.Route(), e.Query, e.Body, request.Method, request.URL, body)
	}
}

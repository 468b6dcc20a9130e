package netprobe

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"testing"
)

// FuzzResponse holds that a final response that net/http reads whole gives the same status and body here.
func FuzzResponse(f *testing.F) {
	f.Add([]byte("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nokmore"))
	f.Add([]byte("HTTP/1.0 503\nServer: a\n b\n\nbusy"))
	f.Add([]byte("HTTP/1.1 500 Oh\r\nTransfer-Encoding: chunked\r\n\r\n2;x=y\r\nno\r\nA\r\n0123456789\r\n0\r\n\r\n"))
	f.Add([]byte("HTTP/1.1 204 No Content\r\nContent-Length: 7\r\n\r\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		got, err := readResponse(bytes.NewReader(text))
		if err == nil && len(got.Body) > MaxBody {
			t.Fatalf("it read %d bytes of body", len(got.Body))
		}
		want, wantErr := http.ReadResponse(bufio.NewReader(bytes.NewReader(text)), nil)
		if wantErr != nil || want.StatusCode < 200 || !want.ProtoAtLeast(1, 1) || len(text) > MaxBody {
			return
		}
		defer func() { _ = want.Body.Close() }()
		body, wantErr := io.ReadAll(want.Body)
		if wantErr != nil || want.Header.Get("Location") != "" {
			return
		}
		if err != nil || got.BodyErr != nil || got.Status != want.StatusCode || !bytes.Equal(got.Body, body) {
			t.Fatalf("got %+v, %v; want status %d and body %q", got, err, want.StatusCode, body)
		}
	})
}

package control

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestTheClientAsksNetHTTP(t *testing.T) {
	dir, listener := listen(t)
	server := &http.Server{ReadHeaderTimeout: time.Minute}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if len(body) == 0 {
			http.Error(w, "send a body", http.StatusConflict)
			return
		}
		_, _ = fmt.Fprintf(w, "%s %s %s %s", r.Method, r.URL.Path, r.FormValue("q"), body)
	})
	go func() { _ = server.Serve(listener) }()
	// net/http answers the short one with a length, and the long one in chunks.
	for _, body := range []string{"x", strings.Repeat("x", 200_000)} {
		for _, confirm := range []bool{false, true} {
			query := url.Values{"q": {"b c"}}
			request := Request{Route: "POST /v1/a", Query: query, Body: []byte(body), Confirm: confirm}
			if got, err := clientOf(dir).Call(request); err != nil || string(got) != "POST /v1/a b c "+body {
				t.Errorf("got %.50q, %v", got, err)
			}
		}
	}
	_, err := clientOf(dir).Call(Request{Route: "POST /"})
	if !HasStatus(err, StatusConflict) || err.Error() != "send a body" {
		t.Errorf("got %v", err)
	}
}

func TestTheClientNamesABadAnswer(t *testing.T) {
	for answer, want := range map[string]error{
		"":                    ErrCutShort,
		"HTTP/1.1 200":        ErrCutShort,
		"HTTP/1.1 200 OK\r\n": ErrCutShort,
		"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{":                    ErrCutShort,
		"HTTP/1.1 200 OK\r\nA: " + strings.Repeat("b", 1<<17) + "\r\n\r\n": ErrCutShort,
		`{"error":"cannot read this request"}` + "\n":                      ErrNotHTTP,
	} {
		dir, listener := listen(t)
		go func() {
			if conn, err := listener.Accept(); err == nil {
				_, _ = io.WriteString(conn, answer)
				_ = conn.Close()
			}
		}()
		if _, err := clientOf(dir).Call(Request{Route: "GET /"}); !errors.Is(err, want) {
			t.Errorf("%.50q gave %v, want %v", answer, err, want)
		}
	}
}

func TestASuspendedServerIsNotLeftAConfirmedRequest(t *testing.T) {
	dir, listener := listen(t)
	deadline := time.Now().Add(200 * time.Millisecond)
	_, err := clientOf(dir).Call(Request{Route: "POST /", Body: []byte("act"), Confirm: true, Deadline: deadline})
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("got %v", err)
	}
	conn, err := listener.Accept()
	must(t, err)
	defer func() { _ = conn.Close() }()
	(&Server{Handle: func(e *Exchange) { t.Errorf("the server took %q", e.Body) }}).serve(conn)
}

func TestTheClientWaitsForASocketUntilItsServerIsAbsent(t *testing.T) {
	client := clientOf(t.TempDir())
	if _, err := client.Dial(); !errors.Is(err, ErrNotListening) {
		t.Errorf("one try gave %v", err)
	}
	ended := errors.New("has ended")
	client.DialTimeout, client.Absent = time.Minute, func() error { return ended }
	if _, err := client.Dial(); !errors.Is(err, ended) {
		t.Errorf("an absent server gave %v", err)
	}
	client.Absent = func() error {
		listener, err := Listen(client.Dir)
		must(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		return nil
	}
	conn, err := client.Dial()
	must(t, err)
	_ = conn.Close()
}

func TestAStreamOutlastsTheBoundsOnAMessage(t *testing.T) {
	client := start(t, &Server{MaxClients: 4, Handle: func(e *Exchange) {
		e.Upgrade("echo")
		_, _ = io.Copy(e.Conn, e.Rest)
	}})
	response, err := client.Open(Request{Route: "GET /"})
	must(t, err)
	defer response.Close()
	const size = 3 * defaultMaxRequestBytes
	go func() {
		_, _ = response.Conn.Write(make([]byte, size))
		_ = response.Conn.CloseWrite()
	}()
	n, err := io.Copy(io.Discard, response.Stream())
	if n != size || err != nil || response.Header.Get("Upgrade") != "echo" {
		t.Errorf("got %d bytes after %v: %v", n, response.Header, err)
	}
}

func TestDescriptorsComeWithAnAnswer(t *testing.T) {
	read, write, err := os.Pipe()
	must(t, err)
	defer func() { _, _ = read.Close(), write.Close() }()
	fd := int(write.Fd())
	client := start(t, &Server{MaxClients: 4, Handle: func(e *Exchange) { e.PassFiles([]int{fd}, "Kind: pipe") }})
	response, err := client.Open(Request{Route: "POST /", MaxFiles: 1})
	must(t, err)
	defer response.Close()
	defer response.closeFiles()
	if len(response.Files) != 1 || response.Header.Get("Kind") != "pipe" {
		t.Fatalf("got %v with %v", response.Files, response.Header)
	}
	_, err = unix.Write(response.Files[0], []byte("hi\n"))
	must(t, err)
	if line, _ := bufio.NewReader(read).ReadString('\n'); line != "hi\n" {
		t.Errorf("the pipe gave %q", line)
	}
}

package control

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// listen makes a socket whose path is too long for an address.
func listen(t *testing.T) (dir string, listener *net.UnixListener) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), strings.Repeat("d", 120))
	must(t, os.Mkdir(dir, 0o700))
	listener, err := Listen(dir)
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return dir, listener
}

func start(t *testing.T, server *Server) Client {
	t.Helper()
	dir, listener := listen(t)
	go server.Serve(listener)
	return clientOf(dir)
}

func clientOf(dir string) Client { return Client{Dir: dir, Absent: func() error { return nil }} }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func echo(e *Exchange) {
	e.Text(StatusOK, fmt.Sprintf("%s %s %s", e.Route(), e.Query.Get("q"), e.Body))
}

// sendRaw writes bytes to the socket, and gives the answer's status as net/http reads it.
func sendRaw(t *testing.T, client Client, text string) int {
	t.Helper()
	conn, err := client.Dial()
	must(t, err)
	defer func() { _ = conn.Close() }()
	// A refusal may come before the end.
	_, _ = io.WriteString(conn, text)
	_ = conn.CloseWrite()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(t, err)
	_ = response.Body.Close()
	return response.StatusCode
}

func TestTheServerAnswersNetHTTP(t *testing.T) {
	client := start(t, &Server{Handle: echo, MaxClients: 4})
	standard := http.Client{Timeout: 20 * time.Second, Transport: &http.Transport{
		DialContext:           func(context.Context, string, string) (net.Conn, error) { return client.Dial() },
		ExpectContinueTimeout: time.Minute,
	}}
	body := strings.Repeat("0123456789", 50_000)
	for name, adjust := range map[string]func(*http.Request){
		"a length": func(*http.Request) {},
		"chunks":   func(r *http.Request) { r.ContentLength = -1 },
		"a trailer": func(r *http.Request) {
			r.ContentLength, r.Trailer = -1, http.Header{"Sum": {"1"}}
		},
		"Expect": func(r *http.Request) { r.Header.Set("Expect", "100-continue") },
	} {
		t.Run(name, func(t *testing.T) {
			const address = "http://pod/v1/a%20b?q=x%26y"
			request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, address, strings.NewReader(body))
			must(t, err)
			adjust(request)
			response, err := standard.Do(request)
			must(t, err)
			defer func() { _ = response.Body.Close() }()
			got, err := io.ReadAll(response.Body)
			if err != nil || response.Status != "200 OK" || string(got) != "POST /v1/a b x&y "+body {
				t.Errorf("got %s, %.50q, %v", response.Status, got, err)
			}
		})
	}
}

func TestStatusesHaveTheirStandardNames(t *testing.T) {
	for status := range 600 {
		if text := statusText(status); text != "" && text != http.StatusText(status) {
			t.Errorf("status %d is called %q", status, text)
		}
	}
}

func TestABadRequestIsRefused(t *testing.T) {
	client := start(t, &Server{Handle: echo, MaxClients: 4})
	const post = "POST / HTTP/1.1\r\n"
	const chunked = post + "Transfer-Encoding: chunked\r\n\r\n"
	for name, text := range map[string]string{
		"no version":          "GET /\r\n\r\n",
		"a head with no end":  post + "Host: pod\r\n",
		"a long head":         post + strings.Repeat("A: b\r\n", maxHeadBytes/6) + "\r\n",
		"a long body":         post + "Content-Length: 1048576\r\n\r\n" + strings.Repeat("x", 1<<20),
		"many chunks":         chunked + strings.Repeat("1\r\nx\r\n", 1<<18) + "0\r\n\r\n",
		"a short body":        post + "Content-Length: 2\r\n\r\nx",
		"a signed length":     post + "Content-Length: +1\r\n\r\nx",
		"a length and chunks": post + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
		"another encoding":    post + "Transfer-Encoding: gzip\r\n\r\n",
		"an overlong chunk":   chunked + "1\r\nxy\r\n0\r\n\r\n",
		"no last chunk":       chunked + "1\r\nx\r\n",
	} {
		if status := sendRaw(t, client, text); status != StatusBadRequest {
			t.Errorf("%s: status %d", name, status)
		}
	}
}

func TestAStrangerIsRefusedBeforeItsBodyIsRead(t *testing.T) {
	authorize := func(peer *unix.Ucred) error { return fmt.Errorf("not pid %d", peer.Pid) }
	client := start(t, &Server{Handle: echo, Authorize: authorize, MaxClients: 4})
	_, err := client.Call(Request{Route: "GET /"})
	if !HasStatus(err, StatusForbidden) || err.Error() != fmt.Sprint("not pid ", os.Getpid()) {
		t.Errorf("got %v", err)
	}
	if status := sendRaw(t, client, "POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\n"); status != StatusForbidden {
		t.Errorf("status %d", status)
	}
	info, err := os.Stat(filepath.Join(client.Dir, Socket))
	if err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the socket is %v: %v", info, err)
	}
}

func TestLongPollsLeaveRoomAndABusyServerIsAskedAgain(t *testing.T) {
	client := start(t, &Server{MaxClients: 4, Handle: func(e *Exchange) {
		hold := func() {
			e.Begin()
			<-e.Gone()
		}
		switch {
		case e.Path == "/hold":
			hold()
		case !e.LongPoll(hold):
			e.Error(StatusConflict, "no room")
		}
	}})
	open := func(route string) *Response {
		response, err := client.Open(Request{Route: route})
		must(t, err)
		t.Cleanup(response.Close)
		return response
	}
	first := open("GET /poll")
	open("GET /poll")
	open("GET /poll")
	if _, err := client.Open(Request{Route: "GET /poll"}); !HasStatus(err, StatusConflict) {
		t.Fatalf("the fourth poll gave %v", err)
	}
	open("GET /hold")
	if _, err := client.OpenOnce(Request{Route: "GET /hold"}); !HasStatus(err, StatusServiceUnavailable) {
		t.Fatalf("the fifth client got %v", err)
	}
	_, err := client.Open(Request{Route: "GET /hold", Deadline: time.Now().Add(200 * time.Millisecond)})
	if !HasStatus(err, StatusServiceUnavailable) && !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a client with a deadline got %v", err)
	}
	time.AfterFunc(100*time.Millisecond, first.Close)
	open("GET /poll")
}

package balance

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/relay"
)

type loopback struct{}

func (loopback) DialTCP(_ netip.Addr, port int) (*net.TCPConn, error) {
	return net.DialTCP("tcp4", nil, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
}

func (loopback) DialUDP(_ netip.Addr, port int) (*net.UDPConn, error) {
	return net.DialUDP("udp4", nil, &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func portOf(address net.Addr) int {
	_, port, _ := net.SplitHostPort(address.String())
	return must(strconv.Atoi(port))
}

// newBalancer also returns a way to connect to it.
func newBalancer(t *testing.T, network string) (*Balancer, func() net.Conn) {
	kind := map[string]int{"tcp": unix.SOCK_STREAM, "udp": unix.SOCK_DGRAM}[network]
	fd := must(unix.Socket(unix.AF_INET, kind, 0))
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		t.Fatal(err)
	}
	_ = unix.Listen(fd, 128)
	bound, _ := must(unix.Getsockname(fd)).(*unix.SockaddrInet4)
	b := must(New(fd, network == "udp", relay.NewLimits(nil)))
	t.Cleanup(b.Close)
	return b, func() net.Conn {
		conn := must(net.Dial(network, "127.0.0.1:"+strconv.Itoa(bound.Port)))
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		return conn
	}
}

// addServer adds a pod that answers with its name, after the request's body.
func addServer(t *testing.T, b *Balancer, name string) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, name)
	}))
	t.Cleanup(server.Close)
	b.Add(name, loopback{}, portOf(server.Listener.Addr()))
	return server
}

// ask never retries, as net/http's client would.
func ask(conn net.Conn, request string) (string, error) {
	if _, err := io.WriteString(conn, request); err != nil {
		return "", err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(response.Body)
	return string(body), errors.Join(err, response.Body.Close())
}

func TestConnectionsGoToEachPodInTurnButNotToOneThatRefuses(t *testing.T) {
	b, dial := newBalancer(t, "tcp")
	addServer(t, b, "a")
	addServer(t, b, "dead").Close()
	addServer(t, b, "b")
	var order string
	for range 4 {
		conn := dial()
		order += must(ask(conn, get))
		_ = conn.Close()
	}
	if order != "baba" {
		t.Errorf("the order was %s", order)
	}
}

func TestARollingUpdateLosesNoRequest(t *testing.T) {
	b, dial := newBalancer(t, "tcp")
	old := addServer(t, b, "0")
	var clients sync.WaitGroup
	var over atomic.Bool
	answered := make(chan string)
	for i := range 8 {
		clients.Go(func() {
			conn := dial()
			defer func() { _ = conn.Close() }()
			for !over.Load() {
				if keepAlive := i%2 == 0; !keepAlive {
					_ = conn.Close()
					conn = dial()
				}
				name, err := ask(conn, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nhi")
				if err != nil {
					t.Error(err)
					return
				}
				select {
				case answered <- name:
				default:
				}
			}
		})
	}
	for i := 1; i <= 50 && !t.Failed(); i++ {
		next := addServer(t, b, strconv.Itoa(i))
		<-b.Remove(strconv.Itoa(i-1), time.Hour)
		old.CloseClientConnections()
		old.Close()
		for old = next; <-answered != strconv.Itoa(i); {
		}
	}
	over.Store(true)
	clients.Wait()
}

func TestAPodIsDrainedOnceItsRequestIsAnswered(t *testing.T) {
	b, dial := newBalancer(t, "tcp")
	addServer(t, b, "old")
	conn := dial()
	defer func() { _ = conn.Close() }()
	// The interim answer shows that the request has arrived.
	must(ask(conn, "PUT / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n"))
	// A pod that fails its probe for a time, and is then stopped, is removed more than once.
	b.Remove("old", time.Hour)
	b.Add("old", loopback{}, 1)
	b.Remove("old", time.Hour)
	drained := b.Remove("old", time.Hour)
	select {
	case <-drained:
		t.Fatal("drained with a request in flight")
	case <-time.After(opaqueTimeout + 100*time.Millisecond):
	}
	if name := must(ask(conn, "x")); name != "old" {
		t.Errorf("%s answered", name)
	}
	<-drained
	// The connection outlasts a moment with no pod at all.
	addServer(t, b, "new")
	if name := must(ask(conn, get)); name != "new" {
		t.Errorf("%s answered", name)
	}
}

func TestAnotherProtocolKeepsItsPodAndItsHalfClose(t *testing.T) {
	t.Parallel()
	b, dial := newBalancer(t, "tcp")
	listener := must(net.Listen("tcp4", "127.0.0.1:0"))
	defer func() { _ = listener.Close() }()
	go func() {
		conn := must(listener.Accept())
		_, _ = io.WriteString(conn, "+")
		_, _ = fmt.Fprint(conn, must(io.Copy(io.Discard, conn)))
		_ = conn.Close()
	}()
	b.Add("counter", loopback{}, portOf(listener.Addr()))
	conn, _ := dial().(*net.TCPConn)
	must(conn.Read(make([]byte, 1)))
	<-b.Remove("counter", time.Hour)
	must(io.WriteString(conn, strings.Repeat("x", 1<<20)))
	_ = conn.CloseWrite()
	if count := string(must(io.ReadAll(conn))); count != "1048576" {
		t.Errorf("the pod counted %q", count)
	}
}

func TestAnAnswerIsNotOvertakenByTheResetThatFollowsIt(t *testing.T) {
	b, dial := newBalancer(t, "tcp")
	listener := must(net.Listen("tcp4", "127.0.0.1:0"))
	defer func() { _ = listener.Close() }()
	const refusal = "HTTP/1.1 413 x\r\n\r\n"
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.CopyN(io.Discard, conn, 100<<10)
			_, _ = io.WriteString(conn, refusal)
			_ = conn.Close()
		}
	}()
	b.Add("a", loopback{}, portOf(listener.Addr()))
	body := make([]byte, 4<<20)
	for _, head := range []string{"PUT / HTTP/1.1\r\nContent-Length: 99999999\r\n\r\n", "another protocol"} {
		for range 100 {
			conn := dial()
			go func() { _, _ = (&net.Buffers{[]byte(head), body}).WriteTo(conn) }()
			got, _ := io.ReadAll(conn)
			_ = conn.Close()
			if string(got) != refusal {
				t.Fatalf("%q got %q", head, got)
			}
		}
	}
}

func TestAConnectionThatNoPodTakesIsReset(t *testing.T) {
	t.Parallel()
	_, dial := newBalancer(t, "tcp")
	if _, err := dial().Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the client got %v", err)
	}
}

func TestAFlowStaysWithItsPodUntilThatLeaves(t *testing.T) {
	t.Parallel()
	b, dial := newBalancer(t, "udp")
	for _, name := range []string{"a", "b"} {
		server := must(net.ListenPacket("udp4", "127.0.0.1:0"))
		defer func() { _ = server.Close() }()
		go func() {
			for {
				_, client, err := server.ReadFrom(make([]byte, 1))
				if err != nil {
					return
				}
				_, _ = server.WriteTo([]byte(name), client)
			}
		}()
		b.Add(name, loopback{}, portOf(server.LocalAddr()))
	}
	var order string
	one, two := dial(), dial()
	send := func(conns ...net.Conn) {
		for _, conn := range conns {
			answer := make([]byte, must(conn.Write([]byte("?"))))
			order += string(answer[:must(conn.Read(answer))])
		}
	}
	send(one, two, one, two)
	drained := b.Remove("b", time.Hour)
	send(one, two)
	<-drained
	if order != "babaaa" {
		t.Errorf("the order was %s", order)
	}
}

package netprobe_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/stage1/internal/fullprobe"
	"podinit/stage1/internal/netprobe"
)

// prober is as in the full program.
var prober = netprobe.Prober{TLS: fullprobe.ExchangeTLS}

func checkGRPC(ctx context.Context, action *manifest.GRPCAction) error {
	return fullprobe.GRPC(ctx, prober, action)
}

func portOf(listener net.Listener) manifest.PortRef {
	return manifest.PortRef(strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
}

func listen(t *testing.T, address string) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func serveHTTP(t *testing.T, handler http.HandlerFunc) manifest.PortRef {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return portOf(server.Listener)
}

// serveRaw runs talk on each connection, and then closes it.
func serveRaw(t *testing.T, talk func(net.Conn)) manifest.PortRef {
	t.Helper()
	listener := listen(t, "127.0.0.1:0")
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				talk(conn)
				_ = conn.Close()
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	return portOf(listener)
}

// sayThenWait writes text and stays silent until the client hangs up.
func sayThenWait(text string) func(net.Conn) {
	return func(conn net.Conn) {
		_, _ = io.WriteString(conn, text)
		_, _ = io.Copy(io.Discard, conn)
	}
}

// reserve binds a port without listening, so that it refuses and nobody else can take it.
func reserve(t *testing.T, domain int, address unix.Sockaddr) (unix.Sockaddr, error) {
	t.Helper()
	fd, err := unix.Socket(domain, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = unix.Close(fd) })
	if err := unix.Bind(fd, address); err != nil {
		return nil, err
	}
	return unix.Getsockname(fd)
}

func reserveIPv4(t *testing.T) int {
	t.Helper()
	bound, err := reserve(t, unix.AF_INET, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	if err != nil {
		t.Fatal(err)
	}
	return bound.(*unix.SockaddrInet4).Port
}

func refusingPort(t *testing.T) manifest.PortRef {
	t.Helper()
	for {
		port := reserveIPv4(t)
		// Any other error means that there is no IPv6 to hold the port on.
		if _, err := reserve(t, unix.AF_INET6, &unix.SockaddrInet6{Port: port, Addr: [16]byte{15: 1}}); !errors.Is(err,
			unix.EADDRINUSE) {
			return manifest.PortRef(strconv.Itoa(port))
		}
	}
}

// listenIPv6Only listens on a port of ::1 that 127.0.0.1 refuses.
func listenIPv6Only(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "[::1]:"+strconv.Itoa(reserveIPv4(t)))
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("this machine has no IPv6 loopback: %v", err)
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// generous is for checks that should end by themselves.
func generous(t *testing.T) context.Context { return within(t, 30*time.Second) }

// brief is for checks that only their time-out can end.
func brief(t *testing.T) context.Context { return within(t, 30*time.Millisecond) }

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

// expect takes an empty message to mean a pass.
func expect(t *testing.T, err error, message string) {
	t.Helper()
	if (err == nil) != (message == "") || (err != nil && err.Error() != message) {
		t.Errorf("got error %v, want %q", err, message)
	}
}

package netprobe_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/stage1/internal/netprobe"
)

type check func(context.Context, manifest.PortRef) error

func checks() map[string]check {
	return map[string]check{
		"tcp": func(ctx context.Context, port manifest.PortRef) error {
			return prober.TCP(ctx, &manifest.TCPSocketAction{Port: port})
		},
		"http": func(ctx context.Context, port manifest.PortRef) error {
			return prober.HTTP(ctx, &manifest.HTTPGetAction{Port: port})
		},
		"https": func(ctx context.Context, port manifest.PortRef) error {
			return prober.HTTP(ctx, &manifest.HTTPGetAction{Port: port, Scheme: "HTTPS"})
		},
		"hook": func(ctx context.Context, port manifest.PortRef) error {
			return prober.HTTPHook(ctx, &manifest.HTTPGetAction{Port: port})
		},
		"grpc": func(ctx context.Context, port manifest.PortRef) error {
			return checkGRPC(ctx, &manifest.GRPCAction{Port: port})
		},
	}
}

func TestTCPReachesEachLoopbackHost(t *testing.T) {
	for host, address := range map[string]string{
		"": "127.0.0.1:0", "localhost": "127.0.0.1:0", "127.0.0.1": "127.0.0.1:0",
		"127.0.0.2": "127.0.0.2:0", "::ffff:127.0.0.1": "127.0.0.1:0",
	} {
		expect(t, prober.TCP(generous(t), &manifest.TCPSocketAction{Host: host, Port: portOf(listen(t, address))}), "")
	}
}

func TestOnlyAnUnspecificHostFallsBackToIPv6(t *testing.T) {
	listener := listenIPv6Only(t)
	go func() { _ = http.Serve(listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})) }()
	port := portOf(listener)
	for host, want := range map[string]string{
		"": "", "localhost": "", "::1": "", "127.0.0.1": "connection refused on port " + string(port),
	} {
		expect(t, prober.TCP(generous(t), &manifest.TCPSocketAction{Host: host, Port: port}), want)
		expect(t, prober.HTTP(generous(t), &manifest.HTTPGetAction{Host: host, Port: port}), want)
	}
}

func TestHostsOutsideThePodHaveNoAddress(t *testing.T) {
	for _, host := range []string{
		"192.0.2.1", "2001:db8::1", "0.0.0.0", "::", "app.invalid", "localhost.invalid", "127.1",
	} {
		_, err := netprobe.LoopbackAddresses(host)
		expect(t, err, fmt.Sprintf("host %q is outside the pod", host))
	}
}

func TestPortMustBeANumber(t *testing.T) {
	for _, port := range []manifest.PortRef{"", "0", "web", "65536"} {
		expect(t, prober.TCP(generous(t), &manifest.TCPSocketAction{Port: port}),
			fmt.Sprintf("%q is not a port number", port))
	}
	expect(t, checkGRPC(generous(t), &manifest.GRPCAction{Port: "0"}), `"0" is not a port number`)
}

func TestRefusalNamesThePort(t *testing.T) {
	port := refusingPort(t)
	for name, check := range checks() {
		t.Run(name, func(t *testing.T) {
			err := check(generous(t), port)
			expect(t, err, "connection refused on port "+string(port))
			if !errors.Is(err, syscall.ECONNREFUSED) {
				t.Errorf("%v does not match ECONNREFUSED", err)
			}
		})
	}
}

// stalledPort has a full accept queue, so the kernel drops further handshakes.
func stalledPort(t *testing.T) manifest.PortRef {
	t.Helper()
	listener := listen(t, "127.0.0.1:0")
	raw, err := listener.(*net.TCPListener).SyscallConn()
	if err != nil {
		t.Fatal(err)
	}
	if controlErr := raw.Control(func(fd uintptr) { err = unix.Listen(int(fd), 0) }); controlErr != nil || err != nil {
		t.Fatal(controlErr, err)
	}
	filler, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = filler.Close() })
	return portOf(listener)
}

func TestTimeOut(t *testing.T) {
	stalled, silent := stalledPort(t), serveRaw(t, sayThenWait(""))
	for name, check := range checks() {
		t.Run(name, func(t *testing.T) {
			expect(t, check(brief(t), stalled), "timed out")
			if name != "tcp" {
				expect(t, check(brief(t), silent), "timed out")
			}
		})
	}
}

func TestCancellationEndsAWaitForTheAnswer(t *testing.T) {
	for name, check := range checks() {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if name == "tcp" {
				cancel()
			}
			err := check(ctx, serveRaw(t, func(conn net.Conn) {
				_, _ = conn.Read(make([]byte, 1))
				cancel()
				_, _ = io.Copy(io.Discard, conn)
			}))
			expect(t, err, "cancelled")
			if !errors.Is(err, context.Canceled) {
				t.Errorf("%v does not match context.Canceled", err)
			}
		})
	}
}

func TestNothingLeaks(t *testing.T) {
	// A finalizer would close a forgotten connection and hide the leak.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	healthy, _ := serveHealth(t, listen(t, "127.0.0.1:0"))
	secure := serveTLS(t, true, func(http.ResponseWriter, *http.Request) {})
	plain := serveRaw(t, sayThenWait("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"))
	ports := []manifest.PortRef{
		healthy, secure, plain, refusingPort(t), stalledPort(t),
		serveRaw(t, sayThenWait("")),
		serveRaw(t, sayThenWait("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf")),
		serveRaw(t, sayThenWait("HTTP/1.1 302 Found\r\nLocation: /\r\nContent-Length: 0\r\n\r\n")),
	}
	usage := func() (goroutines, descriptors int) {
		open, err := os.ReadDir("/proc/self/fd")
		if err != nil {
			t.Fatal(err)
		}
		return runtime.NumGoroutine(), len(open)
	}
	goroutinesBefore, descriptorsBefore := usage()
	for _, port := range ports {
		for _, check := range checks() {
			_ = check(brief(t), port)
		}
	}
	// No time-out cleans up after these.
	expect(t, checks()["grpc"](t.Context(), healthy), "")
	expect(t, checks()["https"](t.Context(), secure), "")
	expect(t, checks()["http"](t.Context(), plain), "")
	expect(t, checks()["tcp"](t.Context(), plain), "")
	// The servers' ends of the connections close a moment after ours.
	for wait := generous(t); ; time.Sleep(5 * time.Millisecond) {
		goroutines, descriptors := usage()
		if goroutines <= goroutinesBefore && descriptors <= descriptorsBefore {
			return
		}
		if wait.Err() != nil {
			t.Fatalf("goroutines went from %d to %d, descriptors from %d to %d", goroutinesBefore, goroutines,
				descriptorsBefore, descriptors)
		}
	}
}

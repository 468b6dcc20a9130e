package pods

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"runtime"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/control"
	"podinit/internal/podtest"
)

// listenAsPod returns a live pod, and the control socket on which the test stands in for its PID 1.
func listenAsPod(t *testing.T) (*Pod, *net.UnixListener) {
	t.Helper()
	root, err := os.MkdirTemp("", "dial")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	pod := &Pod{Name: "web", Live: true, root: root}
	if err := os.MkdirAll(pod.File(""), 0o700); err != nil {
		t.Fatal(err)
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: pod.File(control.Socket)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return pod, listener
}

// answerAsOutdated answers as the PID 1 of the first release does: with an ordinary socket, whatever it is for.
func answerAsOutdated(listener *net.UnixListener) {
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			return
		}
		request, err := http.ReadRequest(bufio.NewReader(conn))
		if err == nil && request.URL.Path == "/v1/status" {
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n"+`{"status": {"podIPs": [{"ip": "127.0.0.1"}]}}`)
		} else if err == nil {
			family, kind, _ := api.SocketKind(request.URL.Query().Get("kind")).Numbers()
			fd, _ := unix.Socket(family, kind|unix.SOCK_NONBLOCK, 0)
			_, _, _ = conn.WriteMsgUnix([]byte("HTTP/1.1 204 No Content\r\n\r\n"), unix.UnixRights(fd), nil)
			_ = unix.Close(fd)
		}
		_ = conn.Close()
	}
}

func TestAnOutdatedPodSeesItsClientsAddressToo(t *testing.T) {
	if os.Geteuid() != 0 {
		podtest.Missing(t, "root")
	}
	pod, listener := listenAsPod(t)
	var app net.Listener
	started := make(chan error)
	go func() {
		// The thread ends with this goroutine, and the pod's network with it.
		runtime.LockOSThread()
		err := unix.Unshare(unix.CLONE_NEWNET)
		if err == nil {
			err = netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}})
		}
		if err == nil {
			app, err = net.Listen("tcp4", "127.0.0.1:80")
		}
		started <- err
		answerAsOutdated(listener)
	}()
	if err := <-started; err != nil {
		t.Fatal(err)
	}
	defer func() { _ = app.Close() }()
	dialer := NewDialer(pod)
	defer dialer.Close()
	for _, client := range []string{"127.0.0.1", "192.0.2.1"} {
		conn, err := dialer.DialTCP(netip.MustParseAddr(client), 80)
		if err != nil {
			t.Fatal(err)
		}
		accepted, err := app.Accept()
		if err != nil {
			t.Fatal(err)
		}
		if seen, _, _ := net.SplitHostPort(accepted.RemoteAddr().String()); seen != client {
			t.Errorf("the app took %s for %s", client, seen)
		}
		_ = accepted.Close()
		_ = conn.Close()
	}
}

func TestAfterASilenceAPodIsNotAskedAgainAtOnce(t *testing.T) {
	pod, _ := listenAsPod(t)
	dialer := NewDialer(pod)
	_, first := dialer.DialTCP(netip.IPv6Loopback(), 80)
	if !errors.Is(first, errSocketsUnanswered) {
		t.Fatalf("the dial gave %v", first)
	}
	// Each silence has an error of its own.
	if _, _, second := dialer.request(url.Values{}); !errors.Is(second, first) {
		t.Errorf("the next request gave %v", second)
	}
}

package relay

import (
	"errors"
	"net"
	"os"
	"testing"
	"time"
)

func TestAClientPastTheLimitWaitsForAPlace(t *testing.T) {
	host, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = host.Close() }()
	limits := LimitTo(2)
	go limits.Listen(host).Serve(func(client *net.TCPConn) {
		_, _ = client.Write([]byte{1})
		_, _ = client.Read(make([]byte, 1))
	})
	var clients [3]net.Conn
	for i := range clients {
		if clients[i], err = net.Dial("tcp", host.Addr().String()); err != nil {
			t.Fatal(err)
		}
		defer func() { _ = clients[i].Close() }()
	}
	greeting := func(client net.Conn, timeout time.Duration) error {
		_ = client.SetReadDeadline(time.Now().Add(timeout))
		_, err := client.Read(make([]byte, 1))
		return err
	}
	if err := errors.Join(greeting(clients[0], time.Minute), greeting(clients[1], time.Minute)); err != nil {
		t.Fatal(err)
	}
	if err := greeting(clients[2], 100*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the third did not wait: %v", err)
	}
	if err := errors.Join(clients[0].Close(), greeting(clients[2], time.Minute)); err != nil {
		t.Fatal(err)
	}
}

func listen(t *testing.T) *net.TCPListener {
	t.Helper()
	host, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = host.Close() })
	return host
}

func dial(t *testing.T, host net.Listener) *net.TCPConn {
	t.Helper()
	address, _ := host.Addr().(*net.TCPAddr)
	conn, err := net.DialTCP("tcp", nil, address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestCloseWakesAnAcceptThatWaitsForRoom(t *testing.T) {
	warnings := make(chan error, 1)
	limits := &Limits{available: 2, warn: func(err error) { warnings <- err }}
	listener := limits.Listen(listen(t))
	dial(t, listener)
	if _, err := listener.Accept(); err != nil {
		t.Fatal(err)
	}
	dial(t, listener)
	result := make(chan error)
	go func() {
		_, err := listener.Accept()
		result <- err
	}()
	<-warnings
	_ = listener.Close()
	select {
	case err := <-result:
		if !errors.Is(err, net.ErrClosed) {
			t.Errorf("Accept returned %v", err)
		}
	case <-time.After(time.Minute):
		t.Error("Accept still waits")
	}
}

func TestTheLimitIsReportedOnceAMinute(t *testing.T) {
	warnings := 0
	limits := &Limits{available: 4, warn: func(error) { warnings++ }}
	limits.Reserve(2)
	if limits.take(2, false) != nil {
		t.Fatal("there was no room for the first")
	}
	var retry <-chan struct{}
	for range 100 {
		retry = limits.take(2, false)
	}
	limits.warnedAt = limits.warnedAt.Add(-warningInterval)
	limits.take(2, false)
	if retry == nil || warnings != 2 {
		t.Fatalf("there were %d warnings", warnings)
	}
	limits.Reserve(0)
	<-retry
	if limits.take(2, false) != nil {
		t.Error("a smaller reserve made no room")
	}
}

func TestTheLimitFollowsTheDescriptors(t *testing.T) {
	for nofile, least := range map[int]int{64: 1, 1024: 340, 4096: 1800, 21000: 10_000, 524288: 250_000} {
		limits := limitsWithin(nofile, nil)
		connections := limits.capacity() / relayedDescriptors
		if kept := nofile - limits.capacity(); connections < least || kept < 62 {
			t.Errorf("%d descriptors hold %d connections, and %d are kept", nofile, connections, kept)
		}
	}
}

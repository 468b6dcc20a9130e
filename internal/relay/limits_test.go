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
	greeting := func(client net.Conn, patience time.Duration) error {
		_ = client.SetReadDeadline(time.Now().Add(patience))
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

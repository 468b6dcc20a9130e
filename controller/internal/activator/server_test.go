package activator

import (
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/relay"
)

func TestAServerAtItsLimitClosesWithoutWaitingForClients(t *testing.T) {
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	file := must(listener.File())
	full := make(chan error, 1)
	limits := relay.NewLimits(func(err error) { full <- err })
	limits.Reserve(1 << 30)
	server := must(NewServer(must(unix.Dup(int(file.Fd()))), limits))
	_ = file.Close()
	_ = listener.Close()
	server.Serve(NewDispatcher(nil, func() {}), nil)
	for range 2 {
		client := must(net.Dial("tcp", server.Address().String()))
		defer func() { _ = client.Close() }()
	}
	<-full
	select {
	case <-server.Close():
	case <-time.After(headerTimeout / 2):
		t.Error("Close waits for a client to leave")
	}
}

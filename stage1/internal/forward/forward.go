// Package forward relays a socket of the host's network to a port on the
// loopback interface of the pod's.
package forward

import (
	"errors"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Forwarder bounds what all of a pod's ports hold together.
type Forwarder struct {
	connections, flows chan struct{}
}

const (
	maxConnections, maxFlows = 4096, 1024
	// A connection holds two sockets, and two pipes while it splices.
	descriptorsEach = 6
)

// New keeps half of this process's descriptors for supervision.
func New() *Forwarder {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	each := max(1, min(limit.Cur, 1<<20)/2/(descriptorsEach+1))
	return &Forwarder{make(chan struct{}, min(each, maxConnections)), make(chan struct{}, min(each, maxFlows))}
}

// Start takes over a bound socket, and relays it for as long as this process lives.
func (f *Forwarder) Start(fd int, udp bool, port int) error {
	file := os.NewFile(uintptr(fd), "port")
	defer func() { _ = file.Close() }()
	if udp {
		conn, err := net.FilePacketConn(file)
		if host, ok := conn.(*net.UDPConn); ok {
			go f.relayDatagrams(host, port)
		}
		return err
	}
	listener, err := net.FileListener(file)
	if host, ok := listener.(*net.TCPListener); ok {
		go f.accept(host, port)
	}
	return err
}

func (f *Forwarder) accept(host *net.TCPListener, port int) {
	for {
		client, err := host.AcceptTCP()
		if err != nil {
			// Descriptors have run out. Trying again at once would spin.
			time.Sleep(time.Second)
			continue
		}
		// Past the limit, clients wait in the kernel's queue.
		f.connections <- struct{}{}
		go func() {
			relayStream(client, port)
			<-f.connections
		}()
	}
}

func relayStream(client *net.TCPConn, port int) {
	defer func() { _ = client.Close() }()
	app, err := net.DialTCP("tcp4", nil, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	if errors.Is(err, unix.ECONNREFUSED) {
		app, err = net.DialTCP("tcp6", nil, &net.TCPAddr{IP: net.IPv6loopback, Port: port})
	}
	if err != nil {
		// A reset is the nearest thing to the refusal that the client should have had.
		_ = client.SetLinger(0)
		return
	}
	defer func() { _ = app.Close() }()
	sent := make(chan struct{})
	go func() {
		pour(app, client)
		close(sent)
	}()
	pour(client, app)
	<-sent
}

// pour passes on an orderly end as one, and a broken one as a reset.
func pour(to, from *net.TCPConn) {
	if _, err := io.Copy(to, from); err == nil {
		_ = to.CloseWrite()
		return
	}
	_ = to.SetLinger(0)
	_, _ = to.Close(), from.Close()
}

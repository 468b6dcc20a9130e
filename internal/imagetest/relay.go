package imagetest

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// A Relay stands before a server as a NAT or a load balancer does, and can lose its connections.
type Relay struct {
	Host string
	// accepted numbers the connections from 1, and those up to lost carry nothing more.
	accepted, lost atomic.Int32
}

// NewRelay starts a relay to a server, on loopback.
func NewRelay(t testing.TB, server *Server) *Relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	r := &Relay{Host: listener.Addr().String()}
	var running sync.WaitGroup
	var open []net.Conn
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			upstream, err := net.Dial("tcp", server.Host)
			must(err)
			open = append(open, client, upstream)
			number := r.accepted.Add(1)
			go func() { _, _ = io.Copy(lossy{client, r, number}, upstream) }()
			go func() { _, _ = io.Copy(lossy{upstream, r, number}, client) }()
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
		for _, connection := range open {
			_ = connection.Close()
		}
	})
	return r
}

// Lose silences the connections that are open now, and tells neither end. New ones work.
func (r *Relay) Lose() { r.lost.Store(r.accepted.Load()) }

// Connections says how many have been made.
func (r *Relay) Connections() int { return int(r.accepted.Load()) }

type lossy struct {
	to     io.Writer
	relay  *Relay
	number int32
}

func (l lossy) Write(p []byte) (int, error) {
	if l.number <= l.relay.lost.Load() {
		return len(p), nil
	}
	return l.to.Write(p)
}

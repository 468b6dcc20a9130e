package relay

import (
	"net"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A process that is being replaced shares its listening sockets with its successor, and can give that the clients
// which are between two requests. Both know a listening socket by its inode.

// handover is the part of a process's Limits that serves this.
type handover struct {
	pass atomic.Pointer[PassFunc]
	// serving has each *Listener that is in Serve, by its inode.
	serving sync.Map
}

// A PassFunc gives the successor a copy of a client's descriptor, and the inode of the socket that accepted it.
type PassFunc func(listener uint64, client int) error

// Retire says that a successor is taking over the listeners.
func (l *Limits) Retire(pass PassFunc) { l.handover.pass.Store(&pass) }

// IsRetired reports whether a successor is taking over.
func (l *Listener) IsRetired() bool { return l.limits.handover.pass.Load() != nil }

// HandOver gives a client to the successor, and closes it here. It reports whether it did.
func (l *Listener) HandOver(client *net.TCPConn) (done bool) {
	pass := l.limits.handover.pass.Load()
	raw, err := client.SyscallConn()
	if pass == nil || err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) { done = (*pass)(l.inode, int(fd)) == nil })
	if done {
		_ = client.Close()
	}
	return done
}

// Adopt takes over the descriptor of a client that a predecessor has handed over, and serves it as if the listener
// had accepted it. If that socket is no longer served, the client is closed.
func (l *Limits) Adopt(listener uint64, fd int) {
	client, err := TCPConn(fd)
	if err != nil {
		return
	}
	found, _ := l.handover.serving.Load(listener)
	to, isServed := found.(*Listener)
	if !isServed {
		_ = client.Close()
		return
	}
	// It is open already, so it is counted even past the limit.
	l.mu.Lock()
	l.used += relayedDescriptors
	l.mu.Unlock()
	go to.relayAndClose(client)
}

func inodeOf(host *net.TCPListener) uint64 {
	var stat unix.Stat_t
	if raw, err := host.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Fstat(int(fd), &stat) })
	}
	return stat.Ino
}

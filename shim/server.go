// Package shim is the server of containerd-shim-podinit-v2. There is one for each Kubernetes Pod, and for each
// container that belongs to none. It answers containerd's Task API, and is the parent of the Pod's containers.
//
// A task is what containerd sees of a container. Most have one process, as under runc's shim. That of a
// container which the Pod's podinit/spec names outlives its processes, and ends when the policy says so.
package shim

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"github.com/containerd/ttrpc"
	"golang.org/x/sys/unix"

	"podinit/internal/report"
	"podinit/internal/trim"
	"podinit/oci/managed"
	"podinit/oci/runc"
	"podinit/shim/boot"
	"podinit/stage1"
)

const (
	// abandonedAfter is how long a server with no task waits for containerd, which may have died just after `start`.
	abandonedAfter = time.Minute
)

// Server implements boot.Server.
type Server struct {
	// Extras makes the probes that need heavy libraries.
	Extras *stage1.Extras
}

// A service holds one Pod's tasks.
type service struct {
	call   boot.Call
	extras *stage1.Extras
	log    *report.Reporter
	host   *managed.Host
	events *publisher
	// quiet returns unused memory to the system.
	quiet *trim.Trimmer
	// done is closed when the server is to exit.
	done chan struct{}

	mu sync.Mutex
	// tasks has nil for an id whose Create is under way.
	tasks map[string]*task
	// sandbox is nil for a container on its own, and supervisor for a Pod without podinit/spec.
	sandbox    *task
	supervisor *supervisor
	clients    int
	closing    bool
}

// Serve answers on the listener until it has no task left.
func (s Server) Serve(call boot.Call, listenerFile *os.File) error {
	listener, err := net.FileListener(listenerFile)
	if err = errors.Join(err, listenerFile.Close()); err != nil {
		return err
	}
	level := report.Warning
	if call.Debug {
		level = report.Debug
	}
	log := report.New(logWriter{}, report.Options{Level: level})
	runc.Bundles{}.ForwardLog(log)
	prepareProcess()
	svc := &service{
		call:   call,
		extras: s.Extras,
		log:    log,
		host:   &managed.Host{Library: runc.Bundles{}, Reporter: log},
		events: newPublisher(call, log),
		quiet:  trim.New(),
		done:   make(chan struct{}),
		tasks:  map[string]*task{},
	}
	if err := svc.host.Prepare(); err != nil {
		return err
	}
	return svc.serve(listener)
}

func (s *service) serve(listener net.Listener) error {
	server, err := ttrpc.NewServer(ttrpc.WithServerHandshaker(s))
	if err != nil {
		return err
	}
	// The two versions have the same methods and messages.
	for _, name := range []string{"containerd.task.v2.Task", "containerd.task.v3.Task"} {
		server.RegisterService(name, &ttrpc.ServiceDesc{Methods: s.methods()})
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(context.Background(), listener) }()
	s.countClients(0)
	select {
	case err := <-failed:
		return err
	case <-s.done:
	}
	// The answer to Shutdown is still on its way.
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	s.events.flush(ctx)
	s.awaitHangUp(ctx)
	return nil
}

// awaitHangUp gives containerd a moment to close its connections, which it does after Shutdown.
func (s *service) awaitHangUp(ctx context.Context) {
	for delay := time.Millisecond; ctx.Err() == nil; delay *= 2 {
		s.mu.Lock()
		clients := s.clients
		s.mu.Unlock()
		if clients == 0 {
			return
		}
		time.Sleep(delay)
	}
}

// closeIfIdle ends the server unless it has a task. One whose bundle has gone does not count:
// containerd has given that up, and has cleared it with `delete`.
func (s *service) closeIfIdle() {
	s.mu.Lock()
	idle := !s.closing
	for _, t := range s.tasks {
		idle = idle && t != nil && errors.Is(unix.Access(t.bundle, unix.F_OK), unix.ENOENT)
	}
	s.closing = s.closing || idle
	s.mu.Unlock()
	if !idle {
		return
	}
	// A later `start` for the same id must get a new server.
	_ = os.Remove(s.call.Socket)
	s.closeSupervisor()
	close(s.done)
}

// countClients keeps track of containerd's connections. The server outlives them, unless it has nothing to do.
func (s *service) countClients(delta int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients += delta
	if s.clients > 0 {
		return
	}
	time.AfterFunc(abandonedAfter, func() {
		s.mu.Lock()
		abandoned := s.clients == 0
		s.mu.Unlock()
		if abandoned {
			s.closeIfIdle()
		}
	})
}

// Handshake implements ttrpc.Handshaker. It admits only the server's own user, and counts the connection.
func (s *service) Handshake(ctx context.Context, conn net.Conn) (net.Conn, any, error) {
	conn, peer, err := ttrpc.UnixSocketRequireSameUser().Handshake(ctx, conn)
	if err != nil {
		return nil, nil, err
	}
	s.countClients(+1)
	return &client{Conn: conn, closed: sync.OnceFunc(func() { s.countClients(-1) })}, peer, nil
}

// A client is a connection that tells of its end.
type client struct {
	net.Conn
	closed func()
}

func (c *client) Close() error {
	c.closed()
	return c.Conn.Close()
}

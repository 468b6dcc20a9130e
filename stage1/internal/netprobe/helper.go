package netprobe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"podinit/internal/full"
	"podinit/reaper"
)

// The core has no TLS, yet a plain HTTP probe may be redirected to https. It then starts the
// full program as a helper for that one request. The helper reads the Request as JSON from
// stdin, finds the connection as descriptor 3, and writes a helperReply to stdout.
const (
	helperVariable = "_PODINIT_PROBE"
	helperConnFD   = 3
	// maxHelperReply holds a Location and a body, whichever way JSON escapes them.
	maxHelperReply = 6 * (MaxHeader + MaxBody)
)

// ErrNoHelper marks a check that podinit could not make, which says nothing about the app.
var ErrNoHelper = errors.New("cannot follow a redirect to https")

// A helperReply is an Exchange's results, with each error as Explain's line.
type helperReply struct {
	Response     *Response
	Err, BodyErr string
}

// InHelper returns an Exchange over TLS that runs in a short-lived child.
func InHelper(children *reaper.Reaper) Exchange {
	return func(ctx context.Context, conn net.Conn, request *Request) (*Response, error) {
		reply, err := askHelper(ctx, children, conn, request)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrNoHelper, err)
		}
		if reply.Response == nil {
			return nil, errors.New(reply.Err)
		}
		if reply.BodyErr != "" {
			reply.Response.BodyErr = errors.New(reply.BodyErr)
		}
		return reply.Response, nil
	}
}

func askHelper(ctx context.Context, children *reaper.Reaper, conn net.Conn, request *Request) (*helperReply, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	channel := os.NewFile(uintptr(ends[0]), "probe helper")
	defer func() { _ = channel.Close() }()
	helper, err := startHelper(children, uintptr(ends[1]), conn)
	_ = unix.Close(ends[1])
	if err != nil {
		return nil, err
	}
	kill := func() { helper.Signal(int(unix.SIGKILL)) }
	stopWatching := context.AfterFunc(ctx, kill)
	defer stopWatching()
	defer kill()

	text, _ := json.Marshal(request)
	if _, err := channel.Write(text); err != nil {
		return nil, err
	}
	text, _ = io.ReadAll(io.LimitReader(channel, maxHelperReply))
	var reply helperReply
	if json.Unmarshal(text, &reply) != nil {
		return nil, errors.New("podinit's helper gave no answer")
	}
	return &reply, nil
}

func startHelper(children *reaper.Reaper, channel uintptr, conn net.Conn) (helper *reaper.Process, err error) {
	env, err := full.Environ("TLS", []string{helperVariable + "=1", "GOMAXPROCS=1"})
	if err != nil {
		return nil, err
	}
	tcp, _ := conn.(*net.TCPConn)
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil, err
	}
	closedErr := raw.Control(func(fd uintptr) {
		helper, err = children.Spawn(func() (int, error) {
			return syscall.ForkExec("/proc/self/exe", []string{"podinit", "probe"}, &syscall.ProcAttr{
				Env:   env,
				Files: []uintptr{channel, channel, channel, helperConnFD: fd},
				// A terminal's signals are not meant for it.
				Sys: &syscall.SysProcAttr{Setsid: true},
			})
		})
	})
	return helper, errors.Join(err, closedErr)
}

// IsHelper reports whether InHelper started this process.
func IsHelper() bool { return os.Getenv(helperVariable) != "" }

// RunHelper is the helper's side of InHelper. PID 1 kills the helper at the check's timeout.
func RunHelper(exchange Exchange) error {
	var request Request
	if err := json.NewDecoder(os.Stdin).Decode(&request); err != nil {
		return err
	}
	conn, err := net.FileConn(os.NewFile(helperConnFD, "connection"))
	if err != nil {
		return err
	}
	ctx := context.Background()
	go func() {
		// Without isolation, nothing else would end a helper whose podinit has been killed.
		_, _ = io.Copy(io.Discard, os.Stdin)
		_ = conn.Close()
	}()
	response, err := exchange(ctx, conn, &request)
	reply := helperReply{Response: response}
	if err != nil {
		reply.Err = Explain(ctx, err).Error()
	} else if response.BodyErr != nil {
		reply.BodyErr = Explain(ctx, response.BodyErr).Error()
	}
	return json.NewEncoder(os.Stdout).Encode(reply)
}

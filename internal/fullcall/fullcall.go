// Package fullcall has a child that is the full program do one job for this process.
//
// It serves the jobs that need a heavy library but turn up in the middle of a command, when it
// is too late to hand over. The full program makes its calls in the same way, so each job has one path.
// The request and the reply are one JSON value each, on a socket that is the child's descriptor 3.
package fullcall

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"podinit/internal/full"
)

const (
	// nameVariable holds the call's name in the child's environment.
	nameVariable = "_PODINIT_CALL"

	socketDescriptor = 3
	fileDescriptor   = 4
)

// A Sentinel is an error that errors.Is still finds after the child has sent it back.
type Sentinel string

func (s Sentinel) Error() string { return string(s) }

// A Call describes the child to start.
type Call struct {
	// Name chooses the handler, and shows in the child's command line.
	Name string
	// Need is the subject of the error when there is no full program.
	Need string
	// File, if set, is passed to the handler.
	File *os.File
	// Lasting leaves the child running, and unreaped, once it has replied.
	// Any other child is killed if this process dies.
	Lasting bool
}

// A response is what the child sends back.
type response struct {
	Reply    json.RawMessage `json:",omitempty"`
	Message  string          `json:",omitempty"`
	Sentinel Sentinel        `json:",omitempty"`
}

// A childError is an error of the handler's.
type childError struct {
	message  string
	sentinel Sentinel
}

func (e childError) Error() string { return e.message }

func (e childError) Is(target error) bool { return target == error(e.sentinel) }

// Do makes the call, and decodes the child's answer into reply unless that is nil.
// If the context ends first, Do kills the child and returns the context's cause.
func (c Call) Do(ctx context.Context, request, reply any) error {
	text, err := json.Marshal(request)
	if err != nil {
		return err
	}
	// The kernel ties the child to the thread that forks it, which must therefore last.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	pid, socket, err := c.start()
	if err != nil {
		return err
	}
	defer func() { _ = socket.Close() }()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()

	// The newline ends a value that is not an object. If the child has died, the read says so.
	_, _ = socket.Write(append(text, '\n'))
	var r response
	err = json.NewDecoder(socket).Decode(&r)
	if err != nil {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
	if err != nil || !c.Lasting {
		reap(pid)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return fmt.Errorf("`podinit %s` ended without an answer: %w", c.Name, err)
	case r.Message != "":
		return childError{r.Message, r.Sentinel}
	case reply == nil:
		return nil
	}
	return json.Unmarshal(r.Reply, reply)
}

// start starts the child in a session of its own, so that Ctrl-C does not stop it halfway.
func (c Call) start() (pid int, socket *os.File, err error) {
	env, err := full.Environ(c.Need, append(os.Environ(), nameVariable+"="+c.Name))
	if err != nil {
		return 0, nil, err
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return 0, nil, os.NewSyscallError("socketpair", err)
	}
	defer func() { _ = unix.Close(ends[1]) }()
	attributes := &syscall.ProcAttr{
		Env:   env,
		Files: []uintptr{0, 1, 2, uintptr(ends[1])},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	}
	argv := []string{"podinit", c.Name}
	if c.File != nil {
		attributes.Files = append(attributes.Files, c.File.Fd())
	}
	if !c.Lasting {
		attributes.Sys.Pdeathsig = unix.SIGKILL
	}
	pid, err = syscall.ForkExec("/proc/self/exe", argv, attributes)
	runtime.KeepAlive(c.File)
	if err != nil {
		_ = unix.Close(ends[0])
		return 0, nil, fmt.Errorf("start `podinit %s`: %w", c.Name, err)
	}
	return pid, os.NewFile(uintptr(ends[0]), "call"), nil
}

func reap(pid int) {
	for {
		if _, err := unix.Wait4(pid, nil, 0, nil); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

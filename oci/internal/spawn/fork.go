package spawn

// #include "child.h"
import "C"

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const execLabel = "exec"

// Error is the step at which a child gave up.
type Error struct {
	Step string
	Err  unix.Errno
}

func (e *Error) Error() string { return e.Step + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// AtExec reports whether all was in place but the program could not be run.
func (e *Error) AtExec() bool { return e.Step == execLabel }

// Child is a forked process that may not have finished its plan. The caller
// must reap it, whatever happens.
type Child struct {
	Pid    int
	link   *os.File
	labels []string
}

// Fork starts the child, in the namespaces of the calling thread.
func (p *Plan) Fork() (*Child, error) {
	link, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("make a socket pair: %w", err)
	}
	ours, theirs := link[0], link[1]
	if firstFree := 3 + p.placed; theirs < firstFree {
		theirs, err = unix.FcntlInt(uintptr(theirs), unix.F_DUPFD_CLOEXEC, firstFree)
		if _ = unix.Close(link[1]); err != nil {
			_ = unix.Close(ours)
			return nil, fmt.Errorf("move a descriptor: %w", err)
		}
	}
	p.FD(theirs)
	p.closeUnused()
	cgroup := -1
	if p.cgroup != nil {
		cgroup = *p.cgroup
	}
	block, size := p.layOut()
	pid := C.spawn_fork(C.uint64_t(p.Namespaces), C.int(cgroup), C.int(theirs), (*C.struct_spawn_step)(block), C.int(len(p.steps)), size)
	C.free(block)
	_ = unix.Close(theirs)
	if pid < 0 {
		_ = unix.Close(ours)
		return nil, &Error{"fork", unix.Errno(-pid)}
	}
	// So that waiting for the child takes no thread.
	_ = unix.SetNonblock(ours, true)
	return &Child{Pid: int(pid), link: os.NewFile(uintptr(ours), "child"), labels: p.labels}, nil
}

// Await returns when the child has paused, failed, exec'd or been killed. The
// last two look alike.
func (c *Child) Await() error {
	var report [C.sizeof_struct_spawn_report]byte
	if _, err := io.ReadFull(c.link, report[:]); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return fmt.Errorf("wait for the new process: %w", err)
	}
	step, errno := int32(binary.NativeEndian.Uint32(report[:])), unix.Errno(binary.NativeEndian.Uint32(report[4:]))
	switch {
	case errno == 0:
		return nil
	case step == C.SPAWN_JOIN_STEP:
		return &Error{"join the cgroup", errno}
	default:
		return &Error{c.labels[step], errno}
	}
}

// Resume lets a paused child go on.
func (c *Child) Resume() { _, _ = c.link.Write([]byte{1}) }

// Close makes a paused child exit. It has no effect on one that has exec'd.
func (c *Child) Close() { _ = c.link.Close() }

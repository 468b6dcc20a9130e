package spawn

// #include "child.h"
import "C"

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"unsafe"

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

// ExecError is the Error of a child that had all in place, but could not run its program.
func ExecError(errno unix.Errno) *Error { return &Error{execLabel, errno} }

// AtExec reports whether all was in place but the program could not be run.
func (e *Error) AtExec() bool { return e.Step == execLabel }

// Child is a forked process that may not have finished its plan. The caller
// must reap it, whatever happens.
type Child struct {
	Pid    int
	link   *os.File
	linkFD int
	labels []string
	// early is a report that came ahead of the intermediate process's, whose pid is intermediate.
	early        *report
	intermediate int
}

// A report is what a child says when it pauses or fails: the index of its step, and an errno or 0.
type report struct{ step, errno int32 }

// Fork starts the child, in the namespaces of the calling thread.
func (p *Plan) Fork() (*Child, error) {
	child, theirs, err := p.link()
	if err != nil {
		return nil, err
	}
	pid := p.fork(theirs)
	p.releaseRoom()
	_ = unix.Close(theirs)
	if pid < 0 {
		child.Close()
		return nil, &Error{"fork", unix.Errno(-pid)}
	}
	child.Pid = int(pid)
	return child, nil
}

// fork returns the child's pid, or a negative errno.
func (p *Plan) fork(link int) C.long {
	// The block is on the heap, where it does not move, since it is passed to C.
	p.block = slices.Grow(p.block, p.size())
	block := p.block[:p.size()]
	steps := (*C.struct_spawn_step)(unsafe.Pointer(&block[0]))
	p.layOut(block, uintptr(unsafe.Pointer(steps)))
	if p.SharesMemory {
		return C.spawn_vfork(C.uint64_t(p.Namespaces), C.int(link), steps, C.int(len(p.steps)))
	}
	refreshDontFork()
	forking.RLock()
	defer forking.RUnlock()
	return C.spawn_fork(
		C.uint64_t(p.Namespaces),
		C.int(p.cgroupFD()),
		C.int(link),
		steps,
		C.int(len(p.steps)),
		C.size_t(len(block)),
	)
}

func (p *Plan) cgroupFD() int {
	if p.cgroup == nil {
		return -1
	}
	return *p.cgroup
}

// link completes the plan, and makes the socket on which its child will report.
func (p *Plan) link() (child *Child, theirs int, err error) {
	link, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, -1, fmt.Errorf("make a socket pair: %w", err)
	}
	ours, theirs := link[0], link[1]
	if firstFree := 3 + p.placed; theirs < firstFree {
		theirs, err = unix.FcntlInt(uintptr(theirs), unix.F_DUPFD_CLOEXEC, firstFree)
		_ = unix.Close(link[1])
		if err != nil {
			_ = unix.Close(ours)
			return nil, -1, fmt.Errorf("move a descriptor: %w", err)
		}
	}
	p.FD(theirs)
	p.closeUnused()
	// So that waiting for the child takes no thread.
	_, _ = unix.FcntlInt(uintptr(ours), unix.F_SETFL, unix.O_NONBLOCK)
	return &Child{link: os.NewFile(uintptr(ours), "child"), linkFD: ours, labels: p.labels}, theirs, nil
}

// Await returns when the child has paused, failed, exec'd or been killed. The
// last two look alike.
func (c *Child) Await() error {
	if err := c.AwaitPause(); !errors.Is(err, errGone) {
		return err
	}
	return nil
}

// AwaitOnThread is Await for a goroutine that is locked to its thread. If that waited as others do, the
// runtime would wake a second thread only to poll, and to wake the first again.
func (c *Child) AwaitOnThread() error {
	const briefMilliseconds = 2
	_, _ = unix.Poll([]unix.PollFd{{Fd: int32(c.linkFD), Events: unix.POLLIN}}, briefMilliseconds)
	return c.Await()
}

var errGone = errors.New("the new process was killed; its memory limit may be too low")

// AwaitPause is Await for a child that has a Pause ahead of it, so that its death can be told.
func (c *Child) AwaitPause() error {
	got, err := c.next()
	if err != nil {
		return err
	}
	return c.explain(got)
}

func (c *Child) next() (report, error) {
	if early := c.early; early != nil {
		c.early = nil
		return *early, nil
	}
	var raw [C.sizeof_struct_spawn_report]byte
	if _, err := io.ReadFull(c.link, raw[:]); errors.Is(err, io.EOF) {
		return report{}, errGone
	} else if err != nil {
		return report{}, fmt.Errorf("wait for the new process: %w", err)
	}
	return report{int32(binary.NativeEndian.Uint32(raw[:])), int32(binary.NativeEndian.Uint32(raw[4:]))}, nil
}

func (c *Child) explain(got report) error {
	switch errno := unix.Errno(got.errno); {
	case errno == 0:
		return nil
	case got.step == C.SPAWN_JOIN_STEP:
		return &Error{"join the cgroup", errno}
	case got.step == C.SPAWN_FORK_STEP:
		return &Error{"fork", errno}
	default:
		return &Error{c.labels[got.step], errno}
	}
}

// Discard kills a child of this process, and reaps it.
func Discard(pid int) {
	_ = unix.Kill(pid, unix.SIGKILL)
	_, _ = unix.Wait4(pid, nil, 0, nil)
}

// Resume lets a paused child go on.
func (c *Child) Resume() { _, _ = c.link.Write([]byte{1}) }

// Close makes a paused child exit. It has no effect on one that has exec'd.
func (c *Child) Close() {
	_ = c.link.Close()
	if c.intermediate != 0 {
		_, _ = unix.Wait4(c.intermediate, nil, 0, nil)
		c.intermediate = 0
	}
}

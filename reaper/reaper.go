// Package reaper collects every child of this process, adopted orphans included, and hands
// each status to whoever started it. In a process that has a Reaper, nothing else may wait.
//
// It also takes signals, in two ways that os/signal lacks. Notify starts no thread, and merges
// repeats of a signal. CatchSignals is for an init that passes every signal on: it keeps their
// order, and also sees those that the Go runtime reserves.
package reaper

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Status is how a process ended.
type Status struct {
	// Code is 128+Signal when a signal ended it, as in a shell.
	Code, Signal int
}

func statusOf(status unix.WaitStatus) Status {
	if status.Signaled() {
		return Status{Code: 128 + int(status.Signal()), Signal: int(status.Signal())}
	}
	return Status{Code: status.ExitStatus()}
}

// Reaper waits for children. A process has at most one.
type Reaper struct {
	// spawning is held shared from before a fork until the child is known, and
	// alone while reaping: so no status comes before its owner, and a library
	// that waits for helpers of its own inside a spawn never loses one to us.
	spawning sync.RWMutex

	mu       sync.Mutex
	children map[int]*Process
	onOrphan func(pid int)
}

// New makes this process the reaper of all its descendants, for the rest of its life.
func New() (*Reaper, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("become a subreaper: %w", err)
	}
	return OfChildren(), nil
}

// OfChildren is New, but leaves orphans to whoever would get them anyway.
func OfChildren() *Reaper {
	r := &Reaper{children: map[int]*Process{}}
	// One pending signal is enough, since each pass collects all that have died.
	deaths := make(chan os.Signal, 1)
	Notify(deaths, unix.SIGCHLD)
	go func() {
		// A program that executed this one may have left it dead children.
		for ; ; <-deaths {
			for r.reapOne() {
			}
		}
	}()
	return r
}

// reapOne deals with one child that has died or stopped. It takes the lock anew for each, so
// that a storm of orphans cannot hold up a restart.
func (r *Reaper) reapOne() (more bool) {
	r.spawning.Lock()
	defer r.spawning.Unlock()
	pid, dead, err := peek()
	if pid == 0 {
		return errors.Is(err, unix.EINTR)
	}
	r.mu.Lock()
	child, onOrphan := r.children[pid], r.onOrphan
	r.mu.Unlock()
	if !dead {
		collectStop(pid, child)
		return true
	}
	if child != nil && child.sweeps {
		child.killGroup()
	}
	var status unix.WaitStatus
	if reaped, _ := unix.Wait4(pid, &status, unix.WNOHANG|unix.WALL, nil); reaped != pid {
		return true
	}
	if child != nil {
		r.Relay(child, status)
	} else if onOrphan != nil {
		onOrphan(pid)
	}
	return true
}

// collectStop deals with a child that has stopped, and leaves alone a death that has followed
// the stop. child is nil for an orphan.
func collectStop(pid int, child *Process) {
	var stop childInfo
	_ = unix.Waitid(unix.P_PID, pid, stop.raw(), unix.WSTOPPED|unix.WNOHANG|unix.WALL, nil)
	switch {
	case stop.pid == 0 || child == nil:
	case child.terminal != nil:
		go child.terminal.followStop(pid, unix.Signal(stop.status))
	case child.unstoppable.Load():
		child.Signal(int(unix.SIGCONT))
	}
}

// childInfo is siginfo_t as waitid fills it, on a 64-bit machine.
type childInfo struct {
	_, _, code, _  int32
	pid, _, status int32
	_              [100]byte
}

func (c *childInfo) raw() *unix.Siginfo { return (*unix.Siginfo)(unsafe.Pointer(c)) }

// peekOptions have waitid look for a dead child without blocking, and without reaping it.
const peekOptions = unix.WEXITED | unix.WNOHANG | unix.WNOWAIT | unix.WALL

// peek finds a child that has died or stopped, and leaves it its pid.
func peek() (pid int, dead bool, err error) {
	const exited, killed, dumped = 1, 2, 3
	var info childInfo
	err = unix.Waitid(unix.P_ALL, 0, info.raw(), peekOptions|unix.WSTOPPED, nil)
	return int(info.pid), info.code == exited || info.code == killed || info.code == dumped, err
}

// OnOrphan has note called with the pid of each reaped process that nobody waits for.
func (r *Reaper) OnOrphan(note func(pid int)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.onOrphan = note
}

// Relay ends a process that its own parent has reaped. Spawn may be given such
// a grandchild, which this process reaps itself only if that parent dies.
func (r *Reaper) Relay(p *Process, status unix.WaitStatus) {
	r.mu.Lock()
	if r.children[p.pid] == p {
		delete(r.children, p.pid)
	}
	r.mu.Unlock()
	p.end(statusOf(status))
}

// Childless reports whether this process has no child, living or dead.
func Childless() bool {
	err := unix.Waitid(unix.P_ALL, 0, &unix.Siginfo{}, peekOptions, nil)
	return errors.Is(err, unix.ECHILD)
}

// Spawn calls fork, which makes a child and returns its pid. Nothing is reaped
// meanwhile, so fork should not wait for the child longer than it must.
func (r *Reaper) Spawn(fork func() (pid int, err error)) (*Process, error) {
	return r.spawn(fork, &Process{})
}

// SpawnSweeping is Spawn for a child that leads a process group. What is left
// of the group is killed when the child dies, while it still holds the id.
func (r *Reaper) SpawnSweeping(fork func() (pid int, err error)) (*Process, error) {
	return r.spawn(fork, &Process{sweeps: true})
}

// SpawnKeeper is Spawn for a child that must never be killed, as that would set
// its own children loose. If descriptors have run out, it does without a pidfd.
func (r *Reaper) SpawnKeeper(fork func() (pid int, err error)) (*Process, error) {
	return r.spawn(fork, &Process{keeper: true})
}

// spawn calls fork, and fills in child so that it is known before it can be reaped.
func (r *Reaper) spawn(fork func() (pid int, err error), child *Process) (*Process, error) {
	r.spawning.RLock()
	defer r.spawning.RUnlock()
	pid, err := fork()
	if err != nil {
		return nil, err
	}
	// The pid cannot be reused yet, since the child cannot have been reaped.
	pidfd, err := unix.PidfdOpen(pid, 0)
	// An old kernel or seccomp profile has none, and a job must run there too.
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) || err != nil && child.keeper {
		pidfd = -1
	} else if err != nil {
		_ = unix.Kill(pid, unix.SIGKILL)
		return nil, fmt.Errorf("open a pidfd: %w", err)
	}
	child.reaper, child.pid, child.pidfd, child.done = r, pid, pidfd, make(chan struct{})
	r.mu.Lock()
	r.children[pid] = child
	r.mu.Unlock()
	return child, nil
}

// WaitFor blocks until one child has ended. It is for a process with no Reaper.
func WaitFor(pid int) (Status, error) {
	for {
		var status unix.WaitStatus
		if _, err := unix.Wait4(pid, &status, 0, nil); !errors.Is(err, unix.EINTR) {
			return statusOf(status), os.NewSyscallError("wait4", err)
		}
	}
}

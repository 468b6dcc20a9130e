// Package reaper is the only caller of wait. It collects every child of this
// process, adopted orphans included, and hands each status to whoever started it.
package reaper

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"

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
}

// New makes this process the reaper of all its descendants, for the rest of its life.
func New() (*Reaper, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("become a subreaper: %w", err)
	}
	r := &Reaper{children: map[int]*Process{}}
	// One pending signal is enough, since each pass collects all that have died.
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, unix.SIGCHLD)
	go func() {
		for range deaths {
			for r.reapOne() {
			}
		}
	}()
	return r, nil
}

// reapOne takes the lock anew for each child, so that a storm of orphans cannot
// hold up a restart.
func (r *Reaper) reapOne() (more bool) {
	r.spawning.Lock()
	defer r.spawning.Unlock()
	var status unix.WaitStatus
	pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, nil)
	if pid <= 0 {
		return errors.Is(err, unix.EINTR)
	}
	r.mu.Lock()
	child := r.children[pid]
	delete(r.children, pid)
	r.mu.Unlock()
	if child != nil {
		child.end(statusOf(status))
	}
	return true
}

// Spawn calls fork, which makes a child and returns its pid. Nothing is reaped
// meanwhile, so fork should not wait for the child longer than it must.
func (r *Reaper) Spawn(fork func() (pid int, err error)) (*Process, error) {
	r.spawning.RLock()
	defer r.spawning.RUnlock()
	pid, err := fork()
	if err != nil {
		return nil, err
	}
	// The pid cannot be reused yet, since the child cannot have been reaped.
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		_ = unix.Kill(pid, unix.SIGKILL)
		return nil, fmt.Errorf("open a pidfd: %w", err)
	}
	child := &Process{pid: pid, pidfd: pidfd, done: make(chan struct{})}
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

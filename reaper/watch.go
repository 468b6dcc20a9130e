package reaper

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Watch waits for one child, in a process that has no Reaper. Its libraries can then wait for
// children of their own, and a slow fork holds up no other child's exit. If it fails, the child is gone.
// With sweep, what is left of the process group that the child leads is killed when the child dies.
func Watch(pid int, sweep bool) (*Process, error) {
	// The Process closes one descriptor, and the runtime's poller takes the other.
	pidfd, err := unix.PidfdOpen(pid, 0)
	polled, pollErr := unix.PidfdOpen(pid, 0)
	if err = errors.Join(err, pollErr, unix.SetNonblock(polled, true)); err != nil {
		_, _ = unix.Close(pidfd), unix.Close(polled)
		_ = unix.Kill(pid, unix.SIGKILL)
		_, _ = WaitFor(pid)
		return nil, fmt.Errorf("open a pidfd: %w", err)
	}
	p := &Process{reaper: &Reaper{}, pid: pid, pidfd: pidfd, sweeps: sweep, done: make(chan struct{})}
	go p.reapOnExit(os.NewFile(uintptr(polled), "pidfd"))
	return p, nil
}

// reapOnExit takes no thread while the process lives.
func (p *Process) reapOnExit(pidfd *os.File) {
	if raw, err := pidfd.SyscallConn(); err == nil {
		_ = raw.Read(func(fd uintptr) (exited bool) {
			ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			for errors.Is(err, unix.EINTR) {
				ready, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			}
			return ready > 0
		})
	}
	_ = pidfd.Close()
	p.reaper.spawning.Lock()
	defer p.reaper.spawning.Unlock()
	if p.sweeps {
		p.killGroup()
	}
	status, _ := WaitFor(p.pid)
	p.end(status)
}

// Ended reports whether the process has been reaped.
func (p *Process) Ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

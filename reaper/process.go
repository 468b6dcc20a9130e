package reaper

import (
	"errors"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Process is a child that a Reaper waits for.
type Process struct {
	reaper *Reaper
	pid    int
	done   chan struct{}
	// sweeps says that its process group is killed just before it is reaped.
	sweeps bool
	keeper bool
	// terminal is set for a job that has one.
	terminal    *terminal
	unstoppable atomic.Bool

	mu     sync.Mutex
	pidfd  int
	ended  bool
	status Status
}

// end records how the process ended, and wakes those who wait for it.
func (p *Process) end(status Status) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended {
		return
	}
	if p.terminal != nil {
		p.terminal.takeBack(p.pid)
	}
	_ = unix.Close(p.pidfd)
	p.ended, p.status = true, status
	close(p.done)
}

// Pid returns the process's id, which another may take once the process has ended.
func (p *Process) Pid() int { return p.pid }

// Done is closed when the process has been reaped.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait blocks until the process has been reaped.
func (p *Process) Wait() Status {
	<-p.done
	return p.status
}

// Signal signals the process. It never blocks, and never reaches another process that has
// taken the pid. It does nothing once the process has ended.
func (p *Process) Signal(signal int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended {
		return
	}
	// There may be no pidfd, or a seccomp profile may allow only the opening of one.
	err := unix.PidfdSendSignal(p.pidfd, unix.Signal(signal), nil, 0)
	if p.pidfd < 0 || errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) {
		_ = unix.Kill(p.pid, unix.Signal(signal))
	}
}

// KeepRunning has the process continued whenever a signal stops it.
func (p *Process) KeepRunning() {
	p.unstoppable.Store(true)
	p.Signal(int(unix.SIGCONT))
}

// killWithGroup kills the process and the process group that it leads. Like Signal,
// it does nothing once the process has ended.
func (p *Process) killWithGroup() {
	p.Signal(int(unix.SIGKILL))
	p.reaper.spawning.RLock()
	defer p.reaper.spawning.RUnlock()
	p.killGroup()
}

// killGroup kills the group that the process leads. The caller must hold off reaping.
func (p *Process) killGroup() {
	p.mu.Lock()
	defer p.mu.Unlock()
	// The flag is from Linux 6.9.
	if p.ended || unix.PidfdSendSignal(p.pidfd, unix.SIGKILL, nil, unix.PIDFD_SIGNAL_PROCESS_GROUP) == nil {
		return
	}
	// The id of a child that has not been reaped cannot have passed to another group.
	if p.pidfd < 0 || unix.Waitid(unix.P_PIDFD, p.pidfd, &unix.Siginfo{}, peekOptions, nil) == nil {
		_ = unix.Kill(-p.pid, unix.SIGKILL)
	}
}

// holdsPid reports whether nobody has reaped the process yet.
func (p *Process) holdsPid() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.ended && !errors.Is(unix.PidfdSendSignal(p.pidfd, 0, nil, 0), unix.ESRCH)
}

package pods

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/control"
	"podinit/internal/lock"
)

const (
	// defaultGrace stands in for the grace period of a pod whose state has none.
	defaultGrace = 30 * time.Second
	// forcedGrace is how long a forced stop waits before it asks whether PID 1 is alive.
	forcedGrace = 2 * time.Second
	// exitTimeout is how long a pod's processes have to exit once they have finished or been killed.
	exitTimeout = 5 * time.Second
)

// StopOptions say how long a stop may take.
type StopOptions struct {
	// Grace, if set, replaces the manifest's grace period.
	Grace *time.Duration
	// Force does not wait out the grace period for a process that does not answer.
	Force bool
}

// Stop stops the pod, and returns once its name is free. It kills a PID 1 that does
// not answer at the end of the grace period, and reports that it did. `resume` then leaves the pod alone.
func (p *Pod) Stop(opts StopOptions) (killed bool, err error) {
	cancelErr := p.cancelResume()
	killed, err = p.stop(opts)
	return killed, cmp.Or(err, cancelErr)
}

func (p *Pod) stop(opts StopOptions) (killed bool, err error) {
	grace := defaultGrace
	switch {
	case opts.Force:
		grace = forcedGrace
	case opts.Grace != nil:
		grace = *opts.Grace
	case p.state.GraceSeconds != nil:
		grace = p.state.GraceSeconds.Duration()
	}
	deadline := time.Now().Add(grace)
	resume := p.resumeSoon()
	err = p.callWhileAlive("POST /v1/stop", graceQuery(opts.Grace), deadline)
	resume.Stop()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		killed, err = true, Kill(p)
	}
	if err != nil && !errors.Is(err, errEnded) {
		return killed, err
	}
	if err := p.awaitRelease(deadline, opts.Force); err != nil {
		return killed, err
	}
	return killed, p.Tidy()
}

func graceQuery(grace *time.Duration) url.Values {
	query := url.Values{}
	if grace != nil {
		query.Set("grace", strconv.FormatFloat(max(*grace, 0).Seconds(), 'f', 3, 64))
	}
	return query
}

// awaitRelease waits for the launcher of a pod whose PID 1 has finished or been killed.
func (p *Pod) awaitRelease(deadline time.Time, force bool) error {
	if p.AwaitEndWithin(time.Second) {
		return nil
	}
	// A launcher that was suspended, as by Ctrl-Z, cannot clear up.
	lock.Signal(p.holders(), unix.SIGCONT)
	if p.AwaitEndWithin(max(time.Until(deadline), exitTimeout)) {
		return nil
	}
	if !force {
		return fmt.Errorf("pod %s was stopped, but its launcher or PID 1 has not exited; "+
			"`podinit rm --force %[1]s` kills them", p.Name)
	}
	lock.Signal(p.holders(), unix.SIGKILL)
	if !p.AwaitEndWithin(exitTimeout) {
		return fmt.Errorf("pod %s is held by a process that cannot be killed, or by its workload's controller", p.Name)
	}
	return nil
}

// AwaitEndWithin is AwaitEnd with a timeout, and reports whether the pod has ended.
func (p *Pod) AwaitEndWithin(timeout time.Duration) bool {
	ended, same := make(chan struct{}), *p
	go func() {
		same.AwaitEnd()
		close(ended)
	}()
	select {
	case <-ended:
		return true
	case <-time.After(timeout):
		return false
	}
}

// isSameLife reports whether the pod is alive, and has not passed its name to another.
func (p *Pod) isSameLife() bool {
	now := Find(p.root, p.Name)
	return now.Live && now.state.Life == p.state.Life
}

// holders returns the pids of the pod's launcher and PID 1. It leaves out a
// workload's controller, which has other pods to look after.
func (p *Pod) holders() []int {
	workloadLocks, _ := filepath.Glob(filepath.Join(p.root, "workloads", "*", "lock"))
	controllers := lock.Holders(workloadLocks...)
	holders := lock.Holders(p.File(stateFile))
	if !p.isSameLife() {
		return nil
	}
	return slices.DeleteFunc(holders, func(pid int) bool { return slices.Contains(controllers, pid) })
}

// resumeSoon continues a PID 1 that SIGSTOP has stopped, which can then end its apps in order.
func (p *Pod) resumeSoon() *time.Timer {
	same := *p
	return time.AfterFunc(time.Second, func() { _ = same.signalInit(unix.SIGCONT) })
}

// Kill kills the PID 1 of a pod, and with it every app. It does not wait for their end.
func Kill(p *Pod) error {
	err := p.signalInit(unix.SIGKILL)
	if errors.Is(err, control.ErrNotListening) {
		lock.Signal(p.holders(), unix.SIGKILL)
		return nil
	}
	return err
}

// signalInit signals PID 1. It finds it by its socket, which takes a connection
// even while the process is stuck.
func (p *Pod) signalInit(signal unix.Signal) error {
	life := p.state.Life
	var conn net.Conn
	client, err := p.client(0)
	if err == nil {
		conn, err = client.Dial()
	}
	if errors.Is(err, errEnded) {
		return nil
	}
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	peer := control.Peer(conn)
	if peer == nil || peer.Pid == 0 {
		return fmt.Errorf("pod %s does not answer, and has its PID 1 in another pid namespace", p.Name)
	}
	pidfd, err := unix.PidfdOpen(int(peer.Pid), 0)
	if err == nil {
		defer func() { _ = unix.Close(pidfd) }()
		// While the pod lives, that pid cannot have passed to another process.
		if p.state.Life == life && p.isSameLife() {
			err = unix.PidfdSendSignal(pidfd, signal, nil, 0)
		}
	}
	if err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("signal the PID 1 of pod %s: %w", p.Name, err)
	}
	return nil
}

// Dismiss stops the pod, and leaves the clearing up to its owner. With override, the grace
// period ends at the deadline. It reports whether PID 1 was silent after the deadline.
func Dismiss(p *Pod, deadline time.Time, override bool) (silent bool) {
	defer p.resumeSoon().Stop()
	for ; p.readErr == nil; time.Sleep(retryInterval) {
		var grace *time.Duration
		if override {
			grace = new(time.Until(deadline))
		}
		query := graceQuery(grace)
		query.Set("by", api.ByController)
		err := p.callWhileAlive("POST /v1/stop", query, deadline)
		if err == nil || errors.Is(err, errEnded) || errors.Is(err, os.ErrDeadlineExceeded) {
			return errors.Is(err, os.ErrDeadlineExceeded)
		}
	}
	return false
}

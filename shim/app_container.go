package shim

import (
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"podinit/oci/managed"
	"podinit/reaper"
)

// This file implements stage1.Container. The policy calls on an app only while that has a task,
// unless it has given up on a process that cannot be killed.

var errNoTask = errors.New("its container has ended")

// Start runs the app's command.
func (a *app) Start() (*reaper.Process, error) {
	a.mu.Lock()
	t, launched := a.current, a.launched
	a.mu.Unlock()
	if t == nil {
		return nil, errNoTask
	}
	defer launched()
	t.changing.Lock()
	defer t.changing.Unlock()
	if err := t.renew(); err != nil {
		return nil, err
	}
	t.terminationLog.empty()
	if err := t.release(); err != nil {
		return nil, err
	}
	return t.currentProcess(), nil
}

// renew makes the container again, unless it has a process that waits. changing must be held.
func (t *task) renew() error {
	t.mu.Lock()
	isReady := t.waiting && !t.process.Ended()
	t.mu.Unlock()
	if isReady {
		return nil
	}
	t.app.supervisor.starts.await()
	// The pid of one that has ended may be a stranger's.
	if slices.ContainsFunc(t.joined, (*reaper.Process).Ended) {
		return errors.New("a process whose namespaces it joins has ended")
	}
	process, err := t.container.Recreate(t.stdio.streams())
	if managed.IsDeleted(err) {
		// containerd has given the task up, and has cleared it with `delete`.
		go t.app.withdraw(t, int(unix.SIGKILL))
	}
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.process, t.waiting, t.paused = process, true, false
	return nil
}

// Exec runs a probe or a hook, with the ids, capabilities and confinement of the container's own process.
func (a *app) Exec(argv []string, output *os.File, sweep bool) (*reaper.Process, error) {
	t := a.task()
	if t == nil {
		return nil, errNoTask
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = null.Close() }()
	streams := managed.Streams{Stdio: [3]*os.File{null, output, output}}
	if output == nil {
		// The app is down, so the hook runs beside a process that waits.
		t.changing.Lock()
		defer t.changing.Unlock()
		if err := t.renew(); err != nil {
			return nil, err
		}
		streams = t.stdio.streams()
		streams.Stdio[0] = null
		if t.stdio.paths.terminal {
			streams.Stdio[1], streams.Stdio[2] = null, null
		}
	}
	process := t.container.Process()
	process.Args, process.Terminal, process.ConsoleSize = argv, false, nil
	return t.container.Exec(process, streams, sweep)
}

// KillAll kills the app's processes.
func (a *app) KillAll() {
	if t := a.task(); t != nil {
		_ = t.container.Kill(int(unix.SIGKILL), true)
	}
}

// Drain signals what is left of the app, or kills it if signal is 0, and blocks until nothing is.
func (a *app) Drain(signal int) {
	t := a.task()
	if t == nil {
		return
	}
	t.changing.Lock()
	defer t.changing.Unlock()
	process := t.currentProcess()
	if !process.Ended() {
		signal = 0
	}
	// The policy tells of a process that cannot be killed, and must not start another beside it.
	for t.container.Drain(signal) != nil {
		time.Sleep(time.Second)
	}
	process.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.paused = false
}

// OOM reports whether the kernel killed a process of the latest run for memory.
func (a *app) OOM() bool {
	t := a.task()
	return t != nil && t.oomKills() > 0
}

// LastWords returns the latest run's termination message, and the end of its output.
func (a *app) LastWords() (message, log string) {
	if t := a.task(); t != nil {
		return t.terminationLog.read(), t.stdio.takeTail()
	}
	return "", ""
}

// Usage returns the container's memory and CPU time.
func (a *app) Usage() (memoryBytes *int64, cpuSeconds *float64) {
	if t := a.task(); t != nil {
		return t.container.Usage()
	}
	return nil, nil
}

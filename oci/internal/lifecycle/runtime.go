// Package lifecycle makes containers of OCI bundles, and takes them from create
// to delete. It has the fast engine, and reaches libcontainer through a [Library].
package lifecycle

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"podinit/internal/report"
	"podinit/oci/internal/runspec"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// A Runtime keeps containers that are made from OCI bundles, as runc does. No
// process of its own stays behind: each verb starts from what is under Root.
type Runtime struct {
	// Root is an absolute path.
	Root string
	// Engine is empty for the automatic choice.
	Engine        runspec.Engine
	SystemdCgroup bool
	// RootlessCgroups lets a container that needs no cgroup go without one.
	RootlessCgroups bool
	Reporter        *report.Reporter
	// Library is nil in the core, whose verbs then return a [NeedsLibraryError] where they need it.
	Library Library
}

// Start lets a created container's process run its program.
func (c *Container) Start() error {
	if err := c.lock(); err != nil {
		return err
	}
	defer c.unlock()
	if status := c.Status(); status != specs.StateCreated {
		return fmt.Errorf("cannot start a container that is %s", status)
	}
	var err error
	if c.record.Engine == runspec.Libcontainer {
		err = c.startLibcontainer()
	} else {
		err = c.startFast()
	}
	if err == nil {
		err = c.runPoststart()
	}
	if err != nil {
		return errors.Join(err, c.stop())
	}
	return nil
}

// The wording of these two is what containerd looks for.
var (
	errNotExist   = errors.New("container does not exist")
	ErrNotRunning = errors.New("container not running")
)

// Kill signals the container's process, or with all every process in its cgroup.
func (c *Container) Kill(signal unix.Signal, all bool) error {
	process, err := c.openProcess()
	if err == nil {
		defer func() { _ = unix.Close(process) }()
	}
	group := c.cgroup()
	switch {
	// Its own pid namespace ends with it, so the cgroup may be another's by now.
	case err != nil && (!all || c.record.OwnPids):
		if all {
			return nil
		}
		return err
	case len(group) > 0 && signal == unix.SIGKILL && !c.record.OwnPids:
		return c.killAll()
	case len(group) > 0 && all:
		group.Signal(signal)
	case err == nil:
		if err := unix.PidfdSendSignal(process, signal, nil, 0); err != nil {
			return fmt.Errorf("signal the container's process: %w", err)
		}
	}
	if signal == unix.SIGKILL {
		c.thaw()
	}
	return nil
}

// AwaitEnd reports whether the container's process ends within the time.
func (c *Container) AwaitEnd(timeout time.Duration) bool {
	process, err := c.openProcess()
	if err != nil {
		return true
	}
	defer func() { _ = unix.Close(process) }()
	return awaitEvent(process, unix.POLLIN, new(unix.NsecToTimespec(int64(timeout))))
}

// stop kills all of the container's processes, and waits for their end.
func (c *Container) stop() error {
	if process, err := c.openProcess(); err == nil {
		defer func() { _ = unix.Close(process) }()
		_ = unix.PidfdSendSignal(process, unix.SIGKILL, nil, 0)
		c.thaw()
		// A pid namespace's first process ends last.
		if !awaitEvent(process, unix.POLLIN, new(unix.NsecToTimespec(int64(killTimeout)))) {
			return errUnkillable
		}
	}
	if c.record.OwnPids && c.record.Pid != 0 {
		return nil
	}
	return c.killAll()
}

// killAll kills every process in the container's cgroup, and waits for their end.
func (c *Container) killAll() error {
	group := c.cgroup()
	if len(group.Pids()) == 0 {
		return nil
	}
	// Frozen processes get the signal before they can run again.
	group.Signal(unix.SIGKILL)
	c.thaw()
	done := make(chan struct{})
	go func() {
		if group.Kill() && c.origin != nil {
			c.origin.cgroupSpent.Store(true)
		}
		group.AwaitEmpty()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-time.After(killTimeout):
		return errUnkillable
	}
}

// killTimeout is how long a killed process may take, as when it waits for a disk.
const killTimeout = 10 * time.Second

var errUnkillable = errors.New("a process of the container is still there 10 s after SIGKILL")

// awaitEvent polls a descriptor, and reports whether the event came in time. The kernel counts
// the timeout down; nil has no end.
func awaitEvent(fd int, events int16, timeout *unix.Timespec) bool {
	for {
		ready, err := unix.Ppoll([]unix.PollFd{{Fd: int32(fd), Events: events}}, timeout, nil)
		if !errors.Is(err, unix.EINTR) {
			return ready > 0
		}
	}
}

// Delete removes a stopped container. With force it removes any, and it is no
// error if there is none.
func (r *Runtime) Delete(id string, force bool) error {
	c, err := r.Load(id)
	if errors.Is(err, errNotExist) && force {
		return r.container(id).removeUnrecorded()
	} else if err != nil {
		return err
	}
	return c.Delete(force)
}

// Delete removes the container if it has stopped, and with force in any state.
func (c *Container) Delete(force bool) error {
	if err := c.requireRemover(); err != nil {
		return err
	}
	if status := c.Status(); status != specs.StateStopped {
		if !force {
			const advice = "kill it first, or use --force"
			return fmt.Errorf("cannot delete container %s, which is %s; %s", c.record.ID, status, advice)
		}
		// Before the lock, which a start holds for as long as the process stalls it.
		if err := c.stop(); err != nil {
			return err
		}
	}
	if err := c.lock(); errors.Is(err, errNotExist) && force {
		return nil
	} else if err != nil {
		return err
	}
	defer c.unlock()
	return c.destroy()
}

// destroy ends and removes all of a container whose lock is held, and runs its poststop hooks.
func (c *Container) destroy() error {
	if err := c.stop(); err != nil {
		return err
	}
	if c.runtime.Library != nil && c.hasForeignParts() {
		c.runtime.Library.Destroy(c.Handle())
	}
	if err := c.removeCgroup(); err != nil {
		return err
	}
	spec, _ := c.hooked()
	if err := c.removeFiles(); err != nil {
		return err
	}
	if spec != nil {
		c.runDespiteFailures("poststop", spec.Hooks.Poststop, specs.StateStopped, 0)
	}
	return nil
}

// ExecOptions say how to start another process in a container.
type ExecOptions struct {
	Streams
	IgnorePaused bool
}

// Exec starts a process in the container, as a child of the caller. What the process leaves
// out comes from the bundle's. The caller must have passed [Container.RequireEngine].
func (c *Container) Exec(process *specs.Process, options ExecOptions) (pid int, err error) {
	switch status := c.Status(); {
	case status == statePaused && !options.IgnorePaused:
		return 0, errors.New("cannot exec in a paused container; resume it, or use --ignore-paused")
	case status == specs.StateStopped || status == specs.StateCreating:
		return 0, fmt.Errorf("cannot exec in a %s container", status)
	}
	spec, err := c.Spec()
	if err != nil {
		return 0, err
	}
	own := *process
	own.Capabilities = cmp.Or(own.Capabilities, spec.Process.Capabilities)
	own.OOMScoreAdj = cmp.Or(own.OOMScoreAdj, spec.Process.OOMScoreAdj)
	own.ExecCPUAffinity = cmp.Or(own.ExecCPUAffinity, spec.Process.ExecCPUAffinity)
	own.Scheduler = cmp.Or(own.Scheduler, spec.Process.Scheduler)
	own.IOPriority = cmp.Or(own.IOPriority, spec.Process.IOPriority)
	own.ApparmorProfile = cmp.Or(own.ApparmorProfile, spec.Process.ApparmorProfile)
	own.SelinuxLabel = cmp.Or(own.SelinuxLabel, spec.Process.SelinuxLabel)
	own.User.Umask = cmp.Or(own.User.Umask, spec.Process.User.Umask)
	if len(own.Rlimits) == 0 {
		own.Rlimits = spec.Process.Rlimits
	}
	if process, err = c.runtime.completeProcess(&own, spec); err != nil {
		return 0, err
	}
	if c.record.Engine == runspec.Libcontainer {
		return c.runtime.Library.Exec(c.Handle(), process, options.Streams)
	}
	return c.execFast(spec, process, options.Streams)
}

// Package lifecycle makes containers of OCI bundles, and takes them from create
// to delete.
package lifecycle

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"podinit/oci"
	"podinit/oci/internal/task"
)

// A Runtime keeps containers that are made from OCI bundles, as runc does. No
// process of its own stays behind: each verb starts from what is under Root.
type Runtime struct {
	// Root is an absolute path.
	Root string
	// Engine is empty for the automatic choice.
	Engine        oci.Engine
	SystemdCgroup bool
	// RootlessCgroups lets a container that needs no cgroup go without one.
	RootlessCgroups bool
}

// Streams are the descriptors that a new process gets.
type Streams struct {
	// Stdio is unused if the process asks for a terminal.
	Stdio [3]*os.File
	// Terminal is given that terminal's master, which it must close.
	Terminal func(master *os.File) error
	// Extra become descriptors 3, 4 and so on. The first Listeners of them are
	// announced by systemd's LISTEN_FDS protocol.
	Extra     []*os.File
	Listeners int
}

// A StandIn is podinit itself, run in place of a bundle's program and confined as that would be.
type StandIn struct {
	Argv, Env []string
	// Files follow the caller's extra descriptors.
	Files []*os.File
	// Scratch is a directory in /dev that gets a tmpfs, unless /dev is the host's.
	Scratch string
}

// CreateOptions say how to make a container of a bundle.
type CreateOptions struct {
	Streams
	NoPivot, NoNewKeyring bool
	// StandIn may be nil.
	StandIn *StandIn
	// Announce is given the pid of the container's process, a child of the
	// caller. If it fails, so does the creation.
	Announce func(pid int) error
}

// Create makes a container whose process waits for Start. The working directory
// must be the bundle's. If it fails, nothing is left.
func (r *Runtime) Create(id string, bundle *Bundle, options CreateOptions) (c *Container, err error) {
	b, err := r.prepare(id, bundle, &options)
	if err != nil {
		return nil, err
	}
	c = &Container{dir: filepath.Join(r.Root, id), record: newRecord(r, id, bundle, b)}
	if err := c.claim(); err != nil {
		return nil, err
	}
	defer c.unlock()
	if err = c.fill(bundle, b); err != nil {
		if fault := c.destroy(); fault != nil {
			logrus.Warn(fault)
		}
		return nil, err
	}
	return c, nil
}

func (c *Container) fill(bundle *Bundle, b *creation) error {
	// The record comes first, so that a delete can find all that follows.
	if err := errors.Join(c.save(), c.replace(configFile, bundle.text)); err != nil {
		return err
	}
	// A process that this has not recorded ends when its creator does.
	commit := func(pid int) error {
		if err := c.adopt(pid); err != nil {
			return err
		}
		return b.options.Announce(pid)
	}
	if b.engine == oci.Libcontainer {
		return c.createWithLibcontainer(b, commit)
	}
	return c.createFast(b, commit)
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
	if c.record.Engine == oci.Libcontainer {
		err = c.startWithLibcontainer()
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
	errNotRunning = errors.New("container not running")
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
func (c *Container) AwaitEnd(patience time.Duration) bool {
	process, err := c.openProcess()
	if err != nil {
		return true
	}
	defer func() { _ = unix.Close(process) }()
	return awaitEvent(process, unix.POLLIN, new(unix.NsecToTimespec(int64(patience))))
}

// stop kills all of the container's processes, and waits for their end.
func (c *Container) stop() error {
	if process, err := c.openProcess(); err == nil {
		defer func() { _ = unix.Close(process) }()
		_ = unix.PidfdSendSignal(process, unix.SIGKILL, nil, 0)
		c.thaw()
		// A pid namespace's first process ends last.
		if !awaitEvent(process, unix.POLLIN, new(unix.NsecToTimespec(int64(killPatience)))) {
			return errUnkillable
		}
	}
	if c.record.OwnPids && c.record.Pid != 0 {
		return nil
	}
	return c.killAll()
}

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
		group.Kill()
		group.AwaitEmpty()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-time.After(killPatience):
		return errUnkillable
	}
}

// killPatience is how long a killed process may take, as when it waits for a disk.
const killPatience = 10 * time.Second

var errUnkillable = errors.New("a process of the container is still there 10 s after SIGKILL")

// awaitEvent reports whether it came in time. The kernel counts patience down; nil has no end.
func awaitEvent(fd int, events int16, patience *unix.Timespec) bool {
	for {
		if ready, err := unix.Ppoll(
			[]unix.PollFd{{Fd: int32(fd), Events: events}},
			patience,
			nil,
		); !errors.Is(
			err,
			unix.EINTR,
		) {
			return ready > 0
		}
	}
}

// Delete removes a stopped container. With force it removes any, and it is no
// error if there is none.
func (r *Runtime) Delete(id string, force bool) error {
	c, err := r.Load(id)
	if errors.Is(err, errNotExist) && force {
		return removeUnrecorded(filepath.Join(r.Root, id))
	} else if err != nil {
		return err
	}
	return c.Delete(force)
}

// Delete is the Runtime's, for a container that has been found.
func (c *Container) Delete(force bool) error {
	if status := c.Status(); status != specs.StateStopped {
		if !force {
			return fmt.Errorf(
				"cannot delete container %s, which is %s; kill it first, or use --force",
				c.record.ID,
				status,
			)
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

func (c *Container) destroy() error {
	if err := c.stop(); err != nil {
		return err
	}
	if c.record.Engine == oci.Libcontainer {
		c.destroyWithLibcontainer()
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

// Exec starts a process in the container, as a child of the caller.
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
	own.Scheduler, own.IOPriority = cmp.Or(
		own.Scheduler,
		spec.Process.Scheduler,
	), cmp.Or(
		own.IOPriority,
		spec.Process.IOPriority,
	)
	own.User.Umask = cmp.Or(own.User.Umask, spec.Process.User.Umask)
	if len(own.Rlimits) == 0 {
		own.Rlimits = spec.Process.Rlimits
	}
	if process, err = completeProcess(&own, spec); err != nil {
		return 0, err
	}
	if c.record.Engine == oci.Libcontainer {
		return c.execWithLibcontainer(process, options.Streams)
	}
	return c.execFast(spec, process, options.Streams)
}

// listenerEnv announces the sockets, but for LISTEN_PID.
func (s *Streams) listenerEnv(env []string) []string {
	if s.Listeners == 0 {
		return env
	}
	return task.WithDefaults([]string{"LISTEN_FDS=" + strconv.Itoa(s.Listeners)}, env...)
}

// terminal is the one that a process asks for, if any. Once that is open, handOver passes it on.
func (s *Streams) terminal(process *specs.Process) (t *task.Terminal, handOver func() error) {
	if !process.Terminal {
		return nil, func() error { return nil }
	}
	var master *os.File
	t = &task.Terminal{Opened: func(opened *os.File) { master = opened }}
	if size := process.ConsoleSize; size != nil {
		t.Rows, t.Columns = uint16(size.Height), uint16(size.Width)
	}
	return t, func() error {
		if master == nil {
			return errors.New("the process opened no terminal")
		}
		return s.Terminal(master)
	}
}

package lifecycle

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"slices"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/internal/ociversion"
	"podinit/oci/internal/seccomp"
	"podinit/oci/internal/spawn"
	"podinit/oci/internal/thread"
)

func checkHooks(h *specs.Hooks) error {
	if h == nil {
		return nil
	}
	all := slices.Concat(prestart(h), h.CreateRuntime, h.CreateContainer, h.StartContainer, h.Poststart, h.Poststop)
	for _, hook := range all {
		if hook.Timeout != nil && *hook.Timeout <= 0 {
			return fmt.Errorf("hooks: the timeout of %s must be above zero", hook.Path)
		}
		if !path.IsAbs(hook.Path) {
			return fmt.Errorf("hooks: %q is not an absolute path", hook.Path)
		}
	}
	return nil
}

func prestart(h *specs.Hooks) []specs.Hook { return h.Prestart } //nolint:staticcheck // callers still send it

// A hookStarter starts a hook as a child of this process, and as the leader of a group.
type hookStarter func(hook specs.Hook, stdio [3]*os.File) (pid int, err error)

// runHooks runs hooks in turn, each with the container's state on its stdin, and stops at the first
// failure.
func (c *Container) runHooks(
	kind string,
	hooks []specs.Hook,
	status specs.ContainerState,
	pid int,
	start hookStarter,
) error {
	for _, hook := range hooks {
		r := &c.record
		state, err := json.Marshal(specs.State{
			Version:     specs.Version,
			ID:          r.ID,
			Status:      status,
			Pid:         pid,
			Bundle:      r.Bundle,
			Annotations: r.Annotations,
		})
		if len(hook.Args) == 0 {
			hook.Args = []string{hook.Path}
		}
		if err == nil {
			err = runHook(hook, state, start)
		}
		if err != nil {
			return fmt.Errorf("error running %s hook %s: %w", kind, hook.Path, err)
		}
	}
	return nil
}

// runHook runs one hook to its end or its timeout. The hook gets files and not pipes, so that a daemon
// that it leaves holds nothing up.
func runHook(hook specs.Hook, state []byte, start hookStarter) error {
	input, inputErr := memoryFile(state)
	output, outputErr := memoryFile(nil)
	defer func() { _, _ = input.Close(), output.Close() }()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return err
	}
	pid, err := start(hook, [3]*os.File{input, output, output})
	if err != nil {
		return err
	}
	// It is reaped only after the kill, so until then the group's id is its own.
	ended := make(chan struct{})
	go func() {
		for errors.Is(unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
		}
		close(ended)
	}()
	var late <-chan time.Time
	if hook.Timeout != nil {
		late = time.After(time.Duration(*hook.Timeout) * time.Second)
	}
	select {
	case <-ended:
	case <-late:
		_ = unix.Kill(-pid, unix.SIGKILL)
		spawn.Discard(pid)
		return fmt.Errorf("it ran past its timeout of %d s", *hook.Timeout)
	}
	var status unix.WaitStatus
	if _, err := unix.Wait4(pid, &status, 0, nil); err != nil || status == 0 {
		return err
	}
	const maxOutputBytes = 4096
	said, _ := io.ReadAll(io.NewSectionReader(output, 0, maxOutputBytes))
	if status.Signaled() {
		return fmt.Errorf("signal: %v, output: %q", status.Signal(), said)
	}
	return fmt.Errorf("exit status %d, output: %q", status.ExitStatus(), said)
}

func memoryFile(text []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("hook", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "hook")
	_, err = file.WriteAt(text, 0)
	return file, err
}

// startOnHost starts a hook in the runtime's namespaces. It forks from another thread, as the caller's may
// be in the container's.
func (c *Container) startOnHost(hook specs.Hook, stdio [3]*os.File) (int, error) {
	var pid int
	err := thread.OnOwn(func() error {
		// What the caller left open is not for a hook, or a daemon that it starts, to hold.
		_ = unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
		attributes := &os.ProcAttr{Env: hook.Env, Files: stdio[:], Sys: &unix.SysProcAttr{Setpgid: true}}
		if unix.Access(c.record.Bundle, unix.X_OK) == nil {
			attributes.Dir = c.record.Bundle
		}
		process, err := os.StartProcess(hook.Path, hook.Args, attributes)
		if err != nil {
			return err
		}
		pid = process.Pid
		return process.Release()
	})
	return pid, err
}

// runCreateHooks runs the three kinds of hook that belong to create. It comes when the mounts are made,
// and before the masks and the pivot.
func (c *Container) runCreateHooks(h *specs.Hooks, pid int) error {
	if h == nil {
		return nil
	}
	if err := c.runHooks("prestart", prestart(h), specs.StateCreating, pid, c.startOnHost); err != nil {
		return err
	}
	if err := c.runHooks("createRuntime", h.CreateRuntime, specs.StateCreating, pid, c.startOnHost); err != nil {
		return err
	}
	start := func(hook specs.Hook, stdio [3]*os.File) (int, error) {
		// It is the runtime's own program, so it keeps the runtime's privileges.
		process := &specs.Process{
			Args: hook.Args,
			Env:  hook.Env,
			Cwd:  c.record.Rootfs,
			User: specs.User{Umask: new(uint32(0o022))},
		}
		return c.startInside(pid, hook, newLaunch(process, Streams{Stdio: stdio}), func(l *launch) error {
			l.Settle(l.plan)
			return nil
		})
	}
	return c.runHooks("createContainer", h.CreateContainer, specs.StateCreating, pid, start)
}

// startInside starts a hook in the cgroup and namespaces of the container's process, whose pid is given.
func (c *Container) startInside(pid int, hook specs.Hook, l *launch, confine func(*launch) error) (int, error) {
	defer l.release()
	leader, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return 0, ErrNotRunning
	}
	// Until it is recorded, the process is a child of this one, and its pid is safe.
	l.hold(leader)
	if c.record.Pid != 0 && !c.isAlive() {
		return 0, ErrNotRunning
	}
	if err := c.enter(l, pid, leader); err != nil {
		return 0, err
	}
	if err := confine(l); err != nil {
		return 0, err
	}
	l.plan.Exec([]string{hook.Path}, hook.Args, l.env)
	return l.run()
}

// hooked is the container's config, or nil if that has no hooks.
func (c *Container) hooked() (*specs.Spec, error) {
	if !c.record.HasHooks {
		return nil, nil
	}
	return c.Spec()
}

// runStartHooks runs the startContainer hooks. They are confined as the container's process is, since
// their programs are the image's.
func (c *Container) runStartHooks() error {
	spec, err := c.hooked()
	if spec == nil {
		return err
	}
	confine := func(l *launch) (err error) {
		l.Filter, err = seccomp.Compile(spec.Linux.Seccomp)
		return cmp.Or(err, l.confine(nil))
	}
	start := func(hook specs.Hook, stdio [3]*os.File) (int, error) {
		own := *spec.Process
		own.Args, own.Terminal = hook.Args, false
		if len(hook.Env) > 0 {
			own.Env = hook.Env
		}
		process, err := c.runtime.completeProcess(&own, spec)
		if err != nil {
			return 0, err
		}
		return c.startInside(c.record.Pid, hook, newLaunch(process, Streams{Stdio: stdio}), confine)
	}
	return c.runHooks("startContainer", spec.Hooks.StartContainer, specs.StateCreated, c.record.Pid, start)
}

func (c *Container) runPoststart() error {
	spec, err := c.hooked()
	if spec == nil {
		return err
	}
	if !ociversion.PoststartCanFail(spec.Version) {
		c.runDespiteFailures("poststart", spec.Hooks.Poststart, specs.StateRunning, c.record.Pid)
		return nil
	}
	return c.runHooks("poststart", spec.Hooks.Poststart, specs.StateRunning, c.record.Pid, c.startOnHost)
}

func (c *Container) runDespiteFailures(kind string, hooks []specs.Hook, status specs.ContainerState, pid int) {
	for i := range hooks {
		if err := c.runHooks(kind, hooks[i:i+1], status, pid, c.startOnHost); err != nil {
			c.runtime.Reporter.Warn(err)
		}
	}
}

package oci

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci/internal/cgroup"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/runspec"
	"podinit/oci/internal/spawn"
	"podinit/oci/internal/task"
)

// maxLayers bounds an app's layers: one in use, and others that are standby or still being deleted.
const maxLayers = 3

// App is what lasts from one run of an app to the next.
type App struct {
	pod             *Pod
	spec            *manifest.App
	profile         func() (profile, error)
	containerConfig func() (*containerConfig, error)
	cgroup          cgroup.Group
	cgroupPath      string
	members         members
	layers          chan struct{}
	extraEnv        []string
	standby         standby
	// init is nil until the first start, and for an app that has none.
	init *appInit

	// mu keeps a kill from reaching the processes of a later epoch.
	mu    sync.Mutex
	epoch atomic.Int64
	// ready: the cgroup exists and has its limits. spent: it must be renewed.
	ready, spent bool
}

// AddEnv gives the app variables that its own do not replace. It must come
// before the first Start.
func (a *App) AddEnv(variables ...string) { a.extraEnv = append(a.extraEnv, variables...) }

// A containerConfig is all that an engine needs to start a process of an app.
type containerConfig struct {
	spec    *specs.Spec
	config  *runspec.Config
	process *specs.Process
}

// explainExec turns a failure to run cmd's program into a CommandError. It returns any other error as it is.
func (c *containerConfig) explainExec(root mount.Handle, cmd Command, err error) error {
	if failure, ok := errors.AsType[*spawn.Error](err); ok && failure.AtExec() {
		return task.ExplainExec(root, cmd.Argv[0], c.process.Env, cmp.Or(cmd.Dir, c.process.Cwd), failure.Err)
	}
	return err
}

// buildConfig makes the app's containerConfig. It reads the app's root, so it needs a thread in which that is staged.
func (a *App) buildConfig() (*containerConfig, error) {
	spec, err := a.runtimeSpec()
	if err != nil {
		return nil, err
	}
	config, err := runspec.Parse(spec, "/")
	if err != nil {
		return nil, err
	}
	if rootless() {
		a.bindDevices(config)
	}
	return &containerConfig{spec: spec, config: config, process: spec.Process}, nil
}

// prepareCgroup makes the app's cgroup and sets its limits, unless an earlier run has left it ready.
func (a *App) prepareCgroup() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.spent {
		if err := a.cgroup.Renew(); err != nil {
			return err
		}
		a.spent = false
		a.ready = a.ready && a.cgroup.KeepsLimitsOnRenew()
	}
	if a.ready {
		return nil
	}
	if err := a.cgroup.Create(); err != nil {
		return err
	}
	limits := runspec.Resources(&specs.Linux{Resources: a.resources()})
	if rootless() {
		// Only the real root can restrict devices. The app has those of its user.
		limits.Devices = nil
	}
	if a.pod.spec.Rules().KubeletLimits && limits.Memory.Swap == nil {
		a.cgroup.ForbidSwap()
	}
	err := a.pod.setLimits(a.cgroup, limits)
	a.ready = err == nil
	return err
}

// Usage reads the app's cgroup. Either is nil where the host does not count it.
func (a *App) Usage() (memoryBytes *int64, cpuSeconds *float64) { return a.cgroup.Usage() }

// Killer returns a function that kills all of the app's processes, unless a
// Drain has finished in between. Killer itself never blocks.
func (a *App) Killer() func() {
	epoch := a.epoch.Load()
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.epoch.Load() == epoch && a.members.Kill() {
			a.spent = true
		}
	}
}

// Drain signals the app's processes, or kills them if signal is 0, and blocks
// until none is left.
func (a *App) Drain(signal int) {
	if signal == 0 {
		a.Killer()()
	} else {
		a.members.Signal(unix.Signal(signal))
	}
	a.members.AwaitEmpty()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.epoch.Add(1)
}

func (a *App) forgetCgroup() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ready = false
}

// Freeze stops or resumes the app's processes. Without cgroup v2, alone or
// beside v1, it returns errors.ErrUnsupported.
func (a *App) Freeze(frozen bool) error { return a.cgroup.Freeze(frozen) }

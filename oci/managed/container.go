// Package managed makes containers of bundles for a process that stays as their parent, which is what
// containerd's shim does. They are made by the same code as podinit-oci's, with either engine.
package managed

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/internal/report"
	"podinit/internal/systemd"
	"podinit/oci/internal/lifecycle"
	"podinit/oci/internal/seal"
	"podinit/reaper"
)

type (
	// Library is what only the full program has. Package runc implements it.
	Library = lifecycle.Library
	// Bundle is a directory with a config.json. Its Spec may be changed before Create.
	Bundle = lifecycle.Bundle
	// Streams are the descriptors that a new process gets.
	Streams = lifecycle.Streams
	// StandIn is podinit itself, run in place of a bundle's program.
	StandIn = lifecycle.StandIn
	// NeedsLibraryError is returned in the core, before anything has been changed.
	NeedsLibraryError = lifecycle.NeedsLibraryError
)

// ErrNotRunning says that a container's process has ended.
var ErrNotRunning = lifecycle.ErrNotRunning

// stateDir is the directory of a bundle that holds its container's state, so the id and the bundle find it.
const stateDir = "podinit"

// A Host makes containers. It is safe for concurrent use.
type Host struct {
	// Library is nil in the core, which can only Remove.
	Library  Library
	Reporter *report.Reporter

	// workingDir is held while the process's is a bundle.
	workingDir sync.Mutex
	kills      oomLedger
}

// Prepare does once what each later start would else repeat.
func (h *Host) Prepare() error { return seal.Keep() }

func (h *Host) runtime(bundleDir string) *lifecycle.Runtime {
	return &lifecycle.Runtime{Root: filepath.Join(bundleDir, stateDir), Reporter: h.Reporter, Library: h.Library}
}

// ReadBundle reads the config in dir.
func ReadBundle(dir string) (*Bundle, error) { return lifecycle.ReadBundle(dir) }

// Options say how to make a container.
type Options struct {
	ID, BundleDir string
	// StandIn may be nil.
	StandIn               *StandIn
	NoPivot, NoNewKeyring bool
}

// A Container is one that this process has made. It is safe for concurrent use.
type Container struct {
	host    *Host
	bundle  *Bundle
	plan    *lifecycle.Plan
	options Options
	// latest has the record of the latest run. It is only ever copied.
	latest atomic.Pointer[lifecycle.Container]
	// scope is nil unless systemd makes the cgroup, in a Pod's slice.
	scope atomic.Pointer[scopeRun]
}

// isSystemdPath reports whether a cgroupsPath is SLICE:PREFIX:NAME. containerd
// tells only runc's shim in any other way that systemd is to make the cgroup. On a host
// without systemd such a path is a cgroup's name, as it is to that shim.
func isSystemdPath(path string) bool {
	return strings.Count(path, ":") == 2 && !strings.Contains(path, "/") && systemd.Booted()
}

// Create makes a container, and returns its process, which waits for Start.
func (h *Host) Create(bundle *Bundle, options Options, streams Streams) (*Container, *reaper.Process, error) {
	runtime := h.runtime(options.BundleDir)
	runtime.SystemdCgroup = isSystemdPath(bundle.Spec.Linux.CgroupsPath)
	plan, err := runtime.Plan(options.ID, bundle, options.NoPivot)
	if err != nil {
		return nil, nil, err
	}
	c := &Container{host: h, bundle: bundle, plan: plan, options: options}
	process, err := c.build(streams, func(options lifecycle.CreateOptions) (*lifecycle.Container, error) {
		return runtime.Create(plan, options)
	})
	if err != nil {
		return nil, nil, errors.Join(err, runtime.Delete(options.ID, true))
	}
	return c, process, nil
}

// Recreate is Create for the container's next run. It ends what is left of the last.
func (c *Container) Recreate(streams Streams) (*reaper.Process, error) {
	c.scope.Load().end()
	return c.build(streams, func(options lifecycle.CreateOptions) (*lifecycle.Container, error) {
		next := c.current()
		return next, next.Recreate(options)
	})
}

// build has create make a run's first process, and takes that on.
func (c *Container) build(
	streams Streams, create func(lifecycle.CreateOptions) (*lifecycle.Container, error),
) (*reaper.Process, error) {
	if c.plan.NeedsWorkingDir() {
		c.host.workingDir.Lock()
		defer c.host.workingDir.Unlock()
		if err := c.bundle.Enter(); err != nil {
			return nil, err
		}
		defer func() { _ = os.Chdir("/") }()
	}
	var pid int
	made, err := create(lifecycle.CreateOptions{
		Streams:      streams,
		NoNewKeyring: c.options.NoNewKeyring,
		FailsAsRunc:  true,
		StandIn:      c.options.StandIn,
		Announce:     func(child int) error { pid = child; return nil },
	})
	if err != nil {
		return nil, err
	}
	c.latest.Store(made)
	if made.Handle().SystemdCgroup {
		c.scope.Store(c.host.kills.begin(made.Cgroup()))
	}
	return reaper.Watch(pid, false)
}

func (c *Container) current() *lifecycle.Container { return c.latest.Load().Copy() }

// IsDeleted reports whether an error says that another process has removed the container.
func IsDeleted(err error) bool { return lifecycle.IsNotExist(err) }

// Start lets the waiting process run its program.
func (c *Container) Start() error { return c.current().Start() }

// Process returns a copy of the settings of the container's own process.
func (c *Container) Process() *specs.Process { return new(*c.bundle.Spec.Process) }

// Exec starts another process in the container. sweep is as for reaper.Watch.
func (c *Container) Exec(process *specs.Process, streams Streams, sweep bool) (*reaper.Process, error) {
	pid, err := c.current().Exec(process, lifecycle.ExecOptions{Streams: streams})
	if err != nil {
		return nil, err
	}
	return reaper.Watch(pid, sweep)
}

// Kill signals the container's process, or with all every process in its cgroup.
func (c *Container) Kill(signal int, all bool) error {
	return c.current().Kill(unix.Signal(signal), all)
}

// Drain waits until the container has no process. It kills them if signal is 0, and
// otherwise sends that to what the first process, which has ended, left behind.
func (c *Container) Drain(signal int) error { return c.current().Drain(unix.Signal(signal)) }

// Pause freezes the container's processes.
func (c *Container) Pause() error { return c.current().Pause() }

// Resume undoes Pause.
func (c *Container) Resume() error { return c.current().Resume() }

// Pids lists the container's processes.
func (c *Container) Pids() []int { return c.current().Pids() }

// Update sets the resources that are given, for this run and the later ones. The container must have a process.
func (c *Container) Update(change *specs.LinuxResources) error { return c.current().Update(change) }

// CgroupPaths gives the directory for each controller, and for "" the unified one.
func (c *Container) CgroupPaths() map[string]string { return c.current().Handle().Cgroup }

// OOMKills counts the processes in the container's cgroup that the kernel has killed for memory.
func (c *Container) OOMKills() int {
	return max(c.current().Cgroup().OOMKills(), c.scope.Load().oomKills())
}

// WatchOOM calls notify each time that the container runs out of memory, until stop.
func (c *Container) WatchOOM(notify func()) (stop func(), err error) {
	return c.current().Cgroup().WatchOOM(notify)
}

// Usage returns the container's memory and CPU time. Each is nil if no cgroup counts it.
func (c *Container) Usage() (memoryBytes *int64, cpuSeconds *float64) {
	return c.current().Cgroup().Usage()
}

// Delete kills the container's processes, and removes its cgroup and state.
func (c *Container) Delete() error {
	c.scope.Load().end()
	return c.current().Delete(true)
}

// Remove is Delete for a container that another process may have made. It is no error if there is none.
func (h *Host) Remove(id, bundleDir string) error { return h.runtime(bundleDir).Delete(id, true) }

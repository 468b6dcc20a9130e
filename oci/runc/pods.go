package runc

import (
	"errors"
	"runtime"
	"strings"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/runc/libcontainer"
	runcseccomp "github.com/opencontainers/runc/libcontainer/seccomp"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/internal/report"
	"podinit/oci"
	"podinit/oci/internal/cgroup"
	"podinit/oci/internal/spawn"
)

// Pods is the libcontainer engine for a pod's PID 1. It implements oci.ExternalEngine.
type Pods struct{}

// Open readies the engine, once PID 1 is in its own root.
func (Pods) Open(reporter *report.Reporter) error {
	if !runcseccomp.Enabled {
		return errors.New("--engine libcontainer needs the static binary with libseccomp that `make build` writes")
	}
	forwardLog(reporter)
	// The cgroups library keeps the first handle that it opens, which would be
	// of no use if it came from an app's short-lived mount namespace.
	_, _ = cgroups.ReadFile(cgroup.Root, "cgroup.type")
	return nil
}

// Create checks a spec, and makes a container that has no process yet.
func (Pods) Create(stateDir, id string, spec *specs.Spec) (oci.ExternalContainer, error) {
	config, err := specconv.CreateLibcontainerConfig(&specconv.CreateOpts{Spec: spec})
	if err != nil {
		return nil, err
	}
	container, err := libcontainer.Create(stateDir, id, config)
	if err != nil {
		return nil, err
	}
	return &appContainer{container}, nil
}

// An appContainer is one run of an app, as libcontainer holds it.
type appContainer struct{ container *libcontainer.Container }

// Run starts a process through a second execution of podinit, which libcontainer confines.
func (c *appContainer) Run(spec *specs.Process, cmd oci.Command, first bool) error {
	process := convertProcess(spec)
	process.Init = first
	process.ExtraFiles = cmd.Sockets
	if cmd.Terminal == nil {
		process.Stdin, process.Stdout, process.Stderr = cmd.Stdin, cmd.Stdout, cmd.Stderr
	} else {
		collect, err := askForConsole(process, cmd.Terminal)
		if err != nil {
			return err
		}
		defer collect()
	}
	// libcontainer waits for helpers of its own, which Adopt keeps from the reaper.
	err := cmd.Adopt(func() (int, error) {
		if err := c.container.Run(process); err != nil {
			return 0, err
		}
		return process.Pid()
	})
	return recogniseExecError(err)
}

// recogniseExecError gives a command that could not be run the error that the fast engine has for
// it. libcontainer's errors cross a pipe as text, so there is nothing else to tell them by.
func recogniseExecError(err error) error {
	switch {
	case err == nil || !strings.Contains(err.Error(), "exec: "):
		return err
	case strings.Contains(err.Error(), "permission denied") || strings.Contains(err.Error(), "is a directory"):
		return spawn.ExecError(unix.EACCES)
	default:
		return spawn.ExecError(unix.ENOENT)
	}
}

// Release leaves out Destroy, which would kill whatever is in the cgroup: by now that may be the app's next run.
func (c *appContainer) Release() {
	// libcontainer's pidfds are closed by its Wait, which is the reaper's job here, or else by the collector.
	c.container = nil
	runtime.GC()
}

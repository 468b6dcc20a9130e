package oci

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/internal/remove"
	"podinit/internal/report"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/runspec"
	"podinit/oci/internal/task"
)

// An ExternalEngine makes containers of runtime specs by its own means. Package runc has the
// only one, libcontainer, and only the full program links that.
type ExternalEngine interface {
	// Open readies the engine, once PID 1 is in its own root.
	Open(reporter *report.Reporter) error
	// Create makes a container that has no process yet. Its state goes in stateDir/id.
	Create(stateDir, id string, spec *specs.Spec) (ExternalContainer, error)
}

// An ExternalContainer is a container of an ExternalEngine.
type ExternalContainer interface {
	// Run starts a process, the first of which makes the namespaces. It takes only the
	// descriptors, the Terminal and Adopt from cmd.
	Run(process *specs.Process, cmd Command, first bool) error
	// Release follows the end of all its processes.
	Release()
}

const engineDir = PodDir + "/libcontainer"

// An externalContainer is a container of a run, under the libcontainer engine.
type externalContainer struct {
	app *App
	*containerConfig
	id   string
	made ExternalContainer
	// root is the app's layer, without its mounts.
	root mount.Handle
}

// startLibcontainer stages the run's files, and has libcontainer make a container of them for cmd.
func (r *Run) startLibcontainer(cmd Command) error {
	c := &externalContainer{app: r.app, id: r.name(), root: -1}
	r.container = c
	return r.inNewNamespace(func(b *containerConfig) (err error) {
		c.containerConfig = b
		if c.root, err = mount.Open(b.config.Rootfs); err != nil {
			return err
		}
		if err := errors.Join(c.root.CheckKernelDirs(b.config.Mounts), c.checkWorkingDir()); err != nil {
			return err
		}
		init, err := c.app.ensureInit(b.process, cmd)
		if err != nil {
			return err
		}
		spec, err := c.completeSpec(init)
		if err != nil {
			return err
		}
		if c.made, err = c.app.pod.libcontainer.Create(engineDir, c.id, spec); err != nil {
			return err
		}
		if err = c.run(cmd, true); err != nil {
			// libcontainer removes the cgroup of a container that failed to start.
			c.app.forgetCgroup()
		}
		return err
	})
}

// completeSpec adds what the fast engine takes in other forms: the seccomp profile, and the pid
// namespace of the app's init, if it has one.
func (c *externalContainer) completeSpec(init *appInit) (*specs.Spec, error) {
	profile, err := c.app.profile()
	if err != nil {
		return nil, err
	}
	spec := *c.spec
	spec.Linux = new(*spec.Linux)
	spec.Linux.Seccomp = profile.rules
	spec.Linux.Namespaces = slices.Clone(spec.Linux.Namespaces)
	for i, n := range spec.Linux.Namespaces {
		if n.Type == specs.PIDNamespace && init != nil {
			spec.Linux.Namespaces[i].Path = "/proc/" + strconv.Itoa(init.pid) + "/ns/pid"
		}
	}
	return &spec, nil
}

// checkWorkingDir refuses a working directory that is missing, which libcontainer would create.
func (c *externalContainer) checkWorkingDir() error {
	if c.app.spec.CreateWorkingDir {
		return nil
	}
	var cover *runspec.Mount
	for _, m := range c.config.Mounts {
		if mount.Within(c.process.Cwd, m.Destination) {
			cover = m
		}
	}
	root, name := c.root, c.process.Cwd
	if cover != nil {
		name = strings.TrimPrefix(name, cover.Destination)
		if name == "" || !cover.IsBind() {
			return nil
		}
		source, err := mount.Open(cover.Source)
		if err != nil {
			return err
		}
		defer source.Close()
		root = source
	}
	dir, err := root.Resolve(name + "/.")
	if err != nil {
		return fmt.Errorf("workingDir %s: %w", c.process.Cwd, err)
	}
	dir.Close()
	return nil
}

func (c *externalContainer) exec(cmd Command) error {
	if c.made == nil {
		return errNotRunning
	}
	return c.run(cmd, false)
}

func (c *externalContainer) run(cmd Command, first bool) error {
	own, err := c.app.processFor(cmd, c.process, c.root)
	if err != nil {
		return err
	}
	process := *own
	process.Args = cmd.Argv
	process.Env = task.Environment(cmd, process.Env)
	process.Cwd = cmp.Or(cmd.Dir, process.Cwd)
	if len(cmd.Sockets) > 0 {
		process.Env = append(process.Env, "LISTEN_PID=1")
	}
	cmd.Stdin = cmp.Or(cmd.Stdin, c.app.pod.null)
	return c.explainExec(c.root, cmd, c.made.Run(&process, cmd, first))
}

func (c *externalContainer) release() {
	if c.root >= 0 {
		c.root.Close()
	}
	_ = remove.Tree(engineDir + "/" + c.id)
	if c.made != nil {
		c.made.Release()
		c.made = nil
	}
}

package oci

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/configs"
	"golang.org/x/sys/unix"

	"podinit/internal/remove"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/task"
)

const engineDir = PodDir + "/libcontainer"

// BecomeLibcontainerInit does not return if libcontainer started this process.
// Call it first of all.
func BecomeLibcontainerInit() { task.BecomeLibcontainerInit() }

// A runcContainer is made by libcontainer, from a second execution of podinit.
type runcContainer struct {
	app *App
	*containerConfig
	id        string
	container *libcontainer.Container
	// root is the app's layer, without its mounts.
	root mount.Handle
}

func (r *Run) startLibcontainer(cmd Command, awaitCgroup func() error) error {
	c := &runcContainer{app: r.app, id: r.app.spec.Name + "." + strconv.FormatInt(r.number, 10), root: -1}
	r.container = c
	return r.inNewNamespace(func(b *containerConfig) (err error) {
		c.containerConfig = b
		if c.root, err = mount.Open(b.config.Rootfs); err != nil {
			return err
		}
		if err := errors.Join(awaitCgroup(), c.root.CheckKernelDirs(b.config.Mounts), c.checkWorkingDir()); err != nil {
			return err
		}
		init, err := c.app.ensureInit(b.process, cmd)()
		if err != nil {
			return err
		}
		if c.container, err = libcontainer.Create(engineDir, c.id, underInit(b.config, init)); err != nil {
			return err
		}
		if err = c.run(cmd, true); err != nil {
			// libcontainer removes the cgroup of a container that failed to start.
			c.app.forgetCgroup()
		}
		return err
	})
}

// underInit returns a config that joins the pid namespace of the app's init, if it has one.
func underInit(config *configs.Config, init *appInit) *configs.Config {
	if init == nil {
		return config
	}
	joined := *config
	joined.Namespaces = slices.Clone(config.Namespaces)
	joined.Namespaces.Add(configs.NEWPID, "/proc/"+strconv.Itoa(init.pid)+"/ns/pid")
	return &joined
}

// checkWorkingDir refuses a missing one, which libcontainer would create.
func (c *runcContainer) checkWorkingDir() error {
	if c.app.spec.CreateWorkingDir {
		return nil
	}
	var cover *configs.Mount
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

func (c *runcContainer) exec(cmd Command) error {
	if c.container == nil {
		return errors.New("the app is not running")
	}
	return c.run(cmd, false)
}

func (c *runcContainer) run(cmd Command, first bool) error {
	process := task.ForLibcontainer(c.process)
	process.Args, process.Env, process.ExtraFiles, process.Init = cmd.Argv, task.Environment(
		cmd,
		c.process.Env,
	), cmd.Sockets, first
	process.Cwd = cmp.Or(cmd.Dir, process.Cwd)
	if cmd.Terminal == nil {
		process.Stdin, process.Stdout, process.Stderr = cmp.Or(cmd.Stdin, c.app.pod.null), cmd.Stdout, cmd.Stderr
	} else {
		collect, err := task.AskForConsole(process, cmd.Terminal)
		if err != nil {
			return err
		}
		defer collect()
	}
	if len(cmd.Sockets) > 0 {
		process.Env = append(process.Env, "LISTEN_PID=1")
	}
	// libcontainer waits for helpers of its own, which Adopt keeps from the reaper.
	err := cmd.Adopt(func() (int, error) {
		if err := c.container.Run(process); err != nil {
			return 0, err
		}
		return process.Pid()
	})
	// Its errors cross a pipe as text.
	switch {
	case err == nil || !strings.Contains(err.Error(), "exec: "):
		return err
	case strings.Contains(err.Error(), "permission denied") || strings.Contains(err.Error(), "is a directory"):
		return task.ExplainExec(c.root, cmd.Argv[0], c.process.Env, process.Cwd, unix.EACCES)
	default:
		return task.ExplainExec(c.root, cmd.Argv[0], c.process.Env, process.Cwd, unix.ENOENT)
	}
}

// release leaves out Destroy, which would kill whatever is in the cgroup: by
// now that may be the app's next run.
func (c *runcContainer) release() {
	if c.root >= 0 {
		c.root.Close()
	}
	_ = remove.Tree(engineDir + "/" + c.id)
	// libcontainer's pidfds are closed by its Wait, which is the reaper's job
	// here, or else by the collector.
	c.container = nil
	runtime.GC()
}

package lifecycle

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/oci/internal/mount"
	"podinit/oci/internal/runspec"
	"podinit/oci/internal/spawn"
)

// A StandIn is podinit itself, run in place of a bundle's program and confined as that would be.
type StandIn struct {
	Argv, Env []string
	// Files follow the caller's extra descriptors. They must be its own, since they get the container's label.
	Files []*os.File
	// Scratch, unless empty, is a directory in /dev that gets a tmpfs, unless /dev is the host's.
	Scratch string
}

// CreateOptions say what the first process of a container gets.
type CreateOptions struct {
	Streams
	NoNewKeyring bool
	// FailsAsRunc has a program that cannot be executed at the start exit 255 under the fast engine too.
	FailsAsRunc bool
	// StandIn may be nil.
	StandIn *StandIn
	// Announce is given the pid of the container's process, a child of the
	// caller. If it fails, so does the creation.
	Announce func(pid int) error
}

// A Creation is a bundle that has been completed, in the form that either engine takes.
type Creation struct {
	Handle
	CreateOptions
	// Spec has a process in which no engine has to guess. It is the stand-in's, if there is one.
	Spec    *specs.Spec
	Config  *runspec.Config
	NoPivot bool
	// Obstacle is what keeps the bundle from the fast engine, if anything does.
	Obstacle string

	// program is the bundle's own process, which a stand-in's differs from.
	program *specs.Process
}

// A builder makes the container of a checked Creation. It passes the process to commit, and
// ends that process if commit fails.
type builder func(commit func(pid int) error) error

// Create makes a container whose process waits for Start; see [Plan.NeedsWorkingDir].
// If it fails, nothing is left.
func (r *Runtime) Create(p *Plan, options CreateOptions) (*Container, error) {
	c := r.container(p.id)
	c.origin = &origin{plan: p}
	c.record = record{
		Version:         recordVersion,
		ID:              p.id,
		Engine:          p.engine,
		Bundle:          p.bundle.dir,
		Created:         time.Now().UTC(),
		Annotations:     p.bundle.Spec.Annotations,
		HasHooks:        p.bundle.Spec.Hooks != nil,
		SystemdCgroup:   r.SystemdCgroup,
		RootlessCgroups: r.RootlessCgroups,
		NoNewKeyring:    options.NoNewKeyring,
	}
	build, err := c.prepare(p, options)
	if err != nil {
		return nil, p.bundle.explain(err)
	}
	if err := c.checkCgroupUnused(); err != nil {
		return nil, err
	}
	if err := c.claim(); err != nil {
		return nil, err
	}
	defer c.unlock()
	// The record comes first, so that a delete can find all that follows.
	err = errors.Join(c.save(), c.replace(configFile, p.bundle.text))
	if err == nil {
		err = build(c.commit(options))
	}
	if err != nil {
		if err := c.destroy(); err != nil {
			r.Reporter.Warn(err)
		}
		return nil, err
	}
	return c, nil
}

// commit returns the last step of a creation. A process that has not been recorded ends when its creator does.
func (c *Container) commit(options CreateOptions) func(pid int) error {
	return func(pid int) error {
		if err := c.adopt(pid); err != nil {
			return err
		}
		return options.Announce(pid)
	}
}

// prepare checks all that it can, and completes the record. It changes nothing outside this process.
func (c *Container) prepare(p *Plan, options CreateOptions) (builder, error) {
	creation, err := c.runtime.complete(p, options)
	if err != nil {
		return nil, err
	}
	c.record.Rootfs = creation.Config.Rootfs
	c.record.OwnPids = creation.Config.Namespaces.Makes(specs.PIDNamespace)
	c.record.OwnUsers = creation.Config.Namespaces.Has(specs.UserNamespace)
	if p.engine == runspec.Fast {
		c.runtime.Reporter.Debugf("engine: fast")
		return c.prepareFast(p, creation)
	}
	c.runtime.Reporter.Debugf("engine: libcontainer, for %s", p.reason())
	return c.prepareLibcontainer(creation)
}

// complete fills in what the bundle leaves open, adds the stand-in, and warns of what will have no effect.
func (r *Runtime) complete(p *Plan, options CreateOptions) (*Creation, error) {
	spec := *p.bundle.Spec
	r.warnOfIdleResources(spec.Linux.Resources)
	program, err := r.completeProcess(spec.Process, &spec)
	if err != nil {
		return nil, err
	}
	spec.Process = new(*program)
	if standIn := options.StandIn; standIn != nil {
		spec.Process.Args, spec.Process.Env = standIn.Argv, standIn.Env
		if standIn.Scratch != "" {
			spec.Mounts = withScratch(spec.Mounts, standIn.Scratch)
		}
		for _, file := range standIn.Files {
			// SELinux would else close it at the exec, as a file of the runtime's.
			if err := mount.Handle(file.Fd()).SetLabel(spec.Linux.MountLabel); err != nil {
				return nil, fmt.Errorf("linux.mountLabel: %w", err)
			}
		}
		options.Extra = slices.Concat(options.Extra, standIn.Files)
	}
	// As in runc, relative paths start at the bundle's real path, which the caller's name for it need not be.
	dir, err := filepath.EvalSymlinks(p.bundle.dir)
	if err != nil {
		return nil, err
	}
	config, err := runspec.Parse(&spec, dir)
	if err != nil {
		return nil, err
	}
	if config.Rootfs, err = filepath.EvalSymlinks(config.Rootfs); err != nil {
		return nil, fmt.Errorf("root.path: %w", err)
	}
	for _, m := range config.Mounts {
		if m.IsBind() && m.Data != "" {
			const warning = "mount %s: a bind mount takes no options of a filesystem, so %q has no effect"
			r.Reporter.Warnf(warning, m.Destination, m.Data)
			m.Data = ""
		}
	}
	return &Creation{
		CreateOptions: options,
		Spec:          &spec,
		Config:        config,
		NoPivot:       p.noPivot,
		Obstacle:      p.obstacle,
		program:       program,
	}, nil
}

// withScratch adds a tmpfs that any user can write. Unlike /dev/shm, no other container shares it.
func withScratch(mounts []specs.Mount, dir string) []specs.Mount {
	hasOwnDev := false
	for _, m := range mounts {
		switch path.Join("/", m.Destination) {
		case dir:
			return mounts
		case "/dev":
			isBind := slices.Contains(m.Options, "bind") || slices.Contains(m.Options, "rbind")
			hasOwnDev = m.Type == "tmpfs" && !isBind
		}
	}
	if !hasOwnDev {
		return mounts
	}
	return append(slices.Clip(mounts), mount.FSSpec(dir, "tmpfs", "nosuid,nodev,noexec,mode=1777,size=65536k"))
}

// prepareLibcontainer has the Library check the creation, and returns that engine's builder.
func (c *Container) prepareLibcontainer(creation *Creation) (builder, error) {
	creation.Handle = c.Handle()
	prepared, err := c.runtime.Library.Prepare(creation)
	if err != nil {
		return nil, err
	}
	c.record.Cgroup = prepared.Cgroup
	return func(commit func(pid int) error) error {
		root, err := mount.Open(creation.Config.Rootfs)
		if err != nil {
			return err
		}
		defer root.Close()
		if err := root.CheckKernelDirs(creation.Config.Mounts); err != nil {
			return err
		}
		pid, cgroup, err := prepared.Create()
		if err != nil {
			return err
		}
		c.record.Cgroup = cgroup
		if err = commit(pid); err != nil {
			spawn.Discard(pid)
		}
		return err
	}, nil
}

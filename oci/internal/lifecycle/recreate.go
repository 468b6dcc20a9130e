package lifecycle

import (
	"errors"
	"sync/atomic"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/internal/remove"
	"podinit/oci/internal/cgroup"
	"podinit/oci/internal/runspec"
)

// This file is for a creator that stays alive, as containerd's shim does.

// An origin is what the process that made a container remembers of it. It spares each
// later process the reading of the config and the compiling of the seccomp profile.
type origin struct {
	plan *Plan
	// cgroupSpent is as for cgroup.Group.Kill.
	cgroupSpent atomic.Bool
}

// Copy returns the same container for another goroutine. A Container is not safe for concurrent use.
func (c *Container) Copy() *Container {
	return &Container{runtime: c.runtime, dir: c.dir, record: c.record, origin: c.origin}
}

// Cgroup returns those of the container's cgroups that exist.
func (c *Container) Cgroup() cgroup.Group { return c.cgroup() }

// IsNotExist reports whether an error says that a container has been deleted.
func IsNotExist(err error) bool { return errors.Is(err, errNotExist) }

// Drain waits until the container has no process left. It kills them if signal is 0, and
// otherwise sends them that, which is for a container whose first process has ended.
func (c *Container) Drain(signal unix.Signal) error {
	if signal == 0 {
		return c.stop()
	}
	if group := c.cgroup(); !c.record.OwnPids && len(group) > 0 {
		group.Signal(signal)
		group.AwaitEmpty()
	}
	return nil
}

// Recreate ends the container, which this process has created, and makes it again: it gets new
// namespaces and mounts, and a process that waits for Start. The root's files stay, and so do limits that were
// updated. Where it can, it also keeps the cgroup and so its counters. If it fails, the container is stopped.
func (c *Container) Recreate(options CreateOptions) error {
	if err := c.lock(); err != nil {
		return err
	}
	defer c.unlock()
	if err := c.stop(); err != nil {
		return err
	}
	plan := *c.origin.plan
	// systemd removes a scope once it is empty.
	plan.keepsCgroup = plan.engine == runspec.Fast && !c.record.SystemdCgroup && !c.origin.cgroupSpent.Swap(false) &&
		len(c.cgroup()) > 0
	if !plan.keepsCgroup {
		if err := c.replanCgroup(&plan); err != nil {
			return err
		}
	}
	if err := errors.Join(remove.Tree(c.path(startFIFO)), remove.Tree(c.path(libcontainerDir))); err != nil {
		return err
	}
	if hooks := plan.bundle.Spec.Hooks; hooks != nil {
		c.runDespiteFailures("poststop", hooks.Poststop, specs.StateStopped, 0)
	}
	// The stored record names the cgroup meanwhile, and a process that it lacks ends when its creator does.
	c.record.Pid, c.record.StartTime = 0, 0
	build, err := c.prepare(&plan, options)
	if err != nil {
		return err
	}
	return build(c.commit(options))
}

// replanCgroup removes the container's cgroup, and has the plan make one with the latest limits.
func (c *Container) replanCgroup(p *Plan) error {
	stored, err := c.storedSpec()
	if err != nil {
		return err
	}
	if c.hasForeignParts() {
		c.runtime.Library.Destroy(c.Handle())
	}
	if err := c.removeCgroup(); err != nil {
		return err
	}
	bundle, spec, linux := *p.bundle, *p.bundle.Spec, *p.bundle.Spec.Linux
	linux.Resources = stored.Linux.Resources
	spec.Linux, bundle.Spec, p.bundle = &linux, &spec, &bundle
	if p.engine != runspec.Fast {
		return nil
	}
	p.rareLimits = ""
	return c.runtime.planCgroup(p)
}

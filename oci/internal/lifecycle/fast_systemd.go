package lifecycle

import (
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/oci/internal/cgroup"
	"podinit/oci/internal/runspec"
	"podinit/oci/internal/spawn"
	"podinit/oci/internal/thread"
)

// This file has systemd make the cgroup of a container of the fast engine.
//
// systemd makes a scope only around a process. So a placeholder goes in first, while the mounts are
// being made, and the container's process is then born there as in any cgroup.

// planUnit finds where systemd will make the cgroup.
func (r *Runtime) planUnit(p *Plan) (err error) {
	if err := r.RequireLibrary("--systemd-cgroup"); err != nil {
		return err
	}
	handle := Handle{ID: p.id, SystemdCgroup: true}
	if p.unit, err = r.Library.PrepareUnit(handle, p.bundle.Spec, p.limits); err != nil {
		return p.bundle.explain(err)
	}
	p.group, err = cgroup.InEach(p.unit.Cgroup)
	return err
}

// startUnit has systemd make the cgroup, which then holds the placeholder.
func (f *fastCreation) startUnit() (err error) {
	plan := &spawn.Plan{}
	plan.Pause()
	thread.OffMain(func() { f.placeholder, err = plan.Fork() })
	if err == nil {
		err = f.placeholder.AwaitPause()
	}
	if err != nil {
		return err
	}
	return f.plan.unit.Start(f.placeholder.Pid, f.cgroupOwner())
}

// dropPlaceholder must follow awaitCgroup.
func (f *fastCreation) dropPlaceholder() {
	if f.placeholder != nil {
		f.placeholder.Close()
		spawn.Discard(f.placeholder.Pid)
		f.placeholder = nil
	}
}

// cgroupOwner returns the host's id of the user who may make cgroups below the container's, or nil. As the
// specification says, that is the container's user if it has a cgroup namespace and a writable mount of it.
func (f *fastCreation) cgroupOwner() *int {
	isWritable := func(m *runspec.Mount) bool {
		return m.Type == "cgroup" && m.Destination == cgroup.Root && m.Flags&unix.MS_RDONLY == 0
	}
	if !f.Config.Namespaces.Makes(specs.CgroupNamespace) || !slices.ContainsFunc(f.Config.Mounts, isWritable) {
		return nil
	}
	return new(f.launch.ids.HostUID(f.program.User.UID))
}

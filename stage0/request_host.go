package stage0

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"podinit/internal/full"
	"podinit/internal/rootless"
	"podinit/internal/systemd"
	"podinit/manifest"
	"podinit/stage0/config"
)

// A Host says how to ready this process to launch pods with namespaces, or to start their controller.
type Host struct {
	Root Root
	// Operator returns the operator's settings. It is called only where systemd runs the host.
	Operator func() (config.Config, error)
	// Detached is set if the pods are to outlive this process.
	Detached bool
	Warn     func(error)
	// BeforeExec, if set, is called before podinit is executed again, to save what cannot be read twice.
	BeforeExec func() error
}

// Prepare moves this process to a systemd scope of its own, and then makes an
// ordinary user the root of a user namespace, for which it executes podinit again.
func (h Host) Prepare() error {
	if rootless.Begun() {
		return h.Root.BecomeOwner()
	}
	if systemd.Booted() {
		if err := h.takeScope(); err != nil {
			return err
		}
	}
	if h.BeforeExec != nil && os.Geteuid() != 0 {
		if err := h.BeforeExec(); err != nil {
			return err
		}
	}
	// Only the full program makes a shared network.
	return h.Root.becomeOwner(full.Entered())
}

// takeScope keeps pods out of the cgroups that systemd manages.
func (h Host) takeScope() error {
	operator, err := h.Operator()
	if err != nil {
		return err
	}
	placement := systemd.Placement{
		Detached: h.Detached,
		Slice:    operator.Slice,
		Cgroup:   operator.Confinement.CgroupParent,
	}
	if h.Detached && !systemd.Lingers() {
		h.Warn(errors.New("detached pods will end at logout, when your last session closes; " +
			"`loginctl enable-linger` keeps them"))
	}
	if placement.Cgroup != "" && os.Geteuid() != 0 {
		// From a scope, this user could not move a process to the operator's cgroup.
		return nil
	}
	switch err := systemd.Delegate(placement); {
	case err == nil:
	case errors.Is(err, systemd.ErrNoStopper):
		h.Warn(err)
	case errors.Is(err, systemd.ErrOtherSlice):
		h.Warn(fmt.Errorf("the operator's cgroupParent %s is not applied: %w", operator.Slice, err))
	case operator.Slice != "":
		return fmt.Errorf("the operator's cgroupParent %s: %w", operator.Slice, err)
	case os.Geteuid() != 0 && errors.Is(err, systemd.ErrNoManager), errors.Is(err, systemd.ErrWouldEscape):
		// Such a user has no cgroups, and is told so if the pod asks for a limit.
	default:
		h.Warn(fmt.Errorf("the pod gets no scope of its own: %w", err))
	}
	return nil
}

// ThisMachine describes the host to a manifest that asks about it. What the kernel will not tell is zero.
func ThisMachine() manifest.Machine {
	machine := manifest.Machine{CPUs: int64(runtime.NumCPU())}
	machine.Name, _ = os.Hostname()
	var memory unix.Sysinfo_t
	if unix.Sysinfo(&memory) == nil {
		machine.MemoryBytes = int64(memory.Totalram) * int64(memory.Unit)
	}
	var disk unix.Statfs_t
	if unix.Statfs("/", &disk) == nil {
		machine.StorageBytes = int64(disk.Blocks) * disk.Bsize
	}
	return machine
}

package mount

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"podinit/oci/internal/runspec"
	"podinit/oci/internal/spawn"
)

// ProcByChild has the child mount /proc, as only a process in the pid namespace
// can. It must then wait while the masks go on. Close dir after the fork.
func ProcByChild(plan *spawn.Plan, files *Container) (dir Handle, err error) {
	proc := ProcOf(files.Config)
	if dir, err = files.KernelDir(proc.Destination); err != nil {
		return -1, fmt.Errorf("mount %s: %w", proc.Destination, err)
	}
	plan.Call("mount /proc", unix.SYS_FCHDIR, plan.FD(int(dir)))
	fsType, flags := plan.String("proc"), uintptr(proc.Flags)
	plan.Call("mount /proc", unix.SYS_MOUNT, fsType, plan.String("."), fsType, flags, plan.String(proc.Data))
	return dir, nil
}

// ProcOf finds the mount of /proc, if there is one.
func ProcOf(config *runspec.Config) *runspec.Mount {
	if i := slices.IndexFunc(config.Mounts, func(m *runspec.Mount) bool { return m.Type == "proc" }); i >= 0 {
		return config.Mounts[i]
	}
	return nil
}

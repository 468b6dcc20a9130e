package mount

import (
	"errors"
	"fmt"
	"path"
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

// MountProcOf mounts /proc for a pid namespace that the caller is not in. That takes Linux 6.18. Before
// it, nothing is done, and the first process has to mount /proc.
func (c *Container) MountProcOf(pidNamespace int) (done bool, err error) {
	proc := ProcOf(c.Config)
	tree, err := newProc(proc, pidNamespace)
	if err != nil {
		// If the cause is not the kernel's age, the first process meets it too.
		return false, nil
	}
	defer tree.Close()
	dir, err := c.KernelDir(proc.Destination)
	if err == nil {
		defer dir.Close()
		err = dir.attach(tree)
	}
	if err != nil {
		return false, fmt.Errorf("mount %s: %w", proc.Destination, err)
	}
	return true, nil
}

// newProc makes a detached /proc. It takes no options of the filesystem's own.
func newProc(m *runspec.Mount, pidNamespace int) (Handle, error) {
	if m.Data != "" {
		return -1, errors.ErrUnsupported
	}
	fs, err := unix.Fsopen("proc", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, err
	}
	defer Handle(fs).Close()
	if err := unix.FsconfigSetFd(fs, "pidns", pidNamespace); err != nil {
		return -1, err
	}
	if err := errors.Join(unix.FsconfigSetString(fs, "source", "proc"), unix.FsconfigCreate(fs)); err != nil {
		return -1, err
	}
	tree, err := unix.Fsmount(fs, unix.FSMOUNT_CLOEXEC, int(attributes(m.Flags)))
	return Handle(tree), err
}

// RestrictProc does ahead of time the part of Seal that is for the entries of /proc, where no later mount can go.
// Seal then only looks for those that have appeared since.
func (c *Container) RestrictProc() error {
	entries := func(names []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !isProcEntry(name) })
	}
	// What a mask of /proc itself, or of a path inside an entry, covers depends on the order.
	inOrder := func(name string) bool { return !isProcEntry(name) && Within(path.Clean(name), "/proc") }
	if slices.ContainsFunc(c.Config.ReadOnlyPaths, inOrder) || slices.ContainsFunc(c.Config.MaskedPaths, inOrder) {
		return nil
	}
	c.restrictedEarly = true
	return c.restrict(entries(c.Config.ReadOnlyPaths), entries(c.Config.MaskedPaths))
}

func isProcEntry(name string) bool { return path.Dir(name) == "/proc" && path.Clean(name) == name }

// uncovered leaves out the entries of /proc that are missing, or that RestrictProc has covered. The kernel drops
// the mount on one that it removes, as when a module is unloaded.
func (c *Container) uncovered(names []string) []string {
	if !c.restrictedEarly {
		return names
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		if !isProcEntry(name) {
			return false
		}
		// /proc is no link, since it has been mounted on.
		var stat unix.Statx_t
		err := unix.Statx(int(c.Root), name[1:], unix.AT_SYMLINK_NOFOLLOW, 0, &stat)
		return errors.Is(err, unix.ENOENT) || err == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
	})
}

// ProcOf finds the mount of /proc, if there is one.
func ProcOf(config *runspec.Config) *runspec.Mount {
	if i := slices.IndexFunc(config.Mounts, func(m *runspec.Mount) bool { return m.Type == "proc" }); i >= 0 {
		return config.Mounts[i]
	}
	return nil
}

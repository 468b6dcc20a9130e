package mount

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// NewFS mounts a filesystem on the directory h.
func (h Handle) NewFS(fsType, source string, flags int, data string) error {
	if err := unix.Fchdir(int(h)); err != nil {
		return err
	}
	return unix.Mount(source, ".", fsType, uintptr(flags), data)
}

// CloneTree makes a detached copy of the mount at a trusted path, for AttachAt.
func CloneTree(name string, recursive bool) (Handle, error) {
	return Handle(unix.AT_FDCWD).clone(name, recursive)
}

func (h Handle) clone(name string, recursive bool) (Handle, error) {
	flags := uint(unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC | unix.AT_EMPTY_PATH)
	if recursive {
		flags |= unix.AT_RECURSIVE
	}
	fd, err := unix.OpenTree(int(h), name, flags)
	return Handle(fd), err
}

// AttachAt mounts a detached tree at a path under h, which it creates if need be.
func (h Handle) AttachAt(name string, tree Handle) error {
	target, err := h.Make(name, mountPointFor(tree))
	if err != nil {
		return err
	}
	defer target.Close()
	return target.attach(tree)
}

func (h Handle) attach(tree Handle) error {
	return unix.MoveMount(int(tree), "", int(h), "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// Bind shows source, with the mounts below it, at h. It adds the MOUNT_ATTR_*
// flags in restrict to all of them, before they can be seen.
func (h Handle) Bind(source Handle, restrict uint64) error {
	tree, err := source.clone("", true)
	if err != nil {
		return err
	}
	defer tree.Close()
	if restrict != 0 {
		attr := &unix.MountAttr{Attr_set: restrict}
		if err := unix.MountSetattr(int(tree), "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, attr); err != nil {
			return err
		}
	}
	return h.attach(tree)
}

// BindAt is Bind at a path under h, which it creates like the source if need be.
func (h Handle) BindAt(name string, source Handle, restrict uint64) error {
	target, err := h.Make(name, mountPointFor(source))
	if err != nil {
		return err
	}
	defer target.Close()
	return target.Bind(source, restrict)
}

func mountPointFor(source Handle) uint32 {
	if source.IsDir() {
		return unix.S_IFDIR | 0o755
	}
	return unix.S_IFREG | 0o644
}

// NewFSAt is NewFS at a path under h, which it creates if need be.
func (h Handle) NewFSAt(name, fsType string, flags int, data string) error {
	target, err := h.Make(name, unix.S_IFDIR|0o755)
	if err == nil {
		defer target.Close()
		err = target.NewFS(fsType, fsType, flags, data)
	}
	if err != nil {
		return fmt.Errorf("mount %s on %s: %w", fsType, name, err)
	}
	return nil
}

// MakeReadOnly changes the one mount whose root is h.
func (h Handle) MakeReadOnly() error {
	return unix.MountSetattr(int(h), "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}

// Pivot makes h the root of this mount namespace, and drops all outside it.
func (h Handle) Pivot() error { return h.pivot(false) }

// pivot takes care, if the old root may have peers, that they lose no mount with it.
func (h Handle) pivot(hasPeers bool) (err error) {
	var old Handle
	if hasPeers {
		if old, err = Open("/"); err != nil {
			return err
		}
		defer old.Close()
	}
	if err := unix.Fchdir(int(h)); err != nil {
		return err
	}
	// The old root ends up on top of the new, so it needs no directory.
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root: %w", err)
	}
	if hasPeers {
		if err := old.propagate([]int{unix.MS_SLAVE | unix.MS_REC}); err != nil {
			return fmt.Errorf("the old root: %w", err)
		}
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("detach the old root: %w", err)
	}
	return unix.Chdir("/")
}

// CloneRealPath is CloneTree for a path that must pass through no symbolic link.
// Nothing that is mounted on the copy reaches the original. With follow, what is
// mounted on the original reaches the copy.
func CloneRealPath(name string, recursive, follow bool) (Handle, error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(unix.AT_FDCWD, name, &how)
	if err != nil {
		return -1, err
	}
	defer Handle(fd).Close()
	tree, err := Handle(fd).clone("", recursive)
	if err != nil {
		return -1, err
	}
	propagation := unix.MS_PRIVATE
	if follow {
		propagation = unix.MS_SLAVE
	}
	if err := tree.propagate([]int{propagation | unix.MS_REC}); err != nil {
		tree.Close()
		return -1, err
	}
	return tree, nil
}

// MaskDir covers a directory under h with an empty one. A path that is not there needs no mask.
func (h Handle) MaskDir(name, emptyDir string) error {
	target, err := h.Resolve(name)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EACCES) {
		return nil
	} else if err != nil {
		return err
	}
	defer target.Close()
	empty, err := Open(emptyDir)
	if err != nil {
		return err
	}
	defer empty.Close()
	return target.Bind(empty, 0)
}

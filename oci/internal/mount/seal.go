package mount

import (
	"cmp"
	"errors"
	"fmt"
	"path"

	"golang.org/x/sys/unix"
)

// TakeRoot is for a fresh copy of the host's mount namespace. It makes the
// config's root a mount whose changes stay here, and opens it as c.Root.
func (c *Container) TakeRoot() (err error) {
	rootfs, wanted := c.Config.Rootfs, c.Config.RootPropagation
	first := cmp.Or(wanted, unix.MS_SLAVE|unix.MS_REC)
	if first&unix.MS_UNBINDABLE != 0 {
		first ^= unix.MS_UNBINDABLE | unix.MS_PRIVATE
	}
	if err := unix.Mount("", "/", "", uintptr(first), ""); err != nil {
		return fmt.Errorf("set the root's propagation: %w", err)
	}
	cut := uintptr(unix.MS_PRIVATE)
	if wanted&unix.MS_SLAVE != 0 {
		cut = unix.MS_SLAVE
	}
	// Only the root of a mount takes the change.
	for dir := rootfs; ; dir = path.Dir(dir) {
		if err = unix.Mount("", dir, "", cut, ""); !errors.Is(err, unix.EINVAL) || dir == "/" {
			break
		}
	}
	if err == nil {
		err = unix.Mount(rootfs, rootfs, "", unix.MS_BIND|unix.MS_REC, "")
	}
	if err != nil {
		return fmt.Errorf("mount the root %s: %w", rootfs, err)
	}
	c.Root, err = Open(rootfs)
	return err
}

// Seal applies the masks and read-only paths, and enters the root.
func (c *Container) Seal() error {
	for _, name := range c.lateReadOnly {
		if err := c.cover(name, Handle.MakeReadOnly); err != nil {
			return fmt.Errorf("make %s read-only: %w", name, err)
		}
	}
	if err := c.restrict(c.uncovered(c.Config.ReadOnlyPaths), c.uncovered(c.Config.MaskedPaths)); err != nil {
		return err
	}
	if c.Config.ReadOnlyRoot {
		if err := c.Root.MakeReadOnly(); err != nil {
			return fmt.Errorf("make the root read-only: %w", err)
		}
	}
	wanted := c.Config.RootPropagation
	if err := c.Root.pivot(wanted != 0); err != nil {
		return err
	}
	// pivot_root refuses a shared root, and nothing can be bound from an unbindable one.
	if wanted&(unix.MS_SHARED|unix.MS_UNBINDABLE) != 0 {
		return c.Root.propagate([]int{wanted})
	}
	return nil
}

// restrict makes some paths read-only, and then masks others.
func (c *Container) restrict(readOnly, masked []string) error {
	for _, name := range readOnly {
		bindReadOnly := func(target Handle) error { return target.Bind(target, unix.MOUNT_ATTR_RDONLY) }
		if err := c.cover(name, bindReadOnly); err != nil {
			return fmt.Errorf("make %s read-only: %w", name, err)
		}
	}
	return c.mask(masked)
}

// mask covers each masked directory with an empty one, and each masked file with the null device.
func (c *Container) mask(names []string) error {
	null, err := Open(c.Null)
	if err != nil {
		return err
	}
	defer null.Close()
	if !IsNull(int(null)) {
		return fmt.Errorf("mask paths: the host's %s is not the null device", c.Null)
	}
	emptyDir, restrict := Handle(-1), uint64(0)
	defer func() { emptyDir.Close() }()
	if c.EmptyDir == "" {
		// The host's own is writable, so its mode could be changed through a mask.
		restrict = unix.MOUNT_ATTR_RDONLY
	} else if emptyDir, err = Open(c.EmptyDir); err != nil {
		return err
	}
	for _, name := range names {
		err := c.cover(name, func(target Handle) (err error) {
			switch {
			case !target.IsDir():
				return target.Bind(null, restrict)
			case emptyDir >= 0:
				return target.Bind(emptyDir, 0)
			}
			if emptyDir, err = newEmptyDir(c.Config.MountLabel); err != nil {
				return err
			}
			return target.attach(emptyDir)
		})
		if err != nil {
			return fmt.Errorf("mask %s: %w", name, err)
		}
	}
	return nil
}

func newEmptyDir(label string) (Handle, error) {
	fs, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, err
	}
	defer Handle(fs).Close()
	if label != "" {
		err = unix.FsconfigSetString(fs, "context", label)
	}
	err = errors.Join(
		err,
		unix.FsconfigSetString(fs, "source", "tmpfs"),
		unix.FsconfigSetFlag(fs, "ro"),
		unix.FsconfigCreate(fs),
	)
	if err != nil {
		return -1, err
	}
	dir, err := unix.Fsmount(fs, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_RDONLY)
	return Handle(dir), err
}

// IsNull reports whether a descriptor refers to the null device.
func IsNull(fd int) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFCHR && stat.Rdev == unix.Mkdev(1, 3)
}

// IsPipe reports whether a descriptor is of an unnamed pipe, which is the only stdio whose
// owner may be changed. Any other, a FIFO too, has a name on the host.
func IsPipe(fd int) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(fd, &fs) == nil && fs.Type == unix.PIPEFS_MAGIC
}

// OpenNull opens h for reading and writing, if it is the null device.
func (h Handle) OpenNull() (int, error) {
	if !IsNull(int(h)) {
		return -1, errors.New("it is not the null device")
	}
	return unix.Open(fmt.Sprintf("/proc/self/fd/%d", h), unix.O_RDWR|unix.O_CLOEXEC, 0)
}

// SealedNull opens /dev/null through a read-only mount, so that whoever gets the
// descriptor cannot change the node.
func SealedNull() (fd int, err error) {
	null, err := CloneTree("/dev/null", false)
	if err == nil {
		defer null.Close()
		err = null.MakeReadOnly()
	}
	if err == nil {
		fd, err = null.OpenNull()
	}
	if err != nil {
		return -1, fmt.Errorf("open /dev/null on a read-only mount: %w", err)
	}
	return fd, nil
}

// cover calls put with a path's handle, unless this kernel has no such path.
func (c *Container) cover(name string, put func(target Handle) error) error {
	target, err := c.Root.Resolve(name)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return nil
	} else if err != nil {
		return err
	}
	defer target.Close()
	return put(target)
}

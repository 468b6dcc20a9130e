package mount

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/oci/internal/cgroup"
	"podinit/oci/internal/runspec"
)

// Container is a root filesystem whose mounts are being set up from a config.
type Container struct {
	Root   Handle
	Config *runspec.Config
	// Cgroup may have to wait for it to be made.
	Cgroup func() (cgroup.Group, error)
	// Masks are made of these paths, which are podinit's own and never the image's.
	// Without an EmptyDir, the first directory to be masked gets a new tmpfs.
	Null, EmptyDir string
	// MountProc, if set, has the first process mount /proc when its turn comes.
	MountProc func() error
	// IDs are nil unless the container has a user namespace. UserNamespace is then its descriptor, for
	// the mounts that are IDMapped. ConfinedToIDs is explained at Make.
	IDs           *runspec.IDMaps
	UserNamespace int
	ConfinedToIDs bool

	// lateReadOnly are filesystems that stay writable until all is mounted in them.
	lateReadOnly []string
	// restrictedEarly is set by RestrictProc.
	restrictedEarly bool
}

// Mount makes some or all of the config's mounts, which must be made in their order, and with
// /dev its devices. In another pid namespace than the caller's, the container's first process
// has to mount /proc, on its KernelDir.
func (c *Container) Mount(mounts []*runspec.Mount) error {
	for _, m := range mounts {
		var err error
		switch {
		case m.IsBind():
			err = c.bind(m)
		case m.Type == "cgroup":
			err = c.showCgroup(m)
		case m.Type != "proc" || !c.Config.Namespaces.Has(specs.PIDNamespace):
			err = c.newFS(m)
		case c.MountProc == nil:
			continue
		default:
			if err := c.MountProc(); err != nil {
				return err
			}
		}
		if err == nil && !m.IsBind() {
			err = c.adjust(m)
		}
		// Before any other mount, so that /dev is known to be empty and ours.
		if err == nil && m.Destination == "/dev" && !m.IsBind() {
			err = c.fillDev()
		}
		if failure, ok := errors.AsType[cgroupError](err); ok {
			return failure.error
		} else if errors.Is(err, unix.EINVAL) && m.Data != "" {
			// This is all that the kernel says of an option that it does not know.
			return fmt.Errorf("mount %s: %w; check the %s options %q", m.Destination, err, m.Type, m.Data)
		} else if err != nil {
			return fmt.Errorf("mount %s: %w", m.Destination, err)
		}
	}
	return nil
}

// KernelDir opens the directory for a filesystem such as /proc or /dev. It
// must be where it seems, or the masks on it could be made to miss.
func (c *Container) KernelDir(name string) (Handle, error) {
	dir, err := c.Root.resolve(name, unix.O_PATH|unix.O_DIRECTORY, unix.RESOLVE_NO_SYMLINKS)
	if errors.Is(err, unix.ENOENT) {
		return c.Make(name, unix.S_IFDIR|0o755)
	}
	if errors.Is(err, unix.ELOOP) {
		err = errLinkedKernelDir
	}
	return dir, err
}

var errLinkedKernelDir = errors.New("it is a symbolic link in the app's root; make it a directory")

// CheckKernelDirs is KernelDir's refusal, for a root that libcontainer is to
// set up. That would follow a link from /dev to a volume, and make its nodes there.
func (h Handle) CheckKernelDirs(mounts []*runspec.Mount) error {
	for _, m := range mounts {
		if slices.Contains([]string{"/dev", "/proc", "/sys"}, m.Destination) && !m.IsBind() &&
			h.linkTarget(m.Destination[1:]) != "" {
			return fmt.Errorf("mount %s: %w", m.Destination, errLinkedKernelDir)
		}
	}
	return nil
}

// newFS mounts a new filesystem. A read-only tmpfs stays writable until Seal, so that mount points can be
// made in it.
func (c *Container) newFS(m *runspec.Mount) error {
	var target Handle
	var err error
	flags, data := m.Flags, c.IDs.HostOptions(m.Data)
	if m.Type == "tmpfs" {
		if !strings.Contains(data, "mode=") {
			data = strings.TrimSuffix(c.modeOption(m.Destination)+data, ",")
		}
		if flags&unix.MS_RDONLY != 0 {
			flags, c.lateReadOnly = flags&^unix.MS_RDONLY, append(c.lateReadOnly, m.Destination)
		}
	}
	if m.Type == "tmpfs" && m.Destination != "/dev" {
		target, err = c.target(m.Destination, unix.S_IFDIR|0o755)
	} else {
		target, err = c.KernelDir(m.Destination)
	}
	if err != nil {
		return err
	}
	defer target.Close()
	if m.Type == "tmpfs" || m.Type == "devpts" {
		data = WithLabel(data, c.Config.MountLabel)
	}
	if err := target.NewFS(m.Type, m.Source, flags, data); err != nil {
		return err
	}
	// mqueue has no option for its label, nor devpts for the owner of its top.
	switch {
	case m.Type == "mqueue" && c.Config.MountLabel != "":
		return c.cover(m.Destination, func(top Handle) error { return top.SetLabel(c.Config.MountLabel) })
	case m.Type == "devpts" && c.IDs != nil:
		return c.cover(m.Destination, func(top Handle) error {
			return unix.Fchownat(int(top), "", c.IDs.HostUID(0), c.IDs.HostGID(0), unix.AT_EMPTY_PATH)
		})
	default:
		return nil
	}
}

// modeOption gives a tmpfs the mode of the directory that it hides, if there is one.
func (c *Container) modeOption(name string) (option string) {
	_ = c.cover(name, func(dir Handle) error {
		option = fmt.Sprintf("mode=%o,", dir.mode()&^unix.S_IFMT)
		return nil
	})
	return option
}

// adjust gives a filesystem that has been mounted its propagation.
func (c *Container) adjust(m *runspec.Mount) error {
	if len(m.Propagation) == 0 {
		return nil
	}
	return c.cover(m.Destination, func(top Handle) error { return top.propagate(m.Propagation) })
}

// target opens or makes a mount point, wherever symlinks lead but the root or /proc.
func (c *Container) target(name string, mode uint32) (Handle, error) {
	target, err := c.Make(name, mode)
	if err != nil {
		return -1, err
	}
	var fs unix.Statfs_t
	var own, root unix.Stat_t
	err = errors.Join(unix.Fstatfs(int(target), &fs), unix.Fstat(int(target), &own), unix.Fstat(int(c.Root), &root))
	switch {
	case err != nil:
	case fs.Type == unix.PROC_SUPER_MAGIC || c.isProcDir(&own):
		err = errors.New("it leads into /proc")
	case own.Dev == root.Dev && own.Ino == root.Ino:
		err = errors.New("it leads to /")
	case own.Mode&unix.S_IFMT == unix.S_IFDIR && mode&unix.S_IFMT != unix.S_IFDIR:
		err = errors.New("it is a directory, and the volume is not")
	case own.Mode&unix.S_IFMT != unix.S_IFDIR && mode&unix.S_IFMT == unix.S_IFDIR:
		err = errors.New("it is a file, and the volume is a directory")
	default:
		return target, nil
	}
	target.Close()
	return -1, err
}

// isProcDir recognises the directory that /proc has yet to be mounted on.
func (c *Container) isProcDir(stat *unix.Stat_t) bool {
	if !c.Config.Namespaces.Has(specs.PIDNamespace) {
		return false
	}
	var proc unix.Stat_t
	err := unix.Fstatat(int(c.Root), "proc", &proc, unix.AT_SYMLINK_NOFOLLOW)
	return err == nil && proc.Dev == stat.Dev && proc.Ino == stat.Ino
}

// bind makes a bind mount, whose options are set before it can be seen.
func (c *Container) bind(m *runspec.Mount) error {
	source, err := Open(m.Source)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := c.target(m.Destination, mountPointFor(source))
	if err != nil {
		return err
	}
	defer target.Close()
	tree, err := source.clone("", m.Flags&unix.MS_REC != 0)
	if err != nil {
		return err
	}
	defer tree.Close()
	if m.IDMapped {
		if err := tree.MapIDs(c.UserNamespace, m.IDMappedBelow); err != nil {
			return err
		}
	}
	if err := tree.takeOptions(m); err != nil {
		return err
	}
	if err := target.attach(tree); err != nil {
		return err
	}
	return tree.propagate(m.Propagation)
}

// A cgroupError is the cgroup's own, and is not blamed on the mount that waited for it.
type cgroupError struct{ error }

// showCgroup shows the container its own cgroup, as the root of each hierarchy.
func (c *Container) showCgroup(m *runspec.Mount) error {
	g, err := c.Cgroup()
	if err != nil {
		return cgroupError{err}
	}
	target, err := c.Make(m.Destination, unix.S_IFDIR|0o755)
	if err != nil {
		return err
	}
	target.Close()
	return c.Root.ShowCgroup(m.Destination, g, m.Flags, c.Config.MountLabel)
}

// ShowCgroup mounts g at a path under h, laid out like the host's /sys/fs/cgroup. label may be empty.
func (h Handle) ShowCgroup(name string, g cgroup.Group, flags int, label string) error {
	if !g.OnlyV2() {
		if err := h.NewFSAt(name, "tmpfs", flags&^unix.MS_RDONLY, WithLabel("mode=755", label)); err != nil {
			return err
		}
	}
	top, err := h.Make(name, unix.S_IFDIR|0o755)
	if err != nil {
		return err
	}
	defer top.Close()
	for _, d := range g {
		if err := top.showHierarchy(d, attributes(flags)); err != nil {
			return fmt.Errorf("cgroup %s: %w", d.Path, err)
		}
	}
	if !g.OnlyV2() && flags&unix.MS_RDONLY != 0 {
		return top.MakeReadOnly()
	}
	return nil
}

func (h Handle) showHierarchy(d cgroup.Dir, restrict uint64) error {
	source, err := Open(d.Path)
	if err != nil {
		return err
	}
	defer source.Close()
	if strings.Contains(d.Mount, ",") {
		for controller := range strings.SplitSeq(d.Mount, ",") {
			if err := unix.Symlinkat(d.Mount, int(h), controller); err != nil {
				return err
			}
		}
	}
	return h.BindAt("/"+d.Mount, source, restrict)
}

// fillDev makes the device nodes and the usual links in a new /dev.
func (c *Container) fillDev() error {
	dev, err := c.KernelDir("/dev")
	if err != nil {
		return err
	}
	defer dev.Close()
	for _, device := range c.Config.Devices {
		name, inDev := strings.CutPrefix(device.Path, "/dev/")
		if !inDev || name == "ptmx" {
			continue
		}
		if dir := path.Dir(name); dir != "." {
			made, err := dev.Make(dir, unix.S_IFDIR|0o755)
			if err != nil {
				return err
			}
			made.Close()
		}
		number := unix.Mkdev(uint32(device.Major), uint32(device.Minor))
		err := unix.Mknodat(int(dev), name, device.Mode, int(number))
		// In a user namespace too the ids are the host's, as under runc, which binds the host's nodes there.
		if err == nil && (device.UID != 0 || device.GID != 0 || c.IDs != nil) {
			err = unix.Fchownat(int(dev), name, int(device.UID), int(device.GID), unix.AT_SYMLINK_NOFOLLOW)
		}
		if err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("make %s: %w", device.Path, err)
		}
	}
	links := [][2]string{
		{"fd", "/proc/self/fd"}, {"stdin", "/proc/self/fd/0"}, {"stdout", "/proc/self/fd/1"},
		{"stderr", "/proc/self/fd/2"}, {"ptmx", "pts/ptmx"},
	}
	if unix.Access("/proc/kcore", unix.F_OK) == nil {
		links = append(links, [2]string{"core", "/proc/kcore"})
	}
	for _, link := range links {
		if err := unix.Symlinkat(link[1], int(dev), link[0]); err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("link /dev/%s: %w", link[0], err)
		}
	}
	return nil
}

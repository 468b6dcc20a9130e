package managed

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"podinit/oci/internal/runspec"
	"podinit/oci/internal/thread"
	"podinit/oci/internal/users"
)

const (
	rootfsDir = "rootfs"
	// layersDir is where a bundle has links to an overlay's layers, or mounts of them, while that is being mounted.
	layersDir = "podinit-layers"
)

// A RootMount is one of the mounts that make up a snapshot.
type RootMount struct {
	Type, Source string
	// Target is relative to the root, and mostly empty.
	Target  string
	Options []string
}

// MountRoot mounts a snapshot on a bundle's rootfs. If it fails, the caller must still UnmountRoot.
func MountRoot(bundleDir string, mounts []RootMount) error {
	root := filepath.Join(bundleDir, rootfsDir)
	if err := os.Mkdir(root, 0o711); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	for _, m := range mounts {
		target, err := securejoin.SecureJoin(root, m.Target)
		if err == nil {
			err = m.mount(target, filepath.Join(bundleDir, layersDir))
		}
		if err != nil {
			return fmt.Errorf("mount the root's %s filesystem: %w", m.Type, err)
		}
	}
	return nil
}

// UnmountRoot undoes MountRoot. It can be repeated.
func UnmountRoot(bundleDir string) error {
	return errors.Join(removeLayers(filepath.Join(bundleDir, layersDir)), unmountAll(filepath.Join(bundleDir, rootfsDir)))
}

// unmountAll takes away each mount on a directory, with all that lie below it.
func unmountAll(dir string) error {
	for {
		err := unix.Unmount(dir, unix.UMOUNT_NOFOLLOW)
		if errors.Is(err, unix.EBUSY) {
			err = unix.Unmount(dir, unix.UMOUNT_NOFOLLOW|unix.MNT_DETACH)
		}
		if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
			return nil
		} else if err != nil {
			return fmt.Errorf("unmount %s: %w", dir, err)
		}
	}
}

// take removes the option NAME=VALUE, and returns its value.
func (m *RootMount) take(name string) (value string) {
	m.Options = slices.DeleteFunc(slices.Clone(m.Options), func(option string) bool {
		rest, found := strings.CutPrefix(option, name+"=")
		if found {
			value = rest
		}
		return found
	})
	return value
}

// mount makes the mount. scratch is a directory that it may make, and then removes.
func (m RootMount) mount(target, scratch string) error {
	ids, err := newIDMap(m.take("uidmap"), m.take("gidmap"))
	if err != nil {
		return err
	}
	defer ids.Close()
	// The kernel takes one page of options, which an image of many layers exceeds.
	fits := len(strings.Join(m.Options, ",")) < os.Getpagesize()
	switch {
	case m.Type == "overlay" && (ids != nil || !fits):
		return m.mountOverlayByShortNames(target, scratch, ids)
	case ids != nil:
		if err := m.mountPlain(target); err != nil {
			return err
		}
		return mountMapped(ids, target, target)
	default:
		return m.mountPlain(target)
	}
}

func (m RootMount) mountPlain(target string) error {
	parsed, err := runspec.ParseOptions(m.Options)
	if err != nil {
		return err
	}
	if err := unix.Mount(m.Source, target, m.Type, uintptr(parsed.Flags), parsed.Data); err != nil {
		return err
	}
	// A bind mount takes its flags only from a remount.
	if parsed.IsBind() && parsed.Flags&runspec.Restrictions != 0 {
		return unix.Mount("", target, "", uintptr(parsed.Flags|unix.MS_REMOUNT), "")
	}
	return nil
}

// mountOverlayByShortNames gives each lower layer a number in dir: a link to it, or with ids a mount that maps them.
func (m RootMount) mountOverlayByShortNames(target, dir string, ids *users.Namespace) (err error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, removeLayers(dir)) }()
	var names []string
	for i, layer := range strings.Split(m.take("lowerdir"), ":") {
		names = append(names, strconv.Itoa(i))
		short := filepath.Join(dir, names[i])
		if ids == nil {
			err = os.Symlink(layer, short)
		} else if err = os.Mkdir(short, 0o700); err == nil {
			err = mountMapped(ids, layer, short)
		}
		if err != nil {
			return err
		}
	}
	m.Options = append(m.Options, "lowerdir="+strings.Join(names, ":"))
	return thread.OnOwn(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return os.NewSyscallError("unshare", err)
		}
		if err := os.Chdir(dir); err != nil {
			return err
		}
		return m.mountPlain(target)
	})
}

// removeLayers removes no file of a layer, even if one is still mounted.
func removeLayers(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		name := filepath.Join(dir, entry.Name())
		err = errors.Join(err, unmountAll(name), os.Remove(name))
	}
	return errors.Join(err, os.Remove(dir))
}

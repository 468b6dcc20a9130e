package oci

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"podinit/oci/internal/mount"
)

// ownDirs are those of which an app with no rootfs gets its own.
func ownDirs() []string { return []string{"/proc", "/sys", "/dev", "/run", "/tmp"} }

// mirrorHost shows the host's files at stageRoot where overlayfs cannot, as in a
// user namespace. It binds each entry of / on a tmpfs, and does the same further
// down wherever a mount point has to be made.
func (a *App) mirrorHost() error {
	if err := unix.Mount("host", stageRoot, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755"); err != nil {
		return err
	}
	root, err := mount.Open(stageRoot)
	if err != nil {
		return err
	}
	defer root.Close()
	var missing []string
	wanted := slices.Concat(a.sharedMounts(), a.ownMounts())
	if a.spec.CreateWorkingDir {
		wanted = append(wanted, bind(a.spec.WorkingDir, "", false))
	}
	for _, m := range wanted {
		name, err := securejoin.SecureJoin(hostDir, m.Destination)
		if err == nil && errors.Is(unix.Access(name, unix.F_OK), unix.ENOENT) {
			missing = append(missing, strings.TrimPrefix(name, hostDir))
		}
	}
	return mirrorDir(root, "/", missing)
}

func mirrorDir(root mount.Handle, dir string, missing []string) error {
	entries, err := os.ReadDir(hostDir + dir)
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	for _, entry := range entries {
		// The host may delete an entry meanwhile, or hide it from this user.
		name := path.Join(dir, entry.Name())
		err := mirrorEntry(root, name, entry, missing)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("show the host's %s: %w", name, err)
		}
	}
	return nil
}

// mirrorEntry shows one of the host's files under root. A directory in which a missing mount point has to
// be made is mirrored entry by entry, and any other is bound whole.
func mirrorEntry(root mount.Handle, name string, entry fs.DirEntry, missing []string) error {
	switch {
	case slices.Contains(ownDirs(), name):
		return unix.Mkdir(stageRoot+name, 0o755)
	case entry.Type() == fs.ModeSymlink:
		target, err := os.Readlink(hostDir + name)
		if err != nil {
			return err
		}
		return unix.Symlink(target, stageRoot+name)
	case entry.IsDir() && slices.ContainsFunc(missing, func(point string) bool { return mount.Within(point, name) }):
		if err := unix.Mkdir(stageRoot+name, 0o755); err != nil {
			return err
		}
		return mirrorDir(root, name, missing)
	}
	source, err := mount.Open(hostDir + name)
	if err != nil {
		return err
	}
	defer source.Close()
	return root.BindAt(name, source, readOnly)
}

package oci

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"podinit/manifest"
)

// applyFSGroup gives a claim's files to the pod's fsGroup, as the kubelet does.
// Another pod may be changing the tree, so os.Root keeps a symlink from leading out.
func applyFSGroup(dir string, context *manifest.PodSecurityContext, interrupted func() error) error {
	if context.FSGroup == nil {
		return nil
	}
	gid := uint32(*context.FSGroup)
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	top, err := root.Lstat(".")
	if err != nil || context.FSGroupChangePolicy == manifest.OnRootMismatch && isShared(top, gid) {
		return err
	}
	err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil {
			err = interrupted()
		}
		if err == nil && name != "." && entry.Type() != fs.ModeSymlink {
			err = share(root, name, gid)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	// The top comes last, so that OnRootMismatch finishes a walk that was cut short.
	return share(root, ".", gid)
}

func sharedMode(info fs.FileInfo) fs.FileMode {
	if info.IsDir() {
		return info.Mode() | fs.ModeSetgid | 0o770
	}
	return info.Mode() | 0o660
}

func isShared(info fs.FileInfo, gid uint32) bool {
	stat, _ := info.Sys().(*syscall.Stat_t)
	return stat.Gid == gid && info.Mode() == sharedMode(info)
}

func share(root *os.Root, name string, gid uint32) error {
	info, err := root.Lstat(name)
	if err != nil || isShared(info, gid) {
		return err
	}
	return errors.Join(root.Lchown(name, -1, int(gid)), root.Chmod(name, sharedMode(info)))
}

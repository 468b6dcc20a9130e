package vm

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"podinit/internal/report"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// mountKernelFilesystems mounts /proc, /sys, /dev and the like, unless they are there.
func mountKernelFilesystems() error {
	unix.Umask(0o022)
	inMemory := isMemory("/")
	if inMemory {
		if err := leaveInitialRoot(); err != nil {
			return fmt.Errorf("mount the initramfs on itself: %w", err)
		}
	}
	const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	for _, fs := range []struct {
		target, kind string
		flags        uintptr
		options      string
		// diskOnly ones would only hide what an initramfs has there.
		diskOnly bool
	}{
		{"/proc", "proc", inert, "", false},
		{"/sys", "sysfs", inert, "", false},
		{"/dev", "devtmpfs", unix.MS_NOSUID, "mode=755", false},
		{"/dev/pts", "devpts", unix.MS_NOSUID | unix.MS_NOEXEC, "gid=5,mode=620,ptmxmode=666", false},
		{"/dev/shm", "tmpfs", unix.MS_NOSUID | unix.MS_NODEV, "mode=1777", false},
		{"/sys/fs/cgroup", "cgroup2", inert, "nsdelegate", false},
		{"/run", "tmpfs", unix.MS_NOSUID, "mode=755", true},
		{"/tmp", "tmpfs", unix.MS_NOSUID | unix.MS_NODEV, "mode=1777", true},
	} {
		if err := makeMountPoint(fs.target); err != nil {
			return err
		}
		if fs.diskOnly && inMemory || isMountPoint(fs.target) {
			continue
		}
		if err := unix.Mount(fs.kind, fs.target, fs.kind, fs.flags, fs.options); err != nil {
			return fmt.Errorf("mount %s on %s: %w", fs.kind, fs.target, err)
		}
	}
	_ = os.Symlink("/proc/self/fd", "/dev/fd")
	for number, name := range []string{"stdin", "stdout", "stderr"} {
		_ = os.Symlink("/proc/self/fd/"+strconv.Itoa(number), "/dev/"+name)
	}
	return mountResultDir()
}

// leaveInitialRoot mounts the root on itself and enters that. pivot_root, which
// every pod needs, is refused under a root that has no parent mount.
func leaveInitialRoot() error {
	tree, err := unix.OpenTree(unix.AT_FDCWD, "/", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(tree) }()
	if err := unix.MoveMount(tree, "", unix.AT_FDCWD, "/", unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return err
	}
	return errors.Join(unix.Fchdir(tree), unix.Chroot("."))
}

func makeMountPoint(dir string) error {
	err := os.MkdirAll(dir, 0o755)
	if errors.Is(err, unix.EROFS) {
		return fmt.Errorf("the root is read-only and has no %s; make it there, or boot with rw", dir)
	}
	return err
}

// isMountPoint reports, without /proc, whether an earlier init or the kernel has mounted something on dir.
func isMountPoint(dir string) bool {
	var own, parent unix.Stat_t
	return unix.Stat(dir, &own) == nil && unix.Stat(filepath.Dir(dir), &parent) == nil && own.Dev != parent.Dev
}

// unmountDisks leaves each filesystem clean. One that must stay is made read-only.
func unmountDisks() {
	mounts, _ := mountinfo.GetMounts(nil)
	for _, m := range slices.Backward(mounts) {
		top, _, _ := strings.Cut(m.Mountpoint[1:], "/")
		if top == "proc" || top == "sys" || top == "dev" || m.FSType == "rootfs" || m.FSType == "tmpfs" && top == "" {
			continue
		}
		if top != "" && unix.Unmount(m.Mountpoint, 0) == nil {
			continue
		}
		if err := unix.Mount("", m.Mountpoint, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""); err != nil {
			report.Stderr().Warnf("%s is synced, but cannot be unmounted or made read-only: %v", m.Mountpoint, err)
		}
	}
}

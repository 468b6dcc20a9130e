package imagetest

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Snapshot lists a tree in the notation of Tar, leaving out what is the default there.
func Snapshot(root string) (lines []string, err error) {
	firstNames := map[uint64]string{}
	err = filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		var stat unix.Stat_t
		if err = cmp.Or(err, unix.Lstat(path, &stat)); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		name, _ := filepath.Rel(root, path)
		if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
			if first := firstNames[stat.Ino]; first != "" {
				lines = append(lines, name+"=>"+first)
				return nil
			}
			firstNames[stat.Ino] = name
		}
		line, err := describe(path, &stat)
		line = name + line
		if line != "./" {
			lines = append(lines, line)
		}
		return err
	})
	return lines, err
}

func describe(path string, stat *unix.Stat_t) (line string, err error) {
	usualMode := uint32(0o644)
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		line, usualMode = "/", 0o755
	case unix.S_IFLNK:
		line, err = os.Readlink(path)
		line, usualMode = "->"+line, 0o777
	case unix.S_IFIFO:
		line = "|"
	case unix.S_IFREG:
		var content []byte
		if content, err = os.ReadFile(path); len(content) > 100 {
			line = fmt.Sprintf("=%x", sha256.Sum256(content))
		} else if len(content) > 0 {
			line = "=" + string(content)
		}
	default:
		line = fmt.Sprintf("#%d:%d", unix.Major(stat.Rdev), unix.Minor(stat.Rdev))
	}
	if mode := stat.Mode & 0o7777; mode != usualMode {
		line += fmt.Sprintf(" mode=%o", mode)
	}
	if stat.Uid != 0 || stat.Gid != 0 {
		line += fmt.Sprintf(" owner=%d:%d", stat.Uid, stat.Gid)
	}
	buffer := make([]byte, 4096)
	size, _ := unix.Llistxattr(path, buffer)
	for _, name := range slices.Sorted(strings.SplitSeq(string(buffer[:max(size, 0)]), "\x00")) {
		if size, err := unix.Lgetxattr(path, name, buffer); err == nil && name != "security.selinux" {
			line += fmt.Sprintf(" %s=%+q", name, buffer[:size])
		}
	}
	return line, err
}

// InNamespace runs work on a thread whose mounts nobody else sees.
func InNamespace(work func() error) error {
	result := make(chan error)
	go func() {
		// Never unlocked, so the thread ends with the goroutine.
		runtime.LockOSThread()
		err := unix.Unshare(unix.CLONE_NEWNS)
		if err == nil {
			err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
		}
		if err == nil {
			err = work()
		}
		result <- err
	}()
	return <-result
}

// Overlaid is the Snapshot of layers (top first) as the kernel stacks them.
func Overlaid(layers []string) (lines []string, err error) {
	// It is also the bottom layer, since overlayfs wants at least two.
	empty, err := os.MkdirTemp("", "overlay")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(empty) }()
	err = InNamespace(func() error {
		if err := unix.Mount(
			"overlay",
			empty,
			"overlay",
			0,
			"lowerdir="+strings.ReplaceAll(strings.Join(layers, ":"), ",", `\,`)+":"+empty,
		); err != nil {
			return fmt.Errorf("mount overlayfs: %w", err)
		}
		defer func() { _ = unix.Unmount(empty, 0) }()
		lines, err = Snapshot(empty)
		return err
	})
	return lines, err
}

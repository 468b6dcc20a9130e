package layer

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// CopyDir copies one directory of what overlayfs would show of layers (top first)
// to dest, which must not exist, with the directory's own owner and mode.
// Symbolic links on the way to it are followed inside the layers. The error is
// fs.ErrNotExist if there is no such directory.
func CopyDir(layers []string, dir, dest string) error {
	sources, err := openDir(layers, dir)
	defer sources.close()
	if err != nil {
		return err
	}
	if err := os.Mkdir(dest, 0o700); err != nil {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Stat(dest, &stat); err != nil {
		return err
	}
	f := &flattener{dest: dest, destInode: inodeOf(&stat), copies: map[inode]string{}}
	return f.copyDir(sources, "")
}

func openDir(layers []string, dir string) (dirs, error) {
	const mostLinks = 40
	for range mostLinks {
		found, redirect, err := walkTo(layers, dir)
		if redirect == "" {
			return found, err
		}
		found.close()
		dir = redirect
	}
	return nil, unix.ELOOP
}

// walkTo stops at the first symbolic link, and gives the path with that link replaced.
func walkTo(layers []string, dir string) (current dirs, redirect string, err error) {
	for _, layer := range layers {
		root, err := os.OpenFile(layer, os.O_RDONLY|unix.O_DIRECTORY, 0)
		if err != nil {
			return current, "", err
		}
		current = append(current, root)
	}
	walked := "/"
	names := strings.FieldsFunc(path.Join("/", dir), func(r rune) bool { return r == '/' })
	for i, name := range names {
		if target := current.linkTarget(name); path.IsAbs(target) {
			return current, path.Join(target, path.Join(names[i+1:]...)), nil
		} else if target != "" {
			return current, path.Join(walked, target, path.Join(names[i+1:]...)), nil
		}
		children, err := current.enter(name)
		current.close()
		current, walked = children, path.Join(walked, name)
		if err != nil {
			return current, "", err
		}
		if len(current) == 0 {
			return nil, "", fs.ErrNotExist
		}
	}
	return current, "", nil
}

// linkTarget is empty unless the topmost entry of that name is a symbolic link.
func (ds dirs) linkTarget(name string) string {
	var target [unix.PathMax]byte
	for _, d := range ds {
		size, err := unix.Readlinkat(int(d.Fd()), name, target[:])
		if err == nil {
			return string(target[:size])
		}
		if !errors.Is(err, unix.ENOENT) {
			break
		}
	}
	return ""
}

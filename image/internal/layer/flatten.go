package layer

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Flatten copies what overlayfs would show of layers (top first) to dest, which
// must be missing or empty. If keep is not nil, it chooses among absolute paths.
func Flatten(layers []string, dest string, keep func(path string) bool) (bytes int64, err error) {
	if len(layers) == 0 {
		return 0, errors.New("there is no layer to copy")
	}
	var roots dirs
	defer func() { roots.close() }()
	for _, layer := range layers {
		root, err := os.OpenFile(layer, os.O_RDONLY|unix.O_DIRECTORY, 0)
		if err != nil {
			return 0, err
		}
		roots = append(roots, root)
	}
	f := &flattener{dest: dest, keep: keep, copies: map[inode]string{}}
	if err := os.Mkdir(dest, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return 0, err
	}
	var stat unix.Stat_t
	if err := unix.Stat(dest, &stat); err != nil {
		return 0, fmt.Errorf("%s: %w", dest, err)
	}
	f.destInode = inodeOf(&stat)
	err = f.copyDir(roots, "")
	return f.bytes, err
}

type inode struct{ device, number uint64 }

func inodeOf(stat *unix.Stat_t) inode { return inode{stat.Dev, stat.Ino} }

// A flattener reads through directory handles, so a source that changes
// meanwhile cannot lead it elsewhere.
type flattener struct {
	dest      string
	destInode inode
	keep      func(string) bool
	bytes     int64
	// copies holds where each file with several links went.
	copies map[inode]string
}

// dirs are the directories of several layers that merge into one, top first.
type dirs []*os.File

func (ds dirs) close() {
	for _, d := range ds {
		_ = d.Close()
	}
}

func (f *flattener) copyDir(sources dirs, path string) error {
	seen := map[string]bool{}
	for i, source := range sources {
		names, err := source.Readdirnames(0)
		if err != nil {
			return err
		}
		for _, name := range names {
			if seen[name] || (f.keep != nil && !f.keep(path+"/"+name)) {
				continue
			}
			seen[name] = true
			if err := f.copyEntry(sources[i:], name, path+"/"+name); err != nil {
				return err
			}
		}
	}
	return copyError(path+"/", copyDirMetadata(sources[0], f.dest+path+"/"))
}

func copyDirMetadata(source *os.File, dest string) error {
	var stat unix.Stat_t
	if err := unix.Fstat(int(source.Fd()), &stat); err != nil {
		return err
	}
	m, err := ReadMetadata(source.Name()+"/", &stat)
	if err != nil {
		return err
	}
	return m.Apply(dest)
}

func copyError(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("copy %q: %w", path, err)
}

func (f *flattener) copyEntry(parents dirs, name, path string) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(int(parents[0].Fd()), name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return copyError(path, err)
	}
	dest := f.dest + path
	switch first, copied := f.copies[inodeOf(&stat)]; {
	case IsWhiteout(&stat) || inodeOf(&stat) == f.destInode:
		return nil
	case copied:
		return copyError(path, unix.Linkat(unix.AT_FDCWD, first, unix.AT_FDCWD, dest, 0))
	case !IsDir(&stat):
		if stat.Nlink > 1 {
			f.copies[inodeOf(&stat)] = dest
		}
		f.bytes += stat.Size
		return copyError(path, CopyFile(parents[0], name, &stat, dest))
	}
	if err := unix.Mkdir(dest, 0o700); err != nil {
		return copyError(path, err)
	}
	sources, err := parents.enter(name)
	defer sources.close()
	switch {
	case err != nil:
		return copyError(path, err)
	case len(sources) == 0:
		return copyError(path, unix.ENOENT)
	case isMountPoint(sources[0]):
		// Overlayfs shows nothing of what is mounted inside a layer either.
		return copyError(path, copyDirMetadata(sources[0], dest))
	}
	return f.copyDir(sources, path)
}

func isMountPoint(d *os.File) bool {
	var stat unix.Statx_t
	return unix.Statx(int(d.Fd()), "", unix.AT_EMPTY_PATH, 0, &stat) == nil &&
		stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

func (ds dirs) enter(name string) (children dirs, err error) {
	for _, d := range ds {
		child, err := openAt(d, name, unix.O_DIRECTORY)
		switch {
		case errors.Is(err, unix.ENOENT):
			continue
		case errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP):
			return children, nil
		case err != nil:
			return children, err
		}
		children = append(children, child)
		if IsOpaque(child.Name()) {
			break
		}
	}
	return children, nil
}

func openAt(parent *os.File, name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(int(parent.Fd()), name, flags|unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), parent.Name()+"/"+name), nil
}

// CopyFile copies an entry of parent that is no directory to dest, with its metadata.
func CopyFile(parent *os.File, name string, stat *unix.Stat_t, dest string) error {
	m, err := ReadMetadata(parent.Name()+"/"+name, stat)
	switch {
	case err != nil:
	case m.Is(unix.S_IFREG):
		err = copyContent(parent, name, stat, dest)
	case m.Is(unix.S_IFLNK):
		var target [unix.PathMax]byte
		var size int
		if size, err = unix.Readlinkat(int(parent.Fd()), name, target[:]); err == nil {
			err = unix.Symlink(string(target[:size]), dest)
		}
	default:
		err = m.MakeNode(dest)
	}
	if err != nil {
		return err
	}
	return m.Apply(dest)
}

func copyContent(parent *os.File, name string, stat *unix.Stat_t, dest string) error {
	// Without O_NONBLOCK, a FIFO put in the file's place would hang the copy.
	source, err := openAt(parent, name, unix.O_NONBLOCK)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	var opened unix.Stat_t
	if err := unix.Fstat(int(source.Fd()), &opened); err != nil {
		return err
	} else if opened.Mode != stat.Mode || inodeOf(&opened) != inodeOf(stat) {
		return errors.New("it changed during the copy")
	}
	file, err := os.OpenFile(dest, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, source)
	return errors.Join(err, file.Close())
}

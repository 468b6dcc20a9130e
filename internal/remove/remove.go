// Package remove is podinit's one routine for deleting a tree of files.
//
// Apps choose what is in those trees, and administrators mount things in them.
// os.RemoveAll would delete through a mount, and needs a descriptor for each
// level, so an app could make a tree that it cannot remove.
package remove

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// ErrMounted means that a file or directory was left alone because it is a mount point.
var ErrMounted = errors.New("something is mounted there, which podinit leaves alone; unmount it")

// Tree removes a file, or a directory with all that it holds. A path that does
// not exist is no error. Tree follows no symbolic link in the last element or
// below it, enters no mount, and holds two descriptors at any depth. It removes
// what it can, and returns the first error.
func Tree(path string) error {
	path = filepath.Clean(path)
	hasEntries, err := removeEntry(unix.AT_FDCWD, path)
	if err != nil {
		return fmt.Errorf("remove %s: %w", path, err)
	}
	if !hasEntries {
		return nil
	}
	w := &walk{}
	w.descend(unix.AT_FDCWD, path)
	for len(w.levels) > 0 {
		w.step()
	}
	return w.err
}

// removeEntry removes anything but a directory that has entries. The kernel
// tests for a mount point before it tests for entries, so a directory that is
// reported to have some is safe to enter.
func removeEntry(dir int, name string) (hasEntries bool, err error) {
	err = unix.Unlinkat(dir, name, 0)
	if errors.Is(err, unix.EISDIR) {
		err = unix.Unlinkat(dir, name, unix.AT_REMOVEDIR)
	}
	switch {
	case errors.Is(err, unix.ENOTEMPTY), errors.Is(err, unix.EEXIST):
		return true, nil
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTDIR):
		return false, nil
	case errors.Is(err, unix.EBUSY):
		return false, ErrMounted
	default:
		return false, err
	}
}

// batchSize bounds the names that are held in memory for one directory.
const batchSize = 256

// A level is a directory between the top of the tree and the current one.
type level struct {
	name          string
	device, inode uint64
	// subdirs have entries, and wait for their turn.
	subdirs []string
	// incomplete says that the directory has more subdirectories than fit in a batch.
	incomplete bool
}

// A walk empties a tree depth first. Only the current directory is open.
type walk struct {
	current *os.File
	levels  []level
	err     error
}

func (w *walk) step() {
	top := &w.levels[len(w.levels)-1]
	switch {
	case len(top.subdirs) > 0:
		name := top.subdirs[0]
		top.subdirs = top.subdirs[1:]
		w.descend(int(w.current.Fd()), name)
	case top.incomplete && w.err == nil:
		// After an error, another scan could find the same entries for ever.
		w.scan(top)
	default:
		w.ascend()
	}
}

// descend makes a directory the current one, and removes its files.
func (w *walk) descend(parent int, name string) {
	dir, stat, err := openDir(parent, name)
	if errors.Is(err, unix.EACCES) && unix.Fchmodat(parent, name, 0o700, 0) == nil {
		dir, stat, err = openDir(parent, name)
	}
	if err != nil {
		w.fail(name, err)
		return
	}
	if stat.Mode&0o700 != 0o700 {
		// An owner without privileges cannot empty a read-only directory.
		_ = dir.Chmod(0o700)
	}
	w.moveTo(dir)
	w.levels = append(w.levels, level{name: name, device: stat.Dev, inode: stat.Ino})
	w.scan(&w.levels[len(w.levels)-1])
}

// scan removes the current directory's files, and notes its subdirectories.
func (w *walk) scan(current *level) {
	current.incomplete = false
	_, err := w.current.Seek(0, io.SeekStart)
	for err == nil && len(current.subdirs) < batchSize {
		var names []string
		names, err = w.current.Readdirnames(batchSize)
		for _, name := range names {
			hasEntries, removeErr := removeEntry(int(w.current.Fd()), name)
			w.fail(name, removeErr)
			if hasEntries {
				current.subdirs = append(current.subdirs, name)
			}
		}
	}
	if err == nil {
		current.incomplete = true
	} else if !errors.Is(err, io.EOF) {
		w.fail("", err)
	}
}

// ascend returns to the parent, and removes the directory that was current.
func (w *walk) ascend() {
	name := w.levels[len(w.levels)-1].name
	w.levels = w.levels[:len(w.levels)-1]
	if len(w.levels) == 0 {
		w.moveTo(nil)
		w.fail(name, unix.Rmdir(name))
		return
	}
	expected := w.levels[len(w.levels)-1]
	parent, stat, err := openDir(int(w.current.Fd()), "..")
	w.moveTo(parent)
	if err == nil && (stat.Dev != expected.device || stat.Ino != expected.inode) {
		err = errors.New("it was moved while it was being removed")
	}
	if err != nil {
		// The way back may now lead out of the tree, so the walk ends here.
		w.err = errors.Join(w.err, fmt.Errorf("remove %s: %w", w.path(name), err))
		w.moveTo(nil)
		w.levels = nil
		return
	}
	w.fail(name, unix.Unlinkat(int(parent.Fd()), name, unix.AT_REMOVEDIR))
}

func (w *walk) moveTo(dir *os.File) {
	if w.current != nil {
		_ = w.current.Close()
	}
	w.current = dir
}

// fail keeps the first error. An entry that someone else has removed is none.
func (w *walk) fail(name string, err error) {
	if err != nil && w.err == nil && !errors.Is(err, unix.ENOENT) {
		w.err = fmt.Errorf("remove %s: %w", w.path(name), err)
	}
}

// path names an entry of the current directory, and leaves out the middle of a very deep path.
func (w *walk) path(name string) string {
	const mostLevels = 32
	var parts []string
	for _, l := range w.levels[:min(len(w.levels), mostLevels)] {
		parts = append(parts, l.name)
	}
	if len(w.levels) > mostLevels {
		parts = append(parts, "…")
	}
	return filepath.Join(append(parts, name)...)
}

func openDir(parent int, name string) (*os.File, *unix.Stat_t, error) {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		_ = unix.Close(fd)
		return nil, nil, err
	}
	return os.NewFile(uintptr(fd), name), &stat, nil
}

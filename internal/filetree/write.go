package filetree

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// An Owner is a user and a group.
type Owner struct{ UID, GID uint32 }

// A Writer makes the files of one tree, as cp(1) would. Each regular file appears whole or not at all.
// Close must follow the last entry.
type Writer struct {
	Root Root
	// ShownRoot is what errors call the root, unless that is "/".
	ShownRoot string
	// Path is where in the root the tree goes. If that is a directory, the tree goes inside it and is
	// called Name. Without a Name, what the tree holds goes inside it.
	Path, Name string
	// Owner, if set, gets every file. KeepOwners beats it, and also keeps the setuid and setgid bits.
	Owner      *Owner
	KeepOwners bool
	// Exact gives the entries' attributes also to directories that exist.
	Exact bool
	// Warn gets what is left out.
	Warn func(message string)

	// top is the tree's path in the root, once the first entry has settled it.
	top string
	// unfinished are the directories that are being filled, outermost first. They get their attributes last.
	unfinished []*Entry
	buffer     []byte
}

// Skip passes a message on to Warn.
func (w *Writer) Skip(message string) { w.Warn(message) }

// Put makes one file, in place of any of its name that is not a directory.
func (w *Writer) Put(e *Entry, content io.Reader) error {
	if !isInTree(e.Name) || e.Type() == unix.S_IFREG && e.Link != "" && !isInTree(e.Link) {
		return fmt.Errorf("%q leads out of its tree", e.Name)
	}
	if w.top == "" {
		if err := w.chooseTop(e); err != nil {
			return w.at(w.Path, err)
		}
	}
	if err := w.finishDirs(e.Name); err != nil {
		return err
	}
	name := path.Join(w.top, e.Name)
	if e.Type() == unix.S_IFDIR {
		return w.at(name, w.putDir(name, e))
	}
	dir, err := w.openParent(name)
	if err != nil {
		return w.at(name, err)
	}
	defer closeFD(dir)
	return w.at(name, w.putFile(dir, path.Base(name), e, content))
}

func (w *Writer) at(name string, err error) error { return at(path.Join(w.ShownRoot, name), err) }

func isInTree(name string) bool { return filepath.IsLocal(name) && path.Clean(name) == name }

// Close completes the directories.
func (w *Writer) Close() error { return w.finishDirs("") }

func (w *Writer) chooseTop(first *Entry) error {
	w.top = path.Join("/", w.Path)
	dir, err := w.Root.resolve(w.top, unix.O_DIRECTORY)
	switch {
	case err == nil:
		closeFD(dir)
		w.top = path.Join(w.top, path.Base("/"+w.Name))
		return nil
	case !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR):
		return err
	case strings.HasSuffix(w.Path, "/") && first.Type() != unix.S_IFDIR:
		return errors.New("there is no such directory")
	default:
		return nil
	}
}

// openParent makes the directories on the way that an archive has no entries for, but none above the top.
func (w *Writer) openParent(name string) (int, error) {
	parent := path.Dir(name)
	fd, err := w.Root.resolve(parent, unix.O_DIRECTORY)
	if !errors.Is(err, unix.ENOENT) {
		return fd, err
	}
	if name == w.top {
		return -1, fmt.Errorf("there is no directory %s", path.Join(w.ShownRoot, parent))
	}
	if fd, err = w.makeDir(parent); err != nil {
		return -1, err
	}
	if err := w.setAttributes(fd, &Entry{Mode: unix.S_IFDIR | 0o755}); err != nil {
		closeFD(fd)
		return -1, err
	}
	return fd, nil
}

// makeDir makes a directory that only its maker can enter so far.
func (w *Writer) makeDir(name string) (int, error) {
	parent, err := w.openParent(name)
	if err != nil {
		return -1, err
	}
	defer closeFD(parent)
	if err := unix.Mkdirat(parent, path.Base(name), 0o700); err != nil {
		return -1, err
	}
	return Root{FD: parent}.resolve(path.Base(name), unix.O_DIRECTORY)
}

func (w *Writer) putDir(name string, e *Entry) error {
	fd, err := w.Root.resolve(name, unix.O_DIRECTORY)
	isNew := errors.Is(err, unix.ENOENT)
	if isNew {
		fd, err = w.makeDir(name)
	}
	if errors.Is(err, unix.ENOTDIR) {
		return errors.New("a directory cannot replace a file")
	}
	if err != nil {
		return err
	}
	closeFD(fd)
	if isNew || w.Exact {
		w.unfinished = append(w.unfinished, new(*e))
	}
	return nil
}

// finishDirs gives their attributes to the directories that do not hold the next entry, or with "" to all.
func (w *Writer) finishDirs(next string) error {
	for _, e := range slices.Backward(w.unfinished) {
		if next != "" && (e.Name == Top && next != Top || strings.HasPrefix(next, e.Name+"/")) {
			break
		}
		w.unfinished = w.unfinished[:len(w.unfinished)-1]
		name := path.Join(w.top, e.Name)
		fd, err := w.Root.resolve(name, unix.O_DIRECTORY|unix.O_NOFOLLOW)
		if err != nil {
			return w.at(name, err)
		}
		err = w.setAttributes(fd, e)
		closeFD(fd)
		if err != nil {
			return w.at(name, err)
		}
	}
	return nil
}

// putFile makes anything but a directory under a draft's name, and then renames it.
func (w *Writer) putFile(dir int, name string, e *Entry, content io.Reader) error {
	var existing unix.Statx_t
	exists := unix.Statx(dir, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE, &existing) == nil
	switch {
	case exists && existing.Mode&unix.S_IFMT == unix.S_IFDIR:
		return errors.New("a file cannot replace a directory")
	case exists && existing.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0:
		return w.overwrite(dir, name, e, content)
	}
	draft := fmt.Sprintf(".podinit-%016x", rand.Uint64())
	// Even a rename that succeeds leaves the draft, if both names are of one file.
	defer func() { _ = unix.Unlinkat(dir, draft, 0) }()
	if err := w.create(dir, draft, e, content); err != nil {
		return err
	}
	return unix.Renameat(dir, draft, dir, name)
}

func (w *Writer) create(dir int, name string, e *Entry, content io.Reader) (err error) {
	switch {
	case e.Type() == unix.S_IFREG && e.Link == "":
		return w.createRegular(dir, name, e, content)
	case e.Type() == unix.S_IFREG:
		return w.link(dir, name, path.Join(w.top, e.Link))
	case e.Type() == unix.S_IFLNK:
		err = unix.Symlinkat(e.Link, dir, name)
	case e.Type() == unix.S_IFIFO:
		err = unix.Mknodat(dir, name, unix.S_IFIFO|0o600, 0)
	default:
		err = errors.New("it is of an unknown type")
	}
	if err != nil {
		return err
	}
	fd, err := openAs(dir, name, e.Type())
	if err != nil {
		return err
	}
	defer closeFD(fd)
	return w.setAttributes(fd, e)
}

// openAs is openHandle for a file that must be of that type.
func openAs(dir int, name string, kind uint32) (int, error) {
	fd, err := openHandle(dir, name)
	if err != nil {
		return -1, err
	}
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != kind || IsTheKernels(fd) {
		closeFD(fd)
		return -1, errors.New("a file of another kind is in the way")
	}
	return fd, nil
}

func (w *Writer) link(dir int, name, original string) error {
	from, err := w.Root.resolve(path.Dir(original), unix.O_DIRECTORY)
	if err == nil {
		defer closeFD(from)
		err = unix.Linkat(from, path.Base(original), dir, name, 0)
	}
	return at("link to "+original, err)
}

func (w *Writer) createRegular(dir int, name string, e *Entry, content io.Reader) error {
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "the copy")
	if err = w.fill(file, content, e.Size); err == nil {
		err = w.setAttributes(fd, e)
	}
	return errors.Join(err, file.Close())
}

// overwrite is for a file that is mounted by itself, and so cannot be replaced. It keeps its attributes.
func (w *Writer) overwrite(dir int, name string, e *Entry, content io.Reader) error {
	if e.Type() != unix.S_IFREG || e.Link != "" {
		return errors.New("it is a mount point")
	}
	fd, err := openAs(dir, name, unix.S_IFREG)
	if err != nil {
		return err
	}
	defer closeFD(fd)
	file, err := os.OpenFile(pathOf(fd), os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return errors.Unwrap(err)
	}
	return errors.Join(w.fill(file, content, e.Size), file.Close())
}

// fill writes an empty file. It leaves a hole for each long run of zeros, so that a sparse file stays small.
func (w *Writer) fill(file *os.File, content io.Reader, size int64) error {
	if w.buffer == nil {
		w.buffer = make([]byte, 64<<10)
	}
	for offset := int64(0); offset < size; {
		piece := w.buffer[:min(int64(len(w.buffer)), size-offset)]
		if _, err := io.ReadFull(content, piece); err != nil {
			return err
		}
		if slices.ContainsFunc(piece, func(b byte) bool { return b != 0 }) {
			if _, err := file.WriteAt(piece, offset); err != nil {
				return errors.Unwrap(err)
			}
		}
		offset += int64(len(piece))
	}
	return errors.Unwrap(file.Truncate(size))
}

// setAttributes sets the owner first, since that clears the setuid bits and the capabilities.
func (w *Writer) setAttributes(fd int, e *Entry) error {
	owner, permissions := w.Owner, e.Mode&(0o777|unix.S_ISVTX)
	if w.KeepOwners {
		owner, permissions = &Owner{e.UID, e.GID}, e.Mode&0o7777
	}
	if owner != nil {
		err := unix.Fchownat(fd, "", w.Root.outer(owner.UID), w.Root.outer(owner.GID), unix.AT_EMPTY_PATH)
		if errors.Is(err, unix.EINVAL) {
			err = errors.New("that is past your subordinate ids")
		}
		if err != nil {
			return fmt.Errorf("give it to %d:%d: %w", owner.UID, owner.GID, err)
		}
	}
	if e.Type() == unix.S_IFLNK {
		return nil
	}
	name := pathOf(fd)
	if err := unix.Chmod(name, permissions); err != nil {
		return err
	}
	for key, value := range e.Xattrs {
		if err := unix.Setxattr(name, key, []byte(value), 0); err != nil {
			w.Warn(fmt.Sprintf("%s: the attribute %s is left out: %v", e.Name, key, err))
		}
	}
	return errors.Unwrap(os.Chtimes(name, e.ModTime, e.ModTime))
}

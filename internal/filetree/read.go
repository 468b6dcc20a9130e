package filetree

import (
	"errors"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// maxDepth bounds the descriptors that a walk holds, which is two for each level.
const maxDepth = 256

// A Reader walks trees. It follows a link only at a tree's top.
type Reader struct {
	Root Root
	// Exact adds hard links and extended attributes. It takes memory for each file that has several names.
	Exact bool

	sink Sink
	top  string
	// firstNames are those of the files that have several.
	firstNames map[[2]uint64]string
}

// Read gives the sink the tree at a path of the root.
func (r Reader) Read(top string, sink Sink) error {
	fd, err := r.Root.resolve(top, 0)
	if err != nil {
		return at(top, err)
	}
	defer closeFD(fd)
	r.sink, r.top, r.firstNames = sink, top, map[[2]uint64]string{}
	return r.visit(fd, Top)
}

// visit gives the sink the file that an O_PATH descriptor holds, and all below it.
func (r *Reader) visit(fd int, name string) (err error) {
	shown := path.Join(r.top, name)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return at(shown, err)
	}
	e := &Entry{Name: name, Mode: stat.Mode, ModTime: time.Unix(stat.Mtim.Unix())}
	e.UID, e.GID = r.Root.inner(stat.Uid), r.Root.inner(stat.Gid)
	if r.Exact && e.Type() != unix.S_IFLNK {
		if e.Xattrs, err = readXattrs(pathOf(fd)); err != nil {
			return at(shown, err)
		}
	}
	switch e.Type() {
	case unix.S_IFDIR:
		return r.visitDir(fd, e)
	case unix.S_IFREG:
		return r.visitFile(fd, e, &stat)
	case unix.S_IFIFO:
		return r.sink.Put(e, nil)
	case unix.S_IFLNK:
		buffer := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(fd, "", buffer)
		if err != nil {
			return at(shown, err)
		}
		e.Link = string(buffer[:n])
		return r.sink.Put(e, nil)
	}
	if name == Top {
		return at(shown, errors.New("it is a device or a socket"))
	}
	r.sink.Skip(shown + " is left out, since it is a device or a socket")
	return nil
}

func (r *Reader) visitFile(fd int, e *Entry, stat *unix.Stat_t) error {
	if r.Exact && stat.Nlink > 1 {
		inode := [2]uint64{stat.Dev, stat.Ino}
		if e.Link = r.firstNames[inode]; e.Link != "" {
			return r.sink.Put(e, nil)
		}
		r.firstNames[inode] = e.Name
	}
	shown := path.Join(r.top, e.Name)
	file, err := os.Open(pathOf(fd))
	if err != nil {
		return at(shown, errors.Unwrap(err))
	}
	defer func() { _ = file.Close() }()
	e.Size = stat.Size
	return r.sink.Put(e, &sizedReader{file: file, shown: shown, left: e.Size})
}

// A sizedReader reads as much of a file as it had when it was found, and fails if that is no longer there.
type sizedReader struct {
	file  *os.File
	shown string
	left  int64
}

func (s *sizedReader) Read(buffer []byte) (int, error) {
	if s.left == 0 {
		return 0, io.EOF
	}
	n, err := s.file.Read(buffer[:min(int64(len(buffer)), s.left)])
	s.left -= int64(n)
	if errors.Is(err, io.EOF) {
		return n, at(s.shown, errors.New("it shrank while it was read"))
	}
	return n, at(s.shown, errors.Unwrap(err))
}

func (r *Reader) visitDir(fd int, e *Entry) error {
	shown := path.Join(r.top, e.Name)
	if strings.Count(e.Name, "/") >= maxDepth {
		return at(shown, errors.New("it is nested too deeply"))
	}
	dir, err := os.Open(pathOf(fd))
	if err != nil {
		return at(shown, errors.Unwrap(err))
	}
	defer func() { _ = dir.Close() }()
	if err := r.sink.Put(e, nil); err != nil {
		return err
	}
	for {
		const batch = 256
		names, err := dir.Readdirnames(batch)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return at(shown, errors.Unwrap(err))
		}
		for _, name := range names {
			if err := r.visitChild(fd, path.Join(e.Name, name)); err != nil {
				return err
			}
		}
	}
}

// visitChild passes over a file that has been deleted since its directory was listed.
func (r *Reader) visitChild(dir int, name string) error {
	fd, err := openHandle(dir, path.Base(name))
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	if err != nil {
		return at(path.Join(r.top, name), err)
	}
	defer closeFD(fd)
	if IsTheKernels(fd) {
		r.sink.Skip(path.Join(r.top, name) + " is left out, since " + errKernelFile.Error())
		return nil
	}
	return r.visit(fd, name)
}

// readXattrs leaves out SELinux's label, which is for the place where a file is kept to decide.
func readXattrs(name string) (map[string]string, error) {
	size, err := unix.Listxattr(name, nil)
	if size <= 0 || errors.Is(err, unix.ENOTSUP) {
		return nil, nil
	}
	// That is the kernel's limit on a list, and on a value.
	buffer := make([]byte, 64<<10)
	if size, err = unix.Listxattr(name, buffer); err != nil {
		return nil, err
	}
	xattrs := map[string]string{}
	for key := range strings.SplitSeq(string(buffer[:size]), "\x00") {
		if key == "" || key == "security.selinux" {
			continue
		}
		n, err := unix.Getxattr(name, key, buffer)
		if err != nil {
			return nil, at(key, err)
		}
		xattrs[key] = string(buffer[:n])
	}
	return xattrs, nil
}

// Package mount builds a container's view of the filesystem. Every path that
// an image or a sibling could influence is resolved inside the root to a
// handle, and the mount goes on that handle, so no symlink or rename can
// redirect it.
//
// Most functions change the working directory, so call them on a thread that
// has its own.
package mount

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/internal/filetree"
	"podinit/oci/internal/runspec"
)

// A Handle is an O_PATH descriptor.
type Handle int

// Open makes a handle of a path that podinit trusts.
func Open(name string) (Handle, error) {
	fd, err := unix.Open(name, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, fmt.Errorf("open %s: %w", name, err)
	}
	return Handle(fd), nil
}

// Close releases h.
func (h Handle) Close() { _ = unix.Close(int(h)) }

// IsDir reports whether h is a directory.
func (h Handle) IsDir() bool { return h.kind() == unix.S_IFDIR }

func (h Handle) kind() uint32 { return h.mode() & unix.S_IFMT }

func (h Handle) mode() uint32 {
	var stat unix.Stat_t
	_ = unix.Fstat(int(h), &stat)
	return stat.Mode
}

// Owner returns the ids of h.
func (h Handle) Owner() (uid, gid uint32, err error) {
	var stat unix.Stat_t
	err = unix.Fstat(int(h), &stat)
	return stat.Uid, stat.Gid, err
}

// Resolve follows name as if h were the root directory.
func (h Handle) Resolve(name string) (Handle, error) {
	return h.resolve(name, unix.O_PATH, 0)
}

// renameRetries bounds the retries of a lookup through "..", which the kernel
// refuses if any rename or mount happened on the machine meanwhile.
const renameRetries = 1024

func (h Handle) resolve(name string, flags, rules uint64) (Handle, error) {
	how := unix.OpenHow{
		Flags:   flags | unix.O_CLOEXEC,
		Resolve: rules | unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS,
	}
	for try := 0; ; try++ {
		fd, err := unix.Openat2(int(h), name, &how)
		if !errors.Is(err, unix.EAGAIN) || try == renameRetries {
			return Handle(fd), err
		}
	}
}

// maxDanglingLinks is the kernel's limit on symlinks in one lookup.
const maxDanglingLinks = 40

// Make is Resolve, but creates what is missing with the type and permissions
// in mode. A dangling symlink is followed, and its target created.
func (h Handle) Make(name string, mode uint32) (Handle, error) {
	return h.make(name, mode, &making{linksLeft: maxDanglingLinks})
}

// A making is the state of one Make.
type making struct {
	// linksLeft counts the dangling links that it may still follow.
	linksLeft int
	// ids, unless nil, are those of the user namespace to whose rights it keeps.
	ids *runspec.IDMaps
}

func (h Handle) make(name string, mode uint32, m *making) (Handle, error) {
	found, err := h.Resolve(name)
	if !errors.Is(err, unix.ENOENT) {
		return found, err
	}
	// Not cleaned, since ".." after a symlink is for the kernel to judge.
	dir, base := path.Split(strings.TrimRight(name, "/"))
	if base == "" {
		return -1, err
	}
	parentMode := uint32(unix.S_IFDIR | 0o755)
	if mode&unix.S_IFMT == unix.S_IFDIR {
		parentMode = mode
	}
	parent := h
	if strings.Trim(dir, "/") != "" {
		if parent, err = h.make("/"+dir, parentMode, m); err != nil {
			return -1, err
		}
		defer parent.Close()
	}
	switch {
	case !m.mayCreateIn(parent) && parent.linkTarget(base) == "":
		err = unix.EACCES
	case mode&unix.S_IFMT == unix.S_IFDIR:
		err = unix.Mkdirat(int(parent), base, mode&^unix.S_IFMT)
	default:
		err = unix.Mknodat(int(parent), base, mode, 0)
	}
	if err == nil {
		return h.Resolve(name)
	}
	if !errors.Is(err, unix.EEXIST) {
		return -1, err
	}
	target := parent.linkTarget(base)
	if target == "" {
		return h.Resolve(name)
	}
	m.linksLeft--
	if m.linksLeft < 0 {
		return -1, unix.ELOOP
	}
	if !path.IsAbs(target) {
		target = dir + target
	}
	return h.make(target, mode, m)
}

func (h Handle) linkTarget(name string) string {
	buffer := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(int(h), name, buffer)
	if err != nil {
		return ""
	}
	return string(buffer[:n])
}

// ReadFile reads a regular file under h, of at most limit bytes. It never opens
// a device, a FIFO or a file of the kernel's, which would answer for the caller's
// namespaces and privileges, and may block.
func (h Handle) ReadFile(name string, limit int64) ([]byte, error) {
	found, err := h.Resolve(name)
	if err != nil {
		return nil, err
	}
	defer found.Close()
	if found.kind() != unix.S_IFREG || found.isTheKernels() {
		return nil, errors.New("not a regular file")
	}
	file, err := os.Open(fmt.Sprintf("/proc/self/fd/%d", found))
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(text)) > limit {
		return nil, fmt.Errorf("it is larger than %d MiB", limit>>20)
	}
	return text, err
}

func (h Handle) isTheKernels() bool { return filetree.IsTheKernels(int(h)) }

// Package filetree copies trees of files, from and to directories that an app may be changing meanwhile.
//
// A Reader walks a tree and gives each entry to a Sink. A Writer is the Sink that makes files, and a Sender the one
// that writes frames. Every path is resolved inside a root to a handle, so no link or rename leads out of it.
package filetree

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Top is the Name of a tree's first entry.
const Top = "."

// An Entry is a directory, a regular file, a link or a FIFO.
type Entry struct {
	// Name is relative to the top of the tree.
	Name string
	// Mode has the type and the permissions, as stat(2) gives them.
	Mode     uint32
	UID, GID uint32
	ModTime  time.Time
	// Size is that of a regular file's content.
	Size int64
	// Link is the target of a symbolic link. For a regular file, it is the Name of an earlier entry that is the same file.
	Link   string
	Xattrs map[string]string
}

// Type returns the S_IFMT bits of the entry's mode.
func (e *Entry) Type() uint32 { return e.Mode & unix.S_IFMT }

// A Sink takes the entries of a tree, each directory before what it holds.
type Sink interface {
	// Put reads the entry's Size bytes from content.
	Put(e *Entry, content io.Reader) error
	// Skip reports something that is left out.
	Skip(message string)
}

// A Root is a directory that no path leads out of.
type Root struct {
	// FD is the caller's to close.
	FD int
	// FollowsLinks resolves symbolic links as if the root were "/". Without it, a link on the way to a file is an error.
	FollowsLinks bool
	// FirstID, unless 0, is the id that the caller sees for the root's user and group 0.
	FirstID uint32
}

// mappedIDs is how many ids a Root with a FirstID has. The kernel shows any other as nobody.
const mappedIDs, nobody = 1 << 16, 65534

// inner returns the root's own id for one that the caller sees.
func (r Root) inner(id uint32) uint32 {
	if r.FirstID != 0 && id-r.FirstID >= mappedIDs {
		return nobody
	}
	return id - r.FirstID
}

// outer is the reverse of inner.
func (r Root) outer(id uint32) int {
	if r.FirstID != 0 && id >= mappedIDs {
		id = nobody
	}
	return int(id) + int(r.FirstID)
}

var (
	errLink       = errors.New("a symbolic link is in the way, and it is not followed")
	errKernelFile = errors.New("it is a file of the kernel's")
)

// resolve returns an O_PATH descriptor.
func (r Root) resolve(name string, flags uint64) (int, error) {
	how := unix.OpenHow{
		Flags:   flags | unix.O_PATH | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS,
	}
	if !r.FollowsLinks {
		how.Resolve |= unix.RESOLVE_NO_SYMLINKS
	}
	// The kernel refuses a lookup through ".." if any rename or mount happened on the machine meanwhile.
	const renameRetries = 1024
	fd, err := unix.Openat2(r.FD, name, &how)
	for try := 0; errors.Is(err, unix.EAGAIN) && try < renameRetries; try++ {
		fd, err = unix.Openat2(r.FD, name, &how)
	}
	switch {
	case errors.Is(err, unix.ELOOP) && !r.FollowsLinks:
		return -1, errLink
	case err != nil:
		return -1, err
	case IsTheKernels(fd):
		return -1, errors.Join(errKernelFile, unix.Close(fd))
	}
	return fd, nil
}

// IsTheKernels reports whether a file is in procfs, sysfs or the like. Such a file would
// answer for the caller's namespaces and privileges, and may block.
func IsTheKernels(fd int) bool {
	var fs unix.Statfs_t
	_ = unix.Fstatfs(fd, &fs)
	switch uint32(fs.Type) {
	case unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.CGROUP_SUPER_MAGIC, unix.CGROUP2_SUPER_MAGIC,
		unix.DEBUGFS_MAGIC, unix.TRACEFS_MAGIC, unix.SECURITYFS_MAGIC, unix.SELINUX_MAGIC,
		unix.EFIVARFS_MAGIC, unix.PSTOREFS_MAGIC, unix.BPF_FS_MAGIC:
		return true
	default:
		return false
	}
}

// openHandle opens a name in a directory without following it, and without opening a device.
func openHandle(dir int, name string) (int, error) {
	return unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// pathOf names the very file that a descriptor holds, for the calls that take no O_PATH descriptor.
func pathOf(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

func closeFD(fd int) { _ = unix.Close(fd) }

// at adds to an error, if there is one, the file that it is about.
func at(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", name, err)
}

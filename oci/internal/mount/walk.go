package mount

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"podinit/oci/internal/runspec"
)

func (h Handle) path() string { return "/proc/self/fd/" + strconv.Itoa(int(h)) }

// walk visits all below h, and then h. It follows no symbolic link, so the tree may be changing.
func (h Handle) walk(visit func(Handle) error) error {
	if !h.IsDir() {
		return visit(h)
	}
	entries, err := os.ReadDir(h.path())
	if err != nil {
		return err
	}
	for _, entry := range entries {
		fd, err := unix.Openat(int(h), entry.Name(), unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err == nil {
			err = Handle(fd).walk(visit)
			Handle(fd).Close()
		}
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return visit(h)
}

// ShiftIDs takes the owners of a tree for ids of a user namespace, and gives each file the host's ids for them.
func (h Handle) ShiftIDs(ids *runspec.IDMaps) error {
	return h.walk(func(file Handle) error {
		var stat unix.Stat_t
		if err := unix.Fstat(int(file), &stat); err != nil {
			return err
		}
		err := unix.Fchownat(int(file), "", ids.HostUID(stat.Uid), ids.HostGID(stat.Gid), unix.AT_EMPTY_PATH)
		// A new owner clears these bits.
		if err == nil && stat.Mode&(unix.S_ISUID|unix.S_ISGID) != 0 {
			err = unix.Chmod(file.path(), stat.Mode&^unix.S_IFMT)
		}
		return err
	})
}

// Relabel gives the tree at a trusted path an SELinux label, unless that is empty. The top comes last, so
// a tree whose top has the label needs no walk. interrupted may be nil, and an error from it ends the walk.
func Relabel(name, label string, interrupted func() error) error {
	if label == "" {
		return nil
	}
	top, err := Open(name)
	if err != nil {
		return err
	}
	defer top.Close()
	old := make([]byte, len(label)+1)
	if _, err := unix.Getxattr(top.path(), labelAttribute, old); err == nil && unix.ByteSliceToString(old) == label {
		return nil
	}
	return top.walk(func(file Handle) error {
		if interrupted != nil {
			if err := interrupted(); err != nil {
				return err
			}
		}
		return file.SetLabel(label)
	})
}

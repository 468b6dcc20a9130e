// Package pods is the pods under a state root: their directories, their records,
// and the client of their control sockets.
package pods

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/moby/sys/userns"
	"golang.org/x/sys/unix"
)

func podsDir(root string) string { return filepath.Join(root, "pods") }

var errForeignRoot = errors.New("belongs to another user")

// CheckOwner refuses a state root that someone else could have filled: what is
// stored there names cgroups to remove, programs to run and pods to start.
func CheckOwner(root string) error {
	var outer, inner unix.Stat_t
	if unix.Stat(root, &outer) != nil {
		return nil
	}
	// Seen from a user namespace, the real root is nobody.
	const nobody = 65534
	own := uint32(os.Geteuid())
	isRoots := outer.Uid == 0 || outer.Uid == nobody && userns.RunningInUserNS()
	podsAreForeign := unix.Stat(podsDir(root), &inner) == nil && (inner.Uid != own || inner.Mode&unix.S_IWOTH != 0)
	if outer.Uid != own && !isRoots || podsAreForeign {
		return fmt.Errorf("the state root %s %w, or is open to all; act as its owner, or choose another with --root",
			root, errForeignRoot)
	}
	return nil
}

func realPath(name string) (string, error) {
	name, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(name)
}

// ClearAbandoned removes a temporary root whose pod has ended. It leaves one whose pod is only now moving in.
func ClearAbandoned(root string) {
	all, _ := directories(root)
	for _, p := range all {
		if !p.Live && p.state.Version != 0 && p.Remove() == nil {
			RemoveIfEmpty(root)
		}
	}
}

// RemoveIfEmpty removes a root that holds nothing.
func RemoveIfEmpty(root string) {
	_ = unix.Rmdir(podsDir(root))
	_ = unix.Rmdir(root)
}

package runspec

import (
	"fmt"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// Namespaces are those that a container makes, or joins by path. It keeps the caller's others.
type Namespaces []specs.LinuxNamespace

func (all Namespaces) index(kind specs.LinuxNamespaceType) int {
	return slices.IndexFunc(all, func(n specs.LinuxNamespace) bool { return n.Type == kind })
}

// Has reports whether the container makes or joins a namespace of that kind.
func (all Namespaces) Has(kind specs.LinuxNamespaceType) bool { return all.index(kind) >= 0 }

// Makes reports whether the container gets a new namespace of that kind.
func (all Namespaces) Makes(kind specs.LinuxNamespaceType) bool {
	return all.Has(kind) && all.PathOf(kind) == ""
}

// PathOf returns the path by which the container joins a namespace of that kind, or "".
func (all Namespaces) PathOf(kind specs.LinuxNamespaceType) string {
	if i := all.index(kind); i >= 0 {
		return all[i].Path
	}
	return ""
}

func (all Namespaces) check() error {
	for i, n := range all {
		if CloneFlag(n.Type) == 0 {
			return fmt.Errorf("linux.namespaces: the type %q does not exist", n.Type)
		}
		if all.index(n.Type) != i {
			return fmt.Errorf("linux.namespaces: the type %q is duplicated", n.Type)
		}
	}
	return nil
}

// CloneFlag returns the CLONE_NEW* flag of a kind of namespace, or 0 if there is no such kind.
func CloneFlag(kind specs.LinuxNamespaceType) int {
	switch kind {
	case specs.PIDNamespace:
		return unix.CLONE_NEWPID
	case specs.NetworkNamespace:
		return unix.CLONE_NEWNET
	case specs.MountNamespace:
		return unix.CLONE_NEWNS
	case specs.IPCNamespace:
		return unix.CLONE_NEWIPC
	case specs.UTSNamespace:
		return unix.CLONE_NEWUTS
	case specs.UserNamespace:
		return unix.CLONE_NEWUSER
	case specs.CgroupNamespace:
		return unix.CLONE_NEWCGROUP
	case specs.TimeNamespace:
		return unix.CLONE_NEWTIME
	default:
		return 0
	}
}

package lifecycle

import (
	"errors"
	"fmt"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/oci/internal/runspec"
	"podinit/oci/internal/users"
)

// openUsers makes or joins the container's user namespace. It returns nil if the container has none.
func (f *fastCreation) openUsers() (namespace *users.Namespace, err error) {
	linux, namespaces := f.Spec.Linux, f.Config.Namespaces
	switch name := namespaces.PathOf(specs.UserNamespace); {
	case !namespaces.Has(specs.UserNamespace):
		return nil, nil
	case name != "":
		if namespace, err = f.joinUsers(name); err != nil {
			return nil, fmt.Errorf("join the user namespace %s: %w", name, err)
		}
	case len(linux.UIDMappings) == 0 || len(linux.GIDMappings) == 0:
		return nil, errors.New("a new user namespace needs linux.uidMappings and linux.gidMappings")
	default:
		if namespace, err = users.New(&runspec.IDMaps{Users: linux.UIDMappings, Groups: linux.GIDMappings}); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(checkMapped(namespace.IDs, &specs.User{}), checkMapped(namespace.IDs, &f.program.User)); err != nil {
		namespace.Close()
		return nil, err
	}
	return namespace, nil
}

func (f *fastCreation) joinUsers(name string) (*users.Namespace, error) {
	held, err := f.launch.openNamespace(specs.LinuxNamespace{Type: specs.UserNamespace, Path: name})
	if err != nil {
		return nil, err
	}
	own, err := unix.FcntlInt(uintptr(held), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return users.Join(own)
}

// checkMapped names an id that a user namespace lacks, of which the kernel would only say EINVAL.
func checkMapped(ids *runspec.IDMaps, who *specs.User) error {
	if ids.HostUID(who.UID) == runspec.Unmapped {
		return fmt.Errorf("the user namespace has no mapping for uid %d", who.UID)
	}
	for _, gid := range append([]uint32{who.GID}, who.AdditionalGids...) {
		if ids.HostGID(gid) == runspec.Unmapped {
			return fmt.Errorf("the user namespace has no mapping for gid %d", gid)
		}
	}
	return nil
}

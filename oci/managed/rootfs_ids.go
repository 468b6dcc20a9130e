package managed

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/oci/internal/mount"
	"podinit/oci/internal/spawn"
)

// An idMap is a user namespace that only serves to map the ids of mounts. containerd
// asks for that for the image of a Pod with hostUsers: false.
type idMap struct{ namespace *os.File }

// newIDMap takes lists such as "0:65536:65536,65536:200000:1". It returns nil if both are empty.
func newIDMap(uids, gids string) (*idMap, error) {
	if uids == "" && gids == "" {
		return nil, nil
	}
	plan := &spawn.Plan{Namespaces: unix.CLONE_NEWUSER}
	plan.Pause()
	child, err := plan.Fork()
	if err != nil {
		return nil, fmt.Errorf("make a user namespace: %w", err)
	}
	defer spawn.Discard(child.Pid)
	defer child.Close()
	dir := fmt.Sprintf("/proc/%d/", child.Pid)
	inKernelForm := strings.NewReplacer(":", " ", ",", "\n")
	err = errors.Join(
		os.WriteFile(dir+"uid_map", []byte(inKernelForm.Replace(uids)), 0),
		os.WriteFile(dir+"gid_map", []byte(inKernelForm.Replace(gids)), 0),
	)
	if err != nil {
		return nil, fmt.Errorf("map uids %s and gids %s: %w", uids, gids, err)
	}
	namespace, err := os.Open(dir + "ns/user")
	if err != nil {
		return nil, err
	}
	return &idMap{namespace}, nil
}

func (m *idMap) close() {
	if m != nil {
		_ = m.namespace.Close()
	}
}

// mount shows source at target, with its ids mapped.
func (m *idMap) mount(source, target string) error {
	tree, err := mount.CloneTree(source, false)
	if err != nil {
		return err
	}
	defer tree.Close()
	mapped := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(m.namespace.Fd())}
	if err := unix.MountSetattr(int(tree), "", unix.AT_EMPTY_PATH, mapped); err != nil {
		return fmt.Errorf("map the ids of %s: %w", source, err)
	}
	return os.NewSyscallError("move_mount", unix.MoveMount(int(tree), "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH))
}

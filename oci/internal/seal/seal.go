// Package seal opens podinit's own binary so that a process which is started from
// it cannot be used to overwrite it (CVE-2019-5736).
package seal

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"podinit/oci/internal/mount"
)

// Self opens the binary through a read-only mount that belongs to no mount
// namespace, so that nobody can make it writable again. It is still the installed
// file, which the kernel therefore refuses to let `cp` write over while it runs.
// An overlay would hide that from the kernel, and the copy would crash every pod.
//
// Where no such mount can be made, the result is a sealed copy of the whole file, from
// which the full program can be loaded too.
func Self() (*os.File, error) {
	if sealed := kept.Load(); sealed != nil {
		return duplicate(sealed)
	}
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return nil, err
	}
	defer func() { _ = self.Close() }()
	if sealed, err := throughReadOnlyMount(self); err == nil {
		return sealed, nil
	}
	return sealedCopy(self)
}

func throughReadOnlyMount(self *os.File) (*os.File, error) {
	tree, err := mount.CloneTree(fmt.Sprintf("/proc/self/fd/%d", self.Fd()), false)
	if errors.Is(err, unix.EINVAL) {
		// The binary's mount is not of this namespace, as after entering a user namespace.
		tree, err = cloneByName(self)
	}
	if err != nil {
		return nil, err
	}
	// Closing the tree takes the mount out of its namespace for good.
	defer tree.Close()
	if err := tree.MakeReadOnly(); err != nil {
		return nil, err
	}
	return os.OpenFile(fmt.Sprintf("/proc/self/fd/%d", tree), unix.O_PATH, 0)
}

func cloneByName(self *os.File) (mount.Handle, error) {
	name, err := os.Executable()
	if err != nil {
		return -1, err
	}
	tree, err := mount.CloneTree(name, false)
	if err != nil {
		return -1, err
	}
	var running, named unix.Stat_t
	err = errors.Join(unix.Fstat(int(self.Fd()), &running), unix.Fstat(int(tree), &named))
	if err != nil || running.Dev != named.Dev || running.Ino != named.Ino {
		tree.Close()
		return -1, errors.New("the binary has been replaced")
	}
	return tree, nil
}

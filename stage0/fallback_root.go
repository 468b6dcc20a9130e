package stage0

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/oci/supervise"
	"podinit/stage0/pods"
)

// PrivateScratch, where it exists, is a container's own. In /dev/shm, the root of
// any container of the Pod could read the logs.
const PrivateScratch = supervise.Scratch

// namespaceMark comes before the mount namespace's number in a fallback root's name.
const namespaceMark = "mnt"

// FallbackRoots are the state roots of a user who has nowhere lasting to write, as
// in a container. The containers of a Kubernetes Pod share /dev/shm, so each
// name includes the mount namespace.
func FallbackRoots(uid int) (roots []string) {
	var namespace unix.Stat_t
	_ = unix.Stat("/proc/self/ns/mnt", &namespace)
	for _, parent := range fallbackParents() {
		roots = append(roots, fmt.Sprintf("%s/podinit-%d-%s%d", parent, uid, namespaceMark, namespace.Ino))
	}
	return roots
}

// fallbackParents lists the places for a fallback root, best first. Memory that is the
// container's own is best, since it leaves the image as it is and no other container sees it.
func fallbackParents() []string {
	parents := []string{"/dev", "/dev/shm", "/run", "/tmp", "/var/tmp"}
	if os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		parents = []string{"/dev", "/run", "/tmp", "/var/tmp", "/dev/shm"}
	}
	if unix.Access(PrivateScratch, unix.F_OK) == nil {
		parents = slices.Insert(parents, 0, PrivateScratch)
	}
	return parents
}

// FallbackRootInUse returns the one of that user's that holds a pod, or "".
func FallbackRootInUse(uid int) string {
	for _, root := range FallbackRoots(uid) {
		if !isPrivateTo(root, uid) {
			continue
		}
		if all, _ := pods.List(root); len(all) > 0 {
			return root
		}
	}
	return ""
}

// isPrivateTo reports whether dir is that user's and closed to others. Another user may have taken the name first.
func isPrivateTo(dir string, uid int) bool {
	var stat unix.Stat_t
	// The ACL of admitRoot shows in the group's bits.
	const rootsAccess = 0o050
	return unix.Lstat(dir, &stat) == nil && stat.Mode&^rootsAccess == unix.S_IFDIR|0o700 && int(stat.Uid) == uid
}

// makeFallbackRoot makes the root, and clears those that killed containers have left beside it.
func makeFallbackRoot(root string) error {
	parent, name := filepath.Split(root)
	userPrefix, _, _ := strings.Cut(name, namespaceMark)
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		other := parent + entry.Name()
		isSibling := other != root && strings.HasPrefix(entry.Name(), userPrefix+namespaceMark)
		if isSibling && isPrivateTo(other, os.Geteuid()) {
			pods.ClearAbandoned(other)
		}
	}
	if unix.Mkdir(root, 0o700) == nil {
		// It may have taken the setgid bit of its parent.
		_ = unix.Chmod(root, 0o700)
	}
	if !isPrivateTo(root, os.Geteuid()) {
		return fmt.Errorf("%s cannot be made, or is another user's", root)
	}
	return nil
}

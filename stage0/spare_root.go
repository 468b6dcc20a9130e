package stage0

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/stage0/pods"
)

// SpareRoots are the state roots of a user who has nowhere lasting to write, as
// in a container. The containers of a Kubernetes Pod share /dev/shm, so each
// name includes the mount namespace.
func SpareRoots(uid int) (roots []string) {
	var namespace unix.Stat_t
	_ = unix.Stat("/proc/self/ns/mnt", &namespace)
	for _, parent := range spareParents() {
		roots = append(roots, fmt.Sprintf("%s/podinit-%d-%s%d", parent, uid, sparePrefix, namespace.Ino))
	}
	return roots
}

// spareParents lists the places for a spare root, best first. Memory that is the
// container's own is best, since it leaves the image as it is and no other container sees it.
func spareParents() []string {
	parents := []string{"/dev", "/dev/shm", "/run", "/tmp", "/var/tmp"}
	if os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		parents = []string{"/dev", "/run", "/tmp", "/var/tmp", "/dev/shm"}
	}
	if unix.Access(PrivateScratch, unix.F_OK) == nil {
		parents = slices.Insert(parents, 0, PrivateScratch)
	}
	return parents
}

// PrivateScratch, where it exists, is a container's own. In /dev/shm, the root of
// any container of the Pod could read the logs.
const PrivateScratch = "/dev/podinit"

const sparePrefix = "mnt"

// SpareRootInUse returns the one of that user's that holds a pod, or "".
func SpareRootInUse(uid int) string {
	for _, root := range SpareRoots(uid) {
		if !isPrivateTo(root, uid) {
			continue
		}
		if all, _ := Pods(root); len(all) > 0 {
			return root
		}
	}
	return ""
}

// isPrivateTo guards against a name that another user has taken first.
func isPrivateTo(dir string, uid int) bool {
	var stat unix.Stat_t
	// The ACL of admitRoot shows in the group's bits.
	const rootsAccess = 0o050
	return unix.Lstat(dir, &stat) == nil && stat.Mode&^rootsAccess == unix.S_IFDIR|0o700 && int(stat.Uid) == uid
}

// makeSpareRoot also clears what killed containers have left beside it.
func makeSpareRoot(root string) error {
	parent, name := filepath.Split(root)
	kin, _, _ := strings.Cut(name, sparePrefix)
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if other := parent + entry.Name(); other != root && strings.HasPrefix(entry.Name(), kin+sparePrefix) &&
			isPrivateTo(other, os.Geteuid()) {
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

// throwawayKey serves an appc pod that has no state root to share one through.
func throwawayKey(pod *manifest.Pod) []byte {
	if !pod.Rules().MetadataService {
		return nil
	}
	return []byte(rand.Text() + rand.Text())
}

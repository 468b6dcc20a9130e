package stage0

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/internal/rootless"
	"podinit/manifest"
	"podinit/stage0/pods"
	"podinit/vm"
)

const (
	// SystemRoot is the state root of the user root.
	SystemRoot = "/var/lib/podinit"
	// RootVariable names the state root where --root does not.
	RootVariable = "PODINIT_ROOT"
	// WorkloadsDir is the directory of a state root that has a directory for each workload.
	WorkloadsDir = "workloads"
)

// A Root is the directory that holds all state: pods, workloads, claims and images.
type Root struct {
	Path string
	// Given is set if Path came from --root.
	Given bool
}

// ChooseRoot returns the root in which a command makes things. given is the value of --root, or nil.
func ChooseRoot(given *string) Root {
	if root, named := namedRoot(given); named {
		return root
	}
	return Root{Path: defaultRoot()}
}

// FindRoot returns the root in which a command looks for pods. Unlike ChooseRoot, it
// finds the fallback root that a container's entrypoint has had to take.
func FindRoot(given *string) Root {
	if root, named := namedRoot(given); named {
		return root
	}
	if path := containerRoot(); path != "" {
		return Root{Path: path}
	}
	return Root{Path: defaultRoot()}
}

// namedRoot returns the root that the user has named, by the flag or the variable.
func namedRoot(given *string) (root Root, named bool) {
	if given != nil {
		return Root{Path: *given, Given: true}, true
	}
	path := os.Getenv(RootVariable)
	return Root{Path: path}, path != ""
}

func defaultRoot() string {
	if os.Geteuid() == 0 {
		return SystemRoot
	}
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "podinit")
	}
	if home := os.Getenv("HOME"); isOwnHome(home) {
		return filepath.Join(home, ".local", "state", "podinit")
	}
	if root, found := privateRoot(temporaryDirs()...); found {
		return root
	}
	// The refusal to use it names --root.
	return SystemRoot
}

func isOwnHome(dir string) bool {
	var stat unix.Stat_t
	if !filepath.IsAbs(dir) || unix.Stat(dir, &stat) != nil {
		return false
	}
	return int(stat.Uid) == os.Geteuid() && unix.Access(dir, unix.W_OK) == nil
}

// temporaryDirs are where a user with no home gets a root, best first.
func temporaryDirs() []string { return []string{"/var/tmp", "/tmp", "/dev/shm"} }

// privateRoot makes or finds this user's own directory in the first of the shared
// directories that will do. It passes over one that another user made or can enter.
func privateRoot(parents ...string) (root string, found bool) {
	for _, parent := range parents {
		root = filepath.Join(parent, "podinit-"+strconv.Itoa(os.Geteuid()))
		_ = unix.Mkdir(root, 0o700)
		var stat unix.Stat_t
		if unix.Lstat(root, &stat) != nil {
			continue
		}
		if int(stat.Uid) == os.Geteuid() && stat.Mode&(unix.S_IFMT|0o777) == unix.S_IFDIR|0o700 {
			return root, true
		}
	}
	return "", false
}

// containerRoot returns the fallback root that holds a pod, or "". `podman exec` may run
// a command as root whoever PID 1 is, so root also looks in that of PID 1's user.
func containerRoot() string {
	root := FallbackRootInUse(os.Geteuid())
	if root != "" || os.Geteuid() != 0 {
		return root
	}
	// No other user is trusted to name a pod for root.
	status, _ := os.ReadFile("/proc/1/status")
	_, ids, _ := strings.Cut(string(status), "\nUid:\t")
	id, _, _ := strings.Cut(ids, "\t")
	if uid, _ := strconv.Atoi(id); uid != 0 {
		return FallbackRootInUse(uid)
	}
	return ""
}

// Check refuses an empty --root, as from a script's unset variable.
func (r Root) Check() error {
	if r.Path == "" {
		return errors.New("--root: is empty; name a directory")
	}
	return nil
}

// BecomeOwner gives an ordinary user power over all the ids that the root's files may have.
// To do so it executes podinit again, in a user namespace. It does nothing for root.
func (r Root) BecomeOwner() error { return r.becomeOwner(false) }

// becomeOwner takes mayShare as rootless.Enter does.
func (r Root) becomeOwner(mayShare bool) error {
	// As root of a namespace, podinit would otherwise look in SystemRoot.
	if !rootless.Begun() && os.Geteuid() != 0 {
		if err := os.Setenv(RootVariable, r.Path); err != nil {
			return fmt.Errorf("--root: %w", err)
		}
	}
	return rootless.Enter(r.Path, mayShare)
}

// CheckClaimsLast refuses a pod with a claim if the root would not keep it: a virtual
// machine's memory, or the temporary directory that a user with no home gets by default.
func (r Root) CheckClaimsLast(pod *manifest.Pod) error {
	for _, volume := range pod.Volumes {
		switch claim := volume.PersistentVolumeClaim; {
		case claim == nil:
		case vm.IsVolatile(r.Path):
			return fmt.Errorf("volume %q is a claim, but this machine would keep it in memory and lose it; "+
				"mount a disk with podinit.mount=DEVICE:%s, or use an emptyDir", volume.Name, SystemRoot)
		case r.isTemporary() && !r.Given:
			return fmt.Errorf("claim %s would be kept in %s, which the system may empty; "+
				"name a lasting directory with --root", claim.ClaimName, r.Path)
		}
	}
	return nil
}

func (r Root) isTemporary() bool {
	return filepath.Base(r.Path) == "podinit-"+strconv.Itoa(rootless.UID()) &&
		slices.Contains(temporaryDirs(), filepath.Dir(r.Path))
}

// HasWorkload reports whether there may be a workload with that key. Only package controller can say more.
func (r Root) HasWorkload(key string) bool {
	return manifest.IsKey(key) && unix.Access(filepath.Join(r.Path, WorkloadsDir, key), unix.F_OK) == nil
}

// WorkloadKeys lists the keys under which there may be a workload of that name, in any namespace.
func (r Root) WorkloadKeys(name string) []string {
	return pods.KeysNamed(filepath.Join(r.Path, WorkloadsDir), name)
}

// HasNetwork reports whether a namespace has pods on its network, or has Services, policies or networks stored.
func (r Root) HasNetwork(namespace string) bool {
	exists := func(name string) bool {
		return unix.Access(filepath.Join(r.Path, "namespaces", namespace, name), unix.F_OK) == nil
	}
	return exists("networking.json") || exists("network/pods.json")
}

// HasWorkloads reports whether there may be any workload.
func (r Root) HasWorkloads() bool {
	entries, _ := os.ReadDir(filepath.Join(r.Path, WorkloadsDir))
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return manifest.IsKey(entry.Name()) })
}

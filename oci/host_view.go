package oci

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/thread"
)

// SystemStateRoot is the state root that root uses unless told otherwise.
const SystemStateRoot = "/var/lib/podinit"

// A HostView lets PID 1, which has left the host's filesystem, look a hostPath up
// again for each start. It also says what no app may find there.
type HostView struct {
	// Namespace and Root are descriptors of the launcher's mount namespace and root
	// directory. They are 0 for a pod that has no hostPath, and no `envFile` of the host.
	Namespace, Root int
	// RealPaths says where each hostPath led when the pod started, by volume.
	RealPaths map[string]string
	// Hidden are the paths that lead to a state root. A pod's control socket gives
	// all of that pod to whoever can reach it, even through a read-only mount.
	Hidden []string
}

// Descriptors lists those that PID 1 must inherit.
func (v *HostView) Descriptors() []int {
	return slices.DeleteFunc([]int{v.Namespace, v.Root}, func(fd int) bool { return fd == 0 })
}

// OpenView fills in h.View, for a pod whose host paths have been made. The
// caller closes the view once PID 1 has started, even after an error.
func (h *Host) OpenView(pod *manifest.Pod, prealloc *Prealloc) error {
	view := &h.View
	err := h.describeView(pod, prealloc.mounts)
	if err != nil || len(view.RealPaths) == 0 && !slices.ContainsFunc(pod.Apps, (*manifest.App).ReadsHostFiles) {
		return err
	}
	if err := view.open(); err != nil || view.mayEnter() {
		return err
	}
	// podinit is root of a user namespace that does not own its mount namespace, so it makes one.
	view.Close()
	return thread.OnOwn(func() error {
		if err := newMountNamespace(); err != nil {
			return err
		}
		return view.open()
	})
}

// describeView fills in the paths of h.View.
func (h *Host) describeView(pod *manifest.Pod, readMounts func() ([]*mountinfo.Info, error)) (err error) {
	view := &h.View
	view.RealPaths = map[string]string{}
	for _, volume := range pod.Volumes {
		if volume.HostPath == nil {
			continue
		}
		if view.RealPaths[volume.Name], err = filepath.EvalSymlinks(volume.HostPath.Path); err != nil {
			return fmt.Errorf("volume %q: %w", volume.Name, err)
		}
	}
	mounts, err := readMounts()
	if err != nil {
		return err
	}
	view.Hidden = pathsTo(h.StateRoot, mounts)
	if system, err := filepath.EvalSymlinks(SystemStateRoot); err == nil && system != h.StateRoot {
		view.Hidden = append(view.Hidden, pathsTo(system, mounts)...)
	}
	return nil
}

// enter moves the calling thread, which must be one that it may change, to the host's filesystem.
func (v *HostView) enter() error {
	if err := enterMountNamespace(v.Namespace); err != nil {
		return err
	}
	if err := errors.Join(unix.Fchdir(v.Root), unix.Chroot(".")); err != nil {
		return fmt.Errorf("enter the host's root: %w", err)
	}
	return nil
}

func (v *HostView) open() error {
	namespace, namespaceErr := unix.Open("/proc/thread-self/ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	root, rootErr := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	v.Namespace, v.Root = max(namespace, 0), max(root, 0)
	return os.NewSyscallError("open the host's mount namespace", errors.Join(namespaceErr, rootErr))
}

// mayEnter relies on the kernel's refusal to show an owner above the caller's own user namespace.
func (v *HostView) mayEnter() bool {
	owner, err := unix.IoctlRetInt(v.Namespace, unix.NS_GET_USERNS)
	if err == nil {
		_ = unix.Close(owner)
	}
	return err == nil
}

// Close closes this process's copies of the descriptors.
func (v *HostView) Close() {
	for _, fd := range v.Descriptors() {
		_ = unix.Close(fd)
	}
}

// pathsTo lists dir, and each other path at which a bind mount shows the same directory.
func pathsTo(dir string, mounts []*mountinfo.Info) []string {
	paths := []string{dir}
	var home *mountinfo.Info
	for _, m := range mounts {
		if isBelow(dir, m.Mountpoint) && (home == nil || len(m.Mountpoint) >= len(home.Mountpoint)) {
			home = m
		}
	}
	if home == nil {
		return paths
	}
	inFilesystem := path.Join(home.Root, strings.TrimPrefix(dir, home.Mountpoint))
	for _, m := range mounts {
		if m.Major != home.Major || m.Minor != home.Minor || !isBelow(inFilesystem, m.Root) {
			continue
		}
		other := path.Join(m.Mountpoint, strings.TrimPrefix(inFilesystem, m.Root))
		if !slices.Contains(paths, other) && sameFile(other, dir) {
			paths = append(paths, other)
		}
	}
	return paths
}

// isBelow reports whether name is dir or lies below it. Unlike mount.Within, it takes "/".
func isBelow(name, dir string) bool { return mount.Within(name, strings.TrimSuffix(dir, "/")) }

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

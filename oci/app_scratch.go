package oci

import (
	"fmt"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci/internal/mount"
)

// scratchDirs are where any user of a Knative container may write.
func scratchDirs(pod *manifest.Pod) []string {
	if !pod.Rules().ScratchDirs {
		return nil
	}
	return []string{"/tmp", "/var/log"}
}

// scratchMounts are for a root that is read-only.
func (a *App) scratchMounts() (mounts []specs.Mount) {
	for _, dir := range scratchDirs(a.pod.spec) {
		if a.hasReadOnlyRoot() && (dir != "/tmp" || !seesHost(a.spec)) {
			mounts = append(mounts, mount.FSSpec(dir, "tmpfs", "nosuid,nodev,mode=1777"))
		}
	}
	return mounts
}

// openScratchDirs changes the run's own layer. A mount would hide what the image
// keeps there, such as /var/log/nginx.
func (a *App) openScratchDirs() error {
	if scratchDirs(a.pod.spec) == nil || a.hasReadOnlyRoot() {
		return nil
	}
	root, err := mount.Open(stageRoot)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range scratchDirs(a.pod.spec) {
		if openToAll(root, name) == nil {
			continue
		}
		// Without root, the directory may belong to a user who is not mapped.
		if err := root.NewFSAt(name, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=1777"); err != nil {
			return fmt.Errorf("make %s writable: %w", name, err)
		}
	}
	return nil
}

func openToAll(root mount.Handle, name string) error {
	dir, err := root.Make(name, unix.S_IFDIR|0o755)
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Fchmodat(int(dir), ".", 0o1777, 0)
}

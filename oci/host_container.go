package oci

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"podinit/image"
	"podinit/internal/remove"
	"podinit/manifest"
)

// This file keeps a Compose container's data on the host, as Docker would.

// ContainersDir holds the files of a Compose service's containers. "v1" is the layout's version.
func ContainersDir(root, namespace, service string) string {
	return filepath.Join(root, "containers", "v1", namespace, service)
}

// containerDir holds the writable layer of a pod that keeps it. It is "" for any other pod.
func (h *Host) containerDir(pod *manifest.Pod) string {
	if !pod.Rules().KeepsFiles || seesHost(pod.Apps[0]) {
		return ""
	}
	return filepath.Join(ContainersDir(h.StateRoot, pod.Namespace, pod.Container.Service), pod.Container.Files)
}

// seedEmptyClaim makes a claim if it is new. While it is empty, it gets the files, the owner and the mode of the
// image's directory that it covers.
func (h *Host) seedEmptyClaim(pod *manifest.Pod, volume *manifest.Volume) error {
	dir := h.claimDir(pod, volume.PersistentVolumeClaim)
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	// Services that share the claim start together.
	parent, err := os.Open(filepath.Dir(dir))
	if err != nil {
		return err
	}
	defer func() { _ = parent.Close() }()
	if err := unix.Flock(int(parent.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	// A fork may have a copy of the descriptor.
	defer func() { _ = unix.Flock(int(parent.Fd()), unix.LOCK_UN) }()

	app := pod.Apps[0]
	for _, m := range app.VolumeMounts {
		if m.Name != volume.Name || m.SubPath != "" || pod.Container.Volume(m.Name).NoCopy || !isEmptyOrMissing(dir) {
			continue
		}
		if err := copyIntoClaim(layersOf(app), path.Clean(m.MountPath), dir); err != nil {
			return fmt.Errorf("copy the image's %s: %w", m.MountPath, err)
		}
	}
	return new(madePaths).create(dir, fs.ModeDir|0o755, 0o700)
}

func isEmptyOrMissing(name string) bool {
	dir, err := os.Open(name)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	defer func() { _ = dir.Close() }()
	names, _ := dir.Readdirnames(1)
	return len(names) == 0
}

// copyIntoClaim copies a directory of the image, if it has one there, to a claim that is empty or missing.
func copyIntoClaim(layers []string, source, claim string) error {
	// No claim can have this name.
	draft := filepath.Join(filepath.Dir(claim), ".new-"+filepath.Base(claim))
	defer func() { _ = remove.Tree(draft) }()
	if err := remove.Tree(draft); err != nil || len(layers) == 0 {
		return err
	}
	if err := image.CopyDir(layers, source, draft); err != nil {
		if _, statErr := os.Lstat(draft); statErr != nil && errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	entries, err := os.ReadDir(draft)
	if err == nil && len(entries) > 0 {
		// After a power cut, a claim that exists must not hold empty files.
		err = syncFilesystem(draft)
	}
	if err != nil {
		return err
	}
	if _, err := os.Lstat(claim); err != nil {
		return os.Rename(draft, claim)
	}
	// Another container may have the directory mounted, so it cannot be replaced.
	for _, entry := range entries {
		from, to := filepath.Join(draft, entry.Name()), filepath.Join(claim, entry.Name())
		err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
		if err != nil && !errors.Is(err, unix.EEXIST) {
			return err
		}
	}
	var stat unix.Stat_t
	if err := unix.Stat(draft, &stat); err != nil {
		return err
	}
	return errors.Join(unix.Chown(claim, int(stat.Uid), int(stat.Gid)), unix.Chmod(claim, stat.Mode&0o7777))
}

func syncFilesystem(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(file.Fd())), file.Close())
}

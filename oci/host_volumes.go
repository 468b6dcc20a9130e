package oci

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci/internal/mount"
)

// CreateVolumes makes the claims, host paths and AppArmor profile that are missing, and labels images.
// undo removes the paths again, for a pod that then fails to start. fsGroup can take minutes on a
// large claim, so an error from interrupted ends it.
func (h *Host) CreateVolumes(pod *manifest.Pod, interrupted func() error) (undo func(), err error) {
	if err := errors.Join(loadDefaultAppArmor(pod), h.SELinux.labelImages(pod, interrupted)); err != nil {
		return nil, err
	}
	made := &madePaths{}
	for i := range pod.Volumes {
		volume := &pod.Volumes[i]
		if err := h.createVolume(pod, volume, made, interrupted); err != nil {
			made.undo()
			return nil, fmt.Errorf("volume %q: %w", volume.Name, err)
		}
	}
	return made.undo, nil
}

func (h *Host) createVolume(
	pod *manifest.Pod,
	volume *manifest.Volume,
	made *madePaths,
	interrupted func() error,
) (err error) {
	var dir string
	claim := volume.Claim()
	switch {
	case volume.HostPath != nil:
		dir = volume.HostPath.Path
		err = made.createHostPath(dir, volume.HostPath.Type)
	case claim != nil:
		dir = h.claimDir(pod, claim)
		err = h.createClaim(pod, volume, made)
	}
	// The kubelet leaves the owners of a hostPath alone, even one that is a PersistentVolume.
	if err != nil || claim == nil || volume.HostPath != nil && !claim.Local {
		return err
	}
	if err := mount.Relabel(dir, h.SELinux.claimLabel(), interrupted); err != nil || claim.ReadOnly {
		return err
	}
	return applyFSGroup(dir, &pod.SecurityContext, interrupted)
}

func (m *madePaths) createHostPath(name string, kind manifest.HostPathType) error {
	switch kind {
	case manifest.DirectoryOrCreate:
		return m.create(name, fs.ModeDir|0o755, 0o755)
	case manifest.FileOrCreate:
		return m.create(name, 0o644, 0o755)
	default:
		return nil
	}
}

// madePaths are the files and directories that have been made for a pod, parents first.
type madePaths []string

// create makes a path and its parents, with exactly those modes, unless it exists.
func (m *madePaths) create(name string, mode, parentMode fs.FileMode) error {
	if _, err := os.Stat(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err := m.create(filepath.Dir(name), fs.ModeDir|parentMode, parentMode)
	if err != nil {
		return err
	}
	if mode.IsDir() {
		err = unix.Mkdir(name, uint32(mode.Perm()))
	} else {
		err = unix.Mknod(name, unix.S_IFREG|uint32(mode.Perm()), 0)
	}
	// Another pod may have been quicker.
	if _, statErr := os.Stat(name); errors.Is(err, unix.EEXIST) && statErr == nil {
		return nil
	} else if err != nil {
		return fmt.Errorf("create %s: %w", name, err)
	}
	*m = append(*m, name)
	return os.Chmod(name, mode)
}

func (m *madePaths) undo() {
	for _, name := range slices.Backward(*m) {
		_ = os.Remove(name)
	}
}

package oci

import (
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/image"
	"podinit/internal/remove"
	"podinit/manifest"
	"podinit/oci/internal/mount"
)

// imageVolumesDir holds the volumes that native apps' images declare. No volume can have this name.
const imageVolumesDir = PodDir + volumesDir + "/.image"

// imageVolumes lists the paths that the app's image declares as volumes, and that
// nothing else provides. One that lies inside a mount is left out too. Docker and
// containerd would hide that part of the mount, and so lose what is written there.
func imageVolumes(pod *manifest.Pod, app *manifest.App) []string {
	return slices.DeleteFunc(app.ImageVolumes(), func(dir string) bool {
		covers := func(m manifest.VolumeMount) bool { return mount.Within(dir, path.Clean(m.MountPath)) }
		return isKernelPath(dir) || slices.Contains(scratchDirs(pod), dir) ||
			slices.ContainsFunc(app.VolumeMounts, covers)
	})
}

// isKernelPath is true of the root, and of what lies in the filesystems that podinit mounts itself.
func isKernelPath(dir string) bool {
	return dir == "/" || mount.Within(dir, "/proc") || mount.Within(dir, "/sys") || mount.Within(dir, "/dev")
}

// ImageVolumeNotices tells the user how long the data in each of the images' volumes lasts.
func ImageVolumeNotices(pod *manifest.Pod) (notices []error) {
	for _, app := range pod.Apps {
		for _, dir := range app.ImageVolumes() {
			if isKernelPath(dir) {
				const notice = "app %q: its image's VOLUME %q is ignored, as podinit provides that path"
				notices = append(notices, fmt.Errorf(notice, app.Name, dir))
			}
		}
		if pod.Rules().ImageVolumesPerRun {
			continue
		}
		for _, dir := range imageVolumes(pod, app) {
			notices = append(notices, fmt.Errorf("app %q: its image's VOLUME %q lasts only as long as the pod; "+
				"mount a persistentVolumeClaim there to keep it longer", app.Name, dir))
		}
	}
	return notices
}

func imageVolumeSource(index int) string { return stageDir + "/image-volume-" + strconv.Itoa(index) }

func (a *App) imageVolumeMounts() (mounts []specs.Mount) {
	for i, dir := range imageVolumes(a.pod.spec, a.spec) {
		mounts = append(mounts, bind(dir, imageVolumeSource(i), false))
	}
	return mounts
}

// stageImageVolumes readies the sources of the image's volumes. A native app's are made
// at its first run. In a Kubernetes pod each run has new ones, as under containerd.
func (r *Run) stageImageVolumes() error {
	a := r.app
	for i, dir := range imageVolumes(a.pod.spec, a.spec) {
		parent := imageVolumesDir + "/" + a.spec.Name
		if a.pod.spec.Rules().ImageVolumesPerRun {
			if err := r.makeLayerDir(); err != nil {
				return err
			}
			parent = r.layerDir
		}
		// The name is by the path, since the app's next image may declare other volumes.
		store := parent + "/volume-" + strconv.FormatUint(maphash.String(a.pod.seed, dir), 16)
		err := errors.Join(os.MkdirAll(parent, 0o700), seedDir(a.layerSources(), dir, store, 0o755))
		if err == nil {
			err = errors.Join(
				mount.Relabel(store, a.fileLabel(), nil),
				unix.Mkdir(imageVolumeSource(i), 0o700),
				unix.Mount(store, imageVolumeSource(i), "", unix.MS_BIND, ""),
			)
		}
		if err != nil {
			return fmt.Errorf("the image's VOLUME %q: %w", dir, err)
		}
	}
	return nil
}

// seedDir makes dest, unless it exists, as a copy of a directory of the image. If
// the image has none there, dest is empty and has that mode. It appears whole or not at all.
func seedDir(layers []string, dir, dest string, mode fs.FileMode) error {
	if _, err := os.Lstat(dest); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	draft := dest + ".new"
	if err := remove.Tree(draft); err != nil {
		return err
	}
	if err := copyOrMakeDir(layers, dir, draft, mode); err != nil {
		return errors.Join(err, remove.Tree(draft))
	}
	return os.Rename(draft, dest)
}

func copyOrMakeDir(layers []string, dir, dest string, mode fs.FileMode) error {
	err := image.CopyDir(layers, dir, dest)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// If dest exists, it was a file in the directory that was missing.
	if os.Mkdir(dest, mode) != nil {
		return err
	}
	return os.Chmod(dest, mode)
}

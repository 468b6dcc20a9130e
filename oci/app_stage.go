package oci

import (
	"errors"
	"fmt"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"podinit/image"
	"podinit/oci/internal/mount"
)

const layersDir = PodDir + "/layers"

// stage moves the calling thread to a new mount namespace, and prepares the run's files there.
func (r *Run) stage() error {
	if err := errors.Join(newMountNamespace(), r.app.pod.users.OwnNewFiles()); err != nil {
		return err
	}
	// The size is also the cap on the termination file.
	options := mount.WithLabel("mode=700,size=1m", r.app.fileLabel())
	if err := unix.Mount("stage", stageDir, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("mount a tmpfs: %w", err)
	}
	message, err := unix.Open(stageMessage, unix.O_RDONLY|unix.O_CREAT|unix.O_CLOEXEC, 0o666)
	if err != nil {
		return fmt.Errorf("make the termination file: %w", err)
	}
	r.message = r.hold(message)
	if err := unix.Mkdir(stageRoot, 0o755); err != nil {
		return err
	}
	if err := r.mountLayer(); err != nil {
		return fmt.Errorf("make the app's root: %w", err)
	}
	if err := r.app.openScratchDirs(); err != nil {
		return err
	}
	return r.stageImageVolumes()
}

// stageVolumes readies the sources of the app's mounts that depend on the moment of the start.
func (a *App) stageVolumes(trees hostTrees) error {
	for i, m := range a.spec.VolumeMounts {
		if t, isHostPath := trees[i]; isHostPath {
			if err := a.pod.stageHostPath(t, m.SubPath, hostPathSource(i)); err != nil {
				return fmt.Errorf("volume %q: %w", m.Name, err)
			}
		}
		if dir := a.memoryDir(i); dir != nil {
			if err := a.stageMemoryDir(i, dir); err != nil {
				return fmt.Errorf("volume %q: %w", m.Name, err)
			}
		}
		if m.SubPath == "" {
			continue
		}
		if err := stageSubPath(a.volumeSource(i), m.SubPath, subPathSource(i)); err != nil {
			// The subPath itself may have been made from a secret.
			return fmt.Errorf("volume %q: the subPath for %s: %w", m.Name, m.MountPath, err)
		}
	}
	return nil
}

// volumeSource is where PID 1 has the whole volume of the app's mount with that index.
func (a *App) volumeSource(mountIndex int) string {
	name := a.spec.VolumeMounts[mountIndex].Name
	if a.pod.volume(name).HostPath != nil {
		return hostPathSource(mountIndex)
	}
	if a.memoryDir(mountIndex) != nil {
		return memorySource(mountIndex)
	}
	return a.pod.volumes[name]
}

// layerSources are where PID 1 has the layers of the app's root, top first.
func (a *App) layerSources() (sources []string) {
	for _, layer := range layersOf(a.spec) {
		sources = append(sources, a.pod.roots[layer])
	}
	return sources
}

// mountLayer puts a writable layer over the app's root. It is a fresh one, unless the pod keeps its files.
func (r *Run) mountLayer() error {
	a := r.app
	if a.pod.host.containerDir(a.pod.spec) != "" {
		return unix.Mount(keptRoot, stageRoot, "", unix.MS_BIND, "")
	}
	sources := a.layerSources()
	if seesHost(a.spec) && rootless() {
		return a.mirrorHost()
	} else if seesHost(a.spec) {
		sources = []string{hostDir}
	}
	// A read-only root gains only mount points, so its layer needs no disk.
	layer := stageDir
	if !a.hasReadOnlyRoot() {
		if err := r.makeLayerDir(); err != nil {
			return err
		}
		layer = r.layerDir
	}
	// Without volatile, each unmount would sync the whole disk for a layer that is about to be deleted.
	err := mountOverlay(sources, layer, stageRoot, mount.WithLabel("volatile", a.fileLabel()))
	r.overlaid = err == nil
	if r.overlaid || errors.Is(err, unix.ENOSPC) {
		return err
	}
	if seesHost(a.spec) {
		return a.mirrorHost()
	}
	a.pod.warnOfCopy.Do(func() {
		a.pod.reporter.Warnf("overlayfs cannot be used (%v), so each run copies its rootfs", err)
	})
	if r.layerDir == "" {
		if err := r.makeLayerDir(); err != nil {
			return err
		}
	}
	if err := image.Flatten(sources, r.layerDir+"/copy"); err != nil {
		return err
	}
	if err := mount.Relabel(r.layerDir+"/copy", a.fileLabel(), nil); err != nil {
		return err
	}
	return unix.Mount(r.layerDir+"/copy", stageRoot, "", unix.MS_BIND, "")
}

func (r *Run) makeLayerDir() error {
	r.layerDir = layersDir + "/" + r.name()
	return os.MkdirAll(r.layerDir, 0o700)
}

// makeUpper makes an overlay's upper layer, unless it exists. The overlay's root takes its owner and mode from that,
// so it gets those of the top source.
func makeUpper(upper, source string) error {
	var top unix.Stat_t
	if err := unix.Stat(source, &top); err != nil {
		return err
	}
	if err := unix.Mkdir(upper, top.Mode&0o777); errors.Is(err, unix.EEXIST) {
		return nil
	} else if err != nil {
		return err
	}
	if rootless() {
		// An owner from outside the user namespace shows as this one.
		const nobody = 65534
		if top.Uid == nobody || top.Gid == nobody {
			top.Uid, top.Gid = 0, 0
		}
	}
	if top.Uid == 0 && top.Gid == 0 && top.Mode&0o7000 == 0 {
		return nil
	}
	return errors.Join(unix.Chown(upper, int(top.Uid), int(top.Gid)), unix.Chmod(upper, top.Mode&0o7777))
}

// mountOverlay mounts an app's root at target: sources, top first, under a writable layer in the directory layer.
func mountOverlay(sources []string, layer, target, options string) error {
	upper, work := layer+"/upper", layer+"/work"
	if err := makeUpper(upper, sources[0]); err != nil {
		return err
	}
	if err := unix.Mkdir(work, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	if rootless() {
		options += ",userxattr"
	}
	// Options are limited to a page, which relative paths make room in for 500 layers.
	if err := unix.Chdir(path.Dir(sources[0])); err != nil {
		return err
	}
	lower := ""
	for _, source := range sources {
		lower += path.Base(source) + ":"
	}
	options += ",lowerdir=" + lower + skeleton + ",upperdir=" + upper + ",workdir=" + work
	return unix.Mount("overlay", target, "overlay", 0, options)
}

func bindReadOnly(source, target string) error {
	if err := unix.Mount(source, target, "", unix.MS_BIND, ""); err != nil {
		return err
	}
	return unix.MountSetattr(unix.AT_FDCWD, target, 0, &unix.MountAttr{Attr_set: readOnly})
}

// stageSubPath pins a path of a volume, which a sibling may be rearranging.
// Symlinks in it are followed as if the volume were the root.
func stageSubPath(volumeDir, subPath, target string) error {
	volume, err := mount.Open(volumeDir)
	if err != nil {
		return err
	}
	defer volume.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(int(volume), &stat); err != nil {
		return err
	}
	source, err := volume.Make(subPath, unix.S_IFDIR|stat.Mode&0o7777)
	if err != nil {
		return err
	}
	defer source.Close()
	root, err := mount.Open("/")
	if err != nil {
		return err
	}
	defer root.Close()
	return root.BindAt(target, source, 0)
}

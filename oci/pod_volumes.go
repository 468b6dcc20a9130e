package oci

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci/internal/mount"
)

// makeVolumes makes those that live only as long as the pod, unless it has them. isHostFile reports
// whether a path of the host is there, and is no directory.
func (p *Pod) makeVolumes(root mount.Handle, isHostFile func(name string) bool) error {
	var unsealed []string
	for _, volume := range p.spec.Volumes {
		var err error
		target := p.volumes[volume.Name]
		if target == "" || p.mounted[target] {
			continue
		}
		p.mounted[target] = true
		switch {
		case volume.EmptyDir != nil:
			err = p.makeEmptyDir(root, target, volume.EmptyDir)
		case volume.Files != nil:
			err = p.makeFiles(root, target, volume.Files, p.spec.Container.Volume(volume.Name))
			unsealed = append(unsealed, volume.Name)
		}
		if err != nil {
			return fmt.Errorf("volume %q: %w", volume.Name, err)
		}
	}
	isFile := func(m manifest.VolumeMount) bool { return p.mountsFile(root, m, isHostFile) }
	for _, name := range unsealed {
		if err := p.sealFiles(root, name, isFile); err != nil {
			return fmt.Errorf("volume %q: %w", name, err)
		}
	}
	return nil
}

func (p *Pod) volume(name string) *manifest.Volume {
	return &p.spec.Volumes[slices.IndexFunc(p.spec.Volumes, func(v manifest.Volume) bool { return v.Name == name })]
}

func (p *Pod) isReadOnly(volume string) bool {
	v := p.volume(volume)
	return v.Files != nil || v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ReadOnly
}

// makeEmptyDir makes an emptyDir volume, in memory or in the pod's directory, with the kubelet's owner and
// mode.
func (p *Pod) makeEmptyDir(root mount.Handle, target string, dir *manifest.EmptyDir) error {
	if dir.Medium == manifest.Memory {
		if err := root.NewFSAt(target, "tmpfs", unix.MS_NODEV, p.sharedOptions(p.sizeOption(dir))); err != nil {
			return err
		}
	} else {
		store, err := root.Make(PodDir+target, unix.S_IFDIR|0o700)
		if err != nil {
			return err
		}
		defer store.Close()
		if err := errors.Join(store.SetLabel(p.host.SELinux.Shared), root.BindAt(target, store, 0)); err != nil {
			return err
		}
	}
	mode, gid := uint32(*dir.Mode), dir.GID
	if dir.Medium == manifest.Memory && p.spec.Rules().KubeletMemoryVolumes {
		// The kubelet leaves a tmpfs the sticky bit that it comes with.
		mode |= unix.S_ISVTX
	}
	if group := p.spec.SecurityContext.FSGroup; group != nil {
		mode, gid = mode|unix.S_ISGID|0o070, *group
	}
	return errors.Join(
		unix.Fchownat(int(root), target[1:], int(dir.UID), int(gid), 0),
		unix.Fchmodat(int(root), target[1:], mode, 0),
		p.shiftIDs(root, target),
	)
}

// sizeOption returns the option that sizes an emptyDir in memory. Without one, a tmpfs gets half of the machine's.
func (p *Pod) sizeOption(dir *manifest.EmptyDir) string {
	size, unlimited := dir.SizeLimit.Value(), ""
	if p.spec.Rules().KubeletMemoryVolumes {
		unlimited = "size=100%"
		if limit := podMemoryLimit(p.spec); limit > 0 && (size == 0 || limit < size) {
			size = limit
		}
	}
	if size == 0 {
		return unlimited
	}
	return "size=" + strconv.FormatInt(size, 10)
}

// makeFiles makes a volume of files that the manifest gives. They are in a tmpfs, since they may be
// secrets.
func (p *Pod) makeFiles(root mount.Handle, target string, files *manifest.Files, owner manifest.ContainerVolume) error {
	options, groupBits := "mode=777", uint32(0)
	if group := p.spec.SecurityContext.FSGroup; group != nil {
		// The setgid bit hands the group down to all that is made here.
		options, groupBits = fmt.Sprintf("mode=2777,gid=%d", *group), 0o440
	}
	if err := root.NewFSAt(target, "tmpfs", unix.MS_NODEV|unix.MS_NOSUID, p.sharedOptions(options)); err != nil {
		return err
	}
	volume, err := root.Resolve(target)
	if err != nil {
		return err
	}
	defer volume.Close()
	for _, file := range files.Items {
		err := writeFile(volume, file, groupBits)
		if err == nil && (owner.UID != 0 || owner.GID != 0) {
			err = unix.Fchownat(int(volume), file.Path, int(owner.UID), int(owner.GID), unix.AT_SYMLINK_NOFOLLOW)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", file.Path, err)
		}
	}
	return nil
}

// sealFiles makes a volume read-only, once it has a mount point for whatever
// apps mount inside it.
func (p *Pod) sealFiles(root mount.Handle, name string, isFile func(manifest.VolumeMount) bool) error {
	volume, err := root.Resolve(p.volumes[name])
	if err != nil {
		return err
	}
	defer volume.Close()
	for _, app := range p.spec.Apps {
		for _, outer := range app.VolumeMounts {
			if outer.Name == name {
				p.makeMissingSubPath(volume, app, outer)
				makeMountPoints(volume, outer, app.VolumeMounts, isFile)
			}
		}
	}
	return errors.Join(p.shiftIDs(volume, "/"), volume.MakeReadOnly())
}

// makeMissingSubPath makes a directory for a subPath that has no file. The kubelet does so for a key that
// an optional ConfigMap lacks.
func (p *Pod) makeMissingSubPath(volume mount.Handle, app *manifest.App, m manifest.VolumeMount) {
	found, err := volume.Resolve("/" + m.SubPath)
	if errors.Is(err, unix.ENOENT) {
		const warning = "app %q: volume %q has no file for the subPath of %s, which is therefore an empty directory"
		p.reporter.Warnf(warning, app.Name, m.Name, m.MountPath)
		found, err = volume.Make(m.SubPath, unix.S_IFDIR|0o777)
	}
	if err == nil {
		found.Close()
	}
}

// makeMountPoints makes, in the volume of outer, a mount point for each mount that lies inside it. One
// that it cannot make is left for the mount itself to report.
func makeMountPoints(
	volume mount.Handle, outer manifest.VolumeMount, all []manifest.VolumeMount, isFile func(manifest.VolumeMount) bool,
) {
	for _, inner := range all {
		rest, nested := strings.CutPrefix(path.Clean(inner.MountPath), path.Clean(outer.MountPath)+"/")
		if !nested {
			continue
		}
		mode := uint32(unix.S_IFDIR | 0o755)
		if isFile(inner) {
			mode = unix.S_IFREG | 0o644
		}
		if point, err := volume.Make(path.Join(outer.SubPath, rest), mode); err == nil {
			point.Close()
		}
	}
}

// mountsFile reports whether a mount's source is there, and is no directory.
func (p *Pod) mountsFile(root mount.Handle, m manifest.VolumeMount, isHostFile func(string) bool) bool {
	if host := p.volume(m.Name).HostPath; host != nil {
		return isHostFile(path.Join(host.Path, m.SubPath))
	}
	source, err := root.Resolve(path.Join(p.volumes[m.Name], m.SubPath))
	if err != nil {
		return false
	}
	defer source.Close()
	return !source.IsDir()
}

// writeFile makes one of a volume's files, and its directory.
func writeFile(volume mount.Handle, file manifest.File, extraMode uint32) error {
	dir, err := volume.Make(path.Dir(file.Path), unix.S_IFDIR|0o755)
	if err != nil {
		return err
	}
	defer dir.Close()
	const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL | unix.O_CLOEXEC
	fd, err := unix.Openat(int(dir), path.Base(file.Path), flags, uint32(file.Mode)|extraMode)
	if err != nil {
		return err
	}
	out := os.NewFile(uintptr(fd), file.Path)
	_, err = out.Write(file.Content)
	return errors.Join(err, out.Close())
}

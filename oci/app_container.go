package oci

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"podinit/image"
	"podinit/internal/remove"
	"podinit/manifest"
	"podinit/oci/internal/thread"
)

// This file gives a Compose container what Docker would: a root that outlives its runs, and tmpfs mounts that do not.

// In PID 1's root, containerDir is the host's directory for the container, and keptRoot the root that is made of it.
const (
	containerDir = "/container"
	keptRoot     = "/container-root"
)

// mountKeptRoot mounts the container's root, once for all its runs: two overlays must never share an upper layer,
// and a run's mounts may outlast it for a moment.
func (p *Pod) mountKeptRoot() error {
	if p.host.containerDir(p.spec) == "" {
		return nil
	}
	sources := (&App{pod: p, spec: p.spec.Apps[0]}).layerSources()
	if err := unix.Mkdir(keptRoot, 0o755); err != nil {
		return err
	}
	copied := containerDir + "/copy"
	if _, err := os.Lstat(copied); errors.Is(err, fs.ErrNotExist) {
		// mountOverlay changes the working directory.
		err := thread.OnOwn(func() error {
			if err := unix.Unshare(unix.CLONE_FS); err != nil {
				return err
			}
			// With an index, the mount would fail while the last pod's is still being taken down.
			return mountOverlay(sources, containerDir, keptRoot, "index=off")
		})
		// A copy would hide what the container has written.
		if err == nil || errors.Is(err, unix.ENOSPC) || !isEmptyOrMissing(containerDir+"/upper") {
			return err
		}
		p.reporter.Warnf("overlayfs cannot be used (%v), so the container gets a copy of its image", err)
		draft := copied + ".new"
		if err := errors.Join(remove.Tree(draft), image.Flatten(sources, draft), syncFilesystem(draft)); err != nil {
			return err
		}
		if err := os.Rename(draft, copied); err != nil {
			return err
		}
	}
	return unix.Mount(copied, keptRoot, "", unix.MS_BIND, "")
}

// memoryDir returns the volume of the app's mount with that index if each run gets it anew, and else nil.
func (a *App) memoryDir(mountIndex int) *manifest.EmptyDir {
	dir := a.pod.volume(a.spec.VolumeMounts[mountIndex].Name).EmptyDir
	if dir == nil || dir.Medium != manifest.Memory || !a.pod.spec.Rules().MemoryVolumesPerRun {
		return nil
	}
	return dir
}

func memorySource(mountIndex int) string { return stageDir + "/memory-" + strconv.Itoa(mountIndex) }

// stageMemoryDir mounts a new tmpfs for the run.
func (a *App) stageMemoryDir(mountIndex int, dir *manifest.EmptyDir) error {
	flags := uintptr(unix.MS_NOSUID | unix.MS_NODEV)
	if a.pod.spec.Container.Volume(a.spec.VolumeMounts[mountIndex].Name).NoExec {
		flags |= unix.MS_NOEXEC
	}
	options := fmt.Sprintf("mode=%o,uid=%d,gid=%d,%s", uint32(*dir.Mode), dir.UID, dir.GID, a.pod.sizeOption(dir))
	if err := unix.Mkdir(memorySource(mountIndex), 0o700); err != nil {
		return err
	}
	return unix.Mount("tmpfs", memorySource(mountIndex), "tmpfs", flags, options)
}

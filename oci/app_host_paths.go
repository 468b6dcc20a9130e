package oci

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci/internal/mount"
)

// A hostTree is a detached copy of what is at a hostPath now.
type hostTree struct {
	tree     mount.Handle
	realPath string
}

// hostTrees are those of one start, by the index of the app's volume mount.
type hostTrees map[int]hostTree

func (trees hostTrees) close() {
	for _, t := range trees {
		t.tree.Close()
	}
}

func (a *App) mountsHostPath() bool {
	return slices.ContainsFunc(a.spec.VolumeMounts, func(m manifest.VolumeMount) bool {
		return a.pod.volume(m.Name).HostPath != nil
	})
}

// cloneHostPaths looks up the app's host paths. An editor or a deployment may have
// replaced any of them since the last start. The calling thread must be one from
// onThread. It visits the host's mount namespace, and is left in PID 1's.
func (a *App) cloneHostPaths() (trees hostTrees, err error) {
	if !a.mountsHostPath() {
		return nil, nil
	}
	if err := a.pod.host.View.enter(); err != nil {
		return nil, err
	}
	trees = hostTrees{}
	for i, m := range a.spec.VolumeMounts {
		volume := a.pod.volume(m.Name)
		if volume.HostPath == nil {
			continue
		}
		// What the host mounts later would arrive writable, so not under a read-only mount.
		follow := a.pod.host.Confinement.FollowMounts && !m.ReadOnly && m.SubPath == "" && isRecursive(volume.HostPath)
		cloned, err := a.pod.cloneHostPath(volume, follow)
		if err != nil {
			return trees, fmt.Errorf("volume %q: %s: %w", m.Name, volume.HostPath.Path, err)
		}
		trees[i] = cloned
	}
	return trees, enterMountNamespace(a.pod.mountNamespace)
}

func isRecursive(h *manifest.HostPath) bool { return h.Recursive == nil || *h.Recursive }

// cloneHostPath resolves a hostPath, makes it if its type says so, checks it, and returns a detached copy.
func (p *Pod) cloneHostPath(volume *manifest.Volume, follow bool) (hostTree, error) {
	realPath, err := securejoin.SecureJoin("/", volume.HostPath.Path)
	if err != nil {
		return hostTree{}, err
	}
	if err := p.checkNotRedirected(volume, realPath); err != nil {
		return hostTree{}, err
	}
	if err := new(madePaths).createHostPath(realPath, volume.HostPath.Type); err != nil {
		return hostTree{}, err
	}
	// The trailing slash also has an automounter mount a directory.
	info, err := os.Stat(realPath + "/")
	if err != nil {
		info, err = os.Stat(realPath)
	}
	if err != nil {
		return hostTree{}, errors.Unwrap(err)
	}
	if want, name := volume.HostPath.Type.FileType(); volume.HostPath.Type != "" && info.Mode().Type() != want {
		return hostTree{}, errors.New("it is not " + name)
	}
	tree, err := mount.CloneRealPath(realPath, isRecursive(volume.HostPath), follow)
	if errors.Is(err, unix.EINVAL) && rootless() {
		err = errors.New("it has mounts below it, which only the real root can leave out")
	}
	if err != nil {
		return hostTree{}, err
	}
	if err := p.mapIDs(tree); err != nil {
		tree.Close()
		return hostTree{}, err
	}
	return hostTree{tree, realPath}, nil
}

// checkNotRedirected refuses a hostPath that lies in another, writable one, and
// that has come to lead out of it. An app could otherwise put a symbolic link
// there, exit, and be given any part of the host.
func (p *Pod) checkNotRedirected(volume *manifest.Volume, realPath string) error {
	view := &p.host.View
	first := view.RealPaths[volume.Name]
	if realPath == first {
		return nil
	}
	// The app that could write there may be newer than this one.
	latest := p.latest.Load()
	for _, outer := range latest.spec.Volumes {
		_, writable := latest.spec.Mounts(outer.Name)
		if outer.HostPath == nil || outer.Name == volume.Name || !writable {
			continue
		}
		top := latest.host.View.RealPaths[outer.Name]
		nested := isInside(volume.HostPath.Path, outer.HostPath.Path) || isInside(volume.HostPath.Path, top) ||
			isInside(first, top)
		if nested && (!isBelow(realPath, top) || view.hides(realPath)) {
			return fmt.Errorf("it now leads to %s, by a link in volume %q, which an app can write; "+
				"run the pod again if that is meant", realPath, outer.Name)
		}
	}
	return nil
}

func isInside(name, dir string) bool { return name != dir && isBelow(name, dir) }

func (v *HostView) hides(name string) bool {
	return slices.ContainsFunc(v.Hidden, func(hidden string) bool { return isBelow(name, hidden) })
}

// hiddenIn gives the state roots that lie in a directory of the host, as paths from there.
func (v *HostView) hiddenIn(dir string) (paths []string) {
	top, err := filepath.EvalSymlinks(dir)
	for _, hidden := range v.Hidden {
		if err == nil && isBelow(hidden, top) {
			paths = append(paths, path.Join("/", strings.TrimPrefix(hidden, top)))
		}
	}
	return paths
}

func hostPathSource(mountIndex int) string { return stageDir + "/host-" + strconv.Itoa(mountIndex) }

// stageHostPath attaches a tree in the run's stage. It hides the state roots
// below it, unless the mount's subPath names one of them or a path inside.
func (p *Pod) stageHostPath(t hostTree, subPath, target string) error {
	root, err := mount.Open("/")
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.AttachAt(target, t.tree); err != nil {
		return err
	}
	for _, hidden := range p.host.View.Hidden {
		if !isInside(hidden, t.realPath) || isBelow(path.Join(t.realPath, subPath), hidden) {
			continue
		}
		if err := t.tree.MaskDir(strings.TrimPrefix(hidden, t.realPath), emptyDir); err != nil {
			return fmt.Errorf("hide the state root %s: %w", hidden, err)
		}
	}
	return nil
}

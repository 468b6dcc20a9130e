package oci

import (
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/internal/remove"
	"podinit/manifest"
	"podinit/oci/internal/cgroup"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/thread"
)

// This file gives a running pod a new manifest. A Pod never changes once it is made. A new manifest
// gets a new Pod, and the apps that are kept go on using the one that they were made from.

// A lineage is what all the Pods of one PID 1 share.
type lineage struct {
	// latest is the Pod that is in force.
	latest atomic.Pointer[Pod]
	// runs counts those of all apps.
	runs                          atomic.Int64
	warnOfCopy, warnOfReservation sync.Once
	seed                          maphash.Seed

	// The rest belongs to Enter, Revise and Collect, which are never called at once.
	// mounted holds the places in PID 1's root that have a mount, and serial numbers new ones.
	mounted map[string]bool
	serial  int
	// view has the descriptors of the first HostView that a hostPath needed.
	view HostView
}

// A Revision is what PID 1 needs to go from one manifest to another.
type Revision struct {
	// Host is from Host.Revised. Without one, the new apps can use only what the pod has already.
	Host *Host
	// Apps and Volumes name those that are new, or differ.
	Apps, Volumes []string
}

// Revise returns the pod as it is to be under a new manifest. It mounts what that needs, and touches no
// app. It closes the descriptors of the revision's view, unless it needs them for good. Collect must
// follow, even after an error.
func (p *Pod) Revise(spec *manifest.Pod, r Revision) (*Pod, error) {
	next, host := *p, *p.host
	next.spec, next.host, next.apps = spec, &host, nil
	next.keepSources(p, r)
	var view HostView
	var viewErr error
	if r.Host != nil {
		view, viewErr = p.openView(r.Host.View)
		next.takeHost(r, view)
	}
	if view.Namespace != p.view.Namespace {
		defer view.Close()
	}
	if viewErr != nil {
		return nil, viewErr
	}
	if err := thread.OnOwn(func() error { return next.mountSources(view) }); err != nil {
		return nil, err
	}

	profiles := compileProfiles(spec, &host)
	for i, app := range spec.Apps {
		kept := slices.IndexFunc(p.apps, func(a *App) bool { return a.spec.Name == app.Name })
		if kept >= 0 && !slices.Contains(r.Apps, app.Name) {
			next.apps = append(next.apps, p.apps[kept])
		} else {
			next.apps = append(next.apps, next.newApp(app, profiles[i]))
		}
	}
	return &next, nil
}

// keepSources takes over the layers and volumes that the new manifest can use as they are.
func (p *Pod) keepSources(from *Pod, r Revision) {
	p.roots, p.volumes, p.stateRootsIn = map[string]string{}, map[string]string{}, maps.Clone(from.stateRootsIn)
	for _, volume := range p.spec.Volumes {
		if target, known := from.volumes[volume.Name]; known && !slices.Contains(r.Volumes, volume.Name) {
			p.volumes[volume.Name] = target
		}
	}
	for _, app := range p.spec.Apps {
		for _, layer := range layersOf(app) {
			p.roots[layer] = from.roots[layer]
		}
	}
	maps.DeleteFunc(p.stateRootsIn, func(layer string, _ []string) bool { return p.roots[layer] == "" })
	for _, app := range p.spec.Apps {
		if r.Host == nil || !slices.Contains(r.Apps, app.Name) {
			continue
		}
		// The host may have put another directory in its place.
		delete(p.roots, app.Rootfs)
		for _, m := range app.VolumeMounts {
			// These are read-only, and the app may need new mount points in them.
			if p.volume(m.Name).Files != nil {
				delete(p.volumes, m.Name)
			}
		}
	}
}

// takeHost takes what the command that brings a revision has found out about the host.
func (p *Pod) takeHost(r Revision, view HostView) {
	host, first := p.host, p.host.View.RealPaths
	host.Profiles, host.Submounts = r.Host.Profiles, nil
	if !p.mounted[hostDir] {
		host.Submounts = r.Host.Submounts
	}
	needsView := len(r.Host.View.RealPaths) > 0 || slices.ContainsFunc(p.spec.Apps, (*manifest.App).ReadsHostFiles)
	if p.view.Namespace == 0 && needsView {
		p.view = view
	}
	host.View = r.Host.View
	host.View.Namespace, host.View.Root = p.view.Namespace, p.view.Root
	// A link that an app has put in a volume since then must still be found out.
	for name := range host.View.RealPaths {
		if was, known := first[name]; known && !slices.Contains(r.Volumes, name) {
			host.View.RealPaths[name] = was
		}
	}
}

// openView makes a view that PID 1 can enter. Without root it cannot enter another command's mount
// namespace, and is sent only a copy of the host's mounts, which it attaches in a namespace of its own.
func (p *Pod) openView(sent HostView) (view HostView, err error) {
	if sent.Namespace != 0 {
		return sent, nil
	}
	defer sent.Close()
	err = thread.OnOwn(func() error {
		if err := newMountNamespace(); err != nil {
			return err
		}
		root, err := mount.Open("/")
		if err != nil {
			return err
		}
		defer root.Close()
		if err := root.AttachAt(stageDir, mount.Handle(sent.Root)); err != nil {
			return err
		}
		namespace, namespaceErr := p.threadNamespace("mnt")
		top, topErr := mount.Open(stageDir)
		view.Namespace, view.Root = max(namespace, 0), max(int(top), 0)
		return errors.Join(namespaceErr, topErr)
	})
	if err != nil {
		return view, fmt.Errorf("attach the host's mounts: %w", err)
	}
	return view, nil
}

// mountSources brings in from the host what the pod does not yet have, and makes its new volumes.
// The calling thread must be one that is thrown away.
func (p *Pod) mountSources(view HostView) error {
	own, err := p.threadNamespace("mnt")
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(own) }()
	p.placeVolumes()
	var imports imports
	defer imports.close()
	if view.Namespace != 0 {
		if err := view.enter(); err != nil {
			return err
		}
		if err := errors.Join(p.inspectHost(), p.cloneSources(&imports)); err != nil {
			return err
		}
	}
	if err := enterMountNamespace(own); err != nil {
		return err
	}
	root, err := mount.Open("/")
	if err != nil {
		return err
	}
	defer root.Close()
	if err := p.attach(root, imports); err != nil {
		return err
	}
	isFile := func(name string) bool {
		found, err := mount.Handle(view.Root).Resolve(name)
		if err != nil {
			return false
		}
		defer found.Close()
		return !found.IsDir()
	}
	return errors.Join(p.writeShadow(""), p.makeVolumes(root, isFile))
}

// placeVolumes chooses where PID 1 has each new volume. An older one of its name may still be in use.
func (p *Pod) placeVolumes() {
	for _, volume := range p.spec.Volumes {
		if p.volumes[volume.Name] != "" || volume.HostPath != nil {
			continue
		}
		target := volumesDir + "/" + volume.Name
		if p.mounted[target] {
			target += "." + p.nextSerial()
		}
		p.volumes[volume.Name] = target
	}
}

func (l *lineage) nextSerial() string {
	l.serial++
	return strconv.Itoa(l.serial - 1)
}

// Adopt says that the pod's manifest has come into force.
func (p *Pod) Adopt() {
	former := p.latest.Swap(p)
	tasks := cgroup.KernelTasks()
	// A limit above the pod may have left it less than the default, and that stands.
	if limit := defaultPids(p.spec, tasks); limit > 0 && former.host.AppPids == defaultPids(former.spec, tasks) {
		limits := linuxResources(&manifest.Resources{}, false)
		limits.Pids = &specs.LinuxPids{Limit: &limit}
		if limit != former.host.AppPids && p.cgroup.SetForPod(limits) == nil {
			p.host.AppPids = limit
		}
	}
}

// Collect unmounts the layers and volumes that neither this pod nor the others need, and deletes the
// data of those that lived only as long as the pod.
func (p *Pod) Collect(others ...*Pod) {
	needed, apps := map[string]bool{}, map[string]bool{}
	for _, pod := range append(others, p) {
		for _, target := range slices.Concat(
			slices.Collect(maps.Values(pod.roots)), slices.Collect(maps.Values(pod.volumes)),
		) {
			needed[target] = true
		}
		for _, a := range pod.apps {
			apps[a.spec.Name] = true
			for _, source := range a.layerSources() {
				needed[source] = true
			}
			for i := range a.spec.VolumeMounts {
				needed[a.volumeSource(i)] = true
			}
		}
	}
	for target := range p.mounted {
		if dir := path.Dir(target); needed[target] || dir != rootsDir && dir != volumesDir {
			continue
		}
		delete(p.mounted, target)
		_ = unix.Unmount(target, unix.MNT_DETACH)
		_ = os.Remove(target)
		if path.Dir(target) == volumesDir {
			p.discard(PodDir + target)
		}
	}
	entries, _ := os.ReadDir(imageVolumesDir)
	for _, entry := range entries {
		if !apps[entry.Name()] {
			p.discard(imageVolumesDir + "/" + entry.Name())
		}
	}
}

func (p *Pod) discard(dir string) {
	if err := remove.Tree(dir); err != nil {
		p.reporter.Warnf("delete a volume that the pod no longer has: %v", err)
	}
}

// Retire frees what an app holds between runs, so that another can take its name. The app must have no
// process. It can still be started again.
func (a *App) Retire() {
	a.dropStandby(nil)
	if a.init != nil {
		a.init.kill()
		a.init.close()
		a.init = nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ready, a.spent = false, false
	if err := a.cgroup.Remove(); err != nil {
		a.pod.reporter.Warnf("app %q: remove its cgroup: %v", a.spec.Name, err)
	}
}

// kill ends an init. While it is alive, its pid cannot have passed to another process.
func (i *appInit) kill() {
	pidfd, err := unix.PidfdOpen(i.pid, 0)
	if err != nil {
		return
	}
	if i.isAlive() {
		_ = unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0)
	}
	_ = unix.Close(pidfd)
}

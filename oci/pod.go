package oci

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/internal/remove"
	"podinit/internal/report"
	"podinit/manifest"
	"podinit/oci/internal/cgroup"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/task"
	"podinit/oci/internal/users"
)

// maxBuilders bounds the threads that set apps up at once. They mostly queue
// for the kernel's one mount lock, so more would gain nothing.
const maxBuilders = 4

// Pod is a pod under one manifest, as its PID 1 holds it.
type Pod struct {
	*lineage
	spec *manifest.Pod
	host *Host
	apps []*App

	reporter *report.Reporter
	// libcontainer is used only if the host's engine is that.
	libcontainer ExternalEngine

	hostname string
	held     task.Capabilities
	ids      idMaps
	// users is nil unless the pod has a user namespace of its own.
	users *users.Namespace
	// roots maps each layer of an app's root to its place in PID 1's root.
	roots map[string]string
	// volumes does so for each volume but a hostPath.
	volumes map[string]string
	// stateRootsIn says where a layer that contains a state root has it.
	stateRootsIn map[string][]string
	submounts    []string
	masked       []string
	hostDevices  []specs.LinuxDevice
	devices      namedDevices
	// These are for apps that see the host's files.
	hostSecrets []string
	shadow      []byte
	// launchOOMScore is what PID 1 started with; protected says that it has lowered its own.
	launchOOMScore int
	protected      bool

	// cgroup is the parent of the apps' cgroups, and cgroupPath its name.
	cgroup     cgroup.Group
	cgroupPath string
	proc       mount.Handle
	null       *os.File
	// These are PID 1's own, to which a thread returns.
	mountNamespace, pidNamespace int
	// These are for apps' inits.
	appInitRoot   mount.Handle
	appInitFilter func() (*filter, error)

	builders chan struct{}
	standbys chan struct{}
}

// open completes the pod once PID 1 is in its own root: what the apps share, the pod's limits, and an App
// for each.
func (p *Pod) open(profiles []func() (profile, error)) (err error) {
	p.builders, p.standbys = make(chan struct{}, maxBuilders), make(chan struct{}, maxStandbys)
	p.protectFromOOM()
	if p.proc, err = mount.Open("/proc"); err != nil {
		return err
	}
	if p.null, err = os.OpenFile("/dev/null", os.O_RDWR, 0); err != nil {
		return err
	}
	if p.mountNamespace, err = p.threadNamespace("mnt"); err != nil {
		return err
	}
	if p.pidNamespace, err = p.threadNamespace("pid"); err != nil {
		return err
	}
	if err := p.writeAppInit(); err != nil {
		return err
	}
	if p.host.Engine == Libcontainer {
		if err := p.libcontainer.Open(p.reporter); err != nil {
			return err
		}
	}
	if err := p.limit(); err != nil {
		return fmt.Errorf("the pod's resources: %w", err)
	}
	for i, spec := range p.spec.Apps {
		p.apps = append(p.apps, p.newApp(spec, profiles[i]))
	}
	p.latest.Store(p)
	return nil
}

func (p *Pod) newApp(spec *manifest.App, profile func() (profile, error)) *App {
	name := "app-" + spec.Name
	a := &App{
		pod:        p,
		spec:       spec,
		profile:    profile,
		cgroup:     p.cgroup.Child(name),
		cgroupPath: p.cgroupPath + "/" + name,
		layers:     make(chan struct{}, maxLayers),
	}
	a.members = a.cgroup
	if len(a.cgroup) == 0 {
		a.members = &namespaceMembers{}
	}
	a.containerConfig = sync.OnceValues(a.buildConfig)
	return a
}

// limit puts the apps under a cgroup with the pod's limits. PID 1 stays outside
// it, since it would die without room for a thread.
func (p *Pod) limit() error {
	p.cgroup = p.host.Cgroup.Dirs.Under(cgroupDir)
	if p.spec.Resources == (manifest.Resources{}) && p.host.AppPids == 0 {
		return nil
	}
	if p.spec.Resources == (manifest.Resources{}) && p.host.Engine == Fast {
		return p.limitOnlyPids()
	}
	p.cgroup, p.cgroupPath = p.cgroup.Child("apps"), "/apps"
	// An OOM kill should take one app, not all of them, so no memory.oom.group.
	limits := linuxResources(&p.spec.Resources, false)
	if p.host.AppPids > 0 && (limits.Pids == nil || *limits.Pids.Limit > p.host.AppPids) {
		limits.Pids = &specs.LinuxPids{Limit: &p.host.AppPids}
	}
	if err := errors.Join(p.cgroup.Create(), p.cgroup.Delegate()); err != nil {
		return err
	}
	return p.setLimits(p.cgroup, limits)
}

// setLimits writes the limits of the pod or an app, and warns once of a request that the kernel ignores.
func (p *Pod) setLimits(g cgroup.Group, r *specs.LinuxResources) error {
	err := g.SetForPod(r)
	if err == nil && r.Memory.Reservation != nil && g.IgnoresReservation() {
		p.warnOfReservation.Do(func() {
			p.reporter.Warnf("resources.requests.memory has no effect: this kernel ignores soft limits on cgroup v1")
		})
	}
	return err
}

// App returns the app with that index in the manifest.
func (p *Pod) App(index int) *App { return p.apps[index] }

// Dismantle removes what it can of an ended pod's cgroups and files. It is for
// a PID 1 that has no launcher, which would do it better.
func (p *Pod) Dismantle() {
	for _, a := range p.latest.Load().apps {
		a.dropStandby(nil)
		_ = a.cgroup.Remove()
	}
	for _, dir := range []string{layersDir, engineDir, PodDir + volumesDir} {
		_ = remove.Tree(dir)
	}
}

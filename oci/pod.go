package oci

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runc/libcontainer/configs/validate"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"podinit/internal/remove"
	"podinit/manifest"
	"podinit/oci/internal/cgroup"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/task"
)

// maxBuilders bounds the threads that set apps up at once. They mostly queue
// for the kernel's one mount lock, so more would gain nothing.
const maxBuilders = 4

// Pod is a pod as its PID 1 holds it.
type Pod struct {
	spec *manifest.Pod
	host *Host
	apps []*App

	hostname string
	held     task.Capabilities
	ids      idMaps
	// roots maps each layer of an app's root to its place in PID 1's root.
	roots map[string]string
	// stateRootsIn says where a layer that contains a state root has it.
	stateRootsIn map[string][]string
	submounts    []string
	masked       []string
	hostDevices  []specs.LinuxDevice
	// These are for apps that see the host's files.
	hostSecrets []string
	hasShadow   bool
	// launchOOMScore is what PID 1 started with; protected says that it has lowered its own.
	launchOOMScore int
	protected      bool

	// cgroup is the parent of the apps' cgroups, and cgroupPath its name.
	cgroup     cgroup.Group
	cgroupPath string
	proc       mount.Handle
	null       *os.File
	// These are for apps' inits.
	appInitRoot   mount.Handle
	appInitFilter func() (*filter, error)

	builders chan struct{}
	spares   chan struct{}

	warnOfCopy, warnOfReservation sync.Once
}

func (p *Pod) open(profiles []func() (profile, error)) (err error) {
	p.builders, p.spares = make(chan struct{}, maxBuilders), make(chan struct{}, maxSpares)
	p.protectFromOOM()
	if p.proc, err = mount.Open("/proc"); err != nil {
		return err
	}
	if p.null, err = os.OpenFile("/dev/null", os.O_RDWR, 0); err != nil {
		return err
	}
	if err := p.writeAppInit(); err != nil {
		return err
	}
	// The cgroups library keeps the first handle that it opens, which would be
	// of no use if it came from an app's short-lived mount namespace.
	if p.host.Engine == Libcontainer {
		_, _ = cgroups.ReadFile(cgroupDir, "cgroup.type")
	}
	if err := p.limit(); err != nil {
		return fmt.Errorf("the pod's resources: %w", err)
	}
	for i, spec := range p.spec.Apps {
		name := "app-" + spec.Name
		a := &App{
			pod:        p,
			spec:       spec,
			profile:    profiles[i],
			cgroup:     p.cgroup.Child(name),
			cgroupPath: p.cgroupPath + "/" + name,
			layers:     make(chan struct{}, maxLayers),
		}
		a.members = a.cgroup
		if len(a.cgroup) == 0 {
			a.members = &namespaceMembers{}
		}
		a.blueprint = sync.OnceValues(a.draw)
		p.apps = append(p.apps, a)
	}
	return nil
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
	limits, err := cgroupSettings(linuxResources(&p.spec.Resources, false), nil)
	if err != nil {
		return err
	}
	if p.host.AppPids > 0 && (limits.PidsLimit == nil || *limits.PidsLimit > p.host.AppPids) {
		limits.PidsLimit = &p.host.AppPids
	}
	if err := errors.Join(p.cgroup.Create(), p.cgroup.Delegate()); err != nil {
		return err
	}
	return p.setLimits(p.cgroup, limits)
}

func (p *Pod) setLimits(g cgroup.Group, r *cgroups.Resources) error {
	err := g.Set(r)
	if err == nil && r.MemoryReservation > 0 && g.IgnoresReservation() {
		p.warnOfReservation.Do(func() {
			logrus.Warn("resources.requests.memory has no effect: this kernel ignores soft limits on cgroup v1")
		})
	}
	return err
}

// App returns the app with that index in the manifest.
func (p *Pod) App(index int) *App { return p.apps[index] }

// Dismantle removes what it can of an ended pod's cgroups and files. It is for
// a PID 1 that has no launcher, which would do it better.
func (p *Pod) Dismantle() {
	for _, a := range p.apps {
		a.dropSpare(nil)
		_ = a.cgroup.Remove()
	}
	for _, dir := range []string{layersDir, engineDir, PodDir + volumesDir} {
		_ = remove.Tree(dir)
	}
}

// maxLayers bounds an app's layers: one in use, and others that are spare or still being deleted.
const maxLayers = 3

// App is what lasts from one run of an app to the next.
type App struct {
	pod        *Pod
	spec       *manifest.App
	profile    func() (profile, error)
	blueprint  func() (*blueprint, error)
	cgroup     cgroup.Group
	cgroupPath string
	members    members
	layers     chan struct{}
	runs       atomic.Int64
	extraEnv   []string
	spare      spare
	// init is nil until the first start, and for an app that has none.
	init *appInit

	// mu keeps a kill from reaching the processes of a later epoch.
	mu    sync.Mutex
	epoch atomic.Int64
	// ready: the cgroup exists and has its limits. spent: it must be renewed.
	ready, spent bool
}

// AddEnv gives the app variables that its own do not replace. It must come
// before the first Start.
func (a *App) AddEnv(variables ...string) { a.extraEnv = append(a.extraEnv, variables...) }

// A blueprint is all that an engine needs to start a process of an app.
type blueprint struct {
	config  *configs.Config
	process *specs.Process
}

// draw reads the app's root, so it needs a thread in which that is staged.
func (a *App) draw() (*blueprint, error) {
	spec, err := a.runtimeSpec()
	if err != nil {
		return nil, err
	}
	if a.pod.host.Engine == Libcontainer {
		profile, err := a.profile()
		if err != nil {
			return nil, err
		}
		spec.Linux.Seccomp = profile.rules
	}
	config, err := specconv.CreateLibcontainerConfig(&specconv.CreateOpts{Spec: spec})
	if err != nil {
		return nil, err
	}
	if rootless() {
		a.pod.bindDevices(config)
	}
	return &blueprint{config, spec.Process}, validate.Validate(config)
}

func (a *App) prepareCgroup() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.spent {
		if err := a.cgroup.Renew(); err != nil {
			return err
		}
		a.spent, a.ready = false, a.ready && !a.cgroup.OnlyV2()
	}
	if a.ready {
		return nil
	}
	if err := a.cgroup.Create(); err != nil {
		return err
	}
	limits, err := cgroupSettings(a.resources(), specconv.AllowedDevices)
	if err == nil {
		if rootless() {
			// Only the real root can restrict devices. The app has those of its user.
			limits.Devices = nil
		}
		err = a.pod.setLimits(a.cgroup, limits)
	}
	a.ready = err == nil
	return err
}

// Usage reads the app's cgroup. Either is nil where the host does not count it.
func (a *App) Usage() (memoryBytes *int64, cpuSeconds *float64) { return a.cgroup.Usage() }

// Killer returns a function that kills all of the app's processes, unless a
// Drain has finished in between. Killer itself never blocks.
func (a *App) Killer() func() {
	epoch := a.epoch.Load()
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.epoch.Load() == epoch && a.members.Kill() {
			a.spent = true
		}
	}
}

// Drain signals the app's processes, or kills them if signal is 0, and blocks
// until none is left.
func (a *App) Drain(signal int) {
	if signal == 0 {
		a.Killer()()
	} else {
		a.members.Signal(unix.Signal(signal))
	}
	a.members.AwaitEmpty()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.epoch.Add(1)
}

func (a *App) forgetCgroup() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ready = false
}

// Freeze stops or resumes the app's processes. Without cgroup v2, alone or
// beside v1, it returns errors.ErrUnsupported.
func (a *App) Freeze(frozen bool) error { return a.cgroup.Freeze(frozen) }

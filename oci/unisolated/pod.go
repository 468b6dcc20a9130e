// Package unisolated runs apps as ordinary process trees, for a podinit that has no
// namespaces or cgroups to tell them apart by.
//
// Each command starts below a keeper, a small process that is the command's parent and
// subreaper, and an app is whatever is below its keepers. The processes have podinit's own
// namespaces, environment, directory and privileges, and only what needs no namespace or
// cgroup is changed.
package unisolated

import (
	"errors"
	"fmt"
	"sync"

	"podinit/manifest"
	"podinit/oci/internal/task"
	"podinit/reaper"
)

// Check reports what this process cannot give the pod without isolation.
func Check(pod *manifest.Pod) error {
	errs := []error{task.CheckLimits(pod)}
	for _, app := range pod.Apps {
		if _, _, err := identity(pod, app); err != nil {
			errs = append(errs, fmt.Errorf("app %q: %w", app.Name, err))
		}
	}
	return errors.Join(errs...)
}

// Pod knows the process trees of all apps.
type Pod struct {
	spec     *manifest.Pod
	children *reaper.Reaper
	warn     func(error)
	apps     []*App

	// forking is held shared until a new keeper is among trees.
	forking sync.RWMutex
	mu      sync.Mutex
	trees   map[*tree]bool

	oomKills oomKills
}

// New prepares a pod whose termination messages go under dir, which may be empty.
func New(spec *manifest.Pod, children *reaper.Reaper, dir string, warn func(error)) (p *Pod, removeFiles func()) {
	p = &Pod{spec: spec, children: children, warn: warn, trees: map[*tree]bool{}}
	dir, removeFiles = messageDir(spec, dir)
	for _, appSpec := range spec.Apps {
		app := &App{pod: p, spec: appSpec, message: newMessageFile(dir)}
		app.AddEnv(messageVariable + "=" + app.message.name)
		p.apps = append(p.apps, app)
	}
	return p, removeFiles
}

// App returns the app with that index in the manifest.
func (p *Pod) App(index int) *App { return p.apps[index] }

// locked calls use while no other goroutine can read or change the trees.
func (p *Pod) locked(use func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	use()
}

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
	children *reaper.Reaper
	warn     func(error)
	// dir is the pod's, and messages holds the termination files.
	dir, messages  string
	removeMessages func()

	// forking is held shared until a new keeper is among trees.
	forking sync.RWMutex
	mu      sync.Mutex
	trees   map[*tree]bool

	oomKills oomKills
}

// New prepares a pod whose termination messages go under dir, which may be empty.
func New(children *reaper.Reaper, dir string, warn func(error)) (p *Pod, removeFiles func()) {
	p = &Pod{children: children, warn: warn, dir: dir, messages: dir, trees: map[*tree]bool{}}
	p.removeMessages = func() {}
	return p, func() { p.removeMessages() }
}

// locked calls use while no other goroutine can read or change the trees.
func (p *Pod) locked(use func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	use()
}

package oci

import (
	"errors"
	"path"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"podinit/oci/internal/cgroup"
	"podinit/oci/internal/mount"
)

const (
	// maxSpares bounds the kernel memory that a pod spends on them.
	maxSpares = 16
	// spareDelay lets the pod's other starts go first, and spares a crash loop the work.
	spareDelay = 25 * time.Millisecond
)

// A spare is the layer and the mounts of an app's next run, which are made while
// this one lives and are half of a restart. The volumes and the masks go on only
// at the start, as a path may have appeared or been replaced by then.
type spare struct {
	mu sync.Mutex
	// after is the run that it is to follow.
	after *Run
	next  *Run
	// footing is how the paths to its mount points stood.
	footing []dirVersion
}

// takesSpare is false for an app that never restarts, or whose run may have several containers.
func (a *App) takesSpare() bool {
	return (a.spec.OnFailure.Restarts() || a.spec.OnExit.Restarts()) && !a.keepsStage()
}

// planSpare is for a run that has started.
func (r *Run) planSpare() {
	a := r.app
	// A root that is no overlay is a picture of its source, which would age.
	if !r.overlaid || len(a.pod.spares) == maxSpares || !a.takesSpare() {
		return
	}
	a.spare.mu.Lock()
	defer a.spare.mu.Unlock()
	a.spare.after = r
	time.AfterFunc(spareDelay, r.makeSpare)
}

// makeSpare gives up in silence: the start will meet the same fault, and report it.
func (r *Run) makeSpare() {
	a, s := r.app, &r.app.spare
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.after != r || !tryTake(a.pod.spares) {
		return
	}
	next := a.NewRun()
	next.begun = tryTake(a.layers)
	if next.begun {
		s.footing = a.footing()
		err := a.pod.onBuilder(next.furnishSpare)
		if err == nil && next.overlaid {
			s.next = next
			return
		}
	}
	next.close()
	<-a.pod.spares
}

// furnishSpare makes all mounts but the app's volumes.
func (r *Run) furnishSpare() error {
	c := r.newFastContainer()
	if err := r.stage(); err != nil {
		return err
	}
	b, err := r.app.blueprint()
	if err != nil {
		return err
	}
	return c.furnish(b, func() (cgroup.Group, error) { return r.app.cgroup, nil })
}

func tryTake(places chan<- struct{}) bool {
	select {
	case places <- struct{}{}:
		return true
	default:
		return false
	}
}

// withdrawSpare returns the app's spare, if it has one. With a run, only one that was to follow it.
func (a *App) withdrawSpare(after *Run) (next *Run, footing []dirVersion) {
	s := &a.spare
	s.mu.Lock()
	defer s.mu.Unlock()
	if after != nil && s.after != after {
		return nil, nil
	}
	next, s.next, s.after = s.next, nil, nil
	if next != nil {
		<-a.pod.spares
	}
	return next, s.footing
}

func (a *App) dropSpare(after *Run) {
	if next, _ := a.withdrawSpare(after); next != nil {
		next.close()
	}
}

// adoptSpare makes the spare's files those of r, unless they are out of date.
func (r *Run) adoptSpare() (furnished *fastContainer) {
	a := r.app
	next, footing := a.withdrawSpare(nil)
	if next == nil {
		return nil
	}
	a.mu.Lock()
	// The spare shows the cgroup that is about to be replaced.
	stale := a.spent
	a.mu.Unlock()
	if stale || !slices.Equal(footing, a.footing()) {
		go next.close()
		return nil
	}
	// The caller holds r, so r takes over the standby's layer, descriptors and container.
	*r = *next
	furnished, _ = r.container.(*fastContainer)
	return furnished
}

type dirVersion struct {
	inode   uint64
	changed unix.Timespec
}

// footing looks at the directories above each mount point, which are all that a
// spare's overlay remembers of a root that the host may change. An image never changes.
func (a *App) footing() (versions []dirVersion) {
	source := hostDir
	if a.spec.Rootfs != "" {
		source = a.pod.roots[a.spec.Rootfs]
	} else if !seesHost(a.spec) {
		return nil
	}
	root, openErr := mount.Open(source)
	b, err := a.blueprint()
	defer root.Close()
	if errors.Join(openErr, err) != nil {
		return nil
	}
	var dirs []string
	for _, m := range b.config.Mounts {
		for dir := path.Dir(m.Destination); !slices.Contains(dirs, dir); dir = path.Dir(dir) {
			dirs = append(dirs, dir)
		}
	}
	for _, name := range dirs {
		var stat unix.Stat_t
		if dir, err := root.Resolve(name); err == nil {
			_ = unix.Fstat(int(dir), &stat)
			dir.Close()
		}
		versions = append(versions, dirVersion{stat.Ino, stat.Ctim})
	}
	return versions
}

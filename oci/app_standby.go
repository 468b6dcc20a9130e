package oci

import (
	"errors"
	"path"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"podinit/oci/internal/mount"
)

const (
	// maxStandbys bounds the kernel memory that a pod spends on them.
	maxStandbys = 16
	// standbyDelay lets the pod's other starts go first, and spares a crash loop the work.
	standbyDelay = 25 * time.Millisecond
)

// A standby is the layer and the mounts of an app's next run, which are made while
// this one lives and are half of a restart. The volumes, and the masks outside
// /proc, go on only at the start, as a path may have appeared or been replaced by then.
type standby struct {
	mu sync.Mutex
	// after is the run that it is to follow.
	after *Run
	next  *Run
	// mountParents is how the paths to its mount points stood.
	mountParents []dirVersion
}

// takesStandby is false for an app that never restarts, or whose run may have several containers.
func (a *App) takesStandby() bool {
	return (a.spec.OnFailure.Restarts() || a.spec.OnExit.Restarts()) && !a.keepsStage()
}

// planStandby schedules makeStandby for a run that has started.
func (r *Run) planStandby() {
	a := r.app
	// A root that is no overlay is a picture of its source, which would age.
	if !r.overlaid || len(a.pod.standbys) == maxStandbys || !a.takesStandby() {
		return
	}
	a.standby.mu.Lock()
	defer a.standby.mu.Unlock()
	a.standby.after = r
	time.AfterFunc(standbyDelay, r.makeStandby)
}

// makeStandby prepares the run that is to follow r. It gives up in silence, since the start will meet the
// same error and report it.
func (r *Run) makeStandby() {
	a, s := r.app, &r.app.standby
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.after != r || !tryTake(a.pod.standbys) {
		return
	}
	next := a.NewRun()
	next.begun = tryTake(a.layers)
	if next.begun {
		s.mountParents = a.mountParents()
		err := a.pod.onBuilder(next.prepareStandby)
		if err == nil && next.overlaid {
			s.next = next
			return
		}
	}
	next.close()
	<-a.pod.standbys
}

// prepareStandby makes all mounts but the app's volumes.
func (r *Run) prepareStandby() error {
	c := r.newFastContainer()
	if err := r.stage(); err != nil {
		return err
	}
	b, err := r.app.containerConfig()
	if err != nil {
		return err
	}
	if err := c.setupMounts(b, r.app.init); err != nil || !c.hasProc {
		return err
	}
	return c.files.RestrictProc()
}

func tryTake(places chan<- struct{}) bool {
	select {
	case places <- struct{}{}:
		return true
	default:
		return false
	}
}

// withdrawStandby returns the app's standby, if it has one. With a run, only one that was to follow it.
func (a *App) withdrawStandby(after *Run) (next *Run, mountParents []dirVersion) {
	s := &a.standby
	s.mu.Lock()
	defer s.mu.Unlock()
	if after != nil && s.after != after {
		return nil, nil
	}
	next, s.next, s.after = s.next, nil, nil
	if next != nil {
		<-a.pod.standbys
	}
	return next, s.mountParents
}

func (a *App) dropStandby(after *Run) {
	if next, _ := a.withdrawStandby(after); next != nil {
		next.close()
	}
}

// adoptStandby makes the standby's files those of r, unless they are out of date.
func (r *Run) adoptStandby() (prepared *fastContainer) {
	a := r.app
	next, mountParents := a.withdrawStandby(nil)
	if next == nil {
		return nil
	}
	a.mu.Lock()
	// The standby shows the cgroup, or the pid namespace, that is about to be replaced.
	stale := a.spent
	a.mu.Unlock()
	stale = stale || a.init != nil && !a.init.isAlive()
	if stale || !slices.Equal(mountParents, a.mountParents()) {
		go next.close()
		return nil
	}
	// The caller holds r, so r takes over the standby's layer, descriptors and container.
	*r = *next
	prepared, _ = r.container.(*fastContainer)
	return prepared
}

// A dirVersion changes when a directory is replaced, or gains or loses an entry.
type dirVersion struct {
	inode   uint64
	changed unix.Timespec
}

// mountParents looks at the directories above each mount point, which are all that a
// standby's overlay remembers of a root that the host may change. An image never changes.
func (a *App) mountParents() (versions []dirVersion) {
	source := hostDir
	if a.spec.Rootfs != "" {
		source = a.pod.roots[a.spec.Rootfs]
	} else if !seesHost(a.spec) {
		return nil
	}
	root, openErr := mount.Open(source)
	b, err := a.containerConfig()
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

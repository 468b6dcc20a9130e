package controller

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"podinit/manifest"
	"podinit/stage0/pods"
)

// Workload is a workload under a state root, as it was when it was found.
type Workload struct {
	Name string
	// Live is whether it has a controller.
	Live bool
	// Warn, if set, gets the warnings from the start of a new controller.
	Warn func(error)

	store
	// desired is nil if err is set.
	desired  *desired
	progress progress
	err      error
	// outdated is set if its controller speaks another protocol.
	outdated bool
	// killedController is set once Stop has killed one, which it does only once.
	killedController bool
	// podsEnded, if set, is called by Stop once the pods are gone, which is before the end is on the disk.
	podsEnded func()
}

// List lists the workloads under root, by name.
func List(root string) (all []*Workload, err error) {
	entries, err := os.ReadDir(workloadsDir(root))
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("%w; workloads belong to root, so use sudo", err)
	} else if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if w := Find(root, entry.Name()); w != nil {
			all = append(all, w)
		}
	}
	return all, nil
}

// Find returns the workload of that name, or nil.
func Find(root, name string) *Workload {
	if !manifest.IsKey(name) {
		return nil
	}
	return store{root, name}.find()
}

// find returns the workload, or nil. It reads again if a workload was made, removed or adopted while it
// read, since what it saw might then belong to no one moment.
func (s store) find() *Workload {
	const tries = 100
	var w *Workload
	for range tries {
		before, err := os.Lstat(s.path(desiredFile))
		if err != nil || s.isForeign() {
			return nil
		}
		w = s.read()
		after, err := os.Lstat(s.path(desiredFile))
		isSame := err == nil && os.SameFile(before, after) && before.ModTime().Equal(after.ModTime())
		if isSame && (w == nil || w.Live || !s.hasController()) {
			break
		}
	}
	return w
}

// read reads the workload's directory once. It returns nil if there is no workload.
func (s store) read() *Workload {
	// The lock is tested first, so that a controller that ends meanwhile does not seem to have been killed.
	w := &Workload{Name: s.name, store: s, Live: s.hasController()}
	w.outdated = w.Live && s.isOutdated()
	w.err = s.checkOwner()
	if w.err != nil {
		return w
	}
	var d *desired
	w.err = errors.Join(load(s.path(desiredFile), &d), load(s.path(progressFile), &w.progress))
	switch {
	case w.err != nil:
	case d == nil:
		return nil
	case !d.isSound() || !w.progress.isSound():
		w.err = fmt.Errorf("%s is damaged; `podinit rm --force %s` removes the workload", s.path(), s.name)
	default:
		w.desired = d
	}
	return w
}

// Err returns why the workload's directory cannot be read, or nil.
func (w *Workload) Err() error { return w.err }

// Ended reports whether the workload has ended. Only Start can undo that.
func (w *Workload) Ended() bool { return w.progress.Final != nil }

// Orphaned reports whether the workload has lost its controller, and needs a new one.
func (w *Workload) Orphaned() bool { return !w.Live && !w.Ended() && w.err == nil }

// isOver reports whether the workload has ended, or was attached and has lost its controller and all its
// pods.
func (w *Workload) isOver() bool {
	return w.Ended() || w.Orphaned() && w.desired.Settings.Attached &&
		!slices.ContainsFunc(w.LivePods(), func(name string) bool { return pods.Find(w.root, name).Live })
}

// Again looks anew, and gives nil if the workload is gone.
func (w *Workload) Again() *Workload { return w.find() }

// Dir returns the workload's directory, which changes whenever its pods do.
func (w *Workload) Dir() string { return w.path() }

// EventsFile returns the path of the workload's events, which are JSON lines.
func (w *Workload) EventsFile() string { return w.path(eventsFile) }

// Pods names the ended pods that it keeps, and then the live ones.
func (w *Workload) Pods() (names []string) {
	for _, r := range w.progress.Records {
		if !slices.Contains(w.LivePods(), r.Name) {
			names = append(names, r.Name)
		}
	}
	return append(names, w.LivePods()...)
}

// LivePods names those that had not ended when the controller last looked.
func (w *Workload) LivePods() (names []string) {
	for _, p := range w.progress.Pods {
		names = append(names, p.Name)
	}
	return names
}

// Manifest returns the workload as it was last applied or scaled. Err must be nil.
func (w *Workload) Manifest() *manifest.Workload { return w.desired.Workload }

// template returns a revision's stored template. It returns nil for a revision that has been dropped, and
// for any of a workload that has ended and cannot be started again.
func (w *Workload) template(hash string) (*manifest.Template, error) {
	var stored storedTemplate
	err := load(w.path(templatesDir, hash), &stored)
	return stored.Template, err
}

// wasStopped reports whether the workload has ended because it was told to.
func (w *Workload) wasStopped() bool { return w.Ended() && w.progress.Final.Stopped }

// AwaitController blocks until the workload has no controller.
func (w *Workload) AwaitController() { lifeByte.Await(w.path(lockFile)) }

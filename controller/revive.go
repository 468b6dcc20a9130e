package controller

import (
	"errors"
	"fmt"
	"path/filepath"

	"podinit/stage0"
	"podinit/stage0/config"
)

// ErrOrphaned means that the workload's controller is gone, and has no parent to start another.
var ErrOrphaned = errors.New("has lost its controller")

var errEnded = errors.New("has ended")

// ErrRemoved means that another command has removed the workload since it was found.
var ErrRemoved = fmt.Errorf("%w, and has been removed", errEnded)

// ErrReplaced means that the workload which a change was made for has ended, or given its name to another.
var ErrReplaced = errors.New("the workload was replaced meanwhile; apply again")

// absence says why no controller will answer, or returns nil if one may. With a
// reason that concerns the controller, it also brings w up to date.
func (w *Workload) absence() error {
	now := w.find()
	var reason error
	switch {
	case now == nil:
		return fmt.Errorf("workload %s %w", w.Name, ErrRemoved)
	case now.err != nil:
		return now.err
	case now.Ended():
		reason = errEnded
	case !now.Live:
		reason = ErrOrphaned
	case now.outdated:
		reason = errOutdated
	default:
		return nil
	}
	w.Live, w.outdated, w.desired, w.progress = now.Live, now.outdated, now.desired, now.progress
	return fmt.Errorf("%s %w", w.desired.Workload, reason)
}

// withController calls ask. For as long as that finds no controller to talk to, it calls revive and asks again.
func withController(revive, ask func() error) error {
	for {
		err := ask()
		if !errors.Is(err, ErrOrphaned) && !errors.Is(err, errOutdated) {
			return err
		}
		if err := revive(); err != nil {
			return err
		}
	}
}

// ensureController gives an orphaned workload a new controller. It may execute podinit again.
func (w *Workload) ensureController() error {
	if !w.Orphaned() {
		return w.err
	}
	return w.replaceController()
}

// takeOver is the revive of a command that only reports. It replaces an outdated controller, and starts
// nothing for a workload that has none.
func (w *Workload) takeOver() error {
	if w.outdated {
		return w.startController()
	}
	return w.ErrOrphaned()
}

// ErrOrphaned is ErrOrphaned for this workload, with what to do about it.
func (w *Workload) ErrOrphaned() error {
	return fmt.Errorf("%s %w; %s", w.desired.Workload, ErrOrphaned, w.orphanAdvice())
}

func (w *Workload) orphanAdvice() string {
	if w.Interrupted() {
		return "`podinit resume` brings it back"
	}
	if w.desired.Settings.Attached || w.progress.Stop != nil {
		return "`podinit stop " + w.Name + "` clears up after it"
	}
	return "`podinit start " + w.Name + "` brings it back"
}

// replaceController is startController, and then waits for the end of a workload that was attached.
func (w *Workload) replaceController() error {
	if err := w.startController(); err != nil {
		return err
	}
	if w.desired.Settings.Attached {
		// Its pods began to stop when its launcher died. The next question meets any error again.
		_, _ = w.awaitEnd()
	}
	return nil
}

// startController has the namespace's controller adopt a workload whose own is gone or outdated.
// It may execute podinit again.
func (w *Workload) startController() error {
	if w.outdated && w.desired.Settings.Attached {
		return fmt.Errorf("%s runs in the foreground of an earlier podinit release; "+
			"use that release, or stop the workload and run it again", w.desired.Workload)
	}
	dir, err := w.prepareHost()
	if err != nil {
		return err
	}
	err = dir.spawn(nil, "")
	if errors.Is(err, ErrRunning) {
		// Another command was first.
		return nil
	}
	return err
}

// prepareHost readies this process to spawn the workload's controller, and returns the store
// to do that with. It may execute podinit again.
func (w *Workload) prepareHost() (store, error) {
	root, err := filepath.Abs(w.root)
	if err != nil {
		return store{}, err
	}
	host := stage0.Host{
		Root: stage0.Root{Path: root},
		// The workload's own operator's file says where its pods go.
		Operator: func() (config.Config, error) { return config.Load(w.desired.Settings.Config) },
		Detached: true,
		Warn:     w.warn,
	}
	return store{root, w.Name}, host.Prepare()
}

func (w *Workload) warn(err error) {
	if w.Warn != nil {
		w.Warn(err)
	}
}

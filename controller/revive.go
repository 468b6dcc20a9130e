package controller

import (
	"errors"
	"fmt"
	"path/filepath"

	"podinit/stage0"
	"podinit/stage0/config"
)

// ErrOrphaned means that the workload's controller was killed.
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

// EnsureController gives an orphaned workload a new controller. It is for a command that reads only
// files, since the methods that ask the controller see to this themselves. It may execute podinit again.
func (w *Workload) EnsureController() error {
	if !w.Orphaned() {
		return w.err
	}
	return w.replaceController()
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

// startController starts a controller that adopts the workload, in place of one that was
// killed or is outdated. It may execute podinit again.
func (w *Workload) startController() error {
	if w.outdated && w.desired.Settings.Attached {
		return w.execOutdated()
	}
	dir, err := w.prepareHost()
	if err != nil {
		return err
	}
	if w.outdated {
		if err := w.killOutdated(); err != nil {
			return err
		}
	}
	err = dir.spawn(nil)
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

package controller

import (
	"errors"
	"os"
	"time"

	"podinit/internal/control"
)

// reportTimeout bounds the wait for a report. A new controller answers only when it has adopted its pods.
const reportTimeout = control.ClientTimeout + adoptionTimeout

// Report returns the present state. The report is never nil, but says little with an error, or
// for a workload that has lost its controller.
func (w *Workload) Report() (r *Report, err error) {
	err = withController(w.takeOver, func() (err error) {
		r, err = w.Peek()
		return err
	})
	if errors.Is(err, ErrOrphaned) {
		return r, nil
	}
	return r, err
}

// Peek is Report, but leaves an outdated controller as it is, and gives ErrOrphaned if there is none.
func (w *Workload) Peek() (*Report, error) {
	r, err := w.reportWithin(reportTimeout)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = w.errSilent()
	}
	return r, err
}

// reportWithin asks for one report. At the timeout, the error is os.ErrDeadlineExceeded.
func (w *Workload) reportWithin(timeout time.Duration) (*Report, error) {
	r, err := w.watch(time.Now().Add(timeout), func(*Report) bool { return true })
	if err != nil {
		return w.storedReport(err), err
	}
	return r, nil
}

// storedReport describes a workload from its directory alone, when err kept its controller from doing so.
func (w *Workload) storedReport(err error) *Report {
	r := &Report{Object: Object{Kind: "Workload"}}
	if w.desired != nil {
		r = w.desired.report()
	}
	r.Metadata.Name, r.Metadata.Namespace = w.Identity().Name, w.Identity().Namespace
	r.Phase, r.Summary = "Unknown", err.Error()
	switch {
	case errors.Is(err, ErrOrphaned) && w.desired.Settings.Attached:
		r.Phase, r.Summary = "Stopping", "its launcher died"
		if w.isOver() {
			r.Phase = "Stopped"
		}
	case errors.Is(err, ErrOrphaned):
		r.Phase, r.Summary = "Interrupted", "its controller is gone; "+w.orphanAdvice()
	case errors.Is(err, errOutdated):
		r.Phase, r.Summary = "Outdated", "its controller is of another release; `podinit status "+w.Name+"` says more"
	case errors.Is(err, os.ErrDeadlineExceeded):
		r.Summary = w.errSilent().Error()
	}
	return r
}

// minLookTimeout is how long a controller has to answer a wait whose deadline has passed, or soon will.
const minLookTimeout = 2 * time.Second

// WaitUntil passes each state to enough, until that is true or the workload has ended, and returns the
// last. It looks at least once. At the deadline, unless that is zero, the error is os.ErrDeadlineExceeded.
func (w *Workload) WaitUntil(deadline time.Time, enough func(*Report) bool) (last *Report, err error) {
	err = withController(w.takeOver, func() (err error) {
		if deadline.IsZero() {
			last, err = w.Peek()
		} else {
			last, err = w.reportWithin(max(time.Until(deadline), minLookTimeout))
		}
		if err != nil || enough(last) || last.ExitCode != nil {
			return err
		}
		_, err = w.watch(deadline, func(r *Report) bool {
			last = r
			return enough(r)
		})
		return err
	})
	return last, err
}

// Scale sets the replicas, and says what became of the workload.
func (w *Workload) Scale(replicas int) (outcome string, err error) {
	return w.changeWithController(func() (string, error) { return w.scale(replicas) })
}

// Undo goes back to a revision, or for 0 to the one before, and says what became of the workload.
func (w *Workload) Undo(revision int) (outcome string, err error) {
	return w.changeWithController(func() (string, error) { return w.undo(revision) })
}

// Restart replaces the pods by those of a new revision, and says what became of the workload.
func (w *Workload) Restart() (outcome string, err error) {
	body := request{At: time.Now()}
	return w.changeWithController(func() (string, error) { return w.change(routeRestart, body) })
}

// StartJob has a CronJob run one Job now, and says which.
func (w *Workload) StartJob() (outcome string, err error) {
	body := request{At: time.Now()}
	return w.changeWithController(func() (string, error) { return w.change(routeStart, body) })
}

// SetPaused holds a Deployment's rollouts back or lets them go on, and says what became of it.
func (w *Workload) SetPaused(paused bool) (outcome string, err error) {
	route := routeResume
	if paused {
		route = routePause
	}
	return w.changeWithController(func() (string, error) { return w.change(route, request{}) })
}

// changeWithController makes a change, through a new controller if need be.
func (w *Workload) changeWithController(change func() (string, error)) (outcome string, err error) {
	err = withController(w.replaceController, func() (err error) {
		outcome, err = change()
		return err
	})
	return outcome, err
}

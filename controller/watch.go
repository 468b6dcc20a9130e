package controller

import (
	"errors"
	"os"
	"time"

	"podinit/internal/control"
)

// Report gives the present state. It is never nil, but with an error it says little.
func (w *Workload) Report() (*Report, error) {
	r, err := w.ReportWithin(ReportTimeout)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = w.errSilent()
	}
	return r, err
}

// ReportTimeout is how long Report waits. A new controller answers only when it has adopted its pods.
const ReportTimeout = control.ClientTimeout + adoptionTimeout

// ReportWithin is Report with a timeout, at which the error is os.ErrDeadlineExceeded.
func (w *Workload) ReportWithin(timeout time.Duration) (*Report, error) {
	r, err := w.Watch(time.Now().Add(timeout), func(*Report) bool { return true })
	if err == nil {
		return r, nil
	}
	r = (&Report{Object: Object{Kind: "Workload"}})
	if w.desired != nil {
		r = w.desired.report()
	}
	r.Metadata.Name, r.Phase, r.Summary = w.Name, "Unknown", err.Error()
	if errors.Is(err, ErrOrphaned) {
		r.Phase, r.Summary = "Unattended", "its controller was killed; `podinit status "+w.Name+"` starts another"
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		r.Summary = w.errSilent().Error()
	}
	return r, err
}

// Watch passes each state to enough, until that is true or the workload has ended.
func (w *Workload) Watch(deadline time.Time, enough func(*Report) bool) (*Report, error) {
	return w.watch(deadline, enough)
}

// Apply changes a running workload, and says what became of it.
func (w *Workload) Apply(change *Change) (outcome string, err error) { return w.apply(change) }

// Scale sets the replicas.
func (w *Workload) Scale(replicas int) (outcome string, err error) { return w.scale(replicas) }

// Undo goes back to a revision, or for 0 to the one before.
func (w *Workload) Undo(revision int) (outcome string, err error) { return w.undo(revision) }

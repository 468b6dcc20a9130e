package controller

import (
	"errors"
	"fmt"
)

// ErrOrphaned means that the workload's controller was killed. Spawn starts another.
var ErrOrphaned = errors.New("has lost its controller")

var errEnded = errors.New("has ended")

// ErrRemoved means that another command has removed the workload since it was found.
var ErrRemoved = fmt.Errorf("%w, and has been removed", errEnded)

// ErrReplaced means that the workload which a change was made for has ended, or given its name to another.
var ErrReplaced = errors.New("the workload was replaced meanwhile; apply again")

// absence says why no controller answers, or is nil if one yet may.
func (w *Workload) absence() error {
	switch now := w.find(); {
	case now == nil:
		return fmt.Errorf("workload %s %w", w.Name, ErrRemoved)
	case now.err != nil:
		return now.err
	case now.Ended():
		w.Live, w.desired, w.progress = now.Live, now.desired, now.progress
		return fmt.Errorf("%s %w", w.desired.Workload, errEnded)
	case !now.Live:
		w.Live, w.desired, w.progress = now.Live, now.desired, now.progress
		return fmt.Errorf("%s %w", w.desired.Workload, ErrOrphaned)
	default:
		return nil
	}
}

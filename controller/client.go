package controller

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"podinit/internal/control"
)

const (
	// dialTimeout bounds the wait for a controller that is alive, but not yet or no longer listening.
	dialTimeout = 15 * time.Second
	// changeTimeout bounds the wait for a controller to make a change.
	changeTimeout = 20 * time.Second
	// resendInterval spaces out the tries of a request that was left unanswered.
	resendInterval = 5 * time.Millisecond
	// crowdedInterval spaces out the polls of a watcher for whom the controller has no room.
	crowdedInterval = time.Second
)

// ask sends a request, and has read take the answer. If the connection breaks, it sends
// the request again for as long as the workload has a controller.
func (w *Workload) ask(r control.Request, read func(*control.Response) error) error {
	client := control.Client{Dir: w.path(), Absent: w.absence, DialTimeout: dialTimeout}
	expired := func() bool { return !r.Deadline.IsZero() && !time.Now().Before(r.Deadline) }
	for ; ; time.Sleep(resendInterval) {
		if err := w.absence(); err != nil {
			return err
		}
		if expired() {
			return os.ErrDeadlineExceeded
		}
		response, err := client.Open(r)
		if err == nil {
			err = read(response)
			response.Close()
		}
		switch {
		case errors.Is(err, control.ErrNotListening) && !expired():
			return w.errSilent()
		case errors.Is(err, control.ErrCutShort) && r.Route == routeUndo:
			// A second undo would go back to the revision that the first had left.
			return fmt.Errorf(
				"the controller of %s did not answer; `podinit rollout history %[1]s` shows whether it did so", w.Name)
		case errors.Is(err, control.ErrCutShort), errors.Is(err, control.ErrNotListening):
		case control.HasStatus(err, control.StatusServiceUnavailable):
		case control.HasStatus(err, control.StatusPreconditionFailed):
			return ErrReplaced
		case control.HasStatus(err, statusTemplateFixed):
			return errTemplateFixed
		default:
			return err
		}
	}
}

// watch passes each state to enough, until that is true or the workload has ended, and
// returns the last. At the deadline, unless it is zero, the error is os.ErrDeadlineExceeded.
func (w *Workload) watch(deadline time.Time, enough func(*Report) bool) (last *Report, err error) {
	err = w.ask(control.Request{Route: routeWatch, Deadline: deadline}, func(response *control.Response) error {
		for lines := json.NewDecoder(response.Stream()); ; {
			report := &Report{}
			if err := lines.Decode(report); err != nil {
				return control.ReadError(err)
			}
			last = report
			if enough(last) || last.ExitCode != nil {
				return nil
			}
			if response.Status != control.StatusSwitchingProtocols {
				// The controller has no room for another watcher, so this one polls.
				time.Sleep(crowdedInterval)
				return control.ErrCutShort
			}
		}
	})
	if errors.Is(err, errEnded) && w.Ended() {
		enough(w.progress.Final)
		return w.progress.Final, nil
	}
	return last, err
}

// post sends a request that changes the workload, and returns the controller's word for the outcome.
func (w *Workload) post(route string, body request, deadline time.Time) (outcome string, err error) {
	r := control.Request{Route: route, Body: asJSON(body), Deadline: deadline}
	err = w.ask(r, func(response *control.Response) error {
		text, err := response.ReadBody()
		outcome = string(text)
		return err
	})
	return outcome, err
}

// change is post for a request that must not be acted on once its client has given up.
func (w *Workload) change(route string, body request) (outcome string, err error) {
	body.Expires = time.Now().Add(changeTimeout)
	outcome, err = w.post(route, body, body.Expires)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = w.errSilent()
	case errors.Is(err, errEnded) && route == routeApply:
		err = ErrReplaced
	case errors.Is(err, errEnded) && w.wasStopped() && w.desired.Settings.canReturn():
		err = fmt.Errorf("%w; `podinit start %s` brings it back", err, w.Name)
	case errors.Is(err, errEnded):
		err = fmt.Errorf("%w; `podinit run` starts it anew", err)
	}
	return outcome, err
}

// apply changes a running workload, and says what became of it.
func (w *Workload) apply(change *Change) (outcome string, err error) {
	if err := change.checkSize(); err != nil {
		return "", err
	}
	return w.change(routeApply, request{UID: w.desired.UID, Change: change})
}

// scale sets the replicas.
func (w *Workload) scale(replicas int) (outcome string, err error) {
	return w.change(routeScale, request{Number: replicas})
}

// undo goes back to a revision, or for 0 to the one before.
func (w *Workload) undo(revision int) (outcome string, err error) {
	return w.change(routeUndo, request{Number: revision})
}

// requestStop asks the controller to stop the workload, and does not wait for the end.
func (w *Workload) requestStop(grace *time.Duration, deadline time.Time) error {
	_, err := w.post(routeStop, request{Grace: grace}, deadline)
	return err
}

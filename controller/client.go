package controller

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"
)

// These bound the wait for a controller that is alive, but not yet or no longer listening.
const (
	dialTimeout  = 15 * time.Second
	dialInterval = 5 * time.Millisecond
)

// crowdedInterval spaces out the looks of a watcher for whom the controller has no room.
const crowdedInterval = time.Second

// ask passes each response to enough, until that is true. A zero deadline is none.
func (w *Workload) ask(r request, deadline time.Time, enough func(response) bool) error {
	r.Version = formatVersion
	for limit := time.Now().Add(dialTimeout); time.Now().Before(limit); time.Sleep(dialInterval) {
		if err := w.absence(); err != nil {
			return err
		}
		if !deadline.IsZero() && time.Now().After(deadline) {
			return os.ErrDeadlineExceeded
		}
		var conn net.Conn
		if w.atSocket(func(address string) (err error) { conn, err = net.Dial("unix", address); return err }) != nil {
			continue
		}
		_ = conn.SetDeadline(deadline)
		broken, err := exchange(conn, r, enough)
		_ = conn.Close()
		if !broken {
			return err
		} else if errors.Is(err, errCrowded) {
			time.Sleep(crowdedInterval)
		}
		// To undo twice is not to undo once.
		limit = time.Now().Add(dialTimeout)
		if r.Verb == "undo" {
			return fmt.Errorf(
				"the controller of %s did not answer; `podinit rollout history %[1]s` shows whether it did so",
				w.Name,
			)
		}
	}
	return w.errSilent()
}

func exchange(conn net.Conn, r request, enough func(response) bool) (broken bool, err error) {
	_ = json.NewEncoder(conn).Encode(r)
	for lines := json.NewDecoder(conn); ; {
		var answer response
		switch err := lines.Decode(&answer); {
		case err != nil:
			return !errors.Is(err, os.ErrDeadlineExceeded), err
		case answer.Replaced:
			return false, ErrReplaced
		case answer.Error != "":
			return false, errors.New(answer.Error)
		case enough(answer):
			return false, nil
		case answer.Crowded:
			return true, errCrowded
		}
	}
}

// watch passes each state to enough, until that is true or the workload has ended, and
// returns the last. At the deadline, the error is os.ErrDeadlineExceeded.
func (w *Workload) watch(deadline time.Time, enough func(*Report) bool) (last *Report, err error) {
	err = w.ask(request{Verb: "watch"}, deadline, func(answer response) bool {
		last = answer.Report
		return enough(last) || last.ExitCode != nil
	})
	if errors.Is(err, errEnded) && w.Ended() {
		enough(w.progress.Final)
		return w.progress.Final, nil
	}
	return last, err
}

// changeTimeout bounds the wait for a controller to make a change.
const changeTimeout = 20 * time.Second

func (w *Workload) change(r request) (outcome string, err error) {
	r.Expires = time.Now().Add(changeTimeout)
	err = w.ask(r, r.Expires, func(answer response) bool {
		outcome = answer.Outcome
		return true
	})
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = w.errSilent()
	case errors.Is(err, errEnded) && r.Verb == "apply":
		err = ErrReplaced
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
	return w.change(request{Verb: "apply", UID: w.desired.UID, Change: change})
}

// scale sets the replicas.
func (w *Workload) scale(replicas int) (outcome string, err error) {
	return w.change(request{Verb: "scale", Number: replicas})
}

// undo goes back to a revision, or for 0 to the one before.
func (w *Workload) undo(revision int) (outcome string, err error) {
	return w.change(request{Verb: "undo", Number: revision})
}

var errCrowded = errors.New("has too many watchers")

// requestStop asks the controller to stop the workload, and does not wait for the end.
func (w *Workload) requestStop(grace *time.Duration, deadline time.Time) error {
	return w.ask(request{Verb: "stop", Grace: grace}, deadline, func(response) bool { return true })
}

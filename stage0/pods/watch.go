package pods

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"time"

	"podinit/internal/api"
	"podinit/internal/control"
	"podinit/manifest"
)

const (
	// retryInterval spaces out the questions to a live pod that turns them away or is silent.
	retryInterval = time.Second
	// pingInterval is how long a watch may be quiet before PID 1 is asked whether it is alive.
	pingInterval = 2 * time.Second
)

// A Watcher follows one pod for its controller.
type Watcher struct {
	// Changed gets the pod's state, each new one, and the last one again when a silence ends.
	Changed func(api.PodSummary)
	// Silent is called repeatedly while PID 1 does not answer, with how long that has lasted.
	// The time is counted in timeouts, so a pause of the watcher itself adds only one.
	Silent func(time.Duration)
	// Allowances are passed on to PID 1. Each is evaluated as it is sent.
	Allowances <-chan func(now time.Time) manifest.Allowance
}

// Watch follows the pod until it ends.
func (w *Watcher) Watch(p *Pod) {
	var silence time.Duration
	for p.readErr == nil {
		r, err := p.open(control.Request{Route: "GET /v1/watch"}, silenceTimeout)
		switch {
		case err == nil:
			w.follow(r)
			return
		case errors.Is(err, errEnded):
			return
		case errors.Is(err, os.ErrDeadlineExceeded):
			silence += silenceTimeout
			w.Silent(silence)
		default:
			silence = 0
			time.Sleep(retryInterval)
		}
	}
}

// follow reads summaries until the connection ends.
func (w *Watcher) follow(r *control.Response) {
	done := make(chan struct{})
	defer close(done)
	defer r.Close()
	_ = r.Conn.SetDeadline(time.Time{})
	go w.sendAllowances(r.Conn, done)
	// PID 1 owes the first summary, so it is pinged even before it has said that it answers pings.
	last := api.PodSummary{AnswersPings: true}
	for {
		wasSilent := w.awaitLine(r, last.AnswersPings)
		line, err := r.Stream().ReadSlice('\n')
		if err != nil {
			return
		}
		isSummary := string(line) != api.Ping
		if isSummary {
			last = api.PodSummary{}
			if json.Unmarshal(line, &last) != nil {
				return
			}
		}
		if isSummary || wasSilent {
			w.Changed(last)
		}
	}
}

// awaitLine returns once there is something to read, and reports whether it called Silent.
func (w *Watcher) awaitLine(r *control.Response, ping bool) (wasSilent bool) {
	arrives := func(timeout time.Duration) bool {
		_ = r.Conn.SetReadDeadline(time.Now().Add(timeout))
		_, err := r.Stream().Peek(1)
		_ = r.Conn.SetReadDeadline(time.Time{})
		return !errors.Is(err, os.ErrDeadlineExceeded)
	}
	if !ping || arrives(pingInterval) {
		return false
	}
	_, _ = io.WriteString(r.Conn, api.Ping)
	for silence := retryInterval; !arrives(retryInterval); silence += retryInterval {
		if silence >= silenceTimeout {
			wasSilent = true
			w.Silent(silence)
		}
	}
	return wasSilent
}

func (w *Watcher) sendAllowances(to io.Writer, done <-chan struct{}) {
	for {
		select {
		case allowance := <-w.Allowances:
			_ = json.NewEncoder(to).Encode(allowance(time.Now()))
		case <-done:
			return
		}
	}
}

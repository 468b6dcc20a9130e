package stage1

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"podinit/internal/envfile"
	"podinit/internal/record"
	"podinit/manifest"
	"podinit/oci"
	"podinit/policy"
)

// maxWaitingCalls bounds the events that wait for one handler. The oldest gives way.
const maxWaitingCalls = 32

// A notice is what a handler is told.
type notice struct {
	// Event is the name under which the handler asked for it.
	Event     manifest.EventName `json:"event"`
	Pod       string             `json:"pod"`
	Namespace string             `json:"namespace"`
	event
	// Dropped counts the events that the handler was not told of, since the last that it was.
	Dropped int `json:"dropped,omitempty"`
}

// A call is a notice on its way to a handler.
type call struct {
	notice
	handler *manifest.EventHandler
	// app runs the handler's command, or has the variables of its HTTP call.
	app *app
}

// A notifier makes the calls of one handler, one at a time, in a goroutine that it has only while some are waiting.
type notifier struct {
	// limits belong to the loop. Each event has its own, so that a flood of one cannot hide another.
	limits map[manifest.EventName]*policy.RateLimit
	// attempts numbers the runs of the handler's command.
	attempts int

	mu      sync.Mutex
	waiting []call
	dropped int
	// ending is set once the pod has ended. The latest calls say most of that, and there may be no time for all.
	ending bool
	// idle is nil unless calls are being made, and is closed after the last.
	idle chan struct{}
}

// notify passes a note to the handlers that have asked for it. It never blocks.
func (l *loop) notify(note policy.Note) {
	for i := range l.spec.OnEvent {
		h := &l.spec.OnEvent[i]
		asked := slices.IndexFunc(h.Events, note.Is)
		if asked < 0 {
			continue
		}
		for len(l.notifiers) <= i {
			l.notifiers = append(l.notifiers, &notifier{limits: map[manifest.EventName]*policy.RateLimit{}})
		}
		n, name := l.notifiers[i], h.Events[asked]
		if n.limits[name] == nil {
			n.limits[name] = &policy.RateLimit{}
		}
		n.limits[name].PerMinute = h.MaxPerMinute
		if !n.limits[name].Admit(policy.Instant(time.Since(l.began))) {
			if n.drop() == 1 {
				l.out.Warnf("onEvent[%d] has had %d %s events in a minute, so more are dropped", i, h.MaxPerMinute, name)
			}
			continue
		}
		n.add(call{
			notice:  notice{Event: name, Pod: l.spec.Name, Namespace: l.spec.Namespace, event: event{time.Now().UTC(), note}},
			handler: h,
			app:     l.roster.Load().appNamed(l.spec.AppOf(h).Name),
		}, func(c call, err error) { l.out.Warnf("onEvent[%d] was not told of %s: %v", i, c.Event, err) })
	}
}

// drop counts an event that the handler will not get, and returns the count.
func (n *notifier) drop() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.dropped++
	return n.dropped
}

func (n *notifier) add(c call, failed func(call, error)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.waiting) == maxWaitingCalls {
		n.waiting = slices.Delete(n.waiting, 0, 1)
		n.dropped++
	}
	n.waiting = append(n.waiting, c)
	if n.idle != nil {
		return
	}
	n.idle = make(chan struct{})
	go func() {
		for c, found := n.take(); found; c, found = n.take() {
			if err := n.make(c); err != nil {
				failed(c, err)
			}
		}
	}()
}

// take returns the next call, or else marks the notifier as idle.
func (n *notifier) take() (c call, found bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.waiting) == 0 {
		close(n.idle)
		n.idle = nil
		return c, false
	}
	next := 0
	if n.ending {
		next = len(n.waiting) - 1
	}
	c = n.waiting[next]
	n.waiting = slices.Delete(n.waiting, next, next+1)
	c.Dropped, n.dropped = n.dropped, 0
	return c, true
}

// make makes one call, within the handler's timeout.
func (n *notifier) make(c call) error {
	timeout := c.handler.TimeoutSeconds.Duration()
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	body, err := json.Marshal(c.notice)
	switch {
	case err != nil:
	case c.handler.Exec != nil:
		n.attempts++
		err = c.app.runHandler(ctx, n.attempts, body)
	default:
		err = c.app.post(ctx, c.handler.HTTPPost, body)
	}
	if err != nil && ctx.Err() != nil {
		return errors.New("timed out after " + timeout.String())
	}
	return err
}

// runHandler runs the command of a handler's own app, with the event on its stdin and in a variable.
func (a *app) runHandler(ctx context.Context, attempt int, body []byte) error {
	a.handling.Lock()
	defer a.handling.Unlock()
	stdin, feed, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = stdin.Close() }()
	go func() {
		_, _ = feed.Write(append(slices.Clip(body), '\n'))
		_ = feed.Close()
	}()
	r := &run{app: a, id: policy.Run{App: a.number, Attempt: attempt}, instance: a.runtime.newInstance()}
	defer r.instance.Close()
	if err := r.loadVariables(true); err != nil {
		return err
	}
	r.addVariables(envfile.Variable{Name: manifest.EventVariable, Value: string(body)})
	err = r.runExclusive(ctx, oci.Command{Argv: r.settings().Argv(), Stdin: stdin})
	output := strings.TrimSpace(a.output.EndRun())
	if exit, ran := errors.AsType[*exitError](err); ran {
		exit.output = record.Truncate(output[strings.LastIndexByte(output, '\n')+1:], maxQuoted)
	}
	return err
}

// post makes a handler's HTTP call, with the app's variables in its address and headers.
func (a *app) post(ctx context.Context, action *manifest.HTTPPostAction, body []byte) error {
	spec, err := a.readEnvFiles(true)
	if err != nil {
		return err
	}
	expanded := manifest.HTTPPostAction{URL: spec.Expand([]string{action.URL})[0]}
	for _, header := range action.HTTPHeaders {
		header.Value = manifest.Literal(spec.Expand([]string{string(header.Value)})[0])
		expanded.HTTPHeaders = append(expanded.HTTPHeaders, header)
	}
	if err := a.extras.Post(ctx, &expanded, body); err != nil {
		return fmt.Errorf("POST: %w", err)
	}
	return nil
}

// finishNotices lets the handlers of a pod that has ended be told how it did. They get the time for the call that is
// under way and one more, and never more than a stop from outside allows.
func (l *loop) finishNotices(stopDeadline time.Time) {
	var timeout time.Duration
	for _, h := range l.spec.OnEvent {
		timeout = max(timeout, 2*h.TimeoutSeconds.Duration())
	}
	if !stopDeadline.IsZero() {
		timeout = min(timeout, max(time.Until(stopDeadline), minOutputTimeout))
	}
	deadline := time.Now().Add(timeout)
	for _, n := range l.notifiers {
		n.mu.Lock()
		n.ending = true
		n.mu.Unlock()
	}
	for _, n := range l.notifiers {
		n.mu.Lock()
		idle := n.idle
		n.mu.Unlock()
		if idle == nil {
			continue
		}
		select {
		case <-idle:
		case <-time.After(time.Until(deadline)):
			l.out.Warnf("the pod ends before `onEvent` has been told of every event")
			return
		}
	}
}

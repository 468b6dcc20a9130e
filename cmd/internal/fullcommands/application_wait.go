package fullcommands

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"podinit/application"
	"podinit/cmd/internal/commands"
	"podinit/controller"
	"podinit/policy"
	"podinit/stage0/pods"
)

const (
	// firstReminder is how long a wait goes on before it says what it is waiting for, and why.
	firstReminder    = 10 * time.Second
	reminderInterval = time.Minute
)

// An awaited is a pod or workload that a command waits for.
type awaited interface {
	// await returns once it is ready or has ended, or cannot get there, or at the deadline unless that is zero.
	await(deadline time.Time) verdict
	// hasFailed reports whether it has by now ended with a failure, or has stalled.
	hasFailed() bool
	// cause says, in whole lines, why it is not ready.
	cause() string
}

// A verdict is the end of one wait.
type verdict struct {
	name string
	// headline is one line, for one that has got there.
	headline string
	// err is errNotReady, os.ErrDeadlineExceeded, or why it could not be asked.
	err error
	// unproven are the pods that are ready with no probe to show it.
	unproven []*pods.Pod
}

var errNotReady = errors.New("it is not ready")

// awaitMembers waits for all that an apply has left running. One that never gets ready holds up no other.
func awaitMembers(s *commands.Session, results []application.Result, deadline time.Time) error {
	var names []string
	waiting := map[string]awaited{}
	for _, r := range membersOf(results) {
		if r.Outcome == application.Removed {
			continue
		}
		if a := findAwaited(s, r); a != nil {
			names, waiting[r.String()] = append(names, r.String()), a
		}
	}
	if len(names) == 1 {
		if only, isWorkload := waiting[names[0]].(target); isWorkload {
			return awaitOnly(s, only, deadline)
		}
	}
	verdicts := make(chan verdict, len(names))
	for name, a := range waiting {
		go func() {
			v := awaitSettled(a, deadline)
			v.name = name
			verdicts <- v
		}()
	}
	var failed []string
	code, reminder := 0, time.NewTimer(firstReminder)
	ready := maps.Clone(waiting)
	note := func(v verdict, a awaited) {
		if v.err != nil {
			failed, code = append(failed, v.name), max(code, v.exitCode())
			delete(ready, v.name)
		}
		tell(s, v, a)
	}
	for len(waiting) > 0 {
		select {
		case <-reminder.C:
			remind(s, names, waiting)
			reminder.Reset(reminderInterval)
		case v := <-verdicts:
			note(v, waiting[v.name])
			delete(waiting, v.name)
		}
	}
	// One that was ready early may have failed during the wait for the others.
	for _, name := range names {
		if a := ready[name]; a != nil && a.hasFailed() {
			note(verdict{name: name, err: errNotReady}, a)
		}
	}
	if failed != nil {
		slices.Sort(failed)
		s.Report.Error(fmt.Errorf("%d of %d did not get ready: %s", len(failed), len(names), strings.Join(failed, ", ")))
	}
	return commands.ExitCode(code)
}

// awaitOnly is awaitMembers for a single workload, whose progress it shows.
func awaitOnly(s *commands.Session, only target, deadline time.Time) error {
	last, err := only.showProgress(deadline)
	if err != nil && !errors.Is(err, commands.ExitCode(0)) || only.unproven(last) == nil {
		return err
	}
	v := awaitSettled(only, deadline)
	if v.err == nil {
		return nil
	}
	v.name = only.Name()
	tell(s, v, only)
	return commands.ExitCode(v.exitCode())
}

func (v verdict) exitCode() int {
	switch {
	case errors.Is(v.err, errNotReady):
		return 1
	case errors.Is(v.err, os.ErrDeadlineExceeded):
		return policy.CodeDeadline
	default:
		return policy.CodeInternal
	}
}

func tell(s *commands.Session, v verdict, a awaited) {
	switch {
	case v.err == nil && s.WantsJSON():
	case v.err == nil:
		_, _ = fmt.Fprintln(s.Stdout, v.headline)
	case v.exitCode() == policy.CodeInternal:
		s.Report.Error(fmt.Errorf("%s: %w", v.name, v.err))
	default:
		_, _ = io.WriteString(s.Stderr, a.cause())
	}
}

func remind(s *commands.Session, names []string, waiting map[string]awaited) {
	for _, name := range names {
		if a := waiting[name]; a != nil && s.ShowsProgress() {
			s.Report.Infof("still waiting for %s", name)
			_, _ = io.WriteString(s.Stderr, a.cause())
		}
	}
}

// findAwaited returns nil for one that is gone.
func findAwaited(s *commands.Session, r application.Result) awaited {
	root := s.Root().Path
	if r.Kind == "Pod" {
		return awaitedPod{root, pods.Locate(root, r.Identity())}
	}
	key, _ := controller.Locate(root, r.Identity())
	if w := controller.Find(root, key); w != nil && w.Err() == nil {
		return newTarget(s, w)
	}
	return nil
}

func (t target) await(deadline time.Time) verdict {
	// A reminder may be using the receiver meanwhile.
	w := t.Again()
	if w == nil {
		return verdict{err: controller.ErrRemoved}
	}
	w.Warn = t.Warn
	isJob := t.Manifest().Job != nil
	last, err := w.WaitUntil(deadline, func(r *controller.Report) bool { return !isJob && isRolloutOver(r) })
	switch {
	case err != nil:
		return verdict{err: err}
	case last.ExitCode != nil && (*last.ExitCode != 0 || last.Stopped), last.ExitCode == nil && !last.Settled:
		return verdict{err: errNotReady}
	default:
		return verdict{headline: last.Headline(), unproven: t.unproven(last)}
	}
}

func (t target) unproven(r *controller.Report) (all []*pods.Pod) {
	for _, pod := range r.Pods {
		if pod.Unprobed && pod.Ready && !pod.Stopping {
			all = append(all, t.pod(pod.Name))
		}
	}
	return all
}

func (t target) hasFailed() bool {
	w := t.Again()
	if w == nil {
		return false
	}
	r, err := w.Peek()
	return err == nil && (r.Stalled != "" || r.ExitCode != nil && *r.ExitCode != 0)
}

func (t target) cause() string {
	w := t.Again()
	if w == nil {
		return t.Name() + " has been removed\n"
	}
	r, err := w.Peek()
	if err != nil {
		return fmt.Sprintf("%s: %v\n", t.Name(), err)
	}
	return t.explain(r)
}

// An awaitedPod is a lone pod.
type awaitedPod struct{ root, key string }

func (a awaitedPod) await(deadline time.Time) verdict {
	var timeout time.Duration
	if !deadline.IsZero() {
		timeout = max(time.Until(deadline), time.Millisecond)
	}
	pod, err := pods.Find(a.root, a.key).Wait("", "ready", timeout)
	if err != nil {
		return verdict{err: err}
	}
	switch code, hasEnded := pod.Status.Outcome(""); {
	case pod.Status.TargetReady(""):
		return verdict{headline: "pod " + a.key + " is ready", unproven: []*pods.Pod{pods.Find(a.root, a.key)}}
	case !hasEnded:
		return verdict{err: os.ErrDeadlineExceeded}
	case code == 0 && !pod.Status.StopRequested:
		return verdict{headline: "pod " + a.key + " has succeeded"}
	default:
		return verdict{err: errNotReady}
	}
}

func (a awaitedPod) hasFailed() bool {
	pod, err := pods.Find(a.root, a.key).Status()
	return err == nil && pod.Status.ExitCode != nil && *pod.Status.ExitCode != 0
}

func (a awaitedPod) cause() string {
	pod := pods.Find(a.root, a.key)
	why, err := pod.Why()
	if err != nil {
		return fmt.Sprintf("pod %s: %v\n", a.key, err)
	}
	return strings.TrimSuffix(why, "\n") + "\n" + lastOutput(pod)
}

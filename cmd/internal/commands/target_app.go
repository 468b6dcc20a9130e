package commands

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"podinit/cmd/internal/view"
	"podinit/internal/api"
	"podinit/internal/order"
	"podinit/stage0/pods"
)

// This file has what lets a workload's name stand for its pods, in `exec`, `cp` and `restart`.

// cutTarget splits TARGET:PATH. What starts with a slash or a dot is a path of the host, whatever it holds.
func cutTarget(operand string) (word, path string, isInApp bool) {
	word, path, isInApp = strings.Cut(operand, ":")
	return word, path, isInApp && !strings.HasPrefix(word, "/") && !strings.HasPrefix(word, ".")
}

// findApp finds the one app that a word names. Of a workload it takes one pod.
func (s *Session) findApp(word string, how lookup) (*pods.Pod, string, error) {
	t, err := s.findTarget(word, how)
	if err == nil && t.workload != nil {
		var own []target
		if own, err = s.runningPods(t); err == nil {
			t = own[0]
		}
	}
	if err != nil {
		return nil, "", err
	}
	apps := t.status.Status.Apps(t.member)
	if len(apps) > 1 {
		apps = slices.DeleteFunc(apps, func(a api.App) bool { return a.Role != "main" })
	}
	if len(apps) != 1 {
		return nil, "", fmt.Errorf("name an app of %s: %s", t, view.Names(t.apps()))
	}
	return t.pod, apps[0].Name, nil
}

// runningPods returns a target for each pod of a workload that is not ending, and so at least one. The ready
// ones come first, and then those with an app that runs. Names settle the rest, so that two commands agree.
func (s *Session) runningPods(whole target) (own []target, errs error) {
	for _, key := range whole.workload.LivePods() {
		pod := pods.Find(s.Root().Path, key)
		if !pod.Live {
			continue
		}
		t, err := podTarget(pod, whole.member, lookup{})
		if err != nil {
			errs = cmp.Or(errs, err)
		} else if !t.status.Status.Stopping && t.status.Status.ExitCode == nil {
			own = append(own, t)
		}
	}
	if len(own) == 0 {
		return nil, cmp.Or(errs, fmt.Errorf("%s has no running pod; `podinit why %[1]s` says more", whole.workload.Name()))
	}
	order.By(own, func(a, b target) int { return cmp.Or(a.rank()-b.rank(), cmp.Compare(a.pod.Name, b.pod.Name)) })
	return own, nil
}

// rank is lower for a pod that is fitter to take a command.
func (t target) rank() int {
	switch {
	case t.status.Status.Ready():
		return 0
	case slices.ContainsFunc(t.status.Status.Apps(t.member), func(a api.App) bool { return a.State.Running != nil }):
		return 1
	default:
		return 2
	}
}

// readyTimeout is how long a restart waits for one pod before it gives up on the rest. It is a rollout's default.
const readyTimeout = 10 * time.Minute

// restartPods restarts a workload's pods in place, the unready ones first. A pod that was ready
// must be so again before the next is touched, so the workload never lacks more than one.
func (s *Session) restartPods(whole target, grace string) error {
	own, err := s.runningPods(whole)
	if err != nil {
		return err
	}
	for i, t := range slices.Backward(own) {
		if len(own) > 1 {
			s.Report.Infof("restarting %s (%d of %d)", t, len(own)-i, len(own))
		}
		if err := t.request("restart", grace); err != nil {
			return err
		}
		if i == 0 || !t.status.Status.Ready() {
			continue
		}
		status, err := t.pod.Wait("", "ready", readyTimeout)
		if err != nil || !status.Status.Ready() {
			const message = "pod %s is not ready again, so the others are left alone; `podinit why %[1]s` says more"
			return errors.Join(fmt.Errorf(message, t.pod.Name), err)
		}
	}
	return nil
}

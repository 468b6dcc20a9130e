package commands

import (
	"errors"
	"os"
	"time"

	"podinit/cmd/internal/cmdline"
	"podinit/internal/api"
	"podinit/policy"
)

func (s *Session) waitCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "wait",
		Summary:  "wait until a target has ended, or is ready",
		Operands: optionalTarget(),
		Description: targetHelp + `

--for exit gives the target's exit code. --for ready gives 0, or 1 if the target
ends first. Either gives 124 when the time runs out. A Deployment is ready when its
rollout is complete, and gives 1 if that has stalled.

Example:
  podinit wait --for ready --timeout 30s shop`,
		Define: s.defineWait,
	}
}

// A WaitRequest is what `wait` asks for.
type WaitRequest struct {
	// Condition is exit or ready.
	Condition string
	// Deadline is zero for no limit.
	Deadline time.Time
}

// ForReady reports whether the wait is for readiness, and not for the end.
func (r *WaitRequest) ForReady() bool { return r.Condition == "ready" }

func (s *Session) defineWait(f *cmdline.Flags) cmdline.Action {
	r := WaitRequest{Condition: "exit"}
	f.Choice(&r.Condition, "for", "`CONDITION`: exit or ready", "exit", "ready")
	declareDeadline(f, &r.Deadline)
	s.declareOutputAndRoot(f)
	return func(call *cmdline.Call) error {
		switch t, err := s.oneWhole(call.Operands, lookup{deadline: r.Deadline}); {
		case err != nil:
			return err
		case t.workload != nil:
			return t.workload.Wait(&r)
		case t.silent:
			return s.TimedOut(t.String(), t.pod.Name)
		default:
			return s.waitForPod(t, &r)
		}
	}
}

// lookTimeout is how long a wait with that deadline gives one question. Even a wait
// whose time is up looks once, and a busy machine needs a moment to answer.
func lookTimeout(deadline time.Time) time.Duration {
	const least = 2 * time.Second
	return max(time.Until(deadline), least)
}

// TimedOut says what a wait has given up on, and of which pod or workload to ask why. It returns the exit code.
func (s *Session) TimedOut(what, name string) error {
	s.Report.Infof("timed out waiting for %s; `podinit why %s` may say why", what, name)
	return ExitCode(policy.CodeDeadline)
}

// waitForPod waits for a pod or one of its members. Its error is an ExitCode unless the pod could not be asked.
func (s *Session) waitForPod(t target, r *WaitRequest) error {
	pod, err := awaitStatus(t, r)
	if err == nil && s.WantsJSON() {
		err = s.WriteJSON(pod)
	}
	if err != nil {
		return err
	}
	status := &pod.Status
	code, ended := status.Outcome(t.member)
	switch {
	case r.ForReady() && status.TargetReady(t.member) && len(status.Apps(t.member)) > 0:
		return nil
	case !ended:
		return s.TimedOut(t.String(), t.pod.Name)
	case r.ForReady():
		s.Report.Infof("%s has ended, so it will not be ready; `podinit why %s` says why", t, t.pod.Name)
		return ExitCode(1)
	case status.ExitCode != nil && !status.Held && status.Reason != policy.ReasonUnkillable:
		// So that the pod's name is free, and its logs whole, when this returns.
		if r.Deadline.IsZero() {
			t.pod.AwaitEnd()
		} else {
			t.pod.AwaitEndWithin(lookTimeout(r.Deadline))
		}
		_ = t.pod.Tidy()
	}
	return ExitCode(code)
}

// awaitStatus returns the pod's status once the condition holds or the time is up.
func awaitStatus(t target, r *WaitRequest) (*api.Pod, error) {
	isTimed := !r.Deadline.IsZero()
	timeout := max(time.Until(r.Deadline), 0)
	if t.status.Status.ExitCode != nil || isTimed && timeout == 0 {
		return t.status, nil
	}
	latest, err := t.pod.Wait(t.member, r.Condition, timeout)
	if isTimed && errors.Is(err, os.ErrDeadlineExceeded) {
		return t.status, nil
	}
	return latest, err
}

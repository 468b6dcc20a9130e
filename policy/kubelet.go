package policy

import "podinit/manifest"

// kubeletStartErrorCode is what a Kubernetes pod has for every start error.
const kubeletStartErrorCode = 128

// linkPostStarts has each main app wait for the postStart hooks of those before
// it, as under the kubelet; pods rely on that to start a proxy first. An app
// that is ordered by other means is left out, since the two could deadlock.
func (p *Pod) linkPostStarts() {
	var last *app
	for _, a := range p.apps {
		if a.spec.Role != manifest.Main || a.parent != nil || len(a.after) > 0 || a.gate < len(p.prelude) {
			continue
		}
		if last != nil {
			a.hookAhead, last.behindHook = last, append(last.behindHook, a)
		}
		if a.spec.Lifecycle.PostStart != nil {
			last = a
		}
	}
}

func (a *app) awaitsHookAhead() bool {
	return a.hookAhead != nil && !a.hookAhead.pastPostStart && !a.hookAhead.stoppedByRequest
}

// passPostStart lets the apps behind the hook start, after its success or the end of the run.
func (a *app) passPostStart() {
	if a.pastPostStart {
		return
	}
	a.pastPostStart = true
	a.wakeBehindHook()
}

func (a *app) wakeBehindHook() {
	for _, next := range a.behindHook {
		next.startIfClear()
	}
}

// spoilsResult reports whether a main app's last exit fails the pod. The kubelet
// looks only at the code, even of an app that it stopped for a failed probe.
func (p *Pod) spoilsResult(exit *Exit) bool {
	if p.spec.Rules().ResultByExitCode {
		return exit.Code != 0
	}
	return exit.failed()
}

// wordAsKubelet puts a status in the kubelet's words, for tools that match them. The
// closing report still says more.
func (s *Status) wordAsKubelet() {
	if s.Reason == reasonDeadlineExceeded {
		s.Message = "Pod was active on the node longer than the specified deadline"
	}
	for i := range s.Apps {
		a := &s.Apps[i]
		if a.Waiting != nil && a.Waiting.Reason == reasonSkipped {
			a.Waiting = &Waiting{Reason: reasonInitializing}
		}
		a.Ended, a.Previous = kubeletExit(a.Ended), kubeletExit(a.Previous)
	}
}

func kubeletExit(full *Exit) *Exit {
	if full == nil || full.Reason == reasonStartError {
		return full
	}
	exit := *full
	exit.Detail = ""
	if exit.Reason == reasonGracePeriodExpired || exit.Reason == ReasonStopped {
		exit.Reason = ReasonError
	}
	return &exit
}

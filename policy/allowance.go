package policy

import "podinit/manifest"

// These are the reasons of a pod that has used up what its Job allowed it.
const (
	ReasonBackoffLimit = "BackoffLimitExceeded"
	ReasonJobDeadline  = "JobDeadlineExceeded"
)

// Allow replaces what is left to the pod of its Job's limits.
type Allow struct{ Allowance manifest.Allowance }

func (Allow) event() {}

// An allowance is the pod's part of its Job's limits. The zero value allows everything.
type allowance struct {
	restarts *int
	deadline timer
}

func (a *allowance) spent(restarts int) bool { return a.restarts != nil && restarts >= *a.restarts }

func (p *Pod) allow(next manifest.Allowance) {
	if p.mode >= stopping {
		return
	}
	p.allowance.restarts = next.Restarts
	p.timers.clear(&p.allowance.deadline)
	if next.Seconds != nil {
		p.timers.set(&p.allowance.deadline, p.now.add(next.Seconds.Duration()))
	}
}

// exceedAllowance fails the pod in place of a restart of the app.
func (p *Pod) exceedAllowance(a *app) {
	const text = "reached its Job's backoffLimit"
	p.do(Note{Type: noteGaveUp, Reason: ReasonBackoffLimit, Message: text, Text: text})
	p.stop(a.blame(ReasonBackoffLimit, true, "the pod "+text))
}

func (p *Pod) passJobDeadline() {
	p.stop(cause{reason: ReasonJobDeadline, code: CodeDeadline, failed: true, text: "its Job passed its deadline"})
}

package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"podinit/internal/printable"
	"podinit/manifest"
)

// Why tells the causes so far: what has failed, restarted, given up, been
// stopped by hand or is waiting, and for what. A healthy pod takes one line.
// For a pod that has ended or is held it is the closing report.
func (p *Pod) Why() string {
	switch p.mode {
	case finished:
		return p.Report()
	case held:
		return p.Report() + "it is held for inspection until it is told to stop\n"
	}
	var rows []row
	for _, a := range p.apps {
		if r, notable := a.explain(); notable {
			rows = append(rows, r)
		}
	}
	var out strings.Builder
	fmt.Fprintf(&out, "pod %s %s\n", p.spec.Name, printable.Line(p.condition(len(rows) == 0)))
	if chain := p.ending.cause.chain; len(chain) > 2 {
		writeChain(&out, chain)
	}
	for _, g := range p.groups {
		if chain := g.explain(); chain != nil {
			writeChain(&out, chain)
		}
	}
	writeRows(&out, rows)
	return out.String()
}

func (p *Pod) condition(uneventful bool) string {
	switch {
	case p.mode == stopping:
		return join(": ", "is stopping", p.ending.cause.text)
	case p.mode == restartingAll:
		return "is stopping every app, to start over"
	case uneventful:
		return "is healthy: every app is ready or has succeeded, and none has failed"
	}
	ready, all := 0, 0
	for _, a := range p.apps {
		if !a.decidesReadiness() {
			continue
		}
		all++
		if a.run.ready {
			ready++
		}
	}
	state := "running"
	if p.Status().Phase == Pending {
		state = "starting"
	}
	return fmt.Sprintf("is %s, with %d of %s ready", state, ready, plural(all, "app"))
}

// explain gives the chain that last ended the group, or else made it restart.
func (g *group) explain() []string {
	switch {
	case g.ended != nil && g.parent != nil:
		return g.ended.chain
	case g.ended != nil || g.restartedFor == nil:
		return nil
	}
	count := plural(g.restarts, "restart")
	last := fmt.Sprintf("group %s restarted %s (%s so far)", g.name(), g.restarted.name(), count)
	return append(slices.Clip(g.restartedFor), last)
}

// explain gives the app's state and its last failure, and reports whether
// there is more to say than that all is well.
func (a *app) explain() (r row, notable bool) {
	state, well := a.condition()
	r = row{name: a.name(), summary: state}
	if a.runs > 1 {
		r.summary += ", " + plural(a.runs, "run")
	}
	switch exit := a.lastOwn; {
	case a.isScheduled() && (exit == nil || !exit.failed()):
		return r, !well
	case exit != nil && (exit.failed() || exit.daemonised || a.runs > 1 || a.wake.isSet()):
		r.summary += "; "
		if exit != a.last || a.phase > waiting {
			r.summary += "earlier "
		}
		r.summary += "it " + exit.sentence(a.pod.when(exit))
		if exit.failedCheck {
			r.summary += ": " + exit.Detail
		}
		r.message, well = exit.lines(), false
	case a.runs > 1 && !a.stoppedByRequest && !a.isLeaving():
		r.summary += "; earlier it was stopped " + a.stoppedWhy
	}
	r.summary += a.describeEarlierOOM(a.lastOwn)
	return r, !well || a.runs > 1
}

func (a *app) condition() (state string, well bool) {
	switch {
	case a.run.unkillable:
		return "could not be killed; " + unkillableHint, false
	case a.isLeaving() && a.run.stop.asked:
		return "stopping " + a.stoppedWhy, false
	case a.isLeaving():
		return "ending", false
	case a.run.ready:
		return "ready", true
	case a.phase == running && a.spec.Role == manifest.Init:
		return "running", false
	case a.phase == running:
		return join(": ", "running, not ready", a.run.probeFailure), false
	case a.phase == preparing:
		return "running its preStart hook", false
	case a.phase == starting:
		return "starting", false
	case a.stoppedByRequest:
		return "stopped " + a.stopOrigin, false
	case a.gaveUp:
		return "gave up after " + a.budget.String(), false
	case a.isResting():
		return a.waitReason(), true
	case a.completed:
		return "succeeded", true
	case a.isOver() && a.runs == 0:
		return join(": ", "never started", a.skipped), false
	case a.isOver():
		return "ended", false
	}
	if until := a.backsOffUntil(); until != nil && a.last != nil {
		return "restarts after a back-off of " + seconds(time.Duration(*until-a.last.FinishedAt)), false
	}
	return a.waitReason(), false
}

package simulate

import (
	"fmt"
	"slices"
	"time"

	"podinit/manifest"
	"podinit/policy"
)

// scripted stands in for the message of a real failure.
const scripted = "simulated failure"

// codeNotFound is the code of a command that does not exist.
const codeNotFound = 127

// A process is the pretend process of an app's latest run.
type process struct {
	spec       *manifest.App
	behaviours *behaviours
	run        policy.Run
	alive      bool
	// failingStart counts down as starts fail.
	failingStart []startFailure
	// runsAtOnce counts the runs that began at lastRunAt.
	runsAtOnce int
	lastRunAt  time.Duration
}

// end reports whether the run was alive until now.
func (p *process) end(run policy.Run) bool {
	if p.run != run || !p.alive {
		return false
	}
	p.alive = false
	return true
}

func (d death) of(run policy.Run) policy.Exited {
	return policy.Exited{Run: run, Code: d.code, Signal: d.signal, OOM: d.oom}
}

// beginRun notes a new run, which a preStart hook or a start opens.
func (sim *simulation) beginRun(run policy.Run) {
	p := sim.processes[run.App]
	if p.run == run {
		return
	}
	if p.lastRunAt != sim.now {
		p.runsAtOnce = 0
	}
	p.run, p.lastRunAt = run, sim.now
	p.runsAtOnce++
	if p.runsAtOnce > maxRunsAtOnce {
		sim.failure = fmt.Errorf(
			"%s starts more than %d times at %ss with no time passing; "+
				"give it a back-off or a restart budget, or let each run take some time",
			p.spec.Name,
			maxRunsAtOnce,
			formatSeconds(sim.now),
		)
	}
}

func (sim *simulation) start(run policy.Run) {
	sim.beginRun(run)
	p := sim.processes[run.App]
	for i := range p.failingStart {
		if failure := &p.failingStart[i]; failure.count > 0 && covers([]span{failure.span}, sim.now) {
			failure.count--
			sim.answer(policy.StartFailed{Run: run, Code: codeNotFound, Message: scripted})
			return
		}
	}
	p.alive = true
	sim.answer(policy.Started{Run: run})
	awaitsCue := func(c cue) bool { return c.event == nil && sim.apps[c.app].Name == p.spec.Name }
	if end := p.behaviours.eachRun; end != nil {
		sim.delay(end.when, end.of(run))
	} else if p.spec.Role == manifest.Init && !slices.ContainsFunc(sim.cuesLeft, awaitsCue) {
		sim.delay(0, death{}.of(run))
	}
}

func (sim *simulation) signal(s policy.Signal, forwarded bool) {
	sim.remark(sim.processes[s.Run.App].spec.Name, "gets "+string(manifest.SignalOf(s.Signal)))
	end := sim.processes[s.Run.App].behaviours.onStop
	if s.Signal == sigkill {
		end = killedBy(sigkill)
	}
	stopSignal := sim.processes[s.Run.App].spec.Lifecycle.StopSignal.Number()
	if !forwarded && slices.Contains([]int{sigint, sigkill, sigterm, stopSignal}, s.Signal) {
		sim.delay(end.when, end.of(s.Run))
	}
}

func (sim *simulation) probe(p policy.Probe) {
	done := policy.ProbeDone{Run: p.Run, Kind: p.Kind}
	if covers(sim.processes[p.Run.App].behaviours.failingProbe[p.Kind], sim.now) {
		done.Outcome, done.Message = policy.Fail, scripted
	}
	sim.answer(done)
}

func (sim *simulation) hook(h policy.Hook) {
	sim.beginRun(h.Run)
	app := sim.processes[h.Run.App].spec
	sim.remark(app.Name, "runs its "+h.Kind.String()+" hook")
	done := policy.HookDone{Run: h.Run, Kind: h.Kind}
	if covers(sim.processes[h.Run.App].behaviours.failingHook[h.Kind], sim.now) {
		done.Code, done.Message = 1, scripted
	}
	if sleep := app.Hook(h.Kind).Sleep; sleep != nil {
		sim.delay(sleep.Seconds.Duration(), done)
	} else {
		sim.answer(done)
	}
}

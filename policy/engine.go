package policy

import (
	"slices"
	"time"
)

const (
	// engineReserve is the part of a container engine's timeout that is kept for
	// the apps that stop last. It is never more than half.
	engineReserve = 5 * time.Second
	// untilKilled is the grace period of a stop that the engine will end itself.
	untilKilled = 365 * 24 * time.Hour
)

// An engineStop fits the pod's stop into the time that a container engine allows.
// The engine then kills every app at once, so the order of the stop, and after
// that the preStop hooks, are given up while there is still time to act on a signal.
type engineStop struct {
	begun                  bool
	endOfOrder, endOfHooks timer
	// hooksOver is set once no preStop hook may delay a stop signal.
	hooksOver bool
}

// beginEngineStop starts the engine's clock at the first stop signal.
func (p *Pod) beginEngineStop(e Stop) {
	engine, stop := p.spec.Engine, &p.ending.engine
	if engine == nil || e.Signal == 0 || stop.begun || p.mode > stopping {
		return
	}
	stop.begun = true
	if engine.OwnsGrace && e.FromEngine && p.mode < stopping {
		p.ending.allowed = new(untilKilled)
	}
	timeout := engine.TimeoutSeconds.Duration()
	reserve := min(engineReserve, timeout/2)
	stop.endOfOrder.fire = p.stopStragglers
	stop.endOfHooks.fire = p.endPreStopHooks
	p.timers.set(&stop.endOfOrder, p.now.add(timeout-reserve))
	p.timers.set(&stop.endOfHooks, p.now.add(timeout-reserve*3/5))
}

// endPreStopHooks sends its stop signal to each app that still waits for its hook.
func (p *Pod) endPreStopHooks() {
	p.ending.engine.hooksOver = true
	for _, a := range slices.Backward(p.apps) {
		if a.phase == running {
			a.driveStop()
		}
	}
}

func (p *Pod) endEngineStop() {
	p.timers.clear(&p.ending.engine.endOfOrder)
	p.timers.clear(&p.ending.engine.endOfHooks)
}

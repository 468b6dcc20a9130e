package manifest

import "cmp"

// defaultGrace is the grace period of a pod or an app that states none.
const defaultGrace Seconds = 30

// Engine describes the container engine that stops podinit. It sends a signal,
// waits, and then kills podinit together with every app.
type Engine struct {
	// TimeoutSeconds is how long the engine is taken to wait. No engine tells its container.
	TimeoutSeconds Seconds `json:"timeoutSeconds"`
	// OwnsGrace says that the manifest states no grace period, so the engine's applies.
	OwnsGrace bool `json:"ownsGrace,omitempty"`
}

// statedGrace records which grace periods the user chose, before the defaults hide that.
type statedGrace struct{ pod, anyApp bool }

// settleGrace runs before the defaults are filled in. A pod that states no grace
// period gets that of its slowest app, so that the default never cuts an app short.
func (p *Pod) settleGrace() {
	p.statedGrace.pod = p.TerminationGracePeriodSeconds != nil
	longest := defaultGrace
	for _, app := range p.Apps {
		if grace := app.TerminationGracePeriodSeconds; grace != nil {
			p.statedGrace.anyApp = true
			longest = max(longest, *grace)
		}
	}
	if p.statedGrace.pod || longest == defaultGrace || p.Dialect == Kubernetes {
		return
	}
	p.TerminationGracePeriodSeconds = &longest
	for _, app := range p.Apps {
		app.TerminationGracePeriodSeconds = cmp.Or(app.TerminationGracePeriodSeconds, new(defaultGrace))
	}
}

// UnderEngine marks a loaded pod as the main process of a container, whose engine
// allows a stop that long by default. A grace period that the pod states is taken
// to be the engine's too.
func (p *Pod) UnderEngine(defaultTimeout Seconds) {
	p.Engine = &Engine{
		TimeoutSeconds: defaultTimeout,
		OwnsGrace:      !p.statedGrace.pod && !p.statedGrace.anyApp,
	}
	if p.statedGrace.pod {
		p.Engine.TimeoutSeconds = *p.TerminationGracePeriodSeconds
	}
}

package policy

import (
	"cmp"
	"slices"

	"podinit/manifest"
)

// Linux's numbers for the signals that mean something to the policy.
const (
	sighup   = 1
	sigint   = 2
	sigquit  = 3
	sigkill  = 9
	sigusr1  = 10
	sigusr2  = 12
	sigterm  = 15
	sigwinch = 28
)

// maxUnsent bounds the signals that wait for a wrapped command to start.
const maxUnsent = 64

func isStopSignal(signal int) bool { return signal == sigterm || signal == sigint }

// Signalled says that podinit got a signal. Unless an app is attached, TERM and INT stop the
// pod, and HUP, QUIT, USR1, USR2 and WINCH go to the main apps that are running.
type Signalled struct {
	Signal int
	// FromEngine says that the signal came from outside podinit's container.
	FromEngine bool
}

func (Signalled) event() {}

// An Attachment is a way in which one app takes podinit's signals.
type Attachment int

// The attachments.
const (
	Unattached Attachment = iota
	// Wrapped is for a command that is all of its pod. It gets every signal, TERM and INT
	// too, and no grace period runs while it lives: whoever sent the signal times the stop.
	Wrapped
	// Supervised is for a container's own command. TERM, INT and the app's stop signal stop
	// the pod, and are what the app then gets. It gets every other signal at once.
	Supervised
	// SupervisedAnySignal is Supervised, but any signal from the engine stops the pod.
	SupervisedAnySignal
	// Foreground is for a command that is run beside a manifest's apps. It is Supervised, but the
	// engine's QUIT stops the pod, as it would without the command.
	Foreground
)

// attached is the app that takes podinit's signals, and what has come of them.
type attached struct {
	app *app
	as  Attachment
	// stopSignal, unless 0, replaces the app's own.
	stopSignal int
	// unsent are signals for a wrapped command that has yet to start.
	unsent []int
	// stopPassedAt is when a wrapped command was first sent a signal that asks for a stop.
	stopPassedAt *Instant
}

// Attach has an app take podinit's signals. It must come before Begin.
func (p *Pod) Attach(app int, as Attachment) {
	if as != Unattached {
		p.attached = attached{app: p.apps[app], as: as}
	}
}

func (a *app) isWrapped() bool { return a.pod.attached.app == a && a.pod.attached.as == Wrapped }

// stopSignal is the signal that asks the app's own process to stop.
func (a *app) stopSignal() int {
	own := cmp.Or(a.withdrawSignal, a.spec.Lifecycle.StopSignal.Number())
	if a.pod.attached.app != a {
		return own
	}
	return cmp.Or(a.pod.attached.stopSignal, own)
}

// routeSignal decides whether a signal to podinit stops the pod, goes to apps or is dropped.
func (p *Pod) routeSignal(e Signalled) {
	to := &p.attached
	stops := isStopSignal(e.Signal) ||
		to.app != nil && e.Signal == to.app.spec.Lifecycle.StopSignal.Number() ||
		to.as == SupervisedAnySignal && e.FromEngine
	// An image that is built on nginx's or php-fpm's inherits QUIT as its STOPSIGNAL.
	engineQuits := e.Signal == sigquit && e.FromEngine && p.spec.Engine != nil
	switch {
	case to.as == Wrapped && p.mode != held:
		if stops && to.stopPassedAt == nil {
			to.stopPassedAt = new(p.now)
		}
		to.app.passToWrapped(e.Signal)
	case stops || engineQuits && (to.app == nil || to.as == Foreground):
		to.stopSignal = e.Signal
		p.stopOnRequest(Stop{Signal: e.Signal, FromEngine: e.FromEngine}, nil)
	case to.app != nil:
		to.app.signalIfRunning(e.Signal)
	case slices.Contains([]int{sighup, sigquit, sigusr1, sigusr2, sigwinch}, e.Signal):
		for _, a := range p.apps {
			if a.spec.Role == manifest.Main {
				a.signalIfRunning(e.Signal)
			}
		}
	}
}

func (a *app) signalIfRunning(signal int) {
	if a.phase == running {
		a.pod.do(Signal{a.id, signal})
	}
}

// passToWrapped sends a signal to a wrapped command, or keeps it until the command has started.
// While what the command left behind is being stopped, an INT kills that.
func (a *app) passToWrapped(signal int) {
	to := &a.pod.attached
	stopsLeftovers := a.phase == cleaning && a.stopTimer.isSet()
	switch {
	case a.phase == running:
		a.run.stopPassed = a.run.stopPassed || isStopSignal(signal)
		a.pod.do(Signal{a.id, signal})
	case stopsLeftovers && signal == sigint:
		a.kill("for what it left running")
	case !stopsLeftovers && len(to.unsent) < maxUnsent:
		to.unsent = append(to.unsent, signal)
	}
}

// sendUnsent gives a wrapped command that has just started the signals that came before.
func (a *app) sendUnsent() {
	to := &a.pod.attached
	for _, signal := range to.unsent {
		a.passToWrapped(signal)
	}
	to.unsent = nil
}

// recogniseWrappedStop treats the exit of a wrapped command as a stop, if it was one, so that
// what the command left behind gets the stop signal and a grace period.
func (a *app) recogniseWrappedStop(e Exited) {
	p, stop := a.pod, &a.run.stop
	endsPod := p.attached.stopPassedAt != nil && isStopSignal(e.Code-128) && !p.ending.requested
	// A terminal sends Ctrl-C to the command itself, so podinit sees only its death.
	if !endsPod && !a.run.stopPassed && !isStopSignal(e.Signal) {
		return
	}
	if !stop.signalled {
		stop.signalled, stop.signalledAt = true, p.now
	}
	if endsPod {
		p.stopOnRequest(Stop{Signal: e.Code - 128}, nil)
	}
	if !stop.asked {
		stop.asked, stop.grace = true, a.grace()
		stop.deadline = p.capToDeadline(p.now.add(stop.grace))
		a.stoppedWhy = "what it left running"
	}
}

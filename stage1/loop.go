package stage1

import (
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/link"
	"podinit/manifest"
	"podinit/policy"
)

// A loop owns the policy. It never blocks: goroutines do all that might, and
// answer with an event.
type loop struct {
	spec    *manifest.Pod
	policy  *policy.Pod
	apps    []*app
	out     *reporter
	inbox   *inbox
	events  chan policy.Event
	control *controlServer
	freezer freezer
	// attached is the app that has the console, if any.
	attached *app
	// detached: the launcher is meant to go.
	detached bool
	// onReady, if set, is called when the pod is first ready.
	onReady func()
	// ownNamespaceOnly is as in InProcess.
	ownNamespaceOnly bool

	began time.Time
	timer *time.Timer
	// stopPassedAt is when a wrapped command was first handed a stop, which the policy never sees.
	stopPassedAt time.Time
	// signalledByEngine says that the latest signal came from outside podinit's container.
	signalledByEngine *atomic.Bool
	announced         bool
	code              *int
}

func newLoop(config *link.Config, extras *Extras, boxes []box, out *reporter, in *inbox) (*loop, error) {
	spec := config.Pod
	l := &loop{
		spec: spec, policy: policy.New(spec), out: out, inbox: in,
		events: make(chan policy.Event, len(spec.Apps)), timer: time.NewTimer(0),
		signalledByEngine: new(atomic.Bool),
	}
	l.control = newControlServer(l)
	for i, appSpec := range spec.Apps {
		output, err := out.addApp(i, appSpec.Name)
		if err != nil {
			return nil, err
		}
		sockets, err := listen(appSpec.Ports)
		if err != nil {
			return nil, fmt.Errorf("app %q: %w", appSpec.Name, err)
		}
		l.apps = append(
			l.apps,
			&app{pod: spec, extras: extras, spec: appSpec, box: boxes[i], output: output, events: l.events, sockets: sockets},
		)
		if settings := config.Output.Console; appSpec.Name == settings.App {
			l.attached = l.apps[i]
			if l.attached.console, err = newConsole(settings); err != nil {
				return nil, err
			}
		}
	}
	return l, nil
}

func (l *loop) run() {
	l.began = time.Now()
	l.policy.SetClock(l.began)
	l.step(policy.Begin{})
	for launcherGone := l.launcherGone(); l.code == nil; {
		select {
		case call := <-l.control.calls:
			call()
		case event := <-l.events:
			l.step(event)
		case <-l.timer.C:
			l.step(policy.Tick{})
		case signal := <-l.inbox.stops:
			l.signalled(signal)
		case signal := <-l.inbox.others:
			l.signalled(signal)
		case signal := <-l.inbox.relayed:
			l.signalled(signal)
		case signal := <-l.inbox.stopsWith:
			if l.attached != nil {
				l.attached.stopsWith = int(signal)
			}
			l.step(policy.Stop{Signal: int(signal), FromEngine: true})
		case <-launcherGone:
			launcherGone = nil
			l.step(policy.Stop{Signal: int(unix.SIGTERM), Why: "stopped because its launcher died"})
		}
	}
	close(l.control.ended)
}

func (l *loop) launcherGone() <-chan struct{} {
	if l.detached {
		return nil
	}
	return l.inbox.launcherGone
}

func isStop(signal os.Signal) bool { return signal == unix.SIGTERM || signal == unix.SIGINT }

func (l *loop) signalled(signal os.Signal) {
	number, _ := signal.(unix.Signal)
	var console link.Console
	if l.attached != nil {
		console = l.attached.console.Console
	}
	switch stops := isStop(signal) || console.Mode.Direct() && int(number) == l.attached.spec.Lifecycle.StopSignal.Number(); {
	case console.Mode.HasTerminal() && signal == unix.SIGWINCH:
		l.attached.console.resize()
	case console.Mode.Wrapped() && !l.policy.Status().Held:
		if stops && l.stopPassedAt.IsZero() {
			l.stopPassedAt = time.Now()
		}
		l.attached.handOver(number)
	case stops:
		if console.Mode.Direct() {
			l.attached.stopsWith = int(number)
		}
		l.step(policy.Stop{Signal: int(number), FromEngine: l.signalledByEngine.Load()})
	case console.Mode.Direct():
		l.attached.handOver(number)
	case signal == unix.SIGQUIT && l.spec.Engine != nil && l.signalledByEngine.Load():
		// An image that is built on nginx's or php-fpm's inherits this as its STOPSIGNAL.
		l.step(policy.Stop{Signal: int(number), FromEngine: true})
	case slices.Contains(link.ForwardedSignals(), signal):
		l.step(policy.Forward{Signal: int(number)})
	}
}

func (l *loop) now() policy.Instant { return policy.Instant(time.Since(l.began)) }

func (l *loop) step(event policy.Event) {
	if l.repeatsProbe(event) {
		return
	}
	if started, ok := event.(policy.Started); ok {
		r := l.runOf(started.Run)
		r.up = true
		r.sendUnsent()
	}
	if exited, ok := event.(policy.Exited); ok && l.endsPassedStop(exited) {
		l.step(policy.Stop{Signal: exited.Code - 128})
	}
	for _, action := range l.policy.Step(l.now(), event) {
		l.do(action)
	}
	if cleaned, ok := event.(policy.Cleaned); ok && !l.spec.HoldOnFailure {
		l.apps[cleaned.Run.App].discardIfOver()
	}
	if l.onReady != nil && l.policy.IsReady() {
		go l.onReady()
		l.onReady = nil
	}
	if at, set := l.policy.Deadline(); set {
		l.timer.Reset(time.Duration(at) - time.Since(l.began))
	} else {
		l.timer.Stop()
	}
}

// endsPassedStop reports whether a wrapped command has died of a stop signal that
// podinit handed over. The policy hears of that stop only now, so that it starts no countdown.
func (l *loop) endsPassedStop(e policy.Exited) bool {
	_, known := l.policy.StopDeadline()
	return !known && !l.stopPassedAt.IsZero() && isStop(unix.Signal(e.Code-128))
}

func (l *loop) do(action policy.Action) {
	if l.freezer.holdsBack(action) {
		return
	}
	switch a := action.(type) {
	case policy.Start:
		l.runOf(a.Run).start()
	case policy.Signal:
		l.runOf(a.Run).signal(a.Signal)
	case policy.Kill:
		l.runOf(a.Run).kill()
	case policy.Clean:
		l.runOf(a.Run).clean(a)
	case policy.Probe:
		l.runOf(a.Run).probe(a.Kind)
	case policy.Hook:
		l.runOf(a.Run).hook(a.Kind)
	case policy.Note:
		l.out.note(a)
		l.control.noteChange()
	case policy.Reply:
		l.control.reply(a)
	case policy.Hold:
		l.announce()
	case policy.Finish:
		l.announce()
		l.code = &a.Code
	}
}

func (l *loop) runOf(id policy.Run) *run { return l.apps[id.App].runOf(id) }

func (l *loop) announce() {
	if !l.announced {
		l.announced = true
		l.out.announce(l.snapshot(), l.policy.Report())
	}
}

func (l *loop) snapshot() snapshot {
	s := snapshot{pod: l.spec, status: l.policy.Status(), began: l.began}
	for _, a := range l.apps {
		s.runs = append(s.runs, a.runs)
	}
	return s
}

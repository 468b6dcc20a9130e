package stage1

import (
	"fmt"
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
	config *link.Config
	extras *Extras
	policy *policy.Pod
	// spec and apps are those of the roster, which other goroutines must load instead.
	spec   *manifest.Pod
	apps   []*app
	roster atomic.Pointer[roster]
	// numbered holds the apps by their policy.Run.App.
	numbered map[int]*app
	// offered holds the revisions that the policy may adopt.
	offered map[*manifest.Pod]*revision

	out     *reporter
	inbox   *inbox
	events  chan policy.Event
	control *controlServer
	// console is nil unless an app is attached to podinit's stdio.
	console *console
	// notifiers are by the index of their handler in `onEvent`.
	notifiers []*notifier
	// onReady, if set, is called when the pod is first ready.
	onReady func()
	// ownNamespaceOnly is as in InProcess.
	ownNamespaceOnly bool

	began time.Time
	timer *time.Timer
	// thaw is closed to end the latest freeze early.
	thaw chan struct{}
	// announced is set once the pod's result has been written, and code once the pod has ended.
	announced bool
	code      *int
}

// newLoop prepares each app's output and sockets, and the metadata service if the pod has one.
func newLoop(config *link.Config, extras *Extras, runtime podRuntime, out *reporter, in *inbox) (*loop, error) {
	if err := extras.startMetadata(config, runtime); err != nil {
		return nil, err
	}
	l := &loop{
		config:   config,
		extras:   extras,
		spec:     config.Pod,
		numbered: make(map[int]*app, len(config.Pod.Apps)),
		offered:  map[*manifest.Pod]*revision{},
		policy:   policy.New(config.Pod),
		out:      out,
		inbox:    in,
		events:   make(chan policy.Event, len(config.Pod.Apps)),
		timer:    time.NewTimer(0),
	}
	first := &revision{
		spec:     config.Pod,
		runtime:  runtime,
		host:     config.Host.Described(),
		forwards: config.Forwards,
		leases:   config.Leases,
	}
	l.control = newControlServer(l, first)
	if err := l.openOutputs(first, config.LogBytes); err != nil {
		return nil, err
	}
	for i, spec := range l.spec.Apps {
		a := l.newApp(first, i, i)
		l.apps, l.numbered[i] = append(l.apps, a), a
		var err error
		a.sockets, err = listen(spec.Ports)
		if err != nil {
			return nil, fmt.Errorf("app %q: %w", spec.Name, err)
		}
		if settings := config.Output.Console; spec.Name == settings.App {
			l.console, err = newConsole(settings.Mode)
			if err != nil {
				return nil, err
			}
			a.console = l.console
			l.policy.Attach(i, attachmentOf(settings))
		}
	}
	settled := make(chan struct{})
	close(settled)
	l.roster.Store(&roster{revision: first, apps: l.apps, settled: settled})
	return l, nil
}

// attachmentOf says how the app of a console takes podinit's signals.
func attachmentOf(console link.Console) policy.Attachment {
	switch mode := console.Mode; {
	case console.Foreground:
		return policy.Foreground
	case mode.Wrapped():
		return policy.Wrapped
	case mode == link.Supervised:
		return policy.Supervised
	case mode == link.SupervisedAnySignal:
		return policy.SupervisedAnySignal
	default:
		return policy.Unattached
	}
}

// run starts the pod, and gives the policy each event until the pod has ended.
func (l *loop) run() {
	l.began = time.Now()
	l.policy.SetClock(l.began)
	l.step(policy.Begin{})
	for launcherGone := l.inbox.launcherGone; l.code == nil; {
		select {
		case call := <-l.control.calls:
			call()
		case event := <-l.events:
			l.step(event)
		case <-l.timer.C:
			l.step(policy.Tick{})
		case signal := <-l.inbox.stops:
			l.signalled(eventOf(signal))
		case signal := <-l.inbox.others:
			l.signalled(eventOf(signal))
		case event := <-l.inbox.relayed:
			l.signalled(event)
		case <-launcherGone:
			launcherGone = nil
			l.step(policy.Stop{Signal: int(unix.SIGTERM), Why: "stopped because its launcher died"})
		}
	}
	close(l.control.ended)
}

// signalled gives a signal to the policy, unless it is a resize of the terminal that an app's pty follows.
func (l *loop) signalled(event policy.Signalled) {
	if event.Signal == int(unix.SIGWINCH) && l.console != nil && l.console.mode.HasTerminal() {
		l.console.resize()
		return
	}
	l.step(event)
}

// step gives the policy one event, and carries out and returns its actions. It may
// also be called once the pod has ended.
func (l *loop) step(event policy.Event) []policy.Action {
	actions := l.policy.Step(policy.Instant(time.Since(l.began)), event)
	for _, action := range actions {
		l.do(action)
	}
	// A pod that may be held keeps each app's last files, for inspection.
	if cleaned, ok := event.(policy.Cleaned); ok && !l.spec.HoldOnFailure {
		if a := l.numbered[cleaned.Run.App]; a != nil {
			a.discardIfOver()
		}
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
	return actions
}

// do carries out one action. AllowExec is left to the caller of step.
func (l *loop) do(action policy.Action) {
	switch a := action.(type) {
	case policy.Start:
		l.runOf(a.Run).start()
	case policy.Signal:
		l.runOf(a.Run).process.Signal(a.Signal)
	case policy.Kill:
		l.runOf(a.Run).kill()
	case policy.Clean:
		l.runOf(a.Run).clean(a)
	case policy.Probe:
		l.runOf(a.Run).probe(a.Kind)
	case policy.Hook:
		if a.Kind == manifest.PostStop {
			l.runOf(a.Run).tellExit(l.policy.ExitOf(a.Run))
		}
		l.runOf(a.Run).hook(a.Kind)
	case policy.WatchClock:
		go l.watchClock()
	case policy.Freeze:
		l.thaw = make(chan struct{})
	case policy.Thaw:
		close(l.thaw)
	case policy.Note:
		l.out.note(a)
		l.notify(a)
		l.control.noteChange()
	case policy.Reply:
		l.control.reply(a)
	case policy.Adopt:
		l.adopt(a)
	case policy.Hold:
		l.announce()
	case policy.Finish:
		l.announce()
		l.code = &a.Code
	}
}

func (l *loop) runOf(id policy.Run) *run { return l.numbered[id.App].runOf(id) }

// announce writes the pod's result, when the pod is held or else when it ends.
func (l *loop) announce() {
	if !l.announced {
		l.announced = true
		l.out.announce(l.snapshot(), l.policy.Report())
	}
}

// stopDeadline is zero unless something outside has asked the pod to stop.
func (l *loop) stopDeadline() time.Time {
	if at, asked := l.policy.StopDeadline(); asked {
		return l.began.Add(time.Duration(at))
	}
	return time.Time{}
}

func (l *loop) snapshot() snapshot {
	s := snapshot{pod: l.spec, status: l.policy.Status(), began: l.began}
	for _, a := range l.apps {
		s.runs = append(s.runs, a.runs)
	}
	return s
}

package stage1

import (
	"errors"
	"os/signal"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"podinit/internal/link"
	"podinit/oci/unisolated"
	"podinit/reaper"
	"podinit/stage1/internal/plain"
)

// InProcess runs a pod without isolation, with the calling process as its init.
type InProcess struct {
	// Extras is nil in the core.
	Extras *Extras
	// Begun, if set, is called once the pod's socket answers.
	Begun func()
	// Ready, if set, is called once the pod is first ready. It may block.
	Ready func()
	// OwnNamespaceOnly closes the socket to processes of other pid namespaces. It
	// is for a directory that other containers may see, as in a Pod's /dev/shm.
	OwnNamespaceOnly bool
}

// Run runs the pod, and returns its exit code. config.Dir may be empty, and the pod
// then has no socket and no record.
//
// podinit stays dumpable, so that apps can log to /proc/1/fd/1. The kernel allows
// that only to its own user, who can use the control socket anyway.
func (p InProcess) Run(config *link.Config) (code int, err error) {
	console := config.Output.Console
	job := console.Mode == link.WrappedDirect
	if !job && !reaper.SeesItself() {
		return 0, errors.New(
			"without isolation, podinit finds an app's processes in /proc; mount it for this pid namespace",
		)
	}
	inbox := newInbox()
	inbox.stopsWith = make(chan unix.Signal)
	var fromEngine atomic.Bool
	err = reaper.CatchSignals(func(signal unix.Signal, outside bool) {
		fromEngine.Store(outside)
		if outside && console.Mode == link.SupervisedAnySignal {
			inbox.stopsWith <- signal
		} else {
			inbox.relayed <- signal
		}
	}, sparedSignals(console)...)
	if err != nil {
		return 0, err
	}
	children, err := reaper.New()
	if err != nil {
		return 0, err
	}
	extras, err := p.Extras.orCore(config.Pod, children)
	if err != nil {
		return 0, err
	}
	pod, removeFiles := plain.New(config.Pod, children, config.Dir)
	defer removeFiles()
	out := newReporter(config)
	var boxes []box
	for i, spec := range config.Pod.Apps {
		app := pod.App(i)
		boxes = append(boxes, plainBox{app})
		if spec.Name == console.App && console.Mode.Direct() {
			app.Handover, app.Job = &unisolated.Handover{Files: console.Files, Logged: !out.stdout.IsTerminal()}, job
		}
	}
	if err := extras.startMetadata(config, boxes); err != nil {
		return 0, err
	}
	l, err := newLoop(config, extras, boxes, out, inbox)
	if err != nil {
		return 0, err
	}
	l.control.unisolated = true
	l.ownNamespaceOnly = p.OwnNamespaceOnly
	l.onReady = p.Ready
	l.signalledByEngine = &fromEngine
	code, _ = l.live(config, p.Begun)
	return code, nil
}

// sparedSignals keep their usual effect, unless an app stands in podinit's place.
func sparedSignals(console link.Console) []unix.Signal {
	if console.Mode.Direct() {
		return nil
	}
	spared := []unix.Signal{unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, unix.SIGCONT}
	// Under nohup, a hang-up is not meant for the apps either.
	if signal.Ignored(unix.SIGHUP) {
		spared = append(spared, unix.SIGHUP)
	}
	return spared
}

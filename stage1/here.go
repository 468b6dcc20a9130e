package stage1

import (
	"errors"
	"os/signal"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"podinit/oci/unisolated"
	"podinit/reaper"
	"podinit/stage1/internal/plain"
)

// Here is what only a caller in the same process can tell a pod.
type Here struct {
	// Begun, if set, is called once the pod's socket answers.
	Begun func()
	// Ready, if set, is called once the pod is first ready. It may block.
	Ready func()
	// OwnNamespaceOnly closes the socket to processes of other pid namespaces. It
	// is for a directory that other containers may see, as in a Pod's /dev/shm.
	OwnNamespaceOnly bool
}

// RunHere runs a pod without isolation, in this process, and returns its exit
// code. config.Dir may be empty, and the pod then has no socket and no record.
//
// podinit stays dumpable, so that apps can log to /proc/1/fd/1. The kernel allows
// that only to its own user, who can use the control socket anyway.
func RunHere(config *Config, here Here) (code int, err error) {
	console := config.Output.Console
	job := console.Wrapped && console.Handover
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
		if outside && console.StopsFromOutside {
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
	pod, removeFiles := plain.New(config.Pod, children, config.Dir)
	defer removeFiles()
	out := newSpeaker(config)
	var boxes []box
	for i, spec := range config.Pod.Apps {
		app := pod.App(i)
		boxes = append(boxes, plainBox{app})
		if spec.Name == console.App && console.Handover {
			app.Handover, app.Job = &unisolated.Handover{Files: console.Files, Logged: !out.stdout.IsTerminal()}, job
		}
	}
	if config.Pod.Rules().MetadataService {
		if err := serveMetadata(config, boxes); err != nil {
			return 0, err
		}
	}
	l, err := newLoop(config, boxes, out, inbox)
	if err != nil {
		return 0, err
	}
	l.control.unisolated = true
	l.ownNamespaceOnly = here.OwnNamespaceOnly
	l.onReady = here.Ready
	l.signalledByEngine = &fromEngine
	code, _ = l.live(config, here.Begun)
	return code, nil
}

// sparedSignals keep their usual effect, unless an app stands in podinit's place.
func sparedSignals(console Console) []unix.Signal {
	if console.Handover {
		return nil
	}
	spared := []unix.Signal{unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, unix.SIGCONT}
	// Under nohup, a hang-up is not meant for the apps either.
	if signal.Ignored(unix.SIGHUP) {
		spared = append(spared, unix.SIGHUP)
	}
	return spared
}

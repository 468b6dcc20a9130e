package stage1

import (
	"errors"
	"os/signal"

	"golang.org/x/sys/unix"

	"podinit/internal/link"
	"podinit/oci/unisolated"
	"podinit/policy"
	"podinit/reaper"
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
	if console.Mode != link.WrappedDirect && !reaper.SeesItself() {
		return 0, errors.New("without isolation, podinit finds an app's processes in /proc; " +
			"mount it for this pid namespace")
	}
	inbox := newInbox()
	err = reaper.CatchSignals(func(signal unix.Signal, outside bool) {
		inbox.relayed <- policy.Signalled{Signal: int(signal), FromEngine: outside}
	}, uncaughtSignals(console.Mode)...)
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
	out := newReporter(config)
	pod, removeFiles := unisolated.New(children, config.Dir, out.Warn)
	defer removeFiles()
	runtime := newUnisolatedPod(pod, config.Pod)
	for i, spec := range config.Pod.Apps {
		app := runtime.apps[i]
		if spec.Name == console.App && console.Mode.Direct() {
			app.Direct = &unisolated.Direct{
				Files:  console.Files,
				Logged: !out.stdout.IsTerminal() && !console.Foreground,
				Job:    console.Mode == link.WrappedDirect,
			}
		}
	}
	l, err := newLoop(config, extras, runtime, out, inbox)
	if err != nil {
		return 0, err
	}
	l.control.unisolated = true
	l.ownNamespaceOnly = p.OwnNamespaceOnly
	l.onReady = p.Ready
	code, _ = l.supervise(config, p.Begun)
	return code, nil
}

// uncaughtSignals lists those that keep their usual effect. There are none if an app stands in podinit's place.
func uncaughtSignals(mode link.ConsoleMode) []unix.Signal {
	if mode.Direct() {
		return nil
	}
	uncaught := []unix.Signal{unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, unix.SIGCONT}
	// Under nohup, a hang-up is not meant for the apps either.
	if signal.Ignored(unix.SIGHUP) {
		uncaught = append(uncaught, unix.SIGHUP)
	}
	return uncaught
}

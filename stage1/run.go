package stage1

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/logs"
	"podinit/manifest"
	"podinit/oci"
	"podinit/policy"
	"podinit/reaper"
)

// An app carries out the policy's actions on one app. Only the loop changes it.
type app struct {
	// number is its policy.Run.App.
	number  int
	pod     *manifest.Pod
	spec    *manifest.App
	runtime appRuntime
	extras  *Extras
	output  *logs.Output
	events  chan<- policy.Event
	// console is nil for all apps but one.
	console *console
	// sockets stay open between runs, so that no connection is refused.
	sockets []*os.File
	// settled, unless nil, is closed once it may start. unready is then why it cannot.
	settled <-chan struct{}
	unready error
	current *run
	// handling is held while the app runs the command of an event handler.
	handling sync.Mutex
	// runs is the number of the latest.
	runs int
}

// A run is one attempt of an app, from its preStart hook to its postStop hook. Its fields
// belong to the loop, except where an event hands one over.
type run struct {
	*app
	id       policy.Run
	instance instance
	// process is set before Started is sent, and oom before Exited.
	process *reaper.Process
	oom     bool
	// noStopHandler is as in policy.Exited. It is found out just before a kill.
	noStopHandler atomic.Bool
	// succeeded is set before Exited.
	succeeded bool
	// withFiles, once set, is the app with the variables that only this run has.
	withFiles atomic.Pointer[manifest.App]
	// exitHeaders tell an HTTP postStop hook how the run has ended.
	exitHeaders []manifest.HTTPHeader
	// previous is the run before, until its files have been dealt with.
	previous *run
	// over is set by the run's last Clean.
	over bool

	// handlers are the probes, hooks and exec commands in flight, which cancel ends.
	handlers sync.WaitGroup
	ctx      context.Context
	cancel   context.CancelFunc
}

// runOf returns the run with that id. The first action for a new run makes it the current one.
func (a *app) runOf(id policy.Run) *run {
	if a.current == nil || a.current.id != id {
		r := &run{app: a, id: id, instance: a.runtime.newInstance(), previous: a.current}
		r.ctx, r.cancel = context.WithCancel(context.Background())
		if a.current != nil {
			a.current.cancel()
		}
		a.current, a.runs = r, id.Attempt
	}
	return a.current
}

// discardIfOver deletes the files of a run that no other follows at once.
func (a *app) discardIfOver() {
	if r := a.current; r != nil && r.over {
		a.current = nil
		go r.instance.Close()
	}
}

// launch starts a container of the run. Deleting the previous run's files would
// compete with it, so that comes after, unless they may be what used up the memory.
func (r *run) launch(kind spawnKind, cmd oci.Command, adopted func(*reaper.Process)) (*reaper.Process, error) {
	if r.settled != nil {
		<-r.settled
	}
	if r.unready != nil {
		return nil, r.unready
	}
	if kind == spawnCommand {
		cmd.Sockets = r.sockets
	}
	if r.previous != nil {
		r.previous.handlers.Wait()
		r.previous.instance.Retire()
	}
	if r.previous != nil && r.previous.oom {
		r.previous.instance.Close()
		r.previous = nil
	}
	defer r.discardPrevious()
	cmd.Stdout, cmd.Stderr = r.output.Writers(r.id.Attempt)
	if kind == spawnCommand && r.console != nil {
		r.console.connect(&cmd)
	}
	return r.spawn(kind, cmd, adopted)
}

// discardPrevious deletes the previous run's files in the background.
func (r *run) discardPrevious() {
	if previous := r.previous; previous != nil {
		r.previous = nil
		// A command that has been executed has yet to reach its main function.
		time.AfterFunc(time.Millisecond, func() {
			previous.handlers.Wait()
			previous.instance.Close()
		})
	}
}

// spawn starts any process of the run, and keeps secrets out of the error.
func (r *run) spawn(kind spawnKind, cmd oci.Command, adopted func(*reaper.Process)) (*reaper.Process, error) {
	if kind != spawnExec {
		cmd.Log[0], cmd.Log[1] = r.output.Writers(r.id.Attempt)
	}
	cmd.Env = r.environment(cmd.Env)
	process, err := r.instance.spawn(kind, cmd, adopted)
	if failure, ok := errors.AsType[*oci.CommandError](err); ok && holdsSecret(r.settings(), cmd.Argv[0]) {
		failure.Message = "its command, whose name holds a secret, cannot be found or run"
	}
	return process, err
}

func (a *app) holdsSecret(text string) bool { return holdsSecret(a.spec, text) }

// holdsSecret reports whether text has the value of a secret variable in it, other than by chance.
func holdsSecret(spec *manifest.App, text string) bool {
	_, values := spec.Variables()
	return !slices.Contains(spec.Command, text) && slices.ContainsFunc(spec.Env, func(v manifest.EnvVar) bool {
		return v.Secret && values[v.Name] != "" && strings.Contains(text, values[v.Name])
	})
}

// exitCodeOf gives the code of a process that could not be started.
func exitCodeOf(err error) int {
	if failure, ok := errors.AsType[*oci.CommandError](err); ok {
		return failure.Code
	}
	return policy.CodeInternal
}

// start runs the app's command, and tells the policy of its start and of its exit.
func (r *run) start() {
	go func() {
		var process *reaper.Process
		err := r.loadVariables(false)
		if err == nil {
			process, err = r.launch(spawnCommand, oci.Command{Argv: r.settings().Argv()}, func(*reaper.Process) {})
		}
		if err != nil {
			r.events <- policy.StartFailed{Run: r.id, Code: exitCodeOf(err), Message: err.Error()}
			return
		}
		r.process = process
		r.events <- policy.Started{Run: r.id}
		// The wait gets a new goroutine, so that the stack that the start has grown can be reused.
		go r.awaitExit()
	}()
}

func (r *run) awaitExit() {
	status := r.process.Wait()
	r.succeeded = status.Code == 0
	r.oom = !r.succeeded && r.instance.OOM()
	r.events <- policy.Exited{
		Run:           r.id,
		Code:          status.Code,
		Signal:        status.Signal,
		OOM:           r.oom,
		NoStopHandler: r.noStopHandler.Load(),
	}
}

// kill kills every process of the run.
func (r *run) kill() {
	killAll := r.runtime.Killer()
	go func() {
		r.noStopHandler.Store(ignoresAsInit(r.process.Pid(), r.spec.Lifecycle.StopSignal.Number()))
		// A privileged app may have left its cgroup.
		r.process.Signal(int(unix.SIGKILL))
		killAll()
	}()
}

// clean ends the run's handlers and remaining processes, and then answers with its last output.
func (r *run) clean(order policy.Clean) {
	r.cancel()
	r.over = !order.Again
	if order.Again {
		r.ctx, r.cancel = context.WithCancel(context.Background())
	}
	go func() {
		r.handlers.Wait()
		r.discardPrevious()
		leftRunning := r.succeeded && order.Signal == 0 && r.runtime.HasProcesses()
		r.runtime.Drain(order.Signal)
		if r.console != nil {
			r.console.endRun()
		}
		r.events <- policy.Cleaned{
			Run:         r.id,
			Message:     r.instance.Message(),
			Log:         r.output.EndRun(),
			LeftRunning: leftRunning,
		}
	}()
}

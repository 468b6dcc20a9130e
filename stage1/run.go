package stage1

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"podinit/internal/logs"
	"podinit/manifest"
	"podinit/oci"
	"podinit/policy"
	"podinit/reaper"
)

// An app carries out the policy's actions on one app. Only the loop calls it.
type app struct {
	pod    *manifest.Pod
	spec   *manifest.App
	box    box
	extras *Extras
	output *logs.Output
	events chan<- policy.Event
	// console is nil for all apps but one. unsent are signals for its next command,
	// and stopsWith, unless 0, replaces its stop signal.
	console   *console
	unsent    []unix.Signal
	stopsWith int
	// sockets stay open between runs, so that no connection is refused.
	sockets []*os.File
	current *run
	// runs is the number of the latest.
	runs int
}

// A run's fields belong to the loop, except where an event hands one over.
type run struct {
	*app
	id    policy.Run
	files life
	// process is set before Started is sent, and oom before Exited.
	process *reaper.Process
	oom     bool
	deaf    atomic.Bool
	// stopSeen: TERM or INT was handed over to the command.
	stopSeen atomic.Bool
	// previous is the run before, until its files have been dealt with.
	previous *run
	// up lasts from Started to the first Clean, and over follows the last.
	up, over bool
	// inspected is set while a command runs over the files of a held run.
	inspected atomic.Bool

	// helpers are the probes and hooks in flight, which cancel ends.
	helpers sync.WaitGroup
	ctx     context.Context
	cancel  context.CancelFunc
}

func (a *app) runOf(id policy.Run) *run {
	if a.current == nil || a.current.id != id {
		r := &run{app: a, id: id, files: a.box.newRun(), previous: a.current}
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
		go r.files.Close()
	}
}

// launch starts a container of the run. Deleting the previous run's files would
// compete with it, so that comes after, unless they may be what used up the memory.
func (r *run) launch(as purpose, cmd oci.Command, adopted func(*reaper.Process)) (*reaper.Process, error) {
	if r.previous != nil {
		r.previous.helpers.Wait()
	}
	if r.previous != nil && r.previous.oom {
		r.previous.files.Close()
		r.previous = nil
	}
	defer r.discardPrevious()
	cmd.Stdout, cmd.Stderr = r.output.Writers(r.id.Attempt)
	if as == asCommand && r.console != nil {
		r.console.connect(&cmd)
	}
	return r.spawn(as, cmd, adopted)
}

func (r *run) discardPrevious() {
	if previous := r.previous; previous != nil {
		r.previous = nil
		go func() {
			previous.helpers.Wait()
			previous.files.Close()
		}()
	}
}

func (r *run) spawn(as purpose, cmd oci.Command, adopted func(*reaper.Process)) (*reaper.Process, error) {
	if as != asHelper {
		cmd.Log[0], cmd.Log[1] = r.output.Writers(r.id.Attempt)
	}
	process, err := r.files.spawn(as, cmd, adopted)
	if fault, ok := errors.AsType[*oci.CommandError](err); ok && r.holdsSecret(cmd.Argv[0]) {
		fault.Message = "its command, whose name holds a secret, cannot be found or run"
	}
	return process, err
}

func (a *app) holdsSecret(text string) bool {
	return slices.ContainsFunc(a.spec.Env, func(v manifest.EnvVar) bool {
		return v.Secret && v.Value != "" && strings.Contains(text, a.spec.Expand([]string{"$(" + v.Name + ")"})[0])
	})
}

// exitCodeOf gives the code of a process that could not be started.
func exitCodeOf(err error) int {
	if fault, ok := errors.AsType[*oci.CommandError](err); ok {
		return fault.Code
	}
	return policy.CodeInternal
}

func (r *run) start() {
	go func() {
		process, err := r.launch(
			asCommand,
			oci.Command{Argv: r.spec.Argv(), Sockets: r.sockets},
			func(*reaper.Process) {},
		)
		if err != nil {
			r.events <- policy.StartFailed{Run: r.id, Code: exitCodeOf(err), Message: err.Error()}
			return
		}
		r.process = process
		r.events <- policy.Started{Run: r.id}
		status := process.Wait()
		if r.console != nil && r.console.Mode.Wrapped() && (r.stopSeen.Load() || endedByStop(status)) {
			outlive(r.box, r.spec.TerminationGracePeriodSeconds.Duration())
		}
		r.oom = status.Code != 0 && r.files.OOM()
		r.events <- policy.Exited{Run: r.id, Code: status.Code, Signal: status.Signal, OOM: r.oom, Deaf: r.deaf.Load()}
	}()
}

func (r *run) signal(number int) {
	if r.stopsWith != 0 && number == r.spec.Lifecycle.StopSignal.Number() {
		number = r.stopsWith
	}
	r.process.Signal(number)
}

func (r *run) kill() {
	killAll := r.box.Killer()
	go func() {
		r.deaf.Store(isDeafInit(r.process.Pid(), r.spec.Lifecycle.StopSignal.Number()))
		// A privileged app may have left its cgroup.
		r.process.Signal(int(unix.SIGKILL))
		killAll()
	}()
}

func (r *run) clean(order policy.Clean) {
	r.cancel()
	r.up = false
	r.over = !order.Again
	if order.Again {
		r.ctx, r.cancel = context.WithCancel(context.Background())
	}
	go func() {
		r.helpers.Wait()
		r.discardPrevious()
		r.box.Drain(order.Signal)
		if r.console != nil {
			r.console.endRun()
		}
		r.events <- policy.Cleaned{Run: r.id, Message: r.files.Message(), Log: r.output.EndRun()}
	}()
}

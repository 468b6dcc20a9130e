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

	"podinit/manifest"
	"podinit/oci"
	"podinit/policy"
	"podinit/reaper"
	"podinit/stage1/internal/logs"
)

// An app carries out the policy's actions on one app. Only the loop calls it.
type app struct {
	spec     *manifest.App
	box      *oci.App
	output   *logs.Output
	children *reaper.Reaper
	events   chan<- policy.Event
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
	files *oci.Run
	// process is set before Started is sent, and oom before Exited.
	process *reaper.Process
	oom     bool
	deaf    atomic.Bool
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
		r := &run{app: a, id: id, files: a.box.NewRun(), previous: a.current}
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
func (r *run) launch(cmd oci.Command, adopted func(*reaper.Process)) (*reaper.Process, error) {
	if r.previous != nil {
		r.previous.helpers.Wait()
	}
	if r.previous != nil && r.previous.oom {
		r.previous.files.Close()
		r.previous = nil
	}
	defer r.discardPrevious()
	cmd.Stdout, cmd.Stderr = r.output.Writers(r.id.Attempt)
	return r.spawn(r.files.Start, cmd, adopted)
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

// spawn calls adopted as soon as there is a process, which is before its exec.
func (r *run) spawn(start func(oci.Command) error, cmd oci.Command, adopted func(*reaper.Process)) (process *reaper.Process, err error) {
	cmd.Adopt = func(fork func() (int, error)) (err error) {
		if process, err = r.children.Spawn(fork); err == nil {
			adopted(process)
		}
		return err
	}
	err = start(cmd)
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
		process, err := r.launch(oci.Command{Argv: r.spec.Argv(), Sockets: r.sockets}, func(*reaper.Process) {})
		if err != nil {
			r.events <- policy.StartFailed{Run: r.id, Code: exitCodeOf(err), Message: err.Error()}
			return
		}
		r.process = process
		r.events <- policy.Started{Run: r.id}
		status := process.Wait()
		r.oom = status.Code != 0 && r.files.OOM()
		r.events <- policy.Exited{Run: r.id, Code: status.Code, Signal: status.Signal, OOM: r.oom, Deaf: r.deaf.Load()}
	}()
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
	if r.over = !order.Again; order.Again {
		r.ctx, r.cancel = context.WithCancel(context.Background())
	}
	go func() {
		r.helpers.Wait()
		r.discardPrevious()
		r.box.Drain(order.Signal)
		r.events <- policy.Cleaned{Run: r.id, Message: r.files.Message(), Log: r.output.EndRun()}
	}()
}

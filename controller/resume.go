package controller

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"podinit/internal/atomicfile"
	"podinit/internal/output"
	"podinit/manifest/workloads"
	"podinit/policy/workload"
	"podinit/stage0/pods"
)

// This file brings back a workload that was stopped, or whose machine went down. A command takes the end out of
// the stored progress, which leaves a workload that has lost its controller, and a new controller adopts that.

// Interrupted reports whether `resume` is to bring the workload back. That is so if it is detached, no
// command has stopped it, and it has lost its controller or was stopped by a signal, as at a shutdown.
func (w *Workload) Interrupted() bool {
	stop := w.progress.Stop
	switch {
	case w.err != nil:
		// The attempt to start it says what is wrong.
		return !w.Live && !w.Ended()
	case !w.desired.Settings.canReturn():
		return false
	case w.Ended():
		return w.wasStopped() && stop != nil && stop.Shutdown
	default:
		return !w.Live && (stop == nil || stop.Shutdown)
	}
}

// awaitsResume reports whether the workload was shut down in an earlier boot, and so is no garbage.
func (w *Workload) awaitsResume() bool {
	return w.Ended() && w.Interrupted() && w.progress.Stop.Boot != pods.BootID()
}

// Start brings the workload back, and reports whether it did. One that is running is left as it is.
// It may execute podinit again.
func (w *Workload) Start() (started bool, err error) {
	return w.startIf(func(*Workload) bool { return true })
}

// Resume is Start for a workload that is Interrupted, and leaves any other as it is.
func (w *Workload) Resume() (started bool, err error) { return w.startIf((*Workload).Interrupted) }

// errUnwanted ends an edit that is no longer called for.
var errUnwanted = errors.New("the workload has changed meanwhile")

func (w *Workload) startIf(wanted func(now *Workload) bool) (started bool, err error) {
	switch isRunning := w.Live && !w.Ended(); {
	case w.err != nil:
		return false, w.err
	case w.outdated && !w.desired.Settings.Attached:
		return false, w.startController()
	case !wanted(w), isRunning && w.progress.Stop == nil:
		return false, nil
	case isRunning:
		return false, fmt.Errorf("%s is stopping", w.desired.Workload)
	}
	dir, err := w.prepareHost()
	if err != nil {
		return false, err
	}
	err = w.editProgress(func(now *Workload) error {
		if !wanted(now) {
			return errUnwanted
		}
		return now.reopen()
	})
	if err == nil {
		err = dir.spawn(nil, "")
	}
	if errors.Is(err, ErrRunning) || errors.Is(err, errUnwanted) {
		// Another command was first.
		return false, nil
	}
	return err == nil, err
}

// editProgress claims the directory, and stores the progress as edit leaves it.
func (w *Workload) editProgress(edit func(now *Workload) error) error {
	claimed, err := w.claim()
	if err != nil {
		return err
	}
	defer func() { _ = claimed.Close() }()
	now := w.find()
	if now == nil {
		// The claim has made the directory again.
		return errors.Join(fmt.Errorf("workload %s %w", w.Name, ErrRemoved), w.remove())
	}
	if now.err != nil {
		return now.err
	}
	if err := edit(now); err != nil {
		return err
	}
	now.progress.Version = formatVersion
	return keep(w.path(progressFile), now.progress, atomicfile.Synced)
}

// reopen takes the stop and the end out of the progress, unless the workload cannot run again.
func (w *Workload) reopen() error {
	const advice = "`podinit run` starts it anew"
	template, err := w.template(w.desired.current().Hash)
	switch {
	case err != nil:
		return err
	case w.Ended() && !w.wasStopped() && !traitsOf(w.desired.Workload).isCompose:
		return errors.New("it has run its course; " + advice)
	case w.desired.Settings.Attached:
		return errors.New("it ran in the foreground, so its manifests were not kept; " + advice)
	case template == nil:
		return errors.New("an earlier release stopped it, and did not keep its manifests; " + advice)
	}
	p, traits := &w.progress, traitsOf(w.desired.Workload)
	// With its stop it gave up its claims.
	if p.Stop != nil && !traits.isIdle {
		revision, err := workloads.Compile(template)
		if err != nil {
			return err
		}
		wanted, err := claimUsesOf(w.desired.Workload, revision)
		if err != nil {
			return err
		}
		if err := pods.CheckClaims(w.root, wanted, claimUsesExcept(w.root, w.Name)); err != nil {
			return err
		}
	}
	for i := range p.Records {
		r := &p.Records[i]
		r.Replaced, r.Last = r.Replaced || r.Last && !traits.countsPods(), false
	}
	isLive := func(key string) bool { return pods.Find(w.root, key).Live }
	if !slices.ContainsFunc(w.LivePods(), isLive) {
		p.Gate.Close(w.Interrupted())
		p.Boot = pods.BootID()
	}
	if w.Ended() {
		w.emptyResults()
	}
	p.Stop, p.Final, p.FinalHash, p.Resumed = nil, nil, "", true
	return nil
}

// emptyResults keeps the report files from telling of an end that no longer holds.
func (w *Workload) emptyResults() {
	for _, name := range []string{w.desired.Settings.Result, w.desired.Settings.TerminationLog} {
		if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
			continue
		}
		if !output.InUse(name) && !IsOutput(w.root, name) {
			_ = os.Truncate(name, 0)
		}
	}
}

// CheckPorts names the ports that the workload's controller could not open.
func (w *Workload) CheckPorts() error {
	now := w.find()
	if now == nil || len(now.progress.ClosedPorts) == 0 {
		return nil
	}
	return fmt.Errorf("it runs, but cannot open %s, and tries again each second; `podinit why %s` says more",
		strings.Join(now.progress.ClosedPorts, ", "), w.Name)
}

// forestallPods stores the stop of a workload that has lost its controller and all its pods, as in a power cut.
// The controller that is to end it would otherwise first start new pods, and does so if this fails.
func (w *Workload) forestallPods() {
	isLive := func(name string) bool { return pods.Find(w.root, name).Live }
	if !w.Orphaned() || !w.Interrupted() || slices.ContainsFunc(w.LivePods(), isLive) {
		return
	}
	_ = w.editProgress(func(now *Workload) error {
		if now.Ended() {
			return errUnwanted
		}
		now.progress.Stop = new(requestedStop())
		return nil
	})
}

// cancelResume makes a command's stop of a workload that a shutdown has ended already.
func (w *Workload) cancelResume() error {
	isShutDown := func(now *Workload) bool { return now != nil && now.Ended() && now.Interrupted() }
	if !isShutDown(w.find()) {
		return nil
	}
	err := w.editProgress(func(now *Workload) error {
		if !isShutDown(now) {
			return errUnwanted
		}
		now.progress.Stop.Shutdown = false
		return nil
	})
	if errors.Is(err, errUnwanted) || errors.Is(err, ErrRemoved) {
		return nil
	}
	return err
}

// A forgiver is a kind that holds neither the time for which it was down, nor the pods that it lost, against
// a workload that Start has brought back.
type forgiver interface{ forgive() }

func (k *deployment) forgive() {
	k.state.Progress, k.state.Failure = workload.Progress{}, nil
	for _, set := range k.state.Sets {
		k.state.Forgive(set.Revision)
	}
}

func (k *upkeep) forgive() { k.memory.Failures = nil }

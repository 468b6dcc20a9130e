package controller

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"podinit/controller/internal/parent"
	"podinit/internal/lock"
)

const (
	// silenceTimeout is how long a controller has to answer while it is being stopped.
	silenceTimeout = 4 * time.Second
	// exitTimeout bounds the wait for a controller that has finished, or has been killed.
	exitTimeout = 10 * time.Second
)

// Stop returns once the workload has ended, and its name is free. A grace period that is
// given covers the draining and the stop of all pods.
func (w *Workload) Stop(grace *time.Duration) error {
	if w.outdated && w.desired != nil && w.desired.Settings.Attached {
		return w.stopOutdated(grace)
	}
	w.forestallPods()
	if err := withController(w.startController, func() error { return w.stopOrKill(grace) }); err != nil {
		return err
	}
	return w.cancelResume()
}

// stopOrKill has the controller stop the workload. It kills a controller that does not answer, and then returns
// ErrOrphaned, so that another finishes the stop.
func (w *Workload) stopOrKill(grace *time.Duration) error {
	// A controller that was suspended, as by Ctrl-Z, only needs to be resumed.
	lockName := w.path(lockFile)
	resume := time.AfterFunc(time.Second, func() { lock.Signal(lock.Holders(lockName), unix.SIGCONT) })
	deadline := time.Now().Add(w.stopTimeout())
	err := w.requestStop(grace, deadline)
	resume.Stop()
	var final *Report
	if err == nil {
		final, err = w.awaitEnd()
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded) && !w.killedController:
		w.killController(spareParent)
		return fmt.Errorf("workload %s %w", w.Name, ErrOrphaned)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return w.errSilent()
	case err != nil && !errors.Is(err, errEnded):
		return err
	}
	if w.podsEnded != nil {
		w.podsEnded()
	}
	w.AwaitRelease()
	if final != nil && len(final.Unkillable) > 0 {
		return fmt.Errorf("SIGKILL did not end %s, which may be frozen or stuck in the kernel",
			strings.Join(final.Unkillable, ", "))
	}
	return nil
}

// stopTimeout gives the successor of a killed controller the time to adopt its pods.
func (w *Workload) stopTimeout() time.Duration {
	if w.killedController {
		return silenceTimeout + adoptionTimeout
	}
	return silenceTimeout
}

// awaitEnd returns the last report of a workload that is stopping. The error is
// os.ErrDeadlineExceeded if its controller stops answering.
func (w *Workload) awaitEnd() (*Report, error) {
	for {
		// Each watch opens with a report, which shows that the controller is alive.
		last, err := w.watch(time.Now().Add(silenceTimeout), func(*Report) bool { return false })
		if last == nil || !errors.Is(err, os.ErrDeadlineExceeded) {
			return last, err
		}
	}
}

func (w *Workload) errSilent() error {
	log := w.namespace(nil).path(logFile)
	if info, err := os.Stat(log); err == nil && time.Since(info.ModTime()) < reportTimeout && info.Size() > 0 {
		return fmt.Errorf("the controller of %s does not answer, and has crashed; %s says why", w.Name, log)
	}
	return fmt.Errorf("the controller of %s does not answer; `podinit stop %[1]s` replaces it, and ends the workload", w.Name)
}

// These say what killController does with the controller's parent.
const spareParent, killParent = true, false

// killController kills the process that runs the workload. The pods of a detached one go on.
func (w *Workload) killController(sparesParent bool) {
	w.killedController = true
	holders := lock.Holders(w.path(lockFile))
	others := slices.DeleteFunc(slices.Clone(holders), parent.Is)
	if sparesParent && len(others) < len(holders) {
		lock.Signal(others, unix.SIGKILL)
		return
	}
	lock.Signal(holders, unix.SIGKILL)
	w.AwaitRelease()
}

// AwaitRelease waits for the controller to let go of a workload that has ended, so that its files are whole.
// Unlike AwaitController, it does not go on to wait for the next workload of the name.
func (w *Workload) AwaitRelease() {
	const interval = time.Millisecond
	deadline := time.Now().Add(exitTimeout)
	for look := 1; w.hasController() && time.Now().Before(deadline); look++ {
		time.Sleep(interval)
		// To read the workload costs far more than to test its lock, and a successor is rare.
		if look%20 != 0 {
			continue
		}
		now := w.find()
		if now != nil && now.desired != nil && w.desired != nil && now.desired.UID != w.desired.UID {
			return
		}
	}
}

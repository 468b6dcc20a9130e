package controller

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/remove"
	"podinit/manifest"
	"podinit/stage0/pods"
)

func (c *controller) stopping() bool { return c.cause != nil }

// stopAll begins the workload's stop, unless that is under way.
func (c *controller) stopAll(cause stopCause) {
	if c.stopping() {
		return
	}
	c.cause = &cause
	c.reporter.hurry()
	c.announce("stopping", "is stopping: "+cause.Text)
	for _, p := range slices.Clone(c.live) {
		c.stop(p)
	}
}

func requestedStop() stopCause {
	return stopCause{Signal: int(unix.SIGTERM), Text: "asked by `podinit stop`"}
}

// stopOnRequest stops the workload for `podinit stop`. It can shorten a stop that is under way, but not
// lengthen it.
func (c *controller) stopOnRequest(grace *time.Duration) {
	cause := requestedStop()
	if grace != nil {
		cause.KillAt = time.Now().Add(*grace)
	}
	if before := c.killAt(); grace != nil && (before.IsZero() || cause.KillAt.Before(before)) {
		for _, p := range c.live {
			if p.Dismissed && p.Begun {
				// It may still be draining, so it must not be told any sooner.
				time.AfterFunc(*grace, func() { c.dismiss(p, cause.KillAt, true) })
			}
		}
		if c.stopping() {
			c.cause.KillAt = cause.KillAt
		}
	}
	c.stopAll(cause)
	c.cause.Shutdown = false
}

// killAt returns when the pods are to be killed, or zero unless the stop was given a grace period.
func (c *controller) killAt() time.Time {
	if !c.stopping() {
		return time.Time{}
	}
	return c.cause.KillAt
}

// signalled stops the workload for SIGTERM or SIGINT, kills its pods for SIGKILL, and passes any other signal on.
func (c *controller) signalled(received os.Signal) {
	number, _ := received.(unix.Signal)
	if !isStopSignal(number) {
		for _, p := range c.live {
			p.signal(number)
		}
		return
	}
	isKill := number == unix.SIGKILL
	if isKill {
		number = unix.SIGINT
	}
	c.stopAll(stopCause{
		Signal:   int(number),
		Text:     "asked by " + string(manifest.SignalOf(int(number))),
		Shutdown: true,
		Boot:     c.group.boot,
	})
	if isKill {
		for _, p := range c.live {
			// The second makes PID 1 kill its apps.
			p.signal(unix.SIGINT)
			p.signal(unix.SIGINT)
			if p.Begun {
				go c.dismiss(p, time.Now(), true)
			}
		}
	}
}

// abandonUnkillable lets a workload that is stopping end without the pods that SIGKILL
// did not end, such as those that are frozen or stuck in the kernel.
func (c *controller) abandonUnkillable(now time.Time) {
	for _, p := range c.pods() {
		if !p.hasEnded && !p.killedAt.IsZero() && now.Sub(p.killedAt) >= killTimeout {
			c.unkillable = append(c.unkillable, p.Name)
			end, _ := pods.Lost(p.Name, p.Created)
			c.ended(p, end, 0)
		}
	}
}

// finish follows the end of the last pod. It writes the results, stores the end, and clears up.
func (c *controller) finish() *Report {
	final, settings := c.latest.Load().report, c.desired.Settings
	c.kind.close()
	c.group.parent.DropAll(c.keptPort(""))
	// Before the end is stored, so that a successor would write them again.
	err := c.writeResults(final)
	if storeErr := c.commit(final); storeErr != nil {
		err = errors.Join(err, storeErr)
	} else if !final.Stopped && !c.traits().isCompose || !settings.canReturn() {
		err = errors.Join(err, remove.Tree(c.path(templatesDir)))
	}
	for _, t := range c.templates {
		t.release()
	}
	c.reporter.event(event{Type: "finished", ExitCode: final.ExitCode, Reason: final.Phase, Message: final.Summary})
	close(c.done)
	// A client must find the socket closed, and not wait in its queue.
	c.group.parent.Drop(c.keptName(keptSocket))
	_ = c.listener.Close()
	c.tasks.Wait()
	if settings.Remove {
		err = errors.Join(err, c.remove())
	}
	pods.Prune(c.root, c.limits)
	c.pruneEnded()
	if err != nil {
		c.reporter.warn(err)
		final.ExitCode = new(cmp.Or(*final.ExitCode, codeInternal))
	}
	c.reporter.close(final)
	return final
}

// Package controller runs a workload: one process, with one event loop, that starts
// and stops ordinary pods as policy/workload says. All that it knows is stored, so
// another can take its place. The package is also that process's client.
package controller

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/remove"
	"podinit/manifest"
	"podinit/oci"
	"podinit/stage0"
	"podinit/stage0/pods"
	"podinit/stage1"
)

// Host is what a controller needs of the command that runs it.
type Host struct {
	Root    string
	Machine manifest.Machine
	// Prepare holds a pod to the operator's rules as they are now, and says how to run it.
	Prepare func(*manifest.Pod, Settings) (stage0.Options, error)
	// Lease keeps a stored image until the file is closed.
	Lease func(id string) (*os.File, error)
	// Begun is called once the controller answers, and Changed, if set, with each new state.
	Begun   func()
	Changed func(*Report)

	// These are for an attached workload.
	Stdout, Stderr io.Writer
	LogFormat      string
	Quiet          bool
}

type controller struct {
	store
	host      Host
	desired   *desired
	templates map[string]*template
	kind      kind
	limits    pods.Limits
	voice     *voice
	preallocs oci.PreallocCache
	// outputs are the report files, held open to mark them as a live workload's.
	outputs []*os.File

	live    []*pod
	records []record
	cause   *stopCause
	closed  closedPorts
	// unkillable names the pods that the workload's stop has given up on.
	unkillable []string
	// stored is the progress as it was last written, and pending what must wait for the next write.
	stored  []byte
	pending []func()
	timer   *time.Timer
	// interrupts counts Ctrl-Cs.
	interrupts int

	calls  chan func()
	poked  chan struct{}
	done   chan struct{}
	latest atomic.Pointer[snapshot]
	// watchers counts the clients that follow latest.
	watchers atomic.Int32
	// launching bounds the pods that are being set up at once.
	launching chan struct{}
	// chores must be finished before the process ends.
	chores sync.WaitGroup
}

// A snapshot's channel is closed when there is a later one.
type snapshot struct {
	report   *Report
	outdated chan struct{}
}

// Run runs the workload of that name to its end, and returns its last report. With a
// change it makes the workload, in place of one that has ended. Without, it adopts one.
func Run(name string, change *Change, host Host) (*Report, error) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, append(slices.DeleteFunc(stage1.Forwarded(), signal.Ignored), unix.SIGTERM, unix.SIGINT)...)
	defer signal.Stop(signals)
	c := &controller{
		store:     store{host.Root, name},
		host:      host,
		templates: map[string]*template{},
		timer:     time.NewTimer(0),
		calls: make(
			chan func(),
		),
		poked:     make(chan struct{}, 1),
		done:      make(chan struct{}),
		launching: make(chan struct{}, 2*runtime.NumCPU()),
	}
	claimed, err := c.attend()
	if err != nil {
		return nil, err
	}
	defer func() { _ = claimed.Close() }()
	defer c.releaseOutputs()
	listener, err := c.open(change)
	if err != nil || listener == nil {
		return nil, err
	}
	c.step()
	c.chores.Go(func() { c.serve(listener) })
	c.host.Begun()
	c.loop(signals)
	// All that is left may be to wait for a reader.
	go func() {
		for received := range signals {
			if received == unix.SIGTERM || received == unix.SIGINT {
				c.voice.hurry()
			}
		}
	}()
	return c.finish(listener), nil
}

// open gives no listener if there is nothing to adopt.
func (c *controller) open(change *Change) (listener *net.UnixListener, err error) {
	existing := c.find()
	switch {
	case change == nil && existing == nil:
		return nil, c.remove()
	case existing != nil && existing.fault != nil:
		return nil, existing.fault
	case change == nil && existing.Ended():
		return nil, nil
	case change == nil:
		return c.adopt(existing)
	case existing != nil && !existing.Ended():
		return nil, fmt.Errorf("a workload named %s %w", c.name, ErrAttended)
	}
	if listener, err = c.create(change, existing); err != nil && c.find() == nil {
		_ = c.remove()
	}
	return listener, err
}

func (c *controller) loop(signals <-chan os.Signal) {
	for c.latest.Load().report.ExitCode == nil {
		select {
		case call := <-c.calls:
			call()
		case received := <-signals:
			c.signalled(received)
		case <-c.poked:
		case <-c.timer.C:
		}
		// What has happened meanwhile shares the step, and its write.
		const batch = 64
		for i, more := 0, true; more && i < batch; i++ {
			select {
			case call := <-c.calls:
				call()
			default:
				more = false
			}
		}
		c.step()
	}
}

// post runs work on the loop, and reports whether the loop was still there.
func (c *controller) post(work func()) bool {
	select {
	case c.calls <- work:
		return true
	case <-c.done:
		return false
	}
}

// poke asks for a step, from any goroutine.
func (c *controller) poke() {
	select {
	case c.poked <- struct{}{}:
	default:
	}
}

// storeRetry is how long a full disk holds up the next try.
const storeRetry = time.Second

func (c *controller) step() {
	if last := c.latest.Load(); last != nil && last.report.ExitCode != nil {
		return
	}
	now := time.Now()
	var wakeAt time.Time
	if c.stopping() {
		c.abandonUnkillable(now)
	} else {
		if c.closed.err != nil && !now.Before(c.closed.retryAt) {
			c.reopenPorts(now)
		}
		wakeAt = c.kind.reconcile(now)
		if c.closed.err != nil && (wakeAt.IsZero() || c.closed.retryAt.Before(wakeAt)) {
			wakeAt = c.closed.retryAt
		}
	}
	if err := c.commit(nil); err != nil {
		c.voice.warn(fmt.Errorf("%w; no pod starts until that works", err))
		wakeAt = now.Add(storeRetry)
	}
	c.timer.Stop()
	if !wakeAt.IsZero() {
		c.timer.Reset(wakeAt.Sub(now))
	}
	c.trimRevisions()
	c.publish(c.describe(now))
}

// commit stores the progress, and then does what waited for that.
func (c *controller) commit(final *Report) error {
	now := progress{Version: formatVersion, Records: c.records, Kind: c.kind.save(), Stop: c.cause, Final: final}
	now.ClosedPorts = c.closed.addresses
	for _, p := range c.live {
		stored := p.storedPod
		// What a successor could not use is not worth a write.
		stored.Ready, stored.Restarts = false, 0
		if c.desired.Workload.Job != nil {
			stored.ReadySince, stored.Begun = time.Time{}, stored.Begun && !c.desired.Settings.Attached
		}
		now.Pods = append(now.Pods, stored)
	}
	if text := asJSON(now); !bytes.Equal(text, c.stored) {
		// After a power cut, a Job must not repeat the work that it has counted, nor an ended workload come back.
		wanted := mayBeStale
		if c.desired.Workload.Job != nil || final != nil {
			wanted = mustBeThere
		}
		if err := replace(c.path(progressFile), text, c.desired.Settings.orLess(wanted)); err != nil {
			return fmt.Errorf("store the workload's progress: %w", err)
		}
		c.stored = text
	}
	for _, work := range c.pending {
		work()
	}
	c.pending = nil
	return nil
}

func (c *controller) describe(now time.Time) *Report {
	r := c.desired.without(c.closed.addresses).report()
	for _, p := range c.live {
		r.Pods = append(r.Pods, PodReport{p.Name, c.revision(p.Revision).Number, p.Ready, p.Stopping})
	}
	c.kind.describe(r, now)
	r.describePorts()
	c.describeClosedPorts(r)
	if !c.stopping() || r.ExitCode != nil {
		return r
	}
	r.Phase, r.Stopped, r.Settled, r.Stalled = "Stopping", true, false, ""
	if c.desired.Workload.Job == nil {
		r.Summary = c.cause.Text
	} else {
		r.Summary = c.cause.Text + "; " + r.Summary
	}
	if len(c.live) > 0 {
		return r
	}
	// To be stopped is how a service ends, but leaves a Job unfinished.
	r.Phase, r.ExitCode = "Stopped", new(0)
	if c.desired.Workload.Job != nil {
		*r.ExitCode = 128 + c.cause.Signal
	}
	if len(c.unkillable) > 0 {
		r.Unkillable, r.ExitCode = c.unkillable, new(codeInternal)
		r.Details = append(r.Details, "SIGKILL did not end "+strings.Join(c.unkillable, ", "))
	}
	return r
}

func (c *controller) publish(r *Report) {
	before, old := c.latest.Load(), &Report{}
	if before != nil && reflect.DeepEqual(before.report, r) {
		return
	}
	c.latest.Store(&snapshot{r, make(chan struct{})})
	if before != nil {
		old = before.report
		close(before.outdated)
	}
	switch {
	case c.desired.Workload.Job != nil:
	case r.Settled && !old.Settled:
		c.announce("available", "is available: "+r.Summary)
	case r.Stalled != "" && r.Stalled != old.Stalled:
		c.announce("stalled", r.Stalled)
	}
	if c.host.Changed != nil {
		c.host.Changed(r)
	}
}

func (c *controller) stopping() bool { return c.cause != nil }

func (c *controller) stopAll(cause stopCause) {
	if c.stopping() {
		return
	}
	c.cause = &cause
	c.voice.hurry()
	c.announce("stopping", "is stopping: "+cause.Text)
	for _, p := range slices.Clone(c.live) {
		c.stop(p)
	}
}

// stopOnRequest can shorten a stop that is under way, but not lengthen it.
func (c *controller) stopOnRequest(grace *time.Duration) {
	cause := stopCause{Signal: int(unix.SIGTERM), Text: "asked by `podinit stop`"}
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
}

// killAt is zero unless a stop was given a grace period.
func (c *controller) killAt() time.Time {
	if !c.stopping() {
		return time.Time{}
	}
	return c.cause.KillAt
}

func (c *controller) signalled(received os.Signal) {
	number, _ := received.(unix.Signal)
	if number != unix.SIGTERM && number != unix.SIGINT {
		for _, p := range c.live {
			p.signal(number)
		}
		return
	}
	c.stopAll(stopCause{Signal: int(number), Text: "asked by " + string(manifest.SignalOf(int(number)))})
	if number != unix.SIGINT {
		return
	}
	c.interrupts++
	if c.interrupts > 1 {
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

func (c *controller) finish(listener net.Listener) *Report {
	final, settings := c.latest.Load().report, c.desired.Settings
	c.kind.close()
	// Before the end is stored, so that a successor would write them again.
	err := c.writeResults(final)
	if fault := c.commit(final); fault != nil {
		err = errors.Join(err, fault)
	} else {
		err = errors.Join(err, remove.Tree(c.path(templatesDir)))
	}
	for _, t := range c.templates {
		t.release()
	}
	c.voice.event(event{Type: "finished", ExitCode: final.ExitCode, Reason: final.Phase, Message: final.Summary})
	close(c.done)
	_ = listener.Close()
	c.chores.Wait()
	if settings.Remove {
		err = errors.Join(err, c.remove())
	}
	pods.Prune(c.root, c.limits)
	c.pruneEnded()
	if err != nil {
		c.voice.warn(err)
		final.ExitCode = new(cmp.Or(*final.ExitCode, codeInternal))
	}
	c.voice.close(final)
	return final
}

// pruneEnded holds the workloads that have ended to the limit on pods that have.
func (c *controller) pruneEnded() {
	all, _ := List(c.root)
	all = slices.DeleteFunc(all, func(w *Workload) bool { return w.Live || w.fault != nil || !w.isOver() })
	slices.SortFunc(all, func(a, b *Workload) int { return b.desired.Created.Compare(a.desired.Created) })
	most, _ := pods.MostEnded(c.limits)
	for _, w := range all[min(len(all), max(most-1, 0)):] {
		_ = w.Remove()
	}
}

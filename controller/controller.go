package controller

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"podinit/image"
	"podinit/internal/atomicfile"
	"podinit/manifest"
	"podinit/stage0"
	"podinit/stage0/pods"
)

// runOptions tie a workload to the process that it runs in.
type runOptions struct {
	// UID, if set, is that of a new workload.
	UID string
	// Changed, if set, is called with each new state.
	Changed func(*Report)

	// These are for an attached workload.
	Stdout, Stderr io.Writer
	LogFormat      string
	Quiet          bool
}

// controller is the state of one workload's event loop. Its fields belong to the loop's goroutine, but for the
// group, the channels, latest and tasks.
type controller struct {
	store
	group   *group
	options runOptions
	machine manifest.Machine
	// claimed is the workload's lock.
	claimed  *os.File
	listener *net.UnixListener
	// images opens the store when a revision first needs it.
	images    func() (*image.Store, error)
	desired   *desired
	templates map[string]*template
	kind      kind
	limits    pods.Limits
	reporter  *reporter
	// outputs are the report files, held open to mark them as a live workload's.
	outputs []*os.File

	live         []*pod
	records      []record
	cause        *stopCause
	closed       closedPorts
	dependencies dependencies
	// lent, unless nil, is closed once no earlier controller has a request with the pods.
	lent <-chan struct{}
	// unkillable names the pods that the workload's stop has given up on.
	unkillable []string
	// stored is the progress as it was last written, and pending what must wait for the next write.
	stored  []byte
	pending []func()
	timer   *time.Timer

	calls   chan func()
	poked   chan struct{}
	signals chan os.Signal
	// podsEnded is closed, by endOnce, when the last pod has ended. retired is closed if a successor takes over
	// instead, and done when the loop takes no more calls.
	podsEnded, retired, done chan struct{}
	endOnce                  func()
	latest                   atomic.Pointer[snapshot]
	// launching bounds the pods that are being set up at once.
	launching chan struct{}
	// lineage is held while a launch reads or makes a Compose service's lineageFile.
	lineage sync.Mutex
	// tasks must finish before the workload's lock is released.
	tasks sync.WaitGroup
}

func newController(g *group, dir store, claimed *os.File, options runOptions) *controller {
	c := &controller{
		store:     dir,
		group:     g,
		claimed:   claimed,
		options:   options,
		machine:   stage0.ThisMachine(),
		images:    sync.OnceValues(func() (*image.Store, error) { return image.Open(dir.root, image.Options{}) }),
		templates: map[string]*template{},
		timer:     time.NewTimer(0),
		calls:     make(chan func()),
		poked:     make(chan struct{}, 1),
		signals:   make(chan os.Signal, 8),
		podsEnded: make(chan struct{}),
		retired:   make(chan struct{}),
		done:      make(chan struct{}),
		launching: make(chan struct{}, 2*runtime.NumCPU()),
	}
	c.endOnce = sync.OnceFunc(func() { close(c.podsEnded) })
	return c
}

// open makes the workload from a change, in place of one that has ended, or without a change adopts it. It
// reports whether there is then a workload to run, which answers on its socket.
func (c *controller) open(change *Change) (isOpen bool, err error) {
	c.listener, err = c.createOrAdopt(change)
	if err != nil || c.listener == nil {
		close(c.done)
		return false, err
	}
	c.step()
	c.tasks.Go(c.serve)
	return true, nil
}

// createOrAdopt returns the workload's socket. It returns none if there is nothing to adopt.
func (c *controller) createOrAdopt(change *Change) (listener *net.UnixListener, err error) {
	existing := c.find()
	switch {
	case change == nil && existing == nil:
		return nil, c.remove()
	case existing != nil && existing.err != nil:
		return nil, existing.err
	case change == nil && existing.Ended() && existing.desired.Settings.Remove:
		return nil, c.remove()
	case change == nil && existing.Ended():
		return nil, nil
	case change == nil:
		return c.adopt(existing)
	case existing != nil && !existing.Ended():
		return nil, errNameInUse(c.name)
	}
	listener, err = c.create(change, existing)
	if err != nil && c.find() == nil {
		_ = c.remove()
	}
	return listener, err
}

// run runs an open workload to its end, and returns its last report. It returns nil if a successor has taken over.
func (c *controller) run() *Report {
	defer c.setAsideIfCrashing()
	c.loop()
	if c.isRetired() {
		close(c.done)
		return nil
	}
	c.endOnce()
	// All that is left may be to wait for a reader.
	finished := make(chan struct{})
	defer close(finished)
	go func() {
		for {
			select {
			case received := <-c.signals:
				if isStopSignal(received) {
					c.reporter.hurry()
				}
			case <-finished:
				return
			}
		}
	}()
	return c.finish()
}

// crashesToSetAside is how many controllers in a row one workload may crash.
const crashesToSetAside = 3

// setAsideIfCrashing is deferred around a workload's work. If that panics in one controller after another, the next
// is not given the workload, and so can run the others. Its pods go on until a command has it adopted again.
func (c *controller) setAsideIfCrashing() {
	if c.group.parent == nil || c.group.parent.Crashes+1 < crashesToSetAside {
		return
	}
	if cause := recover(); cause != nil {
		c.group.parent.DropAll(c.keptName(""))
		panic(cause)
	}
}

// release gives up all that the process has of a workload that has ended, or could not be opened.
func (c *controller) release() {
	if c.listener != nil {
		_ = c.listener.Close()
	}
	c.group.parent.DropAll(c.keptName(""))
	c.closeFiles()
}

// closeFiles closes the lock last, since a command may be waiting for the rest.
func (c *controller) closeFiles() {
	c.timer.Stop()
	for _, t := range c.templates {
		t.release()
	}
	if c.reporter != nil {
		c.reporter.closeFiles()
	}
	closeAll(c.outputs)
	_ = c.claimed.Close()
}

func (c *controller) hasEnded() bool {
	last := c.latest.Load()
	return last != nil && last.report.ExitCode != nil
}

// loop handles events until the workload has ended or is retired. Each batch of them is followed by one step.
func (c *controller) loop() {
	for !c.hasEnded() && !c.isRetired() {
		select {
		case call := <-c.calls:
			call()
		case received := <-c.signals:
			c.signalled(received)
		case <-c.poked:
		case <-c.timer.C:
		}
		// What has happened meanwhile shares the step, and its write.
		const batch = 64
		for i, more := 0, true; more && i < batch && !c.isRetired(); i++ {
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

// signal passes a signal to the loop, from any goroutine.
func (c *controller) signal(received os.Signal) {
	select {
	case c.signals <- received:
	default:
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

// step has the kind start and stop pods, stores the progress, and publishes the new report.
func (c *controller) step() {
	if c.hasEnded() || c.isRetired() {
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
		c.passGate(now)
		wakeAt = c.kind.reconcile(now)
		if c.closed.err != nil && (wakeAt.IsZero() || c.closed.retryAt.Before(wakeAt)) {
			wakeAt = c.closed.retryAt
		}
	}
	if err := c.commit(nil); err != nil {
		c.reporter.warn(fmt.Errorf("%w; no pod starts until that works", err))
		wakeAt = now.Add(storeRetry)
	}
	c.timer.Stop()
	if !wakeAt.IsZero() {
		c.timer.Reset(wakeAt.Sub(now))
	}
	c.trimRevisions()
	c.tellNetwork()
	c.publish(c.describe(now))
}

// commit stores the progress, and then does the work that waited for that.
func (c *controller) commit(final *Report) error {
	now := progress{
		Version:     formatVersion,
		Records:     c.records,
		Kind:        c.kind.save(),
		Stop:        c.cause,
		Final:       final,
		ClosedPorts: c.closed.addresses,
		Gate:        c.dependencies.gate,
		Boot:        c.group.boot,
	}
	if final != nil {
		now.FinalHash = hashOf(c.templates[c.current().Hash].Revision)
	}
	countsPods := c.traits().countsPods()
	for _, p := range c.live {
		stored := p.storedPod
		// What a successor could not use is not worth a write.
		stored.Ready, stored.Restarts = false, 0
		if countsPods {
			stored.ReadySince = time.Time{}
			stored.Begun = stored.Begun && !c.desired.Settings.Attached
		}
		now.Pods = append(now.Pods, stored)
	}
	if text := asJSON(now); !bytes.Equal(text, c.stored) {
		// After a power cut, work that was counted must not be repeated, and an ended workload must not come back.
		// Nor may a pod below a partition come back at a revision older than its data.
		wanted := atomicfile.Unsynced
		if countsPods || final != nil || c.traits().hasOrdinals {
			wanted = atomicfile.Synced
		}
		durability := c.desired.Settings.durability(wanted)
		if err := atomicfile.Write(c.path(progressFile), text, 0o600, durability); err != nil {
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

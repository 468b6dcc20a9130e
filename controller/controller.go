package controller

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"podinit/image"
	"podinit/internal/atomicfile"
	"podinit/internal/link"
	"podinit/manifest"
	"podinit/oci"
	"podinit/stage0"
	"podinit/stage0/pods"
)

// runOptions tie a controller to the process that it runs in.
type runOptions struct {
	// Begun is called once the controller answers, and Changed, if set, with each new state.
	Begun   func()
	Changed func(*Report)

	// These are for an attached workload.
	Stdout, Stderr io.Writer
	LogFormat      string
	Quiet          bool
}

// controller is the state of the event loop. Its fields belong to the loop's goroutine, but for the
// channels, latest and tasks.
type controller struct {
	store
	options runOptions
	machine manifest.Machine
	// images opens the store when a revision first needs it.
	images    func() (*image.Store, error)
	desired   *desired
	templates map[string]*template
	kind      kind
	limits    pods.Limits
	reporter  *reporter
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
	// launching bounds the pods that are being set up at once.
	launching chan struct{}
	// tasks must finish before the process ends.
	tasks sync.WaitGroup
}

// runController runs the workload in dir to its end, and returns its last report. With a
// change it makes the workload, in place of one that has ended. Without, it adopts one.
func runController(dir store, change *Change, options runOptions) (*Report, error) {
	signals := make(chan os.Signal, 8)
	forwarded := slices.DeleteFunc(link.ForwardedSignals(), signal.Ignored)
	signal.Notify(signals, append(forwarded, unix.SIGTERM, unix.SIGINT)...)
	defer signal.Stop(signals)
	c := &controller{
		store:     dir,
		options:   options,
		machine:   stage0.ThisMachine(),
		images:    sync.OnceValues(func() (*image.Store, error) { return image.Open(dir.root, image.Options{}) }),
		templates: map[string]*template{},
		timer:     time.NewTimer(0),
		calls:     make(chan func()),
		poked:     make(chan struct{}, 1),
		done:      make(chan struct{}),
		launching: make(chan struct{}, 2*runtime.NumCPU()),
	}
	claimed, err := c.claimAsController()
	if err != nil {
		return nil, err
	}
	defer func() { _ = claimed.Close() }()
	defer func() { closeAll(c.outputs) }()
	listener, err := c.open(change)
	if err != nil || listener == nil {
		return nil, err
	}
	c.step()
	c.tasks.Go(func() { c.serve(listener) })
	c.options.Begun()
	c.loop(signals)
	// All that is left may be to wait for a reader.
	go func() {
		for received := range signals {
			if received == unix.SIGTERM || received == unix.SIGINT {
				c.reporter.hurry()
			}
		}
	}()
	return c.finish(listener), nil
}

// open creates or adopts the workload, and returns its socket. It returns none if there is nothing to
// adopt.
func (c *controller) open(change *Change) (listener *net.UnixListener, err error) {
	existing := c.find()
	switch {
	case change == nil && existing == nil:
		return nil, c.remove()
	case existing != nil && existing.err != nil:
		return nil, existing.err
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

// loop handles events until the workload has ended. Each batch of them is followed by one step.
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

// step has the kind start and stop pods, stores the progress, and publishes the new report.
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
		c.reporter.warn(fmt.Errorf("%w; no pod starts until that works", err))
		wakeAt = now.Add(storeRetry)
	}
	c.timer.Stop()
	if !wakeAt.IsZero() {
		c.timer.Reset(wakeAt.Sub(now))
	}
	c.trimRevisions()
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

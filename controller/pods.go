package controller

import (
	"cmp"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/manifest"
	"podinit/policy"
	"podinit/policy/workload"
	"podinit/stage0"
	"podinit/stage0/pods"
	"podinit/stage1"
)

const (
	noIndex      = workload.NoIndex
	codeInternal = policy.CodeInternal
)

// The reasons of a pod that gave no result of its own.
const (
	reasonSetup = "SetupFailed"
	reasonLost  = pods.ReasonLost
)

// A pod is one that has not ended. Its fields belong to the loop.
type pod struct {
	storedPod
	// failures are those that its index has had.
	failures int
	// unheard: it was adopted, and has not yet said how it is.
	launched, unheard, over bool
	way                     *pods.Dialer
	// told is closed once it may be told to stop.
	told <-chan struct{}
	// isSilent is set while its PID 1 does not answer, and killedAt once it has been killed for that.
	isSilent bool
	killedAt time.Time
	// wasUnready is set if it was not ready when it was dismissed.
	wasUnready bool
	// allowance is the last that a Job has given it.
	allowance *workload.Allowance

	// Any goroutine may use these.
	root       string
	dismissed  atomic.Bool
	signals    chan os.Signal
	allowances chan allowanceFunc
}

func (p *pod) handle() *pods.Pod { return pods.Find(p.root, p.Name) }

// dialer is for a pod that has begun.
func (p *pod) dialer() *pods.Dialer {
	if p.way == nil {
		p.way = pods.NewDialer(p.handle())
	}
	return p.way
}

// signal reaches only the pods of an attached workload.
func (p *pod) signal(number os.Signal) {
	select {
	case p.signals <- number:
	default:
	}
}

// pods may be ranged over while pods are started and stopped.
func (c *controller) pods() []*pod { return slices.Clone(c.live) }

func (c *controller) observed() []workload.Pod {
	all := make([]workload.Pod, len(c.live))
	for i, p := range c.live {
		all[i] = p.Pod
		all[i].Exclusive = c.isExclusive(p.Revision)
	}
	return all
}

func (c *controller) grace(p *pod) time.Duration {
	if at := c.killAt(); !at.IsZero() {
		return max(time.Until(at), 0)
	}
	return c.sample(p.Revision).TerminationGracePeriodSeconds.Duration()
}

func (c *controller) newPod(stored storedPod) *pod {
	p := &pod{
		storedPod:  stored,
		root:       c.root,
		signals:    make(chan os.Signal, 4),
		allowances: make(chan allowanceFunc, 1),
	}
	p.Unprobed = slices.ContainsFunc(c.sample(p.Revision).Apps, func(app *manifest.App) bool {
		return app.Role != manifest.Init && app.ReadinessProbe == nil && app.StartupProbe == nil
	})
	c.live = append(c.live, p)
	return p
}

// podName is as in Kubernetes, and is not that of any other pod or workload.
func (c *controller) podName(rev *Revision, index int) string {
	suffix := "-"
	if index != noIndex {
		suffix += strconv.Itoa(index) + "-"
	} else if w := c.desired.Workload; w.Job == nil && w.Kind != "ReplicaSet" {
		suffix += rev.Hash + "-"
	}
	for {
		const letters = "bcdfghjklmnpqrstvwxz2456789"
		random := make([]byte, 5)
		for i := range random {
			random[i] = letters[rand.IntN(len(letters))]
		}
		name := manifest.WithSuffix(c.name, suffix+string(random))
		if !pods.Find(c.root, name).Exists() && Find(c.root, name) == nil &&
			!slices.ContainsFunc(c.live, func(p *pod) bool { return p.Name == name }) {
			return name
		}
	}
}

// start launches a pod once it is on record.
func (c *controller) start(rev *Revision, index int) *pod {
	p := c.newPod(
		storedPod{
			Pod: workload.Pod{Name: c.podName(rev, index), Revision: rev.Hash, Index: index, Created: time.Now()},
		},
	)
	c.pending = append(c.pending, func() {
		if p.over {
			return
		}
		p.launched = true
		order := launchOrder{
			template: *c.templates[rev.Hash],
			instance: manifest.Instance{
				Name:     p.Name,
				Revision: rev.Number,
				Hash:     rev.Hash,
				Index:    index,
				Failures: p.failures,
			},
			settings:  c.desired.Settings,
			allowance: p.allowance,
			servesDNS: c.desired.servesDNS(),
		}
		go func() {
			result, discard := c.resultFile(p, order.settings)
			defer discard()
			c.conclude(p, result, c.launch(p, &order, result))
		}()
	})
	return p
}

// resultFile is in memory for an attached workload, whose pods do not outlive the controller.
func (c *controller) resultFile(p *pod, settings Settings) (name string, discard func()) {
	if settings.Attached {
		if fd, err := unix.MemfdCreate("result", unix.MFD_CLOEXEC); err == nil {
			return "/proc/self/fd/" + strconv.Itoa(fd), func() { _ = unix.Close(fd) }
		}
	}
	return c.path(resultsDir, p.Name), func() {}
}

// A Job's pod that ends within briefPod is never watched, as its result says all,
// unless each restart counts.
const briefPod = 100 * time.Millisecond

// A launchOrder is what a launch needs of the loop's state, as it was when the pod was put on record.
type launchOrder struct {
	template  template
	instance  manifest.Instance
	settings  Settings
	allowance *workload.Allowance
	servesDNS bool
}

// launch returns when the pod has ended.
func (c *controller) launch(p *pod, order *launchOrder, result string) error {
	t, settings := &order.template, order.settings
	c.launching <- struct{}{}
	setUp := sync.OnceFunc(func() { <-c.launching })
	defer setUp()
	if p.dismissed.Load() {
		return nil
	}
	spec, err := t.Pod(order.instance, c.host.Machine)
	if err = errors.Join(err, t.fault); err != nil {
		return err
	}
	if order.allowance != nil {
		spec.Allowance = new(order.allowance.At(time.Now()))
	}
	opts, err := c.host.Prepare(spec, settings)
	if err != nil {
		return err
	}
	opts.Root, opts.Detach, opts.Leases = c.root, !settings.Attached, t.leases
	opts.Result, opts.Warn = result, c.voice.warnOfPod
	opts.ClaimHolder = spec.Workload().String()
	opts.Network.ServesDNS = order.servesDNS
	opts.Remove = settings.Attached && settings.Remove
	opts.LogFormat, opts.Quiet = cmp.Or(c.host.LogFormat, "prefix"), c.host.Quiet
	var delay time.Duration
	if job := spec.Workload().Job; job != nil && !job.CountsRestarts {
		delay = briefPod
	}
	var watch *time.Timer
	opts.Begun = func() {
		setUp()
		c.post(func() { c.begun(p) })
		watch = time.AfterFunc(delay, func() { c.watch(p) })
	}
	defer func() {
		if watch != nil {
			watch.Stop()
		}
	}()
	ties := pods.Ownership{PreallocCache: &c.preallocs, Dismissed: p.dismissed.Load}
	if settings.Attached {
		relayed, err := c.voice.relay(p, len(spec.Apps), &ties)
		if err != nil {
			return err
		}
		defer relayed()
		ties.Signals = p.signals
	}
	return stage0.RunOwned(spec, opts, ties)
}

func (c *controller) begun(p *pod) {
	if p.Begun {
		return
	}
	p.Begun = true
	c.note("started", p.Name, "revision "+strconv.Itoa(c.revision(p.Revision).Number))
	if p.told != nil {
		c.tell(p)
	}
}

func (c *controller) glanced(p *pod, now api.Glance) {
	if p.over {
		return
	}
	c.begun(p)
	if now.Ready && !p.Ready && (!p.unheard || p.ReadySince.IsZero()) {
		p.ReadySince = time.Now()
		c.note("ready", p.Name, "")
	} else if !now.Ready {
		p.ReadySince = time.Time{}
	} else if now.Restarts != p.Restarts && !p.unheard {
		// PID 1 need not tell of a restart until it is over.
		p.ReadySince = time.Now()
	}
	if p.Ready && !now.Ready && !now.Stopping && c.desired.Workload.Job == nil {
		c.note("unready", p.Name, "")
	}
	if now.Stopping && !p.Stopping {
		c.note("stopping", p.Name, "on request")
	}
	p.unheard, p.isSilent = false, false
	p.Ready, p.Stopping, p.Restarts = now.Ready, p.Stopping || now.Stopping, now.Restarts
}

// stop takes the pod out of the rotation, and then tells it to stop.
func (c *controller) stop(p *pod) {
	if p.Dismissed || p.over {
		return
	}
	p.Stopping, p.Dismissed, p.wasUnready = true, true, !p.Ready
	p.dismissed.Store(true)
	if !p.launched {
		// It is not on record, so it cannot be launched.
		p.over = true
		go c.post(func() { c.ended(p, nil, 0) })
		return
	}
	c.note("stopping", p.Name, "")
	p.told = c.kind.drain(p)
	if p.told == nil {
		now := make(chan struct{})
		close(now)
		p.told = now
	}
	if p.Begun {
		c.tell(p)
	} else {
		c.killUnlessBegun(p)
	}
}

// tell first stores that the stop is the controller's own, lest its successor count it as a failure.
func (c *controller) tell(p *pod) {
	drained, grace, killAt := p.told, c.grace(p), c.killAt()
	stored := make(chan struct{})
	c.pending = append(c.pending, func() { close(stored) })
	go func() {
		select {
		case <-stored:
		case <-time.After(storeRetry):
		}
		select {
		case <-drained:
		case <-time.After(grace):
		}
		if killAt.IsZero() {
			c.dismiss(p, time.Now().Add(grace), false)
		} else {
			c.dismiss(p, killAt, true)
		}
	}()
}

// conclude reads how a pod ended, and tells the loop.
func (c *controller) conclude(p *pod, result string, fault error) {
	var end *api.Pod
	handle := p.handle()
	text, err := os.ReadFile(result)
	if err != nil {
		text, _ = os.ReadFile(handle.File(api.StatusFile))
	}
	if json.Unmarshal(text, &end) != nil || end == nil || end.Status.ExitCode == nil {
		end = nil
	} else if *end.Status.ExitCode != 0 {
		addLastWords(end, handle)
	}
	bytes, _ := pods.RecordSize(handle)
	c.post(func() {
		switch {
		case p.over:
			return
		case end != nil:
		case p.Begun:
			end, _ = pods.Lost(p.Name, p.Created)
		case fault != nil:
			end, _ = stage1.Failure(p.Name, reasonSetup, fault, p.Created)
			c.voice.say("warning", "pod "+p.Name+" could not be set up: "+oneLine(fault.Error()))
		}
		c.ended(p, end, bytes)
	})
}

// addLastWords gives each exit that has no message the last line of its run's output.
func addLastWords(end *api.Pod, handle *pods.Pod) {
	for _, app := range end.Status.Apps("") {
		silent := func(exit *api.Terminated) bool { return exit != nil && exit.ExitCode != 0 && exit.Message == "" }
		runs := map[int]*api.Terminated{}
		if previous := app.LastState.Terminated; silent(previous) && app.State.Waiting != nil {
			runs[app.Run] = previous
		} else if silent(previous) {
			runs[app.Run-1] = previous
		}
		if silent(app.State.Terminated) {
			runs[app.Run] = app.State.Terminated
		}
		if len(runs) == 0 {
			continue
		}
		var lines api.LastLogLines
		_ = handle.Read([]string{api.LogFile(app.Name)}, false, func(_ int, text []byte) { lines.Add(text) },
			func() error { return nil })
		for run, exit := range runs {
			exit.Message = lines.OfRun(run)
		}
	}
}

func (c *controller) ended(p *pod, end *api.Pod, bytes int64) {
	p.over, c.live = true, slices.DeleteFunc(c.live, func(other *pod) bool { return other == p })
	c.kind.ended(p, end, time.Now())
	if p.way != nil {
		p.way.Close()
	}
	c.pending = append(c.pending, func() { _ = os.Remove(c.path(resultsDir, p.Name)) })
	if end == nil || end.Status.Reason == reasonSetup {
		c.discard(p.Name)
	} else {
		c.keepRecord(p, *end.Status.ExitCode != 0, bytes)
	}
	if end != nil {
		e := event{Type: "exited", Pod: p.Name, ExitCode: end.Status.ExitCode, Reason: end.Status.Reason}
		if *e.ExitCode != 0 && !p.Dismissed {
			e.Message = failureText(end)
		}
		c.voice.event(e)
	}
}

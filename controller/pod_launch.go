package controller

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/manifest/workloads"
	"podinit/policy/workload"
	"podinit/stage0"
	"podinit/stage0/pods"
)

// podName returns the key for a name of the form that Kubernetes uses, which no other pod or workload has.
func (c *controller) podName(owner string, rev *Revision, index int) string {
	if c.traits().hasOrdinals {
		return c.podKey(workloads.OrdinalName(c.bareName(), index))
	}
	if c.traits().isCompose {
		return c.composePodName(rev, index)
	}
	suffix := "-"
	if index != noIndex {
		suffix += strconv.Itoa(index) + "-"
	} else if c.traits().hasRollouts {
		suffix += rev.Hash + "-"
	}
	for {
		const letters = "bcdfghjklmnpqrstvwxz2456789"
		random := make([]byte, 5)
		for i := range random {
			random[i] = letters[rand.IntN(len(letters))]
		}
		name := c.podKey(manifest.WithSuffix(owner, suffix+string(random)))
		if !pods.Find(c.root, name).Exists() && Find(c.root, name) == nil &&
			!slices.ContainsFunc(c.live, func(p *pod) bool { return p.Name == name }) {
			return name
		}
	}
}

// start adds a pod of the revision. It is launched only after the next commit, so that a successor knows
// of it.
func (c *controller) start(rev *Revision, index int) *pod { return c.startFor("", rev, index) }

// startFor is start for a pod of one of a CronJob's Jobs, or with "" of the workload itself.
func (c *controller) startFor(job string, rev *Revision, index int) *pod {
	name := c.podName(cmp.Or(job, c.bareName()), rev, index)
	observed := workload.Pod{Name: name, Revision: rev.Hash, Index: index, Created: time.Now()}
	p := c.newPod(storedPod{Pod: observed, Job: job})
	c.whenCleared(func() {
		if p.hasEnded {
			return
		}
		p.launched = true
		order := launchOrder{
			template: *c.templates[rev.Hash],
			instance: workloads.Instance{
				Name:     manifest.ParseKey(p.Name).Name,
				Revision: rev.Number,
				Hash:     rev.Hash,
				Index:    index,
				Failures: p.failures,
				Job:      job,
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

// resultFile returns where the pod's PID 1 writes its result. That is in memory for an attached workload,
// whose pods do not outlive the controller.
func (c *controller) resultFile(p *pod, settings Settings) (name string, discard func()) {
	if settings.Attached {
		if fd, err := unix.MemfdCreate("result", unix.MFD_CLOEXEC); err == nil {
			return "/proc/self/fd/" + strconv.Itoa(fd), func() { _ = unix.Close(fd) }
		}
	}
	return c.path(resultsDir, p.Name), func() {}
}

// A launchOrder is what a launch needs of the loop's state, as it was when the pod was put on record.
type launchOrder struct {
	template  template
	instance  workloads.Instance
	settings  Settings
	allowance *workload.Allowance
	servesDNS bool
}

// launch makes the pod from its template and runs it as `podinit run` would. It returns when the pod has
// ended, and so runs on a goroutine of its own.
func (c *controller) launch(p *pod, order *launchOrder, result string) error {
	t, settings := &order.template, order.settings
	c.launching <- struct{}{}
	c.group.work.begin()
	setUp := sync.OnceFunc(func() {
		c.group.work.end()
		<-c.launching
	})
	defer setUp()
	if p.dismissed.Load() {
		return nil
	}
	if err := c.prepareContainer(t, &order.instance); err != nil {
		return err
	}
	spec, err := t.Pod(order.instance, c.machine)
	if err = errors.Join(err, t.err); err != nil {
		return err
	}
	if order.allowance != nil {
		spec.Allowance = new(order.allowance.At(time.Now()))
	}
	opts, err := settings.admit(spec)
	if err != nil {
		return err
	}
	opts.Root, opts.Detach, opts.Leases = c.root, !settings.Attached, t.leases
	opts.Key = p.Name
	opts.Result, opts.Warn = result, c.reporter.warnOfPod
	opts.ClaimHolder = spec.Workload().String()
	opts.Network.ServesDNS = order.servesDNS
	opts.Remove = settings.Attached && settings.Remove
	opts.LogFormat, opts.Quiet = cmp.Or(c.options.LogFormat, "prefix"), c.options.Quiet
	// The pod sheds its workload before it has begun.
	delay := traitsOf(spec.Workload()).watchDelay
	var watch *time.Timer
	opts.Begun = func() {
		c.post(func() { c.begun(p) })
		setUp()
		watch = time.AfterFunc(delay, func() { c.watch(p) })
	}
	defer func() {
		if watch != nil {
			watch.Stop()
		}
	}()
	borrowed, err := c.applyNetworkMode(spec, &opts)
	if err != nil {
		return err
	}
	if borrowed != nil {
		defer func() { _ = borrowed.Close() }()
	}
	if err := c.joinNetwork(p, spec, &opts); err != nil {
		return err
	}
	owner := stage0.Owner{PreallocCache: &c.group.preallocs, Dismissed: p.dismissed.Load, Network: borrowed}
	if settings.Attached {
		relayed, err := c.reporter.relay(&owner)
		if err != nil {
			return err
		}
		defer relayed()
		owner.Signals = p.signals
	}
	return owner.Run(spec, opts)
}

// begun notes that the pod's PID 1 is set up, and sends any stop that was waiting for that.
func (c *controller) begun(p *pod) {
	if p.Begun {
		return
	}
	p.Begun = true
	c.note("started", p.Name, "revision "+strconv.Itoa(c.revision(p.Revision).Number))
	if p.drained != nil {
		c.sendStop(p)
	}
}

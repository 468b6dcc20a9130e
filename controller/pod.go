package controller

import (
	"os"
	"slices"
	"sync/atomic"
	"time"

	"podinit/manifest"
	"podinit/policy"
	"podinit/policy/workload"
	"podinit/stage0/pods"
)

const (
	noIndex      = workload.NoIndex
	codeInternal = policy.CodeInternal
)

// A pod is one that has not ended. Its fields belong to the loop.
type pod struct {
	storedPod
	// failures are those that its index has had.
	failures int
	// launched is set once the pod is stored, and its launch is under way.
	launched bool
	// awaitingStatus is set for an adopted pod until its PID 1 has said how it is.
	awaitingStatus bool
	hasEnded       bool
	cachedDialer   *pods.Dialer
	// drained is closed once the pod may be told to stop. It is nil until the pod is dismissed.
	drained <-chan struct{}
	// isSilent is set while its PID 1 does not answer, and killedAt once it has been killed for that.
	isSilent bool
	killedAt time.Time
	// hasRun is set once one of its apps has.
	hasRun bool
	// wasUnready is set if it was not ready when it was dismissed.
	wasUnready bool
	// unhealthy is that of its last summary, and unreadySince is when it last ceased to be ready.
	unhealthy    string
	unreadySince time.Time
	// allowance is the last that a Job has given it.
	allowance *workload.Allowance

	// Any goroutine may use these.
	root       string
	reusesName bool
	dismissed  atomic.Bool
	concluded  atomic.Bool
	signals    chan os.Signal
	allowances chan allowanceFunc
}

// handle returns the pod as any command would find it.
func (p *pod) handle() *pods.Pod { return pods.Find(p.root, p.Name) }

// ownHandle is handle for a goroutine that may outlast the pod. It gives nil once the name may be a successor's.
func (p *pod) ownHandle() *pods.Pod {
	handle := p.handle()
	if p.concluded.Load() {
		return nil
	}
	return handle
}

// dialer is for a pod that has begun.
func (p *pod) dialer() *pods.Dialer {
	if p.cachedDialer == nil {
		p.cachedDialer = pods.NewDialer(p.handle())
	}
	return p.cachedDialer
}

// signal passes a signal on to the pod. It reaches only the pods of an attached workload.
func (p *pod) signal(number os.Signal) {
	select {
	case p.signals <- number:
	default:
	}
}

// pods returns a copy of the live pods, which may be ranged over while pods are started and stopped.
func (c *controller) pods() []*pod { return slices.Clone(c.live) }

// observed returns the live pods as the policy sees them.
func (c *controller) observed() []workload.Pod {
	all := make([]workload.Pod, len(c.live))
	for i, p := range c.live {
		all[i] = p.Pod
		all[i].Exclusive = c.isExclusive(p.Revision)
	}
	return all
}

// newPod adds a pod to the live ones.
func (c *controller) newPod(stored storedPod) *pod {
	p := &pod{
		storedPod:  stored,
		root:       c.root,
		reusesName: c.traits().hasOrdinals || c.traits().isCompose,
		signals:    make(chan os.Signal, 4),
		allowances: make(chan allowanceFunc, 1),
	}
	p.Unprobed = slices.ContainsFunc(c.sample(p.Revision).Apps, func(app *manifest.App) bool {
		return app.Role != manifest.Init && app.ReadinessProbe == nil && app.StartupProbe == nil
	})
	c.live = append(c.live, p)
	return p
}

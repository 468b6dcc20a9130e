package controller

import (
	"encoding/json"
	"fmt"
	"time"

	"podinit/internal/api"
	"podinit/manifest"
)

// A kind decides which pods a workload needs, and serves its ports. Its methods run on the loop,
// and must not block.
type kind interface {
	// configure opens and closes ports to suit a desired state. After an error, nothing has changed.
	configure(d *desired) error
	// accepted is called for each apply that has passed the operator's rules, even one that changes nothing.
	accepted()
	// reconcile starts and stops pods. It follows every batch of events, until the workload is told to stop.
	// It returns when to be called again even with no event, or zero.
	reconcile(now time.Time) (wakeAt time.Time)
	// ended is called once for each pod. end is nil if the pod never began.
	ended(p *pod, end *api.Pod, now time.Time)
	// drain sends a pod no more clients. The pod is told to stop once the channel, if any, is closed.
	drain(p *pod) <-chan struct{}
	// needs reports whether the kind may yet start a pod of an earlier revision.
	needs(hash string) bool
	// describe fills in the kind's part of a report.
	describe(r *Report, now time.Time)
	// describeStop rewrites that part for a workload that was told to stop, and returns its exit code.
	describeStop(r *Report, cause *stopCause) (exitCode int)
	// save returns what the kind must remember. It is stored together with the pods.
	save() json.RawMessage
	// retire accepts no more clients, since a successor takes over. The channel, if any,
	// is closed once the pods have no request of this process that their stop should wait for.
	retire() <-chan struct{}
	// close follows the end of the last pod.
	close()
}

// traits are the facts about a workload that depend on its kind. They come from the manifest alone,
// so a command can use them with no controller.
type traits struct {
	// newKind makes the kind, with the state that its save method returned, if any.
	newKind func(c *controller, saved json.RawMessage) (kind, error)
	// runsToCompletion is set if the workload ends by itself. It then counts its pods' results, and
	// has a fixed template. Otherwise its aim is to be available, and it follows its pods' readiness.
	runsToCompletion bool
	// runsJobs is set if the pods belong to Jobs that the workload makes, one after another, until it is stopped.
	runsJobs bool
	// hasRollouts is set if a new revision replaces the pods. Their names then have the revision's hash.
	hasRollouts bool
	// hasOrdinals is set if a pod is named by its index alone, and so takes over the name of the one before it.
	hasOrdinals bool
	// hasProxy is set if requests go through an HTTP proxy, which takes the KindSettings.
	hasProxy bool
	// isCompose is set for a Compose service. It may end by itself, and can then be started again.
	isCompose bool
	// isPaused is set if the manifest holds rollouts back.
	isPaused bool
	// isIdle is set if the workload starts no pod without a further command.
	isIdle bool
	// replicas is the count that `podinit scale` sets, or nil.
	replicas *int
	// historyLimit is how many revisions are kept besides the current one.
	historyLimit int
	// recordLimit is how many ended pods are kept while the workload runs, if the operator allows as many.
	recordLimit int
	// watchDelay is how long a new pod runs before the controller connects to it.
	watchDelay time.Duration
}

// countsPods reports whether the pods' results matter, and their readiness does not.
func (t traits) countsPods() bool { return t.runsToCompletion || t.runsJobs }

// defaultHistory is the historyLimit of a kind whose spec has none.
const defaultHistory = 10

// traitsOf is the one place that tells the kinds apart.
func traitsOf(w *manifest.Workload) traits {
	switch {
	case w.Deployment != nil:
		return deploymentTraits(w)
	case w.StatefulSet != nil:
		return statefulSetTraits(w.StatefulSet)
	case w.DaemonSet != nil:
		return daemonSetTraits(w.DaemonSet)
	case w.Compose != nil:
		return composeTraits(w.Compose)
	case w.Job != nil:
		return jobTraits(w.Job)
	case w.CronJob != nil:
		return cronJobTraits(w.CronJob)
	case w.Knative != nil:
		return knativeTraits()
	default:
		return traits{newKind: func(*controller, json.RawMessage) (kind, error) {
			return nil, fmt.Errorf("this podinit cannot run a %s", w.Kind)
		}}
	}
}

func (c *controller) traits() traits { return traitsOf(c.desired.Workload) }

// describeServiceStop is describeStop for a kind that runs until it is stopped, which is then a success.
func describeServiceStop(r *Report, cause *stopCause) (exitCode int) {
	r.Summary = cause.Text
	return 0
}

func restore[T any](saved json.RawMessage, into *T) error {
	if saved == nil {
		return nil
	}
	return json.Unmarshal(saved, into)
}

package controller

import (
	"fmt"
	"time"

	"podinit/policy/workload"
)

// knativeStatus has Knative's fields, and then counts of podinit's own.
type knativeStatus struct {
	ObservedGeneration        int                  `json:"observedGeneration"`
	URL                       string               `json:"url,omitempty"`
	LatestCreatedRevisionName string               `json:"latestCreatedRevisionName"`
	LatestReadyRevisionName   string               `json:"latestReadyRevisionName,omitempty"`
	Conditions                []workload.Condition `json:"conditions,omitempty"`

	Instances        int `json:"instances"`
	ReadyInstances   int `json:"readyInstances"`
	FrozenInstances  int `json:"frozenInstances"`
	RequestsInFlight int `json:"requestsInFlight"`
	RequestsQueued   int `json:"requestsQueued"`
}

func (k *knative) revisionName(hash string) string {
	return k.c.spec(hash).Knative.Revision(k.c.bareName(), k.c.revision(hash).Number)
}

func (k *knative) describe(r *Report, _ time.Time) {
	var now workload.ServiceStatus
	if k.dispatcher != nil {
		now = k.dispatcher.Status()
	}
	latest := k.c.current().Hash
	s := knativeStatus{
		ObservedGeneration:        k.generation,
		URL:                       k.url(),
		LatestCreatedRevisionName: k.revisionName(latest),
		Instances:                 now.Instances,
		ReadyInstances:            now.Ready,
		FrozenInstances:           now.Frozen,
		RequestsInFlight:          now.InFlight,
		RequestsQueued:            now.Queued,
	}
	r.Ready, r.Wanted = now.Ready, now.Instances
	r.Settled = k.state.Serving == latest
	r.Summary = "no revision serves " + s.URL
	if k.c.templates[k.state.Serving] != nil {
		s.LatestReadyRevisionName = k.revisionName(k.state.Serving)
		r.Summary = s.LatestReadyRevisionName + " serves " + s.URL
	}
	r.Summary += fmt.Sprintf(", %d of %d instances ready", now.Ready, now.Instances)
	if now.Frozen > 0 {
		r.Summary += fmt.Sprintf(", %d frozen", now.Frozen)
	}
	ready := workload.Condition{
		Type:               "Ready",
		Status:             "False",
		Reason:             k.trial.reason,
		Message:            k.trial.cause,
		LastTransitionTime: k.trial.since.UTC().Truncate(time.Second),
	}
	r.Phase = "Stalled"
	switch {
	case r.Settled:
		r.Phase, ready.Status = "Available", "True"
	case k.trial.reason == reasonDeadline:
		r.Stalled = fmt.Sprintf("gave up on revision %s, which was not ready within %v",
			s.LatestCreatedRevisionName, k.c.spec(latest).Knative.Scaling.ProgressDeadline.Duration())
	case k.trial.reason != "":
		r.Stalled = "has a revision that keeps failing, " + s.LatestCreatedRevisionName
	default:
		r.Phase, ready.Status, ready.Reason = "Progressing", "Unknown", "Deploying"
	}
	if r.Stalled != "" && k.trial.cause != "" {
		r.Details = []string{k.trial.cause}
	}
	if !k.c.stopping() {
		s.Conditions = []workload.Condition{ready}
	}
	if r.Ports == nil && len(k.open) > 0 {
		r.Ports = []string{fmt.Sprintf("%s/tcp -> %d", k.open[0].Address(), k.c.desired.Workload.Knative.Port)}
	}
	r.Status = asJSON(s)
}

func (k *knative) describeStop(r *Report, cause *stopCause) int { return describeServiceStop(r, cause) }

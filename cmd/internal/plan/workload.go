package plan

import (
	"fmt"
	"strconv"

	"podinit/manifest"
	"podinit/policy/workload"
)

func (p page) workloadSettings(w *manifest.Workload) {
	p.section(w.String())
	storage := w.Storage()
	exclusive := workload.IsExclusive(w, storage)
	stopsFirst := false
	if stated := w.Deployment; stated != nil {
		d := new(workload.Deployment).EffectiveSpec(stated, "", nil, func(string) bool { return exclusive })
		stopsFirst = d != stated
		p.row("replicas", strconv.Itoa(d.Replicas), when(d.Paused, "paused"))
		bounds := d.Strategy.RollingUpdate
		p.row(
			"strategy",
			string(d.Strategy.Type),
			when(
				bounds.MaxSurge != "",
				fmt.Sprintf("up to %d extra and %d unavailable", bounds.MaxSurge.Of(d.Replicas, true),
					max(bounds.MaxUnavailable.Of(d.Replicas, false), 1-bounds.MaxSurge.Of(d.Replicas, true))),
			),
		)
		p.row("replacement", string(d.PodReplacementPolicy))
		p.row("available", when(d.MinReadySeconds > 0, "once ready for "+d.MinReadySeconds.Duration().String()))
		p.row("progress deadline", when(d.Strategy.Type != "", d.ProgressDeadlineSeconds.Duration().String()))
	}
	if k := w.Knative; k != nil {
		stopsFirst = exclusive && k.Scaling.Max == 1
		p.row("instances", fmt.Sprintf("from %d to %d", k.Scaling.Min, k.Scaling.Max))
	}
	if j := w.Job; j != nil {
		stopsFirst = exclusive
		completions := "until one succeeds"
		if j.Completions != nil {
			completions = strconv.Itoa(*j.Completions)
		}
		p.row("completions", completions, string(j.CompletionMode))
		p.row("parallelism", strconv.Itoa(j.Parallelism), when(j.Suspend, "suspended"))
		failures := strconv.Itoa(j.BackoffLimit)
		if j.BackoffLimitPerIndex != nil {
			failures = strconv.Itoa(*j.BackoffLimitPerIndex) + " for each index"
		}
		p.row(
			"failed pods allowed",
			failures,
			when(j.CountsRestarts, "restarts count too"),
			when(len(j.PodFailurePolicy.Rules) > 0, "as podFailurePolicy judges them"),
		)
		p.row("replacement", string(j.PodReplacementPolicy))
		if j.ActiveDeadlineSeconds != nil {
			p.row("deadline", j.ActiveDeadlineSeconds.Duration().String())
		}
	}
	if stopsFirst {
		p.row("stop-first", "a pod ends before its replacement starts", "since it writes to "+describeStorage(storage))
	}
	for _, port := range w.Ports {
		p.row("port", printable(port.Address()+" -> "+string(port.Target)))
	}
}

func describeStorage(storage manifest.Storage) string {
	if storage.Claim != "" {
		return "the claim " + printable(storage.Claim)
	}
	return "the hostPath " + printable(storage.HostPath)
}

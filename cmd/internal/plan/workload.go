package plan

import (
	"fmt"
	"strconv"
	"strings"

	"podinit/manifest"
	"podinit/policy/workload"
)

// workloadSettings writes the section of what a workload does with its pods.
func (p page) workloadSettings(w *manifest.Workload) {
	p.section(w.String())
	storage := w.Storage()
	exclusive := workload.IsExclusive(w, storage)
	var stopsFirst bool
	switch {
	case w.Deployment != nil:
		isExclusive := func(string) bool { return exclusive }
		effective := new(workload.Deployment).EffectiveSpec(w.Deployment, "", nil, isExclusive)
		stopsFirst = effective != w.Deployment
		p.deploymentSettings(effective)
	case w.StatefulSet != nil:
		stopsFirst = exclusive && w.StatefulSet.Replicas == 1
		p.statefulSetSettings(w.Name, w.StatefulSet)
	case w.DaemonSet != nil:
		stopsFirst = exclusive
		p.daemonSetSettings(w.DaemonSet, exclusive)
	case w.Compose != nil:
		p.composeSettings(w.Compose)
	case w.Knative != nil:
		stopsFirst = exclusive && w.Knative.Scaling.Max == 1
		p.row("instances", fmt.Sprintf("from %d to %d", w.Knative.Scaling.Min, w.Knative.Scaling.Max))
	case w.Job != nil:
		stopsFirst = exclusive
		p.jobSettings(w.Job)
	case w.CronJob != nil:
		stopsFirst = exclusive
		p.cronJobSettings(w.CronJob)
	}
	if stopsFirst {
		p.row("stop-first", "a pod ends before its replacement starts", "since it writes to "+describeStorage(storage))
	}
	for _, port := range w.Ports {
		address := port.Address()
		if port.HostPort == 0 {
			address = strings.Replace(address, "0/", "any free port/", 1)
		}
		p.row("port", printable(address+" -> "+string(port.Target)))
	}
}

func (p page) composeSettings(c *manifest.ComposeSpec) {
	p.row("replicas", strconv.Itoa(c.Replicas))
	order, atOnce := "stop-first", "all at once"
	if c.StartFirst {
		order = "start-first"
	}
	if c.Parallelism > 0 {
		atOnce = strconv.Itoa(c.Parallelism) + " at a time"
	}
	p.row("update", order, atOnce, when(c.DelaySeconds > 0, c.DelaySeconds.Duration().String()+" apart"))
}

func (p page) deploymentSettings(d *manifest.DeploymentSpec) {
	p.row("replicas", strconv.Itoa(d.Replicas), when(d.Paused, "paused"))
	bounds := d.Strategy.RollingUpdate
	extra := bounds.MaxSurge.Of(d.Replicas, true)
	unavailable := max(bounds.MaxUnavailable.Of(d.Replicas, false), 1-extra)
	rolling := fmt.Sprintf("up to %d extra and %d unavailable", extra, unavailable)
	p.row("strategy", string(d.Strategy.Type), when(bounds.MaxSurge != "", rolling))
	p.row("replacement", string(d.PodReplacementPolicy))
	p.availability(d.MinReadySeconds)
	p.row("progress deadline", when(d.Strategy.Type != "", d.ProgressDeadlineSeconds.Duration().String()))
}

func (p page) jobSettings(j *manifest.JobSpec) {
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
	judged := when(len(j.PodFailurePolicy.Rules) > 0, "as podFailurePolicy judges them")
	p.row("failed pods allowed", failures, when(j.CountsRestarts, "restarts count too"), judged)
	p.row("replacement", string(j.PodReplacementPolicy))
	if j.ActiveDeadlineSeconds != nil {
		p.row("deadline", j.ActiveDeadlineSeconds.Duration().String())
	}
}

func describeStorage(storage manifest.Storage) string {
	if storage.Claim != "" {
		return "the claim " + printable(storage.Claim)
	}
	return "the hostPath " + printable(storage.HostPath)
}

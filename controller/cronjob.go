package controller

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"podinit/internal/api"
	"podinit/manifest"
	"podinit/manifest/workloads"
	"podinit/policy/workload"
)

// cronJob is the kind of a CronJob. It runs its Jobs itself, so one write stores a run together with its time.
type cronJob struct {
	balancers
	state struct {
		workload.CronJob
		// Runs are oldest first.
		Runs []*cronRun `json:"runs,omitempty"`
	}
	schedule manifest.Schedule
	// next is the time that the alarm is set for, or zero.
	next  time.Time
	alarm *alarm
}

// A cronRun is one Job of a CronJob. It keeps the revision and the spec that it began with.
type cronRun struct {
	Name     string            `json:"name"`
	Revision string            `json:"revision"`
	Spec     *manifest.JobSpec `json:"spec"`
	State    jobState          `json:"state"`
	// Replaced is set once it has given way to a later one. It is then forgotten when its pods have ended.
	Replaced bool `json:"replaced,omitempty"`
}

func (run *cronRun) isActive() bool { return !run.Replaced && run.State.Finished.IsZero() }

func cronJobTraits(spec *manifest.CronJobSpec) traits {
	return traits{
		newKind:     newCronJob,
		runsJobs:    true,
		isIdle:      spec.Suspend,
		recordLimit: math.MaxInt,
		watchDelay:  jobTraits(spec.Job).watchDelay,
	}
}

func newCronJob(c *controller, saved json.RawMessage) (kind, error) {
	k := &cronJob{balancers: balancers{c: c}}
	err := restore(saved, &k.state)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(k.state.Runs, func(run *cronRun) bool { return run == nil || run.Spec == nil }) {
		return nil, fmt.Errorf("%s is damaged", c.path(progressFile))
	}
	k.schedule, err = workloads.Schedule(k.spec())
	if err != nil {
		return nil, err
	}
	k.alarm, err = newAlarm(c.poke)
	return k, err
}

func (k *cronJob) spec() *manifest.CronJobSpec { return k.c.desired.Workload.CronJob }

func (k *cronJob) configure(d *desired) error {
	schedule, err := workloads.Schedule(d.Workload.CronJob)
	if err != nil {
		return err
	}
	if err := k.balancers.configure(d); err != nil {
		return err
	}
	k.schedule = schedule
	return nil
}

func (k *cronJob) accepted() {}

func (k *cronJob) needs(hash string) bool {
	return slices.ContainsFunc(k.state.Runs, func(run *cronRun) bool { return run.Revision == hash && run.isActive() })
}

// find returns the run of that name, or nil.
func (k *cronJob) find(name string) *cronRun {
	if i := slices.IndexFunc(k.state.Runs, func(run *cronRun) bool { return run.Name == name }); i >= 0 {
		return k.state.Runs[i]
	}
	return nil
}

// runs returns the Jobs as the policy sees them.
func (k *cronJob) runs() (runs []workload.Run) {
	for _, run := range k.state.Runs {
		if !run.Replaced {
			runs = append(runs, workload.Run{Name: run.Name, Job: &run.State.Job})
		}
	}
	return runs
}

// podsOf returns a Job's live pods, and the same as the policy sees them.
func (k *cronJob) podsOf(run *cronRun) (own []*pod, observed []workload.Pod) {
	for _, p := range k.c.live {
		if p.Job == run.Name {
			seen := p.Pod
			seen.Exclusive = k.c.isExclusive(p.Revision)
			own, observed = append(own, p), append(observed, seen)
		}
	}
	return own, observed
}

func (k *cronJob) reconcile(now time.Time) (wakeAt time.Time) {
	// The Jobs go first, since one that finishes may make room for the next.
	wakeAt = k.stepJobs(now)
	plan := k.state.Step(k.spec(), k.schedule, k.runs(), now)
	if !plan.Missed.IsZero() {
		k.c.announce("missed", "missed "+k.runOf(plan.Missed)+", which is past startingDeadlineSeconds")
	}
	if !plan.Held.IsZero() {
		k.c.announce("held", "holds back "+k.runOf(plan.Held)+" until an active Job has finished")
	}
	if !plan.Start.IsZero() {
		k.begin(k.nameFor(plan.Start), "for "+k.runOf(plan.Start), plan.Replace)
		wakeAt = k.stepJobs(now)
	}
	k.forget(plan.Expire)
	k.follow(workload.Plan{})
	k.next = plan.Next
	if err := k.alarm.set(k.next); err != nil {
		k.c.reporter.warn(err)
	}
	return wakeAt
}

// nameFor names the Job of a time as Kubernetes does, by the minutes since 1970. Only @every needs the seconds too.
func (k *cronJob) nameFor(at time.Time) string {
	suffix := fmt.Sprintf("-%d", at.Unix()/60)
	if second := at.Unix() % 60; second != 0 {
		suffix += fmt.Sprintf("s%02d", second)
	}
	return manifest.WithSuffix(k.c.bareName(), suffix)
}

// begin adds a Job of the current template, and stops those that it replaces.
func (k *cronJob) begin(name, why string, replace []string) {
	for _, old := range replace {
		run := k.find(old)
		run.Replaced = true
		k.c.announce("replaced", "replaces job "+old+", which is still active")
		own, _ := k.podsOf(run)
		for _, p := range own {
			k.c.stop(p)
		}
	}
	k.state.Runs = append(k.state.Runs, &cronRun{Name: name, Revision: k.c.current().Hash, Spec: k.spec().Job})
	k.c.announce("scheduled", "started job "+name+" "+why)
}

// startJob runs one Job of a CronJob now, and leaves its schedule as it is. at is when that was asked for.
func (c *controller) startJob(at time.Time) (outcome string, err error) {
	k, isCronJob := c.kind.(*cronJob)
	if !isCronJob {
		return "", fmt.Errorf("%s is not a CronJob", c.desired.Workload)
	}
	name := manifest.WithSuffix(c.bareName(), "-manual-"+strconv.FormatInt(at.UnixMicro(), 36))
	if k.find(name) == nil {
		replace, isAdmitted := workload.Admit(k.spec(), k.runs())
		if !isAdmitted {
			return "", fmt.Errorf("%s has as many active Jobs as `concurrencyPolicy: %s` allows",
				c.desired.Workload, k.spec().ConcurrencyPolicy)
		}
		k.begin(name, "for `podinit start`", replace)
	}
	return "started job " + name, nil
}

// stepJobs starts and stops the pods of each active Job, and returns when the first needs another step.
func (k *cronJob) stepJobs(now time.Time) (wakeAt time.Time) {
	for _, run := range k.state.Runs {
		if !run.isActive() || k.awaitsReplaced(run) {
			continue
		}
		if at := k.stepJob(run, now); !at.IsZero() && (wakeAt.IsZero() || at.Before(wakeAt)) {
			wakeAt = at
		}
	}
	return wakeAt
}

// awaitsReplaced reports whether a Job must not begin until the pods that it replaces have ended.
func (k *cronJob) awaitsReplaced(run *cronRun) bool {
	return run.State.Started.IsZero() && slices.ContainsFunc(k.c.live, func(p *pod) bool {
		owner := k.find(p.Job)
		return owner != nil && owner.Replaced && (k.c.isExclusive(p.Revision) || k.c.isExclusive(run.Revision))
	})
}

func (k *cronJob) stepJob(run *cronRun, now time.Time) (wakeAt time.Time) {
	if k.c.templates[run.Revision] == nil {
		// A power cut has left the progress behind the desired state.
		run.Revision = k.c.current().Hash
	}
	_, observed := k.podsOf(run)
	plan := run.State.Step(run.Spec, run.Revision, observed, now)
	k.follow(workload.Plan{Stop: plan.Stop})
	for _, start := range plan.Start {
		k.c.startFor(run.Name, k.c.revision(start.Revision), start.Index).failures = start.Failures
	}
	own, observed := k.podsOf(run)
	for i, allowance := range run.State.Allowances(run.Spec, observed) {
		own[i].allow(allowance)
	}
	if !run.State.Finished.IsZero() {
		k.announceEnd(run)
	}
	return plan.WakeAt
}

// forget drops the expired Jobs, and the replaced ones that have no pod left, with their pods' records.
func (k *cronJob) forget(expired []string) {
	k.state.Runs = slices.DeleteFunc(k.state.Runs, func(run *cronRun) bool {
		own, _ := k.podsOf(run)
		isGone := slices.Contains(expired, run.Name) || run.Replaced && len(own) == 0
		if isGone {
			k.c.dropRecordsOf(run.Name)
		}
		return isGone
	})
}

// dropRecordsOf removes the ended pods of one of a CronJob's Jobs.
func (c *controller) dropRecordsOf(job string) {
	before := c.records
	c.records = slices.DeleteFunc(slices.Clone(before), func(r record) bool { return r.Job == job })
	for _, r := range before {
		if r.Job == job {
			c.discard(r.Name)
		}
	}
}

func (k *cronJob) ended(p *pod, end *api.Pod, now time.Time) {
	k.drain(p)
	run := k.find(p.Job)
	if run == nil || !run.isActive() {
		return
	}
	if end != nil {
		run.State.count(run.Spec, p, end, now)
	}
	if k.c.stopping() && run.State.Reason != "" {
		// The outcome was certain before the stop, and stands.
		k.stepJob(run, now)
	}
}

func (k *cronJob) save() json.RawMessage { return asJSON(k.state) }

func (k *cronJob) close() {
	k.alarm.close()
	k.balancers.close()
}

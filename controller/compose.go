package controller

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"podinit/internal/api"
	"podinit/manifest"
	"podinit/policy/workload"
)

// composeService is the kind of a Compose service. It ends once all of its containers have exited.
type composeService struct {
	upkeep
	state workload.Compose
	files containerFiles
	// sick has a line for each live pod that is not going to get healthy by itself, as far as can be told.
	sick map[*pod]string
}

func composeTraits(spec *manifest.ComposeSpec) traits {
	return traits{
		newKind:      newComposeService,
		hasRollouts:  true,
		isCompose:    true,
		isIdle:       spec.Replicas == 0,
		replicas:     &spec.Replicas,
		historyLimit: defaultHistory,
		recordLimit:  max(minServiceRecords, spec.Replicas),
	}
}

func newComposeService(c *controller, saved json.RawMessage) (kind, error) {
	k := &composeService{files: containerFiles{c: c}, sick: map[*pod]string{}}
	k.upkeep = upkeep{balancers{c: c, servesUnready: true}, &k.state.Upkeep}
	return k, restore(saved, &k.state)
}

// composePodName is as in "web-1". A replacement that starts while that name is in use gets a suffix.
func (c *controller) composePodName(rev *Revision, replica int) string {
	name := c.templates[rev.Hash].Template.Compose.PodName(replica)
	if slices.ContainsFunc(c.live, func(p *pod) bool { return p.Name == c.podKey(name) }) {
		name = manifest.WithSuffix(name, fmt.Sprintf("-%d-%s", rev.Number, rev.Hash[:4]))
	}
	return c.podKey(name)
}

func (k *composeService) reconcile(now time.Time) time.Time {
	c, update := k.c, k.c.current().Hash
	k.forgetCauses()
	c.stopStranded()
	sharesFiles := func(hash string) bool { return c.templates[hash].files == c.templates[update].files }
	plan := k.state.Step(c.desired.Workload.Compose, update, sharesFiles, c.observed(), now)
	k.follow(plan)
	k.files.sweep()
	wakeAt := plan.WakeAt
	if at := k.examine(now); !at.IsZero() && (wakeAt.IsZero() || at.Before(wakeAt)) {
		wakeAt = at
	}
	return wakeAt
}

// examine notes the pods that are unhealthy, or that keep exiting for as long as a health check would be given. It
// returns when to look again.
func (k *composeService) examine(now time.Time) (wakeAt time.Time) {
	maps.DeleteFunc(k.sick, func(p *pod, _ string) bool { return p.hasEnded || p.Ready || p.Stopping })
	for _, p := range k.c.live {
		if p.Ready || p.Stopping || k.sick[p] != "" || p.unhealthy == "" && p.Restarts == 0 {
			continue
		}
		cause := "is unhealthy: " + oneLine(p.unhealthy)
		if p.unhealthy == "" {
			deadline := cmp.Or(p.unreadySince, p.Created).Add(healthTimeout(k.c.sample(p.Revision).Apps[0]))
			if now.Before(deadline) {
				wakeAt = slices.MinFunc([]time.Time{cmp.Or(wakeAt, deadline), deadline}, time.Time.Compare)
				continue
			}
			cause = "keeps exiting"
		}
		k.noteSick(p, "pod "+p.Name+" "+cause)
	}
	return wakeAt
}

// healthTimeout is how long an app may take to get healthy.
func healthTimeout(app *manifest.App) time.Duration {
	const least, most = 10 * time.Second, 5 * time.Minute
	probe := app.ReadinessProbe
	if probe == nil {
		return least
	}
	seconds := probe.StartPeriodSeconds + probe.PeriodSeconds*manifest.Seconds(probe.FailureThreshold)
	return max(least, min(seconds, manifest.Seconds(most.Seconds())).Duration())
}

// readingLog stands in sick while the pod's last words are being read.
const readingLog = "\n"

// noteSick adds the pod to the sick ones, once it has read the pod's last words off the loop.
func (k *composeService) noteSick(p *pod, text string) {
	k.sick[p] = readingLog
	log := api.LogFile(k.c.sample(p.Revision).Apps[0].Name)
	go func() {
		var lines api.LastLogLines
		_ = p.handle().Read([]string{log}, false, func(_ int, line []byte) { lines.Add(line) },
			func() error { return nil })
		if last := lines.Latest(); last != "" {
			text += "; its last words: " + oneLine(last)
		}
		k.c.post(func() {
			if k.sick[p] == readingLog {
				k.sick[p] = text
			}
		})
	}()
}

func (k *composeService) ended(p *pod, end *api.Pod, now time.Time) {
	if end == nil || p.Stopping || slices.Contains([]string{"Stopped", reasonSetup, reasonLost}, end.Status.Reason) {
		k.upkeep.ended(p, end, now)
		return
	}
	k.drain(p)
	code, text := *end.Status.ExitCode, ""
	if code != 0 {
		text = "pod " + p.Name + " ended: " + failureText(end)
	}
	delete(k.state.Failures, p.Index)
	if p.Revision == k.c.current().Hash {
		k.state.Exited(p.Pod, code, text)
	}
}

// accepted starts the containers that have exited again, as `docker compose up` does.
func (k *composeService) accepted() {
	k.upkeep.accepted()
	k.state.Exits = nil
}

func (k *composeService) forgive() { k.state.Failures, k.state.Exits = nil, nil }

func (k *composeService) describe(r *Report, now time.Time) {
	spec := k.c.desired.Workload.Compose
	s := k.state.Status(spec, k.c.current().Hash, k.c.observed())
	s.ObservedGeneration = r.Metadata.Generation
	r.Ready, r.Wanted, r.Settled = s.Ready, spec.Replicas, s.Complete
	r.Spec, r.Status = asJSON(map[string]int{"replicas": spec.Replicas}), asJSON(s)
	r.Summary = k.summary(spec.Replicas, s.Ready)
	k.describePhase(r, now)
	for _, p := range k.c.live {
		if text := k.sick[p]; text != "" && text != readingLog && p.Revision == k.c.current().Hash {
			r.Phase, r.Stalled, r.Details = "Unhealthy", "is not healthy", append(r.Details, text)
		}
	}
	code := 0
	for _, replica := range slices.Sorted(maps.Keys(k.state.Exits)) {
		if exit := k.state.Exits[replica]; exit.Code != 0 {
			code = cmp.Or(code, exit.Code)
			r.Phase, r.Stalled, r.Details = "Degraded", "has a container that failed", append(r.Details, exit.Text)
		}
	}
	if !s.Ended {
		return
	}
	r.Phase, r.Stalled, r.Ready, r.ExitCode = "Complete", "", s.Succeeded, &code
	r.Summary = fmt.Sprintf("%d of %d succeeded", s.Succeeded, spec.Replicas)
	if code != 0 {
		r.Phase = "Failed"
	}
}

func (k *composeService) needs(string) bool { return false }

func (k *composeService) save() json.RawMessage { return asJSON(k.state) }

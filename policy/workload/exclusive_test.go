package workload

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"podinit/manifest"
)

// Revisions a and b are exclusive, and c is not.
func writesAlone(revision string) bool { return revision != "c" }

func TestAnExclusivePodOfOneReplicaNeverHasCompany(t *testing.T) {
	seeded(t, func(t *rapid.T) {
		policies := []manifest.Replacement{"", manifest.TerminationStarted, manifest.TerminationComplete}
		c := rolling(t, 1, "100%", "0", rapid.SampledFrom(policies).Draw(t, "policy"))
		types := []manifest.RolloutType{"", manifest.RollingUpdate, manifest.Recreate}
		c.spec.Strategy.Type = rapid.SampledFrom(types).Draw(t, "strategy")
		step := func() {
			c.state = throughStore(t, c.state)
			spec := c.state.EffectiveSpec(&c.spec, c.current, c.pods, writesAlone)
			c.carryOut(c.state.Step(spec, c.current, slices.Clone(c.pods), c.now))
			if len(c.pods) > 1 && c.count(func(p Pod) bool { return writesAlone(p.Revision) }) > 0 {
				t.Fatalf("these pods are alive at once: %+v", c.pods)
			}
		}
		for _, move := range rapid.SliceOfN(rapid.IntRange(0, 9), 1, 60).Draw(t, "moves") {
			switch {
			case move < 3:
				c.current = []string{"a", "b", "c"}[move]
			case move == 3:
				c.spec.Replicas = 1 - c.spec.Replicas
			case move == 4:
				c.spec.Paused = !c.spec.Paused && c.spec.Strategy.Type != ""
			case len(c.pods) == 0 || move == 5:
				c.now = c.now.Add(time.Minute)
			case move == 6:
				c.ready(len(c.pods) - 1)
			case move == 7:
				c.pods[0].Stopping = true
			default:
				c.end(0)
			}
			step()
		}
		c.spec.Replicas, c.spec.Paused = 1, false
		for range 10 {
			c.endTerminating(c.count(isStopping))
			c.now = c.now.Add(time.Hour)
			for i := range c.pods {
				c.ready(i)
			}
			step()
		}
		expect(t, "complete", c.status().Complete(&c.spec), true)
	})
}

func TestAJobWaitsForAnExclusivePodThatIsTerminating(t *testing.T) {
	for exclusive, wantPods := range map[bool]int{false: 2, true: 1} {
		b := newBatch(t, 1, 1)
		b.spec.MaxBackoff = 0
		b.step()
		b.pods[0].Stopping, b.pods[0].Exclusive = true, exclusive
		b.step()
		expect(t, "live pods", len(b.pods), wantPods)
		b.exit(0, 143)
		b.step()
		expect(t, "started pods", b.started, 2)
	}
}

func TestAnExclusiveServiceQueuesRequestsWhileItsInstanceIsReplaced(t *testing.T) {
	revision := func(name string) ServiceRevision {
		return ServiceRevision{
			Name: name, Concurrency: 1, Target: 1, MinScale: 1, MaxScale: 1, InitialScale: 1, QueueDepth: 5,
			StopAfter: time.Hour, LastStopAfter: time.Hour, ProgressDeadline: time.Minute, Exclusive: writesAlone(name),
		}
	}
	now, s := time.Unix(1, 0), NewService(nil)
	orders := func(got []ServiceOrder, want ...ServiceVerb) {
		t.Helper()
		var verbs []ServiceVerb
		for _, order := range got {
			verbs = append(verbs, order.Verb)
		}
		if !slices.Equal(verbs, want) {
			t.Fatalf("got the orders %+v, want the verbs %v", got, want)
		}
	}
	orders(s.Deploy(now, revision("a")), StartInstance)
	orders(s.SetReady(now, 1, true), Promote)
	orders(s.Deploy(now, revision("b")), StopInstance, Drained)
	orders(s.Arrived(now, 1))
	orders(s.Ended(now, 1), StartInstance)
	orders(s.SetReady(now, 2, true), Promote, Grant)
	orders(s.Finished(now, 2))

	// After a trial that fails, the serving revision comes back, but only once the other has ended.
	orders(s.Deploy(now, revision("c")), StopInstance, Drained)
	orders(s.Ended(now, 2), StartInstance)
	now = now.Add(time.Minute)
	orders(s.Tick(now), FailRevision, StopInstance, Drained)
	orders(s.Ended(now, 3), StartInstance)
}

package workload

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"podinit/manifest"
)

type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A machine carries out plans, on a clock of its own.
type machine struct {
	t       fataler
	now     time.Time
	pods    []Pod
	started int
	wakeAt  time.Time
}

func newMachine(t fataler) machine { return machine{t: t, now: time.Unix(1e9, 0).UTC()} }

func (m *machine) carryOut(plan Plan) {
	m.t.Helper()
	for _, name := range plan.Stop {
		i := slices.IndexFunc(m.pods, func(p Pod) bool { return p.Name == name })
		if i < 0 || m.pods[i].Stopping {
			m.t.Fatalf("the plan stops %s, which is not active", name)
		}
		m.pods[i].Stopping, m.pods[i].Dismissed = true, true
	}
	for _, start := range plan.Start {
		m.started++
		m.pods = append(m.pods, Pod{Name: "p" + strconv.Itoa(m.started), Revision: start.Revision, Index: start.Index,
			Created: m.now})
	}
	m.wakeAt = plan.WakeAt
	if !m.wakeAt.IsZero() && !m.wakeAt.After(m.now) {
		m.t.Fatalf("the plan asks to be woken in the past")
	}
}

func (m *machine) count(which func(Pod) bool) (n int) {
	for _, p := range m.pods {
		n += count(which(p))
	}
	return n
}

func (m *machine) take(i int) Pod {
	p := m.pods[i]
	m.pods = slices.Delete(m.pods, i, i+1)
	return p
}

func isActive(p Pod) bool   { return !p.Stopping }
func isStopping(p Pod) bool { return p.Stopping }

// throughStore stands for a controller that is killed, and its successor.
func throughStore[T any](t fataler, state T) (restored T) {
	text, err := json.Marshal(state)
	if err == nil {
		err = json.Unmarshal(text, &restored)
	}
	if err != nil {
		t.Fatalf("%v", err)
	}
	return restored
}

func expect[T comparable](t fataler, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

type cluster struct {
	machine
	state   Deployment
	spec    manifest.DeploymentSpec
	current string
}

func rolling(t fataler, replicas int, surge, unavailable manifest.Share, policy manifest.Replacement) *cluster {
	return &cluster{machine: newMachine(t), current: "a", spec: manifest.DeploymentSpec{
		Replicas: replicas, ProgressDeadlineSeconds: 600, PodReplacementPolicy: policy,
		Strategy: manifest.RolloutStrategy{Type: manifest.RollingUpdate,
			RollingUpdate: manifest.RolloutBounds{MaxSurge: surge, MaxUnavailable: unavailable}},
	}}
}

func (c *cluster) step() Plan {
	c.t.Helper()
	c.state = throughStore(c.t, c.state)
	plan := c.state.Step(&c.spec, c.current, slices.Clone(c.pods), c.now)
	c.carryOut(plan)
	return plan
}

func (c *cluster) status() DeploymentStatus { return c.state.Status(&c.spec, c.current, c.pods, c.now) }

func (c *cluster) ready(i int) {
	if !c.pods[i].Ready {
		c.pods[i].Ready, c.pods[i].ReadySince = true, c.now
	}
}

func (c *cluster) end(i int) {
	c.state.Ended(c.take(i), &manifest.Backoff{InitialSeconds: new(manifest.Seconds(10)),
		MaxSeconds: new(manifest.Seconds(300)), ResetSeconds: new(manifest.Seconds(600))}, c.now)
}

func (c *cluster) endTerminating(n int) {
	for ; n > 0; n-- {
		c.end(slices.IndexFunc(c.pods, isStopping))
	}
}

// settle lets every pod get ready or end, until nothing is left to do.
func (c *cluster) settle() {
	c.t.Helper()
	for range 500 {
		c.endTerminating(c.count(isStopping))
		for i := range c.pods {
			c.ready(i)
		}
		if plan := c.step(); len(plan.Start)+len(plan.Stop) > 0 {
			continue
		} else if c.status().Complete(&c.spec) {
			return
		} else if c.wakeAt.IsZero() {
			break
		}
		c.now = c.wakeAt
	}
	c.t.Fatalf("it does not converge: %+v with sizes %s", c.status(), c.sizes())
}

// sizes gives the active pods of each revision.
func (c *cluster) sizes() string {
	of := func(revision string) int {
		return c.count(func(p Pod) bool { return isActive(p) && p.Revision == revision })
	}
	return fmt.Sprintf("%d/%d/%d", of("a"), of("b"), of("c"))
}

func (c *cluster) progress() string { return c.state.Conditions.Find("Progressing").Reason }

func TestSurgeRoundsUpAndUnavailableDown(t *testing.T) {
	for _, row := range []struct {
		replicas           int
		surge, unavailable manifest.Share
		want               string
	}{
		{10, "25%", "25%", "13 8"}, {1, "25%", "25%", "2 1"}, {4, "25%", "25%", "5 3"},
		{3, "0", "25%", "3 2"}, {2, "1", "5", "3 0"}, {0, "2", "1", "0 0"},
	} {
		ceiling, floor := bounds(&rolling(t, row.replicas, row.surge, row.unavailable, "").spec)
		expect(t, fmt.Sprint(row), fmt.Sprint(ceiling, floor), row.want)
	}
}

func TestARevisionThatIsNeverReadyStallsAndLeavesTheOldOne(t *testing.T) {
	c := rolling(t, 10, "3", "2", "")
	c.settle()
	c.current = "b"
	c.step()
	expect(t, "sizes", c.sizes(), "8/5/0")
	expect(t, "status", fmt.Sprint(c.status().Replicas, c.status().TerminatingReplicas, c.status().UnavailableReplicas,
		c.status().ReadyReplicas), "13 2 5 8")
	expect(t, "deadline", c.wakeAt.Sub(c.now), 600*time.Second)
	c.now = c.wakeAt
	c.step()
	expect(t, "after the deadline", c.progress()+" "+c.sizes()+" "+c.state.Conditions.Find("Available").Status,
		ReasonStalled+" 8/5/0 True")

	c.spec.Replicas = 15
	c.step()
	expect(t, "scaled in proportion", c.sizes(), "11/7/0")
	c.current = "a"
	c.settle()
	expect(t, "undone", c.progress()+" "+c.sizes(), ReasonRolledOut+" 15/0/0")
}

func TestDeferredScalingKeepsItsRatio(t *testing.T) {
	c := rolling(t, 100, "10", "0", manifest.TerminationComplete)
	c.current, c.spec.Paused = "c", true
	c.state = Deployment{Replicas: 100, Ceiling: 110,
		Sets: []*Set{{Revision: "a", Size: 50}, {Revision: "b", Size: 30}, {Revision: "c", Size: 20}}}
	c.step()
	for i := range 15 {
		c.pods = append(c.pods, Pod{Name: "t" + strconv.Itoa(i), Revision: "a", Stopping: true})
	}
	c.spec.Replicas = 120
	c.step()
	expect(t, "at 15 terminating", c.sizes(), "59/35/21")
	c.endTerminating(10)
	c.step()
	expect(t, "at 5", c.sizes(), "66/35/24")
	c.endTerminating(5)
	c.step()
	expect(t, "at 0", c.sizes(), "71/35/24")
}

func TestWhoWaitsForTerminatingPods(t *testing.T) {
	for _, row := range []struct {
		strategy         manifest.RolloutType
		policy           manifest.Replacement
		rollout, scaling string
	}{
		{manifest.Recreate, "", "0/0/0", "3/0/0"},
		{manifest.Recreate, manifest.TerminationStarted, "0/3/0", "3/0/0"},
		{manifest.Recreate, manifest.TerminationComplete, "0/0/0", "1/0/0"},
		{manifest.RollingUpdate, "", "2/2/0", "3/0/0"},
		{manifest.RollingUpdate, manifest.TerminationStarted, "2/2/0", "3/0/0"},
		{manifest.RollingUpdate, manifest.TerminationComplete, "2/1/0", "2/0/0"},
	} {
		c := rolling(t, 3, "1", "1", row.policy)
		c.spec.Strategy.Type = row.strategy
		c.settle()
		for _, c.spec.Replicas = range []int{1, 3} {
			c.step()
		}
		expect(t, fmt.Sprint(row, " scaling"), c.sizes(), row.scaling)
		c.settle()
		c.current = "b"
		c.step()
		expect(t, fmt.Sprint(row, " rollout"), c.sizes(), row.rollout)
	}
}

func TestEachEndOfATerminatingPodRenewsTheDeadline(t *testing.T) {
	c := rolling(t, 3, "", "", manifest.TerminationComplete)
	c.spec.Strategy.Type = manifest.Recreate
	c.settle()
	c.current = "b"
	c.step()
	c.now = c.now.Add(500 * time.Second)
	c.endTerminating(1)
	c.step()
	expect(t, "deadline", c.wakeAt.Sub(c.now), 600*time.Second)
}

func TestAPodIsAvailableOnlyAfterMinReadySeconds(t *testing.T) {
	c := rolling(t, 1, "1", "0", "")
	c.spec.MinReadySeconds = 5
	c.settle()
	c.current = "b"
	c.step()
	c.ready(1)
	c.step()
	expect(t, "when ready", fmt.Sprint(c.sizes(), " ", c.wakeAt.Sub(c.now)), "1/1/0 5s")
	c.now = c.wakeAt
	c.step()
	expect(t, "when available", c.sizes(), "0/1/0")
}

func TestAPodWithNoProbeMustStayUpToDisplaceAnOldOne(t *testing.T) {
	c := rolling(t, 1, "1", "0", "")
	c.settle()
	c.current = "b"
	c.step()
	c.pods[1].Unprobed = true
	for range 3 {
		c.pods[1].Ready = false
		c.step()
		c.now = c.now.Add(time.Minute)
		c.ready(1)
		c.step()
		expect(t, "just started", fmt.Sprint(c.sizes(), " ", c.wakeAt.Sub(c.now)), "1/1/0 1s")
	}
	c.now = c.wakeAt
	c.step()
	expect(t, "a second later", c.sizes(), "0/1/0")
}

func TestAPausedDeploymentScalesButDoesNotRoll(t *testing.T) {
	c := rolling(t, 2, "1", "0", "")
	c.settle()
	c.current, c.spec.Paused, c.spec.Replicas = "b", true, 3
	c.step()
	expect(t, "paused", fmt.Sprint(c.sizes(), " ", c.progress(), " ", c.wakeAt.IsZero()), "3/0/0 "+reasonPaused+" true")
	c.spec.Paused = false
	c.settle()
	expect(t, "resumed", c.sizes(), "0/3/0")
}

func TestAReplicaSetKeepsItsOldPods(t *testing.T) {
	c := rolling(t, 2, "", "", "")
	c.spec.Strategy.Type = ""
	c.settle()
	c.current, c.spec.Replicas = "b", 3
	c.settle()
	expect(t, "sizes", c.sizes(), "2/1/0")
}

func TestFailedPodsAreReplacedAfterAGrowingDelay(t *testing.T) {
	c := rolling(t, 2, "1", "0", "")
	c.spec.Strategy.Type = ""
	var delays []time.Duration
	for c.step(); len(delays) < 4; {
		c.now = c.now.Add(time.Second)
		failed := c.now
		c.end(0)
		c.end(0)
		c.step()
		if len(c.pods) == 0 {
			c.now = c.wakeAt
			c.step()
		}
		delays = append(delays, c.now.Sub(failed))
	}
	expect(t, "delays", fmt.Sprint(delays), "[0s 10s 20s 40s]")
	c.end(0)
	expect(t, "starts of the same template", len(c.step().Start), 0)
	c.current = "b"
	expect(t, "starts of a mended one", len(c.step().Start), 1)
}

func (c *cluster) drawStrategy(t *rapid.T) {
	shares := rapid.SampledFrom([]manifest.Share{"0", "1", "2", "5", "10%", "25%", "50%", "100%"})
	c.spec.Strategy = manifest.RolloutStrategy{
		Type: rapid.SampledFrom([]manifest.RolloutType{manifest.RollingUpdate, manifest.RollingUpdate,
			manifest.Recreate}).Draw(t, "type"),
		RollingUpdate: manifest.RolloutBounds{MaxSurge: shares.Draw(t, "surge"),
			MaxUnavailable: shares.Draw(t, "unavailable")},
	}
	c.spec.PodReplacementPolicy = rapid.SampledFrom([]manifest.Replacement{"", manifest.TerminationStarted,
		manifest.TerminationComplete}).Draw(t, "policy")
}

// checkedStep holds one step to the bounds. Only a change of the spec may leave the pods beyond them.
func (c *cluster) checkedStep() {
	ceiling, floor := bounds(&c.spec)
	available := c.status().AvailableReplicas
	plan := c.step()
	s := c.status()
	placed := s.Replicas
	if c.spec.PodReplacementPolicy == manifest.TerminationComplete {
		placed += s.TerminatingReplicas
	}
	recreates := c.spec.Strategy.Type == manifest.Recreate
	switch {
	case len(plan.Start) > 0 && placed > ceiling:
		c.t.Fatalf("%d pods, above %d", placed, ceiling)
	case !recreates && s.AvailableReplicas < min(available, floor):
		c.t.Fatalf("available went from %d to %d, below %d", available, s.AvailableReplicas, floor)
	case s.Replicas+s.TerminatingReplicas != len(c.pods) || s.ReadyReplicas > s.Replicas ||
		s.UpdatedReplicas > s.Replicas:
		c.t.Fatalf("a terminating pod is counted twice: %+v", s)
	case recreates && !c.spec.Paused && len(plan.Start) > 0 && c.count(func(p Pod) bool {
		return p.Revision != plan.Start[0].Revision &&
			(isActive(p) || c.spec.PodReplacementPolicy != manifest.TerminationStarted)
	}) > 0:
		c.t.Fatalf("Recreate starts a pod beside one of another revision")
	}
}

func TestRandomHistoriesKeepTheBoundsAndConverge(t *testing.T) {
	seeded(t, func(t *rapid.T) {
		c := rolling(t, rapid.IntRange(0, 12).Draw(t, "replicas"), "", "", "")
		c.drawStrategy(t)
		c.spec.MinReadySeconds = manifest.Seconds(rapid.SampledFrom([]int{0, 0, 3}).Draw(t, "minReady"))
		onPods := func(change func(i int)) func(*rapid.T) {
			return func(t *rapid.T) {
				for n := rapid.IntRange(1, 6).Draw(t, "pods"); n > 0 && len(c.pods) > 0; n-- {
					change(rapid.IntRange(0, len(c.pods)-1).Draw(t, "pod"))
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"":         func(*rapid.T) { c.checkedStep() },
			"apply":    func(t *rapid.T) { c.current = rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "revision") },
			"scale":    func(t *rapid.T) { c.spec.Replicas = rapid.IntRange(0, 12).Draw(t, "replicas") },
			"strategy": c.drawStrategy,
			"pause":    func(t *rapid.T) { c.spec.Paused = rapid.IntRange(0, 3).Draw(t, "paused") == 0 },
			"ready":    onPods(c.ready),
			"allReady": func(*rapid.T) {
				for i := range c.pods {
					c.ready(i)
				}
			},
			"unready": onPods(func(i int) { c.pods[i].Ready, c.pods[i].ReadySince = false, time.Time{} }),
			"crash":   onPods(c.end),
			"evict":   onPods(func(i int) { c.pods[i].Stopping = true }),
			"end":     func(t *rapid.T) { c.endTerminating(rapid.IntRange(0, c.count(isStopping)).Draw(t, "ends")) },
			"wait": func(t *rapid.T) {
				c.now = c.now.Add(time.Duration(rapid.IntRange(1, 20).Draw(t, "seconds")) * time.Second)
			},
		})
		c.spec.Paused = false
		c.settle()
		expect(t, "pods", c.count(func(p Pod) bool { return p.Revision == c.current }), c.spec.Replicas)
		expect(t, "progress", c.progress(), ReasonRolledOut)
		expect(t, "timer is off", c.wakeAt.IsZero(), true)
	})
}

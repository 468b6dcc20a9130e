package workload

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"podinit/manifest"
)

// A podPool carries out plans on make-believe pods, and keeps a log of them such as "+0a -0a".
type podPool struct {
	pods []Pod
	now  time.Time
	made int
	log  []string
}

func (p *podPool) carryOut(plan Plan) {
	for i, pod := range p.pods {
		if slices.Contains(plan.Stop, pod.Name) {
			p.pods[i].Stopping = true
			p.log = append(p.log, fmt.Sprintf("-%d%s", max(pod.Index, 0), pod.Revision))
		}
	}
	for _, start := range plan.Start {
		p.made++
		pod := Pod{Name: strconv.Itoa(p.made), Revision: start.Revision, Index: start.Index, Created: p.now}
		p.pods = append(p.pods, pod)
		p.log = append(p.log, fmt.Sprintf("+%d%s", max(pod.Index, 0), pod.Revision))
	}
}

// advance ends the pods that are stopping, readies the others unless their revision is "x", and lets time pass.
func (p *podPool) advance() {
	p.pods = slices.DeleteFunc(p.pods, func(pod Pod) bool { return pod.Stopping })
	for i, pod := range p.pods {
		if !pod.Ready && pod.Revision != "x" {
			p.pods[i].Ready, p.pods[i].ReadySince = true, p.now
		}
	}
	p.now = p.now.Add(10 * time.Second)
}

// settle steps for longer than any back-off lasts, and returns the log, with a comma between steps.
func (p *podPool) settle(step func() Plan) string {
	var steps []string
	for range 70 {
		p.log = nil
		p.carryOut(step())
		if p.log != nil {
			steps = append(steps, strings.Join(p.log, " "))
		}
		p.advance()
	}
	return strings.Join(steps, ", ")
}

// disturb makes one thing happen to one pod, and returns the pod if it has ended by itself.
func (p *podPool) disturb(random *rand.Rand) (failed *Pod) {
	p.now = p.now.Add(time.Duration(random.IntN(2000)) * time.Millisecond)
	if len(p.pods) == 0 {
		return nil
	}
	i := random.IntN(len(p.pods))
	switch pod, chance := p.pods[i], random.IntN(12); {
	case pod.Stopping:
		p.pods = slices.Delete(p.pods, i, i+1)
	case chance == 0:
		p.pods = slices.Delete(p.pods, i, i+1)
		return &pod
	case chance == 1:
		p.pods[i].Stopping = true
	case chance == 2:
		p.pods[i].Ready, p.pods[i].ReadySince = false, time.Time{}
	case !pod.Ready:
		p.pods[i].Ready, p.pods[i].ReadySince = true, p.now
	}
	return nil
}

func usualBackoff() *manifest.Backoff {
	return &manifest.Backoff{
		InitialSeconds: new(manifest.Seconds(10)),
		MaxSeconds:     new(manifest.Seconds(300)),
		ResetSeconds:   new(manifest.Seconds(600)),
	}
}

// reloaded returns what a new controller would make of the stored state.
func reloaded[T any](t *testing.T, state T) (again T) {
	text, err := json.Marshal(state)
	if err == nil {
		err = json.Unmarshal(text, &again)
	}
	if err != nil {
		t.Fatal(err)
	}
	return again
}

type setWorld struct {
	podPool
	state     StatefulSet
	spec      manifest.StatefulSetSpec
	update    string
	exclusive bool
}

func newSetWorld(replicas int, management manifest.PodManagement) *setWorld {
	w := &setWorld{podPool: podPool{now: time.Unix(1e9, 0)}, update: "a"}
	w.spec = manifest.StatefulSetSpec{Replicas: replicas, PodManagementPolicy: management}
	w.spec.UpdateStrategy.Type = manifest.UpdateRolling
	return w
}

func (w *setWorld) step() Plan { return w.state.Step(&w.spec, w.update, w.exclusive, w.pods, w.now) }

func (w *setWorld) status() StatefulSetStatus {
	return w.state.Status(&w.spec, w.update, w.pods, w.now)
}

func (w *setWorld) expect(t *testing.T, want string) {
	t.Helper()
	if got := w.settle(w.step); got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func (w *setWorld) stopOrdinal(ordinal int) {
	w.pods[slices.IndexFunc(w.pods, func(pod Pod) bool { return pod.Index == ordinal })].Stopping = true
}

// The orders are those of updateStatefulSet in Kubernetes' pkg/controller/statefulset.
func TestStatefulSetOrders(t *testing.T) {
	t.Run("ordered, and scaling goes before an update", func(t *testing.T) {
		w := newSetWorld(4, manifest.OrderedReady)
		w.expect(t, "+0a, +1a, +2a, +3a")
		w.spec.Replicas, w.update = 2, "b"
		w.expect(t, "-3a, -2a, -1a, +1b, -0a, +0b")
	})
	t.Run("parallel, but not in an update", func(t *testing.T) {
		w := newSetWorld(4, manifest.ParallelPods)
		w.expect(t, "+0a +1a +2a +3a")
		w.spec.Replicas = 2
		w.expect(t, "-2a -3a")
		w.update = "b"
		w.expect(t, "-1a, +1b, -0a, +0b")
	})
	t.Run("a partition counts from the first ordinal", func(t *testing.T) {
		w := newSetWorld(3, manifest.OrderedReady)
		w.spec.Ordinals.Start = 5
		w.expect(t, "+5a, +6a, +7a")
		w.update, w.spec.UpdateStrategy.RollingUpdate.Partition = "b", 2
		w.expect(t, "-7a, +7b")
		w.stopOrdinal(5)
		w.expect(t, "+5a")
		want := StatefulSetStatus{0, 3, 3, 3, 2, 1, "a", "b", true, ""}
		if got := w.status(); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
	t.Run("maxUnavailable", func(t *testing.T) {
		w := newSetWorld(3, manifest.OrderedReady)
		w.expect(t, "+0a, +1a, +2a")
		w.update, w.spec.UpdateStrategy.RollingUpdate.MaxUnavailable = "b", "70%"
		w.expect(t, "-1a -2a, +1b, +2b, -0a, +0b")
	})
	t.Run("OnDelete", func(t *testing.T) {
		w := newSetWorld(2, manifest.OrderedReady)
		w.spec.UpdateStrategy.Type = manifest.UpdateOnDelete
		w.expect(t, "+0a, +1a")
		w.update = "b"
		w.expect(t, "")
		w.stopOrdinal(0)
		w.expect(t, "+0b")
	})
	t.Run("a broken pod holds up its own rollback", func(t *testing.T) {
		w := newSetWorld(2, manifest.OrderedReady)
		w.expect(t, "+0a, +1a")
		w.update = "x"
		w.expect(t, "-1a, +1x")
		if !w.state.IsStalled(w.now) {
			t.Error("it is not stalled")
		}
		w.update = "a"
		w.expect(t, "")
		if got := w.status().Blocker; got != w.pods[1].Name {
			t.Errorf("the blocker is %q", got)
		}
		w.stopOrdinal(1)
		w.expect(t, "+1a")
	})
	t.Run("one writer of shared storage", func(t *testing.T) {
		w := newSetWorld(1, manifest.OrderedReady)
		w.expect(t, "+0a")
		w.spec.Ordinals.Start = 1
		w.expect(t, "+1a, -0a")
		w.spec.Ordinals.Start, w.exclusive = 2, true
		w.expect(t, "-1a, +2a")
	})
}

func TestStatefulSetWaits(t *testing.T) {
	w := newSetWorld(2, manifest.OrderedReady)
	waits := func(want time.Duration) {
		t.Helper()
		if plan := w.step(); len(plan.Start)+len(plan.Stop) > 0 || plan.WakeAt.Sub(w.now) != want {
			t.Fatalf("got %+v at %v, want a wait of %v", plan, w.now, want)
		}
	}
	first := Pod{Name: "0", Revision: "a", Created: w.now, Ready: true, ReadySince: w.now}
	w.spec.MinReadySeconds, w.pods = 7, []Pod{first}
	waits(7 * time.Second)

	w.spec.MinReadySeconds, w.update = 0, "b"
	w.pods = append(w.pods, Pod{Name: "1", Index: 1, Revision: "b", Ready: true, ReadySince: w.now, Unprobed: true})
	waits(probation)

	w.pods, w.update = nil, "a"
	w.state.Failed(first, usualBackoff(), w.now)
	for _, want := range []time.Duration{10 * time.Second, 20 * time.Second} {
		w.state.Failed(first, usualBackoff(), w.now)
		waits(want)
	}
	w.update = "c"
	if plan := w.step(); len(plan.Start) != 1 {
		t.Errorf("a new revision waits for the last one's back-off: %+v", plan)
	}
}

func (w *setWorld) edit(random *rand.Rand) {
	switch strategy := &w.spec.UpdateStrategy; random.IntN(6) {
	case 0:
		w.spec.Replicas = random.IntN(5)
	case 1:
		w.spec.Ordinals.Start = random.IntN(3)
	case 2:
		strategy.Type = manifest.UpdateRolling
		strategy.RollingUpdate.Partition = random.IntN(2) * random.IntN(6)
		strategy.RollingUpdate.MaxUnavailable = []manifest.Share{"", "", "2", "50%"}[random.IntN(4)]
	case 3:
		*strategy = manifest.StatefulStrategy{Type: manifest.UpdateOnDelete}
	default:
		w.update = string(rune('a' + random.IntN(3)))
	}
}

// violation says which of Kubernetes' guarantees a plan breaks, or is "".
func (w *setWorld) violation(plan Plan) string {
	first, end := w.spec.Ordinals.Start, w.spec.Ordinals.Start+w.spec.Replicas
	bounds, ordered := w.spec.UpdateStrategy.RollingUpdate, w.spec.PodManagementPolicy == manifest.OrderedReady
	hasPod := func(test func(Pod) bool) bool { return slices.ContainsFunc(w.pods, test) }
	unavailable := func(from, to int) (count int) {
		for ordinal := from; ordinal < to; ordinal++ {
			count += oneIf(!hasPod(func(p Pod) bool {
				return p.Index == ordinal && p.Ready && !p.Stopping &&
					w.now.Sub(p.ReadySince) >= w.spec.MinReadySeconds.Duration()
			}))
		}
		return count
	}
	for i, start := range plan.Start {
		isHeldBack := start.Index-first < bounds.Partition
		switch {
		case hasPod(func(p Pod) bool { return p.Index == start.Index }), i > 0 && plan.Start[i-1].Index >= start.Index:
			return "two pods of one ordinal"
		case start.Index < first || start.Index >= end:
			return "an ordinal that is not wanted"
		case ordered && unavailable(first, start.Index) > 0:
			return "a start before its predecessors are available"
		case isHeldBack && start.Revision != w.state.Current, !isHeldBack && start.Revision != w.update:
			return "the wrong revision"
		case w.exclusive && w.spec.Replicas == 1 && len(w.pods) > 0:
			return "a second writer"
		}
	}
	replaced := 0
	for _, pod := range w.pods {
		isSurplus := func(p Pod) bool { return p.Index < first || p.Index >= end }
		switch {
		case !slices.Contains(plan.Stop, pod.Name), w.exclusive && w.spec.Replicas == 1 && isSurplus(pod):
		case ordered && unavailable(first, end) > 0:
			return "a stop while a replica is unavailable"
		case ordered && hasPod(func(p Pod) bool { return isSurplus(p) && (p.Index > pod.Index || !isSurplus(pod)) }):
			return "a stop out of turn"
		case isSurplus(pod):
		case pod.Revision == w.update || pod.Index-first < bounds.Partition,
			w.spec.UpdateStrategy.Type == manifest.UpdateOnDelete:
			return "a needless replacement"
		case bounds.MaxUnavailable == "" && (unavailable(pod.Index+1, end) > 0 ||
			hasPod(func(p Pod) bool { return !isSurplus(p) && p.Index > pod.Index && p.Revision != w.update })):
			return "a replacement before its successors are updated and available"
		default:
			replaced++
		}
	}
	room := max(bounds.MaxUnavailable.Of(w.spec.Replicas, false), 1)
	if bounds.MaxUnavailable != "" {
		room -= unavailable(first, end)
	}
	if replaced > max(room, 0) {
		return "too many replacements at once"
	}
	return ""
}

func TestStatefulSetKeepsItsGuaranteesAndConverges(t *testing.T) {
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newSetWorld(3, []manifest.PodManagement{manifest.OrderedReady, manifest.ParallelPods}[seed%2])
		w.spec.MinReadySeconds, w.exclusive = manifest.Seconds(random.IntN(2)), random.IntN(3) == 0
		checkedStep := func() Plan {
			plan := w.step()
			if broken := w.violation(plan); broken != "" {
				t.Fatalf("seed %d: %s: %+v for %+v with %+v", seed, broken, plan, w.spec, w.pods)
			}
			return plan
		}
		for range 200 {
			if random.IntN(15) == 0 {
				w.edit(random)
			}
			if random.IntN(30) == 0 {
				w.state = reloaded(t, w.state)
			}
			if failed := w.disturb(random); failed != nil {
				w.state.Failed(*failed, usualBackoff(), w.now)
			}
			w.carryOut(checkedStep())
		}
		w.settle(checkedStep)
		strategy, status := w.spec.UpdateStrategy, w.status()
		due := oneIf(strategy.Type == manifest.UpdateRolling) * (w.spec.Replicas - strategy.RollingUpdate.Partition)
		if !status.Complete || len(w.pods) != w.spec.Replicas || status.UpdatedReplicas < due ||
			status.UpdatedReplicas == w.spec.Replicas && status.CurrentRevision != w.update {
			t.Fatalf("seed %d: it came to rest at %+v for %+v", seed, status, w.spec)
		}
	}
}

package workload

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"podinit/manifest"
)

type daemonWorld struct {
	podPool
	state     DaemonSet
	spec      manifest.DaemonSetSpec
	update    string
	exclusive bool
}

func (w *daemonWorld) step() Plan { return w.state.Step(&w.spec, w.update, w.exclusive, w.pods, w.now) }

// daemonStrategies are the default, a surge and OnDelete.
func daemonStrategies() []manifest.DaemonStrategy {
	return []manifest.DaemonStrategy{
		{Type: manifest.UpdateRolling, RollingUpdate: manifest.RolloutBounds{MaxSurge: "0", MaxUnavailable: "1"}},
		{Type: manifest.UpdateRolling, RollingUpdate: manifest.RolloutBounds{MaxSurge: "10%", MaxUnavailable: "0"}},
		{Type: manifest.UpdateOnDelete},
	}
}

// Revision x never gets ready.
func TestDaemonSetOrders(t *testing.T) {
	const stopFirst = "+0a; -0a, +0b; -0b, +0x; -0x, +0c; "
	for _, test := range []struct {
		strategy  int
		exclusive bool
		want      string
	}{
		{0, false, stopFirst},
		{1, false, "+0a; +0b, -0a; +0x; -0x, +0c, -0b; "},
		{1, true, stopFirst},
		{2, false, "+0a; ; ; ; "},
	} {
		w := &daemonWorld{podPool: podPool{now: time.Unix(1e9, 0)}, exclusive: test.exclusive}
		w.spec.UpdateStrategy = daemonStrategies()[test.strategy]
		got := ""
		for _, w.update = range []string{"a", "b", "x", "c"} {
			got += w.settle(w.step) + "; "
		}
		if got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestDaemonSetKeepsItsBoundsAndConverges(t *testing.T) {
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := &daemonWorld{podPool: podPool{now: time.Unix(1e9, 0)}, update: "a", exclusive: seed%4 == 0}
		w.spec = manifest.DaemonSetSpec{UpdateStrategy: daemonStrategies()[seed%3], MinReadySeconds: 1}
		serves := func(pod Pod) bool { return pod.Ready && !pod.Stopping }
		for range 200 {
			switch random.IntN(30) {
			case 0:
				w.spec.UpdateStrategy = daemonStrategies()[random.IntN(3)]
			case 1:
				w.state = reloaded(t, w.state)
			case 2, 3, 4:
				w.update = string(rune('a' + random.IntN(3)))
			}
			if failed := w.disturb(random); failed != nil {
				w.state.Failed(*failed, usualBackoff(), w.now)
			}
			served, surges := slices.ContainsFunc(w.pods, serves), w.spec.UpdateStrategy.Surges() && !w.exclusive
			plan := w.step()
			w.carryOut(plan)
			if len(plan.Start) > 0 && len(w.pods) > 1+oneIf(surges) {
				t.Fatalf("seed %d: too many pods: %+v", seed, w.pods)
			}
			if surges && served && !slices.ContainsFunc(w.pods, serves) {
				t.Fatalf("seed %d: a surge stopped the last ready pod: %+v", seed, w.pods)
			}
		}
		w.settle(w.step)
		isStale := w.spec.UpdateStrategy.Type == manifest.UpdateRolling && w.pods[0].Revision != w.update
		if status := w.state.Status(&w.spec, w.update, w.pods, w.now); !status.Complete || isStale {
			t.Fatalf("seed %d: it came to rest at %+v with %+v", seed, status, w.pods)
		}
	}
}

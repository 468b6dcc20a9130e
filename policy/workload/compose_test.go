package workload

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"podinit/manifest"
)

// A composeWorld carries out a Compose service's plans. Revisions with the same first letter share their files.
type composeWorld struct {
	state  Compose
	spec   manifest.ComposeSpec
	update string
	pods   []Pod
	now    time.Time
	made   int
}

func (w *composeWorld) step() Plan {
	sharesFiles := func(revision string) bool { return revision[0] == w.update[0] }
	plan := w.state.Step(&w.spec, w.update, sharesFiles, slices.Clone(w.pods), w.now)
	for i := range w.pods {
		w.pods[i].Stopping = w.pods[i].Stopping || slices.Contains(plan.Stop, w.pods[i].Name)
	}
	for _, start := range plan.Start {
		w.made++
		pod := Pod{Name: strconv.Itoa(w.made), Revision: start.Revision, Index: start.Index, Created: w.now}
		w.pods = append(w.pods, pod)
	}
	return plan
}

// advance has the pod end if it is stopping, and else get ready.
func (w *composeWorld) advance(i int) {
	if w.pods[i].Stopping {
		w.pods = slices.Delete(w.pods, i, i+1)
	} else if !w.pods[i].Ready {
		w.pods[i].Ready, w.pods[i].ReadySince = true, w.now
	}
}

// settle runs until nothing changes, and returns the fewest pods that were serving meanwhile.
func (w *composeWorld) settle() (fewest int) {
	fewest = w.spec.Replicas
	for range 50 {
		w.step()
		fewest = min(fewest, w.state.Status(&w.spec, w.update, w.pods).Ready)
		for i := len(w.pods) - 1; i >= 0; i-- {
			w.advance(i)
		}
		w.now = w.now.Add(time.Second)
	}
	return fewest
}

func TestAComposeServiceNeverRunsTwoPodsOnOneContainersFiles(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &composeWorld{update: "a", now: time.Unix(0, 0), spec: manifest.ComposeSpec{
			Replicas:    rapid.IntRange(0, 4).Draw(t, "replicas"),
			StartFirst:  rapid.Bool().Draw(t, "startFirst"),
			Parallelism: rapid.IntRange(0, 2).Draw(t, "parallelism"),
		}}
		for range 60 {
			switch action := rapid.IntRange(0, 7).Draw(t, "action"); {
			case action == 0:
				w.update = rapid.SampledFrom([]string{"a", "a-restarted", "b", "c"}).Draw(t, "revision")
			case action == 1:
				w.spec.Replicas = rapid.IntRange(0, 4).Draw(t, "replicas")
			case len(w.pods) > 0:
				w.advance(rapid.IntRange(0, len(w.pods)-1).Draw(t, "pod"))
			}
			w.now = w.now.Add(time.Second)
			w.step()
			for i, a := range w.pods {
				for _, b := range w.pods[:i] {
					if a.Index == b.Index && (!w.spec.StartFirst || a.Revision[0] == b.Revision[0]) {
						t.Fatalf("%+v runs beside %+v", a, b)
					}
				}
			}
		}
		w.settle()
		if status := w.state.Status(&w.spec, w.update, w.pods); !status.Complete {
			t.Fatalf("it never completes: %+v, with %+v", status, w.pods)
		}
	})
}

func TestUpdateConfigBoundsWhatAnUpdateTakesAway(t *testing.T) {
	for _, c := range []struct {
		spec   manifest.ComposeSpec
		fewest int
	}{
		{manifest.ComposeSpec{Replicas: 4}, 0},
		{manifest.ComposeSpec{Replicas: 4, Parallelism: 1, DelaySeconds: 2}, 3},
		{manifest.ComposeSpec{Replicas: 4, Parallelism: 2}, 2},
		{manifest.ComposeSpec{Replicas: 4, Parallelism: 1, StartFirst: true}, 4},
		{manifest.ComposeSpec{Replicas: 1, StartFirst: true}, 1},
	} {
		w := &composeWorld{spec: c.spec, update: "a", now: time.Unix(0, 0)}
		w.settle()
		w.update = "b"
		if fewest := w.settle(); fewest != c.fewest || !w.state.Status(&w.spec, "b", w.pods).Complete {
			t.Errorf("%+v: as few as %d served, want %d; it ends with %+v", c.spec, fewest, c.fewest, w.pods)
		}
	}
}

func TestAReplacementThatFailsLeavesTheOldContainersServing(t *testing.T) {
	w := &composeWorld{spec: manifest.ComposeSpec{Replicas: 2, Parallelism: 1, StartFirst: true}, update: "a"}
	w.settle()
	w.update = "b"
	w.step()
	w.state.Exited(w.pods[2], 1, "")
	w.pods = w.pods[:2]
	if fewest := w.settle(); fewest != 2 || w.made != 3 {
		t.Errorf("as few as %d served, and %d pods were made", fewest, w.made)
	}
}

func TestAContainerThatHasExitedIsNotReplaced(t *testing.T) {
	w := &composeWorld{spec: manifest.ComposeSpec{Replicas: 1}, update: "a"}
	w.step()
	w.state.Exited(w.pods[0], 0, "")
	w.pods = nil
	plan, status := w.step(), w.state.Status(&w.spec, "a", nil)
	if len(plan.Start) != 0 || !status.Ended || !status.Complete {
		t.Errorf("the plan is %+v, and the status %+v", plan, status)
	}
}

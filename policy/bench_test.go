package policy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"podinit/policy"
)

// BenchmarkStep times a whole restart, from the exit to the last start.
// ns/step divides that by its steps; it should not grow with the pod.
func BenchmarkStep(b *testing.B) {
	for _, shape := range []struct{ name, manifest string }{
		{"restart_one", "{restartPolicy: Always, backoff: {initialSeconds: 0}, apps: [%s]}"},
		{"one_for_all", "groups: [{name: g, strategy: one_for_all, maxRestarts: 1000000000, members: [%s]}]"},
	} {
		for _, size := range []int{10, 100, 1000} {
			b.Run(fmt.Sprintf("%s/apps=%d", shape.name, size), func(b *testing.B) {
				// Each app has a probe that never comes due, to fill the timer heap.
				var apps []string
				for i := range size {
					const probe = "livenessProbe: {exec: {command: [x]}, periodSeconds: 1000000}"
					apps = append(apps, fmt.Sprintf("{name: a%d, command: [x], %s}", i, probe))
				}
				w := &promptWorld{
					pod:  policy.New(load(b, fmt.Sprintf(shape.manifest, strings.Join(apps, ", ")))),
					runs: make([]policy.Run, size),
				}
				w.settle(policy.Begin{})
				w.steps, w.starts = 0, 0
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					w.settle(policy.Exited{Run: w.runs[i%size], Code: 1})
				}
				if w.starts < b.N {
					b.Fatalf("%d exits led to %d starts", b.N, w.starts)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(w.steps), "ns/step")
				b.ReportMetric(float64(w.starts)/float64(b.N), "starts/op")
			})
		}
	}
}

// A promptWorld answers at once and keeps no record, so the time is the policy's.
type promptWorld struct {
	pod           *policy.Pod
	now           policy.Instant
	runs          []policy.Run
	queue         []policy.Event
	steps, starts int
}

func (w *promptWorld) settle(first policy.Event) {
	w.now += policy.Instant(time.Microsecond)
	w.queue = append(w.queue[:0], first)
	for i := 0; i < len(w.queue); i++ {
		w.steps++
		for _, action := range w.pod.Step(w.now, w.queue[i]) {
			switch a := action.(type) {
			case policy.Start:
				w.runs[a.Run.App] = a.Run
				w.starts++
				w.queue = append(w.queue, policy.Started(a))
			case policy.Signal:
				w.queue = append(w.queue, policy.Exited{Run: a.Run})
			case policy.Clean:
				w.queue = append(w.queue, policy.Cleaned{Run: a.Run})
			}
		}
	}
}

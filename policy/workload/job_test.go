package workload

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"podinit/manifest"
)

// seeded checks the same histories each time, unless -rapid.seed or -rapid.checks ask for others.
func seeded(t *testing.T, property func(*rapid.T)) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			if err := f.Value.Set(value); err != nil {
				t.Fatal(err)
			}
			defer func() { _ = f.Value.Set(f.DefValue) }()
		}
	}
	rapid.Check(t, property)
}

type batch struct {
	machine
	state Job
	spec  manifest.JobSpec
}

func newBatch(t fataler, completions, parallelism int) *batch {
	return &batch{machine: newMachine(t), spec: manifest.JobSpec{
		Completions: &completions, Parallelism: parallelism, BackoffLimit: 6, MaxBackoff: 600,
		PodReplacementPolicy: manifest.WhenTerminating,
	}}
}

func perIndex(t fataler, completions, parallelism, limit int) *batch {
	b := newBatch(t, completions, parallelism)
	b.spec.CompletionMode, b.spec.BackoffLimitPerIndex, b.spec.BackoffLimit = manifest.Indexed, &limit, math.MaxInt32
	return b
}

func (b *batch) step() Plan {
	b.t.Helper()
	b.state = throughStore(b.t, b.state)
	plan := b.state.Step(&b.spec, "a", slices.Clone(b.pods), b.now)
	b.carryOut(plan)
	return plan
}

func (b *batch) exit(i, code int) {
	pod := b.take(i)
	b.state.Ended(&b.spec, pod, Outcome{Succeeded: code == 0, Stopped: pod.Stopping, Exits: []Exit{{"main", code}}},
		b.now)
}

// run ends the oldest pod with the code that it is given, until the Job has ended.
func (b *batch) run(code func(Pod) int) (delays []time.Duration) {
	b.t.Helper()
	for b.step(); b.state.Finished.IsZero(); b.step() {
		switch {
		case b.started > 10000 || len(b.pods) == 0 && b.wakeAt.IsZero():
			b.t.Fatalf("the Job does not end: %+v", b.state)
		case len(b.pods) == 0:
			delays, b.now = append(delays, b.wakeAt.Sub(b.now)), b.wakeAt
		default:
			b.exit(0, code(b.pods[0]))
		}
	}
	return delays
}

func always(code int) func(Pod) int { return func(Pod) int { return code } }

func (b *batch) result() string {
	return fmt.Sprintf("%s, %d pods, %d succeeded [%s], %d failed [%s]", b.state.Reason, b.started, b.state.Succeeded,
		b.state.Completed, b.state.Failed, b.state.FailedIndexes)
}

func TestAJobFailsPastItsLimitAfterDoublingDelays(t *testing.T) {
	b := newBatch(t, 1, 1)
	b.spec.BackoffLimit = 8
	expect(t, "delays", fmt.Sprint(b.run(always(1))), "[10s 20s 40s 1m20s 2m40s 5m20s 10m0s 10m0s]")
	expect(t, "result", b.result(), "BackoffLimitExceeded, 9 pods, 0 succeeded [], 9 failed []")
	expect(t, "conditions", b.state.Conditions[0].Type+" "+b.state.Conditions[1].Type, "FailureTarget Failed")

	b = newBatch(t, 2, 1)
	b.spec.MaxBackoff = 15
	codes := []int{1, 1, 0, 1, 0}
	expect(t, "capped, and reset by a success", fmt.Sprint(b.run(func(Pod) int { return codes[b.started-1] })),
		"[10s 15s 10s]")
}

func TestRestartsCountOnlyWithoutMaxRestarts(t *testing.T) {
	for _, row := range []struct {
		counts          bool
		limit, restarts int
		want            string
	}{{true, 4, 1, ""}, {true, 4, 2, ReasonBackoffLimit}, {true, 0, 0, ""}, {true, 0, 1, ReasonBackoffLimit},
		{false, 0, 50, ""}} {
		b := newBatch(t, 2, 2)
		b.spec.CountsRestarts, b.spec.BackoffLimit = row.counts, row.limit
		b.step()
		b.pods[0].Restarts, b.pods[1].Restarts = row.restarts, row.restarts
		b.step()
		expect(t, fmt.Sprint(row), fmt.Sprint(b.state.Reason, b.count(isStopping)),
			fmt.Sprint(row.want, 2*count(row.want != "")))
	}
}

func TestIndexesFailOneByOne(t *testing.T) {
	evenFail := func(p Pod) int { return 1 - p.Index%2 }
	b := perIndex(t, 10, 3, 1)
	b.run(evenFail)
	expect(t, "all tried", b.result(), "FailedIndexes, 15 pods, 5 succeeded [1,3,5,7,9], 10 failed [0,2,4,6,8]")

	b = perIndex(t, 10, 1, 0)
	b.spec.MaxFailedIndexes = new(1)
	b.run(evenFail)
	expect(t, "cut short", b.result(), "MaxFailedIndexesExceeded, 3 pods, 1 succeeded [1], 2 failed [0,2]")
}

func TestTheFirstFailureRuleThatMatchesDecides(t *testing.T) {
	on := func(action manifest.FailureAction, container string, operator manifest.Operator,
		values ...int) manifest.FailureRule {
		return manifest.FailureRule{Action: action,
			OnExitCodes: &manifest.ExitCodeRule{ContainerName: container, Operator: operator, Values: values}}
	}
	b := perIndex(t, 3, 1, 1)
	b.spec.PodFailurePolicy.Rules = []manifest.FailureRule{
		on(manifest.FailJob, "other", manifest.In, 2), on(manifest.Ignore, "", manifest.In, 2),
		on(manifest.FailIndex, "main", manifest.In, 3),
		on(manifest.Count, "", manifest.In, 4), on(manifest.FailJob, "", manifest.NotIn, 5),
	}
	codes := []int{2, 2, 2, 0, 3, 4, 6}
	b.run(func(Pod) int { return codes[b.started-1] })
	expect(t, "result", b.result(), "PodFailurePolicy, 7 pods, 1 succeeded [0], 3 failed [1,2]")
	expect(t, "message", b.state.Message,
		"Container main for pod p7 failed with exit code 6 matching FailJob rule at index 4")

	disrupted := []manifest.FailureRule{on(manifest.FailJob, "", manifest.NotIn, 1),
		{Action: manifest.Ignore, OnPodConditions: []manifest.ConditionPattern{{Type: "DisruptionTarget",
			Status: "True"}}}}
	action, _ := matchFailure(disrupted, Pod{},
		Outcome{Exits: []Exit{{"init", 0}}, Conditions: map[string]string{"DisruptionTarget": "True"}})
	expect(t, "code 0 is skipped", action, manifest.Ignore)
}

func TestATerminatingPodIsReplacedAsThePolicySays(t *testing.T) {
	for policy, want := range map[manifest.JobReplacement]string{manifest.WhenTerminating: "2 live, 1 failed; 0 succeeded", manifest.WhenFailed: "1 live, 0 failed; 1 succeeded"} {
		b := newBatch(t, 1, 1)
		b.spec.PodReplacementPolicy, b.spec.MaxBackoff = policy, 0
		b.step()
		b.pods[0].Stopping = true
		b.step()
		b.step()
		got := fmt.Sprintf("%d live, %d failed; ", len(b.pods), b.state.Failed)
		b.exit(0, 0)
		expect(t, string(policy), got+fmt.Sprint(b.state.Succeeded, " succeeded"), want)
	}
}

func TestAQueueEndsWhenAllHaveAfterOneSuccess(t *testing.T) {
	b := newBatch(t, 0, 3)
	b.spec.Completions = nil
	b.step()
	b.exit(0, 0)
	b.exit(0, 1)
	b.step()
	expect(t, "meanwhile", fmt.Sprint(len(b.pods), b.state.Reason), "1")
	b.run(always(1))
	expect(t, "result", b.result(), "CompletionsReached, 3 pods, 1 succeeded [], 2 failed []")
}

func TestTheDeadlineCountsFromTheLastResume(t *testing.T) {
	b := newBatch(t, 1, 1)
	b.spec.ActiveDeadlineSeconds = new(manifest.Seconds(60))
	b.step()
	b.spec.Suspend = true
	b.step()
	b.exit(0, 143)
	b.now, b.spec.Suspend = b.now.Add(time.Hour), false
	b.step()
	expect(t, "resumed", fmt.Sprint(b.state.Failed, len(b.pods), b.wakeAt.Sub(b.now)), "0 1 1m0s")
	b.now = b.wakeAt
	b.step()
	expect(t, "not yet failed", fmt.Sprint(b.state.Reason, b.state.Finished.IsZero()), ReasonDeadline+"true")
	b.run(always(143))
	expect(t, "result", b.result(), "DeadlineExceeded, 2 pods, 0 succeeded [], 1 failed []")
}

func TestRandomJobsKeepTheirLimitsAndEnd(t *testing.T) {
	seeded(t, func(t *rapid.T) {
		completions := rapid.IntRange(0, 12).Draw(t, "completions")
		b := perIndex(t, completions, rapid.IntRange(1, 5).Draw(t, "parallelism"),
			rapid.IntRange(0, 2).Draw(t, "perIndex"))
		if mode := rapid.IntRange(0, 2).Draw(t, "mode"); mode > 0 {
			b.spec.BackoffLimitPerIndex, b.spec.BackoffLimit = nil, rapid.IntRange(0, 9).Draw(t, "limit")
			b.spec.CompletionMode = []manifest.CompletionMode{manifest.Indexed, "NonIndexed"}[mode-1]
		}
		b.spec.PodReplacementPolicy = rapid.SampledFrom([]manifest.JobReplacement{manifest.WhenTerminating,
			manifest.WhenFailed}).Draw(t, "policy")
		onPod := func(change func(i int)) func(*rapid.T) {
			return func(t *rapid.T) {
				if len(b.pods) > 0 {
					change(rapid.IntRange(0, len(b.pods)-1).Draw(t, "pod"))
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"":        func(*rapid.T) { b.checkedStep() },
			"succeed": onPod(func(i int) { b.exit(i, 0) }),
			"fail":    onPod(func(i int) { b.exit(i, 1) }),
			"evict":   onPod(func(i int) { b.pods[i].Stopping = true }),
			"resize":  func(t *rapid.T) { b.spec.Parallelism = rapid.IntRange(1, 5).Draw(t, "parallelism") },
			"suspend": func(t *rapid.T) { b.spec.Suspend = rapid.IntRange(0, 3).Draw(t, "suspend") == 0 },
			"wait": func(t *rapid.T) {
				b.now = b.now.Add(time.Duration(rapid.IntRange(1, 90).Draw(t, "seconds")) * time.Second)
			},
		})
		b.spec.Suspend = false
		b.run(always(0))
		switch s := &b.state; s.Reason {
		case ReasonCompleted:
			expect(t, "enough successes", s.Succeeded >= completions && s.Failed <= b.spec.BackoffLimit, true)
		case reasonFailedIndexes:
			expect(t, "indexes", s.Succeeded+s.FailedIndexes.Len(), completions)
		default:
			expect(t, s.Reason, s.Failed > b.spec.BackoffLimit, true)
		}
		expect(t, "pods that are still remembered", len(b.state.Counted), 0)
	})
}

func (b *batch) checkedStep() {
	plan := b.step()
	placed := func(p Pod) bool { return isActive(p) || b.spec.PodReplacementPolicy == manifest.WhenFailed }
	if b.count(isActive) > b.spec.Parallelism ||
		len(plan.Start) > 0 && b.count(placed) > min(b.spec.Parallelism, *b.spec.Completions-b.state.Succeeded) {
		b.t.Fatalf("too many pods: %+v", b.pods)
	}
	for _, start := range plan.Start {
		_, completed := b.state.Completed.search(start.Index)
		_, failed := b.state.FailedIndexes.search(start.Index)
		limit := b.spec.BackoffLimitPerIndex
		if completed || failed || limit != nil && start.Failures > *limit ||
			start.Index != NoIndex && b.count(func(p Pod) bool { return placed(p) && p.Index == start.Index }) > 1 {
			b.t.Fatalf("index %d needs no pod", start.Index)
		}
	}
}

func TestIndexesAreASet(t *testing.T) {
	seeded(t, func(t *rapid.T) {
		var set Indexes
		model := map[int]bool{}
		for _, n := range rapid.SliceOf(rapid.IntRange(-12, 12)).Draw(t, "changes") {
			if n < 0 {
				set.Remove(-n)
				delete(model, -n)
			} else {
				set.Add(n)
				model[n] = true
			}
		}
		var members []int
		for n := range 13 {
			if _, holds := throughStore(t, set).search(n); holds {
				members = append(members, n)
			}
		}
		expect(t, "members", fmt.Sprint(members, set.Len()), fmt.Sprint(slices.Sorted(maps.Keys(model)), len(model)))
	})
	expect(t, "text", Indexes{{1, 1}, {3, 5}, {7, 8}}.String(), "1,3-5,7,8")
}

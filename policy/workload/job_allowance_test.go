package workload

import (
	"fmt"
	"testing"
	"time"

	"podinit/manifest"
	"podinit/policy"
)

func TestEachPodIsAllowedWhatTheOthersHaveLeft(t *testing.T) {
	b := newBatch(t, 9, 3)
	b.spec.CountsRestarts = true
	b.step()
	b.pods[0].Restarts, b.pods[1].Restarts = 3, 1
	var restarts []int
	for _, allowance := range b.state.Allowances(&b.spec, b.pods) {
		restarts = append(restarts, *allowance.At(b.now).Restarts)
	}
	expect(t, "restarts", fmt.Sprint(restarts), "[5 3 2]")

	b.spec.CountsRestarts = false
	expect(t, "with no limit", b.state.Allowances(&b.spec, b.pods)[0].At(b.now), manifest.Allowance{})
}

func TestAPodIsAllowedTheRestOfTheDeadline(t *testing.T) {
	b := newBatch(t, 1, 1)
	b.spec.ActiveDeadlineSeconds = new(manifest.Seconds(60))
	left := func() manifest.Seconds { return *b.state.Allowances(&b.spec, b.pods)[0].At(b.now).Seconds }
	b.step()
	b.now = b.now.Add(45 * time.Second)
	expect(t, "seconds", left(), 15)

	// The clock starts anew when a suspended Job is resumed.
	b.spec.Suspend = true
	b.step()
	b.exit(0, 143)
	b.spec.Suspend, b.now = false, b.now.Add(time.Hour)
	b.step()
	expect(t, "seconds after a suspension", left(), 60)
}

func TestAPodThatHasSpentItsAllowanceFailsTheJob(t *testing.T) {
	for reason, want := range map[string]string{
		policy.ReasonBackoffLimit: ReasonBackoffLimit,
		policy.ReasonJobDeadline:  ReasonDeadline,
	} {
		b := newBatch(t, 2, 1)
		b.step()
		b.state.Ended(&b.spec, b.take(0), Outcome{Reason: reason}, b.now)
		b.step()
		expect(t, "the outcome", fmt.Sprint(b.state.Reason, b.state.Failed, b.started), fmt.Sprint(want, 1, 1))
	}
}

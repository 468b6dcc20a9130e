package simulate

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"podinit/manifest"
	"podinit/policy"
)

// A Line is one thing that happened. Without a Type it is not an event of the
// pod, only a detail for the reader: a signal sent, or a hook begun.
type Line struct {
	At time.Duration
	policy.Note
}

// Result is all that came of a script.
type Result struct {
	Timeline []Line
	// Finished is false if the pod was still up, or held, when time ran out.
	Finished bool
	// Code is the pod's exit code, or 0 if it has none yet.
	Code int
	// Summary is the closing report, or the state of a pod that has no result yet.
	Summary string
	// Missed explains each scripted exit, signal or freeze that did not happen.
	Missed []string
}

// String gives the timeline and then the summary.
func (r *Result) String() string {
	var out strings.Builder
	for _, line := range r.Timeline {
		if line.Type != policy.NoteFinished {
			fmt.Fprintf(&out, "%8.3fs  %s\n", line.At.Seconds(), line.Note)
		}
	}
	return out.String() + r.Summary
}

func describeUnfinished(pod *manifest.Pod, status policy.Status, at time.Duration, stopping bool) string {
	state := strings.ToLower(string(status.Phase))
	if stopping {
		state = "stopping"
	}
	width := 0
	for _, app := range pod.Apps {
		width = max(width, len(app.Name))
	}
	var out strings.Builder
	fmt.Fprintf(&out, "pod %s is still %s at %ss\n", pod.Name, state, formatSeconds(at))
	for i, app := range status.Apps {
		fmt.Fprintf(&out, "  %-*s  %s", width, pod.Apps[i].Name, describeApp(app))
		if app.Restarts > 0 {
			fmt.Fprintf(&out, ", %d runs", app.Restarts+1)
		}
		out.WriteByte('\n')
	}
	return out.String()
}

func describeApp(app policy.AppStatus) string {
	switch {
	case app.Ended != nil:
		return "ended with exit " + strconv.Itoa(app.Ended.Code)
	case app.Waiting != nil && app.Waiting.Message != "":
		return app.Waiting.Message
	case app.Waiting != nil:
		return "waiting (" + app.Waiting.Reason + ")"
	case app.Ready:
		return "ready"
	default:
		return "running, not ready"
	}
}

func formatSeconds(d time.Duration) string {
	return strconv.FormatFloat(d.Round(time.Millisecond).Seconds(), 'f', -1, 64)
}

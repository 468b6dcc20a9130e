package policy

import "time"

// SetClock tells the pod the clock time of its Instant 0, so that reports can say
// when an app failed. Without it they give no times.
func (p *Pod) SetClock(began time.Time) { p.began, p.clock.zero = began, began.Round(0) }

// when gives the clock time of a failure that nobody asked for, as " at TIME". It is empty for any other exit.
func (p *Pod) when(exit *Exit) string {
	unasked := exit.stoppedBy == nobody || exit.Reason == reasonOOMKilled
	if p.began.IsZero() || !exit.failed() || !unasked {
		return ""
	}
	return " at " + p.began.Add(time.Duration(exit.FinishedAt)).UTC().Format(time.RFC3339)
}

// describeEarlierOOM names the app's latest OOM kill, unless that is the exit which the report already shows.
func (a *app) describeEarlierOOM(shown *Exit) string {
	if a.lastOOM == nil || a.lastOOM == shown {
		return ""
	}
	return "; earlier it " + a.lastOOM.sentence(a.pod.when(a.lastOOM))
}

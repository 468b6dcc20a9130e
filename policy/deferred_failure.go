package policy

import "time"

// exitTimeout is how long a failure waits for the exit that may have caused it. A process
// whose first thread has ended looks as if it were exiting, but may live on.
const exitTimeout = time.Second

// deferFailure puts off a failed probe or hook of an app that has begun to exit. The exit
// fails whatever is in flight, and may be reported after it. A Clean drops the failure.
func (a *app) deferFailure(e Event) {
	a.run.deferredFailures = append(a.run.deferredFailures, e)
	if !a.exitWait.isSet() {
		a.pod.timers.set(&a.exitWait, a.pod.now.add(exitTimeout))
	}
}

// countDeferredFailures handles the failures of an app that did not exit after all.
func (a *app) countDeferredFailures() {
	failures := a.run.deferredFailures
	a.run.deferredFailures = nil
	for _, e := range failures {
		a.pod.handle(e)
	}
}

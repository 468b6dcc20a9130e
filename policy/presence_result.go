package policy

// Failed reports whether the run is a failure, which after a failed probe or hook it is whatever its code.
func (e *Exit) Failed() bool { return e.failed() }

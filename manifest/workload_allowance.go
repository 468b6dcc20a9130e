package manifest

// Allowance is what is left to one pod of its Job's limits. The pod's PID 1 enforces
// it, so that the limits hold while the controller is paused or dead.
type Allowance struct {
	// Restarts is the most restarts of all the pod's apps together, since the pod began.
	Restarts *int `json:"restarts,omitempty"`
	// Seconds is how long the pod may run, from when it gets the allowance.
	Seconds *Seconds `json:"seconds,omitempty"`
}

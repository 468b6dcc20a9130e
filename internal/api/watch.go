package api

// PodSummary is a line of GET /v1/watch, which sends one at once and one for each change.
type PodSummary struct {
	Ready bool `json:"ready,omitempty"`
	// Stopping says that something outside has told the pod to stop.
	Stopping bool `json:"stopping,omitempty"`
	// Restarts is the sum over all apps.
	Restarts int `json:"restarts,omitempty"`
	// Started says that an app has run.
	Started bool `json:"started,omitempty"`
	// Unhealthy says how a readiness probe that has reached its failure threshold last failed.
	Unhealthy string `json:"unhealthy,omitempty"`
	// AnswersPings says that PID 1 answers a Ping, so that its silence means that it is stuck.
	AnswersPings bool `json:"answersPings,omitempty"`
}

// Ping is a line that a watcher may send, and that PID 1 sends back. Any other
// line from a watcher is the JSON of a manifest.Allowance.
const Ping = "\n"

// WatchProtocol is what that route switches to.
const WatchProtocol = "podinit-watch"

// ByController, as the `by` of POST /v1/stop, says that the pod's own controller asks. The
// controller reports such a stop itself, so the pod prints only warnings from then on.
const ByController = "controller"

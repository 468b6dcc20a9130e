package manifest

import (
	"cmp"
	"fmt"
)

// KnativeSpec says how a Knative Service's requests reach its instances, and how many there are.
type KnativeSpec struct {
	// RevisionName is set if the template names the revision.
	RevisionName string `json:"revisionName,omitempty"`
	Port         int    `json:"port"`
	// Protocol is "http1", "h2c", or empty if the container is to be asked.
	Protocol string `json:"protocol,omitempty"`
	// ContainerConcurrency and IdleTimeoutSeconds are 0 for no limit.
	ContainerConcurrency        int     `json:"containerConcurrency"`
	TimeoutSeconds              Seconds `json:"timeoutSeconds"`
	ResponseStartTimeoutSeconds Seconds `json:"responseStartTimeoutSeconds"`
	IdleTimeoutSeconds          Seconds `json:"idleTimeoutSeconds,omitempty"`
	Scaling                     Scaling `json:"scaling"`
}

// Revision gives the name of the revision with that number.
func (s *KnativeSpec) Revision(service string, number int) string {
	return cmp.Or(s.RevisionName, WithSuffix(service, fmt.Sprintf("-%05d", number)))
}

// Scaling is what a revision's annotations say, with the defaults.
type Scaling struct {
	Min     int `json:"min"`
	Max     int `json:"max"`
	Initial int `json:"initial"`
	// Target is how many requests an instance has at once before another starts.
	Target     int `json:"target"`
	QueueDepth int `json:"queueDepth"`
	// These are times without a request. FreezeAfter is 0 for never. LastStopAfter is for the last instance.
	FreezeAfter   Seconds `json:"freezeAfterSeconds"`
	StopAfter     Seconds `json:"stopAfterSeconds"`
	LastStopAfter Seconds `json:"lastStopAfterSeconds"`

	ProgressDeadline Seconds `json:"progressDeadlineSeconds"`
}

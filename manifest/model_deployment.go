package manifest

import (
	"strconv"
	"strings"

	"podinit/internal/document"
)

// MaxPods bounds how many pods a workload runs at once, so that a slip cannot swamp the machine.
const MaxPods = 1000

// DeploymentSpec says how many pods to keep, and how to replace them.
type DeploymentSpec struct {
	Replicas                int             `json:"replicas"`
	Strategy                RolloutStrategy `json:"strategy,omitzero"`
	MinReadySeconds         Seconds         `json:"minReadySeconds,omitempty"`
	RevisionHistoryLimit    int             `json:"revisionHistoryLimit"`
	Paused                  bool            `json:"paused,omitempty"`
	ProgressDeadlineSeconds Seconds         `json:"progressDeadlineSeconds,omitempty"`
	PodReplacementPolicy    Replacement     `json:"podReplacementPolicy,omitempty"`
}

// RolloutStrategy has no Type in a ReplicaSet.
type RolloutStrategy struct {
	Type          RolloutType   `json:"type"`
	RollingUpdate RolloutBounds `json:"rollingUpdate,omitzero"`
}

// RolloutType is a way to go from one revision to the next.
type RolloutType string

// The types of rollout.
const (
	RollingUpdate RolloutType = "RollingUpdate"
	Recreate      RolloutType = "Recreate"
)

func (RolloutType) Choices() []string { return []string{"RollingUpdate", "Recreate"} }

// RolloutBounds say how far a rolling update may stray from the replicas.
type RolloutBounds struct {
	MaxSurge       Share `json:"maxSurge"`
	MaxUnavailable Share `json:"maxUnavailable"`
}

// Replacement says when a Deployment's pod that was told to stop gives up its place.
type Replacement string

// The replacement policies. With none, Recreate rollouts wait and nothing else does.
const (
	TerminationStarted  Replacement = "TerminationStarted"
	TerminationComplete Replacement = "TerminationComplete"
)

func (Replacement) Choices() []string { return []string{"TerminationStarted", "TerminationComplete"} }

// Share is a count, or a percentage such as "25%".
type Share string

// Of resolves the share of a total.
func (s Share) Of(total int, roundUp bool) int {
	digits, isPercentage := strings.CutSuffix(string(s), "%")
	amount, _ := strconv.Atoi(digits)
	switch {
	case !isPercentage:
		return amount
	case roundUp:
		return (amount*total + 99) / 100
	default:
		return amount * total / 100
	}
}

func (s *Share) decode(d *Compiler, at document.Place) {
	if at.Node.Kind == document.Number {
		*s = Share(strconv.FormatInt(d.Integer(at, 0, document.MaxInt), 10))
		return
	}
	digits, isPercentage := strings.CutSuffix(at.Node.Text, "%")
	if _, err := strconv.ParseUint(digits, 10, 20); err != nil || !isPercentage {
		d.Unreadablef(at, "expected a whole number, or a percentage such as 25%%, got %s", at.Node.Describe())
		return
	}
	*s = Share(at.Node.Text)
}

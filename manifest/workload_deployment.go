package manifest

import (
	"cmp"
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

func (RolloutType) choices() []string { return []string{"RollingUpdate", "Recreate"} }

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

func (Replacement) choices() []string { return []string{"TerminationStarted", "TerminationComplete"} }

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

func (s *Share) decode(d *decoder, at document.Place) {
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

func (r *workloadReader) readDeployment() {
	at, readable := r.readSpec()
	if !readable {
		return
	}
	spec := &DeploymentSpec{Replicas: 1}
	r.w.Deployment = spec
	if r.w.Kind == "Deployment" {
		spec.RevisionHistoryLimit, spec.ProgressDeadlineSeconds, spec.Strategy.Type = 10, 600, RollingUpdate
	}
	r.Decode(at, spec)
	r.checkPodCount(at.Field("replicas"), spec.Replicas)
	var labels map[string]string
	if r.w.Kind == "Deployment" {
		r.checkRollout(at, spec)
		if r.instance.Hash != "" {
			labels = map[string]string{"pod-template-hash": r.instance.Hash}
		}
	}
	pod := r.readPod(at.Field("template"), labels)
	r.readSelector(at.Field("selector"), pod)
	if pod == nil {
		return
	}
	if pod.RestartPolicy != Always && pod.RestartPolicy != "" {
		r.Errorf(
			pod.at.Field("restartPolicy", "execPolicy"),
			"must be Always in a %s; pods that finish are a Job's",
			r.w.Kind,
		)
	}
	if pod.ActiveDeadlineSeconds != nil {
		r.Errorf(
			pod.at.Field("activeDeadlineSeconds"),
			"cannot be used in a %s, whose pods are to keep running",
			r.w.Kind,
		)
	}
	r.checkSinglePodClaim(at.Field("replicas"), spec.Replicas, pod)
	r.readPorts(pod)
}

func (r *workloadReader) checkPodCount(at document.Place, count int) {
	if count > MaxPods {
		r.Errorf(at, "must be at most %d on one machine", MaxPods)
	}
}

func (r *workloadReader) checkRollout(at document.Place, spec *DeploymentSpec) {
	if deadline := at.Field(
		"progressDeadlineSeconds",
	); !r.Silenced(deadline) &&
		(spec.ProgressDeadlineSeconds <= spec.MinReadySeconds || deadline.Written() && isZero(deadline.Node)) {
		r.Errorf(deadline, "must be more than minReadySeconds, which is %v", spec.MinReadySeconds)
	}
	rolling, bounds := at.Field("strategy").Field("rollingUpdate"), &spec.Strategy.RollingUpdate
	// `kubectl create` writes `strategy: {}`, which states nothing.
	*r.w.ReplacementStated = at.Field("strategy").Field("type").Written() || *bounds != RolloutBounds{}
	if spec.Strategy.Type == Recreate {
		if *bounds != (RolloutBounds{}) {
			r.Errorf(rolling, "cannot be used with `type: Recreate`; keep one")
		}
		return
	}
	bounds.MaxSurge, bounds.MaxUnavailable = cmp.Or(bounds.MaxSurge, "25%"), cmp.Or(bounds.MaxUnavailable, "25%")
	switch unavailable := bounds.MaxUnavailable; {
	case r.Doubtful(rolling, "maxSurge", "maxUnavailable"):
	case bounds.MaxSurge.Of(100, true) == 0 && unavailable.Of(100, true) == 0:
		r.Errorf(
			rolling.Field("maxUnavailable"),
			"cannot be 0 when maxSurge is 0, as no pod could ever be replaced; raise one",
		)
	case strings.HasSuffix(string(unavailable), "%") && unavailable.Of(100, true) > 100:
		r.Errorf(rolling.Field("maxUnavailable"), "must be at most 100%%")
	}
}

package workloads

import (
	"cmp"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/internal/format"
)

// readDeployment reads a Deployment or a ReplicaSet.
func (r *reader) readDeployment() {
	at, readable := r.readSpec()
	if !readable {
		return
	}
	spec := &manifest.DeploymentSpec{Replicas: 1}
	r.w.Deployment = spec
	if r.w.Kind == "Deployment" {
		spec.RevisionHistoryLimit, spec.ProgressDeadlineSeconds, spec.Strategy.Type = 10, 600, manifest.RollingUpdate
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
	r.checkKeepsRunning(pod)
	r.checkSinglePodClaim(at.Field("replicas"), spec.Replicas, pod)
	r.readPorts(pod)
}

// checkKeepsRunning refuses a pod that is meant to end by itself.
func (r *reader) checkKeepsRunning(pod *manifest.Pod) {
	if pod.RestartPolicy != manifest.Always && pod.RestartPolicy != "" {
		r.Errorf(pod.At().FirstOf("restartPolicy", "execPolicy"),
			"must be Always in a %s; pods that finish are a Job's", r.w.Kind)
	}
	if pod.ActiveDeadlineSeconds != nil {
		r.Errorf(pod.At().Field("activeDeadlineSeconds"), "cannot be used in a %s, whose pods are to keep running",
			r.w.Kind)
	}
}

func (r *reader) checkPodCount(at document.Place, count int) {
	if count > manifest.MaxPods {
		r.Errorf(at, "must be at most %d on one machine", manifest.MaxPods)
	}
}

// checkRollout fills in and checks a Deployment's strategy.
func (r *reader) checkRollout(at document.Place, spec *manifest.DeploymentSpec) {
	deadline := at.Field("progressDeadlineSeconds")
	isZero := deadline.Written() && format.IsZero(deadline.Node)
	if (isZero || spec.ProgressDeadlineSeconds <= spec.MinReadySeconds) && !r.Silenced(deadline) {
		r.Errorf(deadline, "must be more than minReadySeconds, which is %v", spec.MinReadySeconds)
	}
	rolling, bounds := at.Field("strategy").Field("rollingUpdate"), &spec.Strategy.RollingUpdate
	// `kubectl create` writes `strategy: {}`, which states nothing.
	*r.w.ReplacementStated = at.Field("strategy").Field("type").Written() || *bounds != manifest.RolloutBounds{}
	if spec.Strategy.Type == manifest.Recreate {
		if *bounds != (manifest.RolloutBounds{}) {
			r.Errorf(rolling, "cannot be used with `type: Recreate`; keep one")
		}
		return
	}
	bounds.MaxSurge, bounds.MaxUnavailable = cmp.Or(bounds.MaxSurge, "25%"), cmp.Or(bounds.MaxUnavailable, "25%")
	switch unavailable := bounds.MaxUnavailable; {
	case r.Doubtful(rolling, "maxSurge", "maxUnavailable"):
	case bounds.MaxSurge.Of(100, true) == 0 && unavailable.Of(100, true) == 0:
		r.Errorf(rolling.Field("maxUnavailable"),
			"cannot be 0 when maxSurge is 0, as no pod could ever be replaced; raise one")
	default:
		r.checkPercentage(rolling.Field("maxUnavailable"), unavailable)
	}
}

func (r *reader) checkPercentage(at document.Place, share manifest.Share) {
	if strings.HasSuffix(string(share), "%") && share.Of(100, true) > 100 {
		r.Errorf(at, "must be at most 100%%")
	}
}

package workloads

import (
	"maps"
	"strconv"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
)

// The labels that Kubernetes gives a StatefulSet's pods. A DaemonSet's have the last.
const (
	PodNameLabel  = "statefulset.kubernetes.io/pod-name"
	podIndexLabel = "apps.kubernetes.io/pod-index"
	revisionLabel = "controller-revision-hash"
)

// maxSetNameLength leaves room for a hyphen and any ordinal in a pod's name, which must never be cut.
const maxSetNameLength = manifest.MaxNameLength - len("-2147483647")

// OrdinalName is the name, and the hostname, of a StatefulSet's pod.
func OrdinalName(set string, ordinal int) string { return set + "-" + strconv.Itoa(ordinal) }

// readStatefulSet reads a StatefulSet, and gives the pod the hostname, labels and claims of its ordinal.
// The sample has ordinal 0 whatever ordinals.start is, so that to change that is no new revision.
func (r *reader) readStatefulSet() {
	at, readable := r.readSpec()
	if !readable {
		return
	}
	spec := &manifest.StatefulSetSpec{
		Replicas:             1,
		PodManagementPolicy:  manifest.OrderedReady,
		UpdateStrategy:       manifest.StatefulStrategy{Type: manifest.UpdateRolling},
		RevisionHistoryLimit: 10,
	}
	r.w.StatefulSet = spec
	r.Decode(at, spec)
	r.checkStatefulSet(at, spec)

	template, name := at.Field("template"), OrdinalName(r.w.Name, r.instance.Index)
	spec.Claims = r.addClaims(at.Field("volumeClaimTemplates"), template.Field("spec"), name)
	if !template.Field("spec").Field("hostnameOverride").Written() && manifest.IsName(name) {
		r.replica.Hostname = name
	}
	r.replica.Subdomain = at.Field("serviceName").Text()
	if r.instance.uid == sampleUID {
		r.noteBindings(spec.Claims)
	}
	labels := identityLabels(r.w.Name, r.instance.Index)
	if r.instance.Hash != "" {
		labels[revisionLabel] = r.w.Name + "-" + r.instance.Hash
	}
	pod := r.readPod(template, labels)
	r.readSelector(at.Field("selector"), pod)
	if pod == nil {
		return
	}
	r.markOwnClaims(spec.Claims, pod)
	r.checkKeepsRunning(pod)
	r.checkSinglePodClaim(at.Field("replicas"), spec.Replicas, pod)
	r.readPorts(pod)
}

func (r *reader) checkStatefulSet(at document.Place, spec *manifest.StatefulSetSpec) {
	r.checkPodCount(at.Field("replicas"), spec.Replicas)
	if len(r.w.Name) > maxSetNameLength {
		r.Errorf(r.self.At.Field("metadata").Field("name"),
			"must have at most %d characters in a StatefulSet, whose pods' names add an ordinal", maxSetNameLength)
	}
	rolling, bounds := at.Field("updateStrategy").Field("rollingUpdate"), spec.UpdateStrategy.RollingUpdate
	switch unavailable := bounds.MaxUnavailable; {
	case spec.UpdateStrategy.Type == manifest.UpdateOnDelete && bounds != manifest.StatefulBounds{}:
		r.Errorf(rolling, "cannot be used with `type: OnDelete`; keep one")
	case unavailable != "" && unavailable.Of(100, true) == 0:
		r.Errorf(rolling.Field("maxUnavailable"), "cannot be 0, as no pod could ever be replaced")
	default:
		r.checkPercentage(rolling.Field("maxUnavailable"), unavailable)
	}
}

func identityLabels(set string, ordinal int) map[string]string {
	return map[string]string{PodNameLabel: OrdinalName(set, ordinal), podIndexLabel: strconv.Itoa(ordinal)}
}

// AsOrdinal returns the apps and labels of a StatefulSet's pod, which are all that a Service looks at.
func AsOrdinal(sample *manifest.Pod, set string, ordinal int) *manifest.Pod {
	labels := maps.Clone(sample.Labels)
	maps.Copy(labels, identityLabels(set, ordinal))
	return &manifest.Pod{Apps: sample.Apps, Labels: labels}
}

// selectedOrdinal returns the ordinal to which a Service's selector narrows a StatefulSet, or -1.
func (r *reader) selectedOrdinal(selector map[string]string) int {
	digits, found := strings.CutPrefix(selector[PodNameLabel], r.w.Name+"-")
	if !found {
		digits = selector[podIndexLabel]
	}
	ordinal, err := strconv.Atoi(digits)
	if err != nil || r.w.StatefulSet == nil {
		return -1
	}
	return ordinal
}

// Samples returns pods that between them use all the claims of the workload w, were it at this revision.
func (r *Revision) Samples(w *manifest.Workload) ([]*manifest.Pod, error) {
	spec := w.StatefulSet
	if spec == nil || len(spec.Claims) == 0 {
		return []*manifest.Pod{r.Sample}, nil
	}
	var samples []*manifest.Pod
	for i := range spec.Replicas {
		ordinal := spec.Ordinals.Start + i
		instance := Instance{Name: OrdinalName(w.Name, ordinal), Index: ordinal}
		pod, _, err := r.instantiate(instance, manifest.Options{SkipFiles: true})
		if err != nil {
			return nil, err
		}
		samples = append(samples, pod)
	}
	return samples, nil
}

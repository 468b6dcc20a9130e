package manifest

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"podinit/internal/document"
)

// Workload is a Kubernetes object that stands for any number of pods. Its JSON is stored.
type Workload struct {
	APIVersion  string            `json:"apiVersion"`
	Kind        string            `json:"kind"`
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Selector    LabelSelector     `json:"selector,omitzero"`
	Spec
	// ReplacementStated says whether the manifest gives a Deployment's strategy or a Job's
	// podReplacementPolicy. It is nil in a workload that was stored without it.
	ReplacementStated *bool `json:"replacementStated,omitempty"`
	// Ports are those of its Services, and its template's host ports.
	Ports []Published `json:"ports,omitempty"`
	// DependsOn lists the workloads that this one starts after, and stops before.
	DependsOn []Dependency `json:"dependsOn,omitempty"`

	Template *Template `json:"-"`

	at     document.Place
	sample *Pod
}

// Spec has one field set, by the workload's kind.
type Spec struct {
	// Deployment is also for a ReplicaSet, which has no strategy.
	Deployment *DeploymentSpec `json:"deployment,omitempty"`
	Job        *JobSpec        `json:"job,omitempty"`
	CronJob    *CronJobSpec    `json:"cronJob,omitempty"`
	Knative    *KnativeSpec    `json:"knative,omitempty"`

	StatefulSet *StatefulSetSpec `json:"statefulSet,omitempty"`
	DaemonSet   *DaemonSetSpec   `json:"daemonSet,omitempty"`
	Compose     *ComposeSpec     `json:"compose,omitempty"`
}

// String is as in "deployment/web".
func (w *Workload) String() string { return strings.ToLower(w.Kind) + "/" + w.Name }

// Workload returns the workload that the pod is a sample of, or nil.
func (p *Pod) Workload() *Workload { return p.workload }

// SetSample ties a workload that is written at a place to the pod that was compiled with it.
func (w *Workload) SetSample(at document.Place, sample *Pod) {
	w.at, w.sample = at, sample
	sample.workload = w
}

// Update readies w to take the place of a running workload, whose replicas it keeps
// if it names none. The error is a Problems, of what w changes that cannot change.
func (w *Workload) Update(running *Workload, sameTemplate bool) error {
	f := &document.Findings{}
	fixed := func(at document.Place, same bool) {
		if !same {
			f.Errorf(at, "cannot change; to replace %s, first run `podinit rm --force %s`", running, running.Name)
		}
	}
	spec := w.at.Field("spec")
	fixed(w.at.Field("kind"), w.Kind == running.Kind)
	if w.Kind == running.Kind {
		fixed(w.at.Field("metadata").Field("namespace"), w.Namespace == running.Namespace)
		fixed(spec.Field("selector"), sameJSON(w.Selector, running.Selector))
	}
	if w.Deployment != nil && running.Deployment != nil && !spec.Field("replicas").Written() {
		w.Deployment.Replicas = running.Deployment.Replicas
	}
	if now, before := w.StatefulSet, running.StatefulSet; now != nil && before != nil {
		fixed(spec.Field("podManagementPolicy"), now.PodManagementPolicy == before.PodManagementPolicy)
		fixed(spec.Field("volumeClaimTemplates"), slices.Equal(now.Claims, before.Claims))
		if !spec.Field("replicas").Written() {
			now.Replicas = before.Replicas
		}
	}
	if now, before := w.Job, running.Job; now != nil && before != nil {
		fixed(spec.Field("template"), sameTemplate)
		fixed(spec.Field("completions"), sameJSON(now.Completions, before.Completions))
		fixed(spec.Field("completionMode"), now.CompletionMode == before.CompletionMode)
		fixed(spec.Field("backoffLimitPerIndex"), sameJSON(now.BackoffLimitPerIndex, before.BackoffLimitPerIndex))
		fixed(spec.Field("podFailurePolicy"), sameJSON(now.PodFailurePolicy, before.PodFailurePolicy))
	}
	if len(f.Errors) > 0 {
		return f.Errors.Sorted()
	}
	return nil
}

func sameJSON(a, b any) bool {
	first, _ := json.Marshal(a)
	second, _ := json.Marshal(b)
	return bytes.Equal(first, second)
}

// Published is a port of the host that is balanced over a workload's ready pods.
type Published struct {
	HostIP   string   `json:"hostIP,omitempty"`
	HostPort int      `json:"hostPort"`
	Protocol Protocol `json:"protocol"`
	Target   PortRef  `json:"target"`
	// Number is what a Target that is a name stands for in the latest template.
	Number int `json:"number,omitempty"`
	// Selector, if set, leaves out the pods that lack these labels.
	Selector map[string]string `json:"selector,omitempty"`
	// Service names the one that it is a port of, if any.
	Service string `json:"service,omitempty"`
	// Optional is set for a ClusterIP's port, which stays closed if the host has no room for it.
	Optional bool `json:"optional,omitempty"`
	// NotReady and AffinitySeconds are as its Service says.
	NotReady        bool `json:"notReady,omitempty"`
	AffinitySeconds int  `json:"affinitySeconds,omitempty"`
}

// Address is as in "127.0.0.1:8080/tcp", or for every address "8080/tcp".
func (p Published) Address() string {
	host := p.HostIP
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	return strings.TrimPrefix(host+":"+strconv.Itoa(p.HostPort), ":") + "/" + strings.ToLower(string(p.Protocol))
}

// In gives the pod's port, or 0 if the pod is not selected or has none of that name.
func (p Published) In(pod *Pod) int {
	target := p.Target
	for _, app := range pod.Apps {
		target.resolve(app)
	}
	if number, err := strconv.Atoi(string(target)); err == nil && HasLabels(pod.Labels, p.Selector) {
		return number
	}
	return 0
}

// LabelSelector chooses pods by their labels.
type LabelSelector struct {
	MatchLabels      map[string]string  `json:"matchLabels,omitempty"`
	MatchExpressions []LabelRequirement `json:"matchExpressions,omitempty"`
}

// LabelRequirement is one condition on a label.
type LabelRequirement struct {
	Key      string        `json:"key"`
	Operator labelOperator `json:"operator"`
	Values   []string      `json:"values,omitempty"`
}

// A labelOperator says how a LabelRequirement tests its label.
type labelOperator string

func (labelOperator) Choices() []string { return []string{"In", "NotIn", "Exists", "DoesNotExist"} }

// Matches reports whether the labels meet the requirement.
func (q LabelRequirement) Matches(labels map[string]string) bool {
	value, has := labels[q.Key]
	if q.Operator == "In" || q.Operator == "NotIn" {
		has = has && slices.Contains(q.Values, value)
	}
	return has == (q.Operator == "In" || q.Operator == "Exists")
}

// HasLabels reports whether labels has each of the wanted ones, with the same value.
func HasLabels(labels, wanted map[string]string) bool {
	for key, value := range wanted {
		if got, has := labels[key]; !has || got != value {
			return false
		}
	}
	return true
}

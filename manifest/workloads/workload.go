// Package workloads reads Deployments, Jobs and the other kinds of workload, and makes pods from their templates.
// Only the full program links it.
package workloads

import (
	"cmp"
	"slices"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/internal/format"
	"podinit/manifest/kubernetes"
)

// A workloadKind says how to read one kind of workload.
type workloadKind struct {
	apiVersion string
	// fields add to kubernetes.Fields.
	fields func() format.Table
	// read fills in the workload and calls readPod. It runs again for each pod.
	read func(*reader)
}

// A reader compiles a workload, and one of its pods.
type reader struct {
	*format.Filter
	opts manifest.Options
	// self is a copy of written, and may be edited.
	self, written *kubernetes.Object
	all           []*kubernetes.File
	instance      Instance
	w             *manifest.Workload
	// replica may be filled in before readPod.
	replica kubernetes.Replica
	pods    *kubernetes.PodReader
	// sources are the objects that the pod has used.
	sources []*kubernetes.Object
	// maxScaleStated says that a Knative Service's manifest gives its largest number of instances.
	maxScaleStated bool
}

// Read compiles a workload, and returns a sample of its pods, whose Workload method gives the rest.
func Read(f *document.Findings, self *kubernetes.Object, all []*kubernetes.File, opts manifest.Options) *manifest.Pod {
	pod, _ := compileWorkload(f, self, all, opts, Instance{})
	return pod
}

// compileWorkload returns the pod of that instance, or with no name in it a sample, and the other objects that the pod
// is made from.
func compileWorkload(
	f *document.Findings, self *kubernetes.Object, all []*kubernetes.File, opts manifest.Options, instance Instance,
) (*manifest.Pod, []*kubernetes.Object) {
	kind, private := kindOfWorkload(self), *self
	if self.APIVersion != kind.apiVersion {
		f.Errorf(self.At.Field("apiVersion"), "must be %s for a %s", kind.apiVersion, self.Kind)
		return nil, nil
	}
	private.At.Node = self.At.Node.Clone()
	r := &reader{
		Filter: kubernetes.NewFilter(f, slices.Concat(kubernetes.Fields(), kind.fields()), opts.Lenient),
		opts:   opts, self: &private, written: self, all: all, instance: instance,
		w: &manifest.Workload{APIVersion: self.APIVersion, Kind: self.Kind, ReplacementStated: new(false)},
	}
	r.readMetadata(private.At.Field("metadata"))
	if instance.Name == "" {
		r.instance = Instance{Name: r.w.Name, Revision: 1, uid: instance.uid, restartedAt: instance.restartedAt}
	}
	kind.read(r)
	if r.pods == nil {
		return nil, nil
	}
	pod := r.pods.Result
	r.pods.AccountForOthers()
	pod.Irrelevant = r.Irrelevant
	r.w.SetSample(private.At, pod)
	r.w.Template = newTemplate(r.w.Name, self, r.pods.UsedFiles(all, self.In), opts)
	return pod, r.sources
}

// readMetadata reads the workload's name, namespace, labels and annotations.
func (r *reader) readMetadata(metadata document.Place) {
	if metadata.Written() && !r.Expect(metadata, document.Map, "a map") {
		return
	}
	var name, prefix string
	w, at := r.w, metadata.FirstOf("name", "generateName")
	r.Decode(metadata.Field("name"), &name)
	r.Decode(metadata.Field("generateName"), &prefix)
	if name == "" && prefix != "" {
		name = prefix + manifest.NewUID()[:5]
	}
	name = cmp.Or(r.opts.Name, name, manifest.NameFromFile(r.self.In.File))
	w.Name = manifest.NameFromText(name)
	if !manifest.IsDomainName(strings.ToLower(name)) {
		r.Unreadablef(at, "%q is not a valid name: use lower-case letters, digits, and inner hyphens and dots", name)
	} else if w.Name != name {
		r.Warnf(at, "podinit calls it %s, since its names have no dots or capitals, and at most %d characters", w.Name,
			manifest.MaxNameLength)
	}
	r.replica.Namespace, w.Namespace = metadata.Field("namespace"), cmp.Or(r.self.Namespace, manifest.DefaultNamespace)
	w.Labels, w.Annotations = r.TextMap(metadata.Field("labels")), r.TextMap(metadata.Field("annotations"))
	// They repeat the manifest, with any secret that is written in it.
	delete(w.Annotations, manifest.SpecAnnotation)
	delete(w.Annotations, "kubectl.kubernetes.io/last-applied-configuration")
}

// readSpec filters the object, whose section has the name of its kind, and returns its spec.
func (r *reader) readSpec() (spec document.Place, readable bool) {
	at := r.self.At
	spec = at.Field("spec")
	if spec.Written() && spec.Node.Kind == document.Map {
		format.ApplyAnnotation(r.Decoder, r.self.In.Input,
			at.Field("metadata").Field("annotations").Field(manifest.SpecAnnotation), spec.Node, nil)
	}
	r.Walk(at, r.self.Kind)
	spec = at.Field("spec")
	if !spec.Written() {
		r.Errorf(spec, "is required, with the pods' `template`")
	}
	return spec, r.IsMap(spec)
}

// readPod compiles the template, with further labels. It returns nil if that is not worth checking.
func (r *reader) readPod(template document.Place, labels map[string]string) *manifest.Pod {
	if !template.Written() {
		r.Errorf(template, "is required, with the pods' `spec`")
	}
	if !r.IsMap(template) {
		return nil
	}
	for _, key := range []string{"name", "generateName", "namespace"} {
		if at := template.Field("metadata").Take(key); at.Text() != "" {
			r.MarkIrrelevant(at)
		}
	}
	r.annotateRestart(template)
	opts := r.opts
	opts.Name, opts.Timeout = r.instance.Name, nil
	pods := kubernetes.NewPodReader(r.Filter, r.written, r.all, opts)
	pods.Self = &kubernetes.Object{In: r.self.In, At: template, Kind: "PodTemplateSpec", Namespace: r.self.Namespace}
	r.replica.Labels, r.replica.UID = labels, r.instance.uid
	pods.Replica = &r.replica
	if !pods.Read() {
		return nil
	}
	pod := pods.Result
	pod.Complete(r.Findings, r.self.In.File, opts, pods.FillDefaults)
	if pod.HoldOnFailure && !opts.Hold {
		r.Errorf(pod.At().Field("holdOnFailure"), "cannot be used in a %s, which waits for a failed pod to end",
			r.w.Kind)
	}
	r.pods = pods
	r.sources = slices.DeleteFunc(slices.Clone(pods.Others), func(o *kubernetes.Object) bool { return !pods.Used[o] })
	return pod
}

// annotateRestart gives the pod the annotation that `kubectl rollout restart` sets, unless its template has its own.
func (r *reader) annotateRestart(template document.Place) {
	const key = "kubectl.kubernetes.io/restartedAt"
	if r.instance.restartedAt == "" || template.Field("metadata").Field("annotations").Field(key).Written() {
		return
	}
	if r.replica.Annotations == nil {
		r.replica.Annotations = map[string]string{}
	}
	r.replica.Annotations[key] = r.instance.restartedAt
}

// checkSinglePodClaim refuses a number of pods that could never all get their claims.
// A stored template is not held to that, since its workload must still be adopted and stopped.
func (r *reader) checkSinglePodClaim(at document.Place, count int, pod *manifest.Pod) {
	if claim := pod.SinglePodClaim(); claim != "" && count > 1 && !r.opts.Stored {
		r.Errorf(at, "allows %d pods at once, but the claim %s is ReadWriteOncePod; allow 1, or change its access mode",
			count, claim)
	}
}

// kindOfWorkload says how to read an object. It is nil for a Pod, and for a kind that podinit cannot run.
func kindOfWorkload(o *kubernetes.Object) *workloadKind {
	switch o.Kind {
	case "Deployment", "ReplicaSet":
		return &workloadKind{"apps/v1", Fields, (*reader).readDeployment}
	case "StatefulSet":
		return &workloadKind{"apps/v1", Fields, (*reader).readStatefulSet}
	case "DaemonSet":
		return &workloadKind{"apps/v1", Fields, (*reader).readDaemonSet}
	case "Job":
		return &workloadKind{"batch/v1", Fields, (*reader).readJob}
	case "CronJob":
		return &workloadKind{"batch/v1", Fields, (*reader).readCronJob}
	case "Service":
		if o.IsWorkload() {
			return &workloadKind{knativeAPIVersion, KnativeFields, (*reader).readKnative}
		}
	}
	return nil
}

package manifest

import (
	"cmp"
	"maps"
	"slices"
	"strings"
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

	Template *Template `json:"-"`

	at     place
	sample *Pod
}

// String is as in "deployment/web".
func (w *Workload) String() string { return strings.ToLower(w.Kind) + "/" + w.Name }

// Workload returns the workload that the pod is a sample of, or nil.
func (p *Pod) Workload() *Workload { return p.workload }

// A workloadKind says how to read one kind of workload.
type workloadKind struct {
	apiVersion string
	// fields add to kubernetesFields.
	fields func() []fieldSection
	// read fills in the workload and calls readPod. It runs again for each pod.
	read func(*workloadReader)
}

// A workloadReader compiles a workload, and one of its pods.
type workloadReader struct {
	*screen
	opts Options
	// self is a copy of written, and may be edited.
	self, written *object
	all           []*input
	instance      Instance
	w             *Workload
	// replica may be filled in before readPod.
	replica replica
	pods    *podReader
}

// A replica is what a controller adds to a template.
type replica struct {
	uid, hostname       string
	namespace           place
	labels, annotations map[string]string
	env                 Env
}

func (r *replica) shape(p *Pod) {
	p.UID, p.Labels, p.Annotations = cmp.Or(
		r.uid,
		p.UID,
	), merged(
		p.Labels,
		r.labels,
	), merged(
		p.Annotations,
		r.annotations,
	)
	if !p.HostNetwork {
		p.Hostname = cmp.Or(r.hostname, p.Hostname)
	}
	for _, app := range p.Apps {
		for _, variable := range r.env {
			if !slices.ContainsFunc(app.Env, func(own EnvVar) bool { return own.Name == variable.Name }) {
				app.Env = append(app.Env, variable)
			}
		}
	}
}

func merged(base, extra map[string]string) map[string]string {
	if base == nil {
		return extra
	}
	maps.Copy(base, extra)
	return base
}

// compileWorkload returns the pod of that instance, or with no name in it a sample.
func compileWorkload(f *findings, self *object, all []*input, opts Options, instance Instance) *Pod {
	kind, private := self.workloadKind(), *self
	if self.apiVersion != kind.apiVersion {
		f.errorf(self.at.field("apiVersion"), "must be %s for a %s", kind.apiVersion, self.kind)
		return nil
	}
	private.at.node = self.at.node.clone()
	r := &workloadReader{
		screen: newScreen(f, slices.Concat(kubernetesFields(), kind.fields()), opts.Lenient),
		opts:   opts, self: &private, written: self, all: all, instance: instance,
		w: &Workload{APIVersion: self.apiVersion, Kind: self.kind, ReplacementStated: new(false), at: private.at},
	}
	r.readMetadata(private.at.field("metadata"))
	if instance.Name == "" {
		r.instance = Instance{Name: r.w.Name, Revision: 1, uid: instance.uid, fromTemplate: instance.fromTemplate}
	}
	kind.read(r)
	if r.pods == nil {
		return nil
	}
	pod := r.pods.pod
	r.pods.accountForOthers()
	pod.Irrelevant, pod.workload, r.w.sample = r.irrelevant, r.w, pod
	r.w.Template = newTemplate(r.w.Name, self, all, opts)
	return pod
}

func (r *workloadReader) readMetadata(metadata place) {
	if metadata.written() && !r.expect(metadata, mapKind, "a map") {
		return
	}
	var name, prefix string
	w, at := r.w, metadata.field("name", "generateName")
	decodeInto(r.decoder, metadata.field("name"), &name)
	decodeInto(r.decoder, metadata.field("generateName"), &prefix)
	if name == "" && prefix != "" {
		name = prefix + newUID()[:5]
	}
	name = cmp.Or(r.opts.Name, name, nameFromFile(r.self.in.File))
	w.Name = nameFromText(name)
	if !isDomainName(strings.ToLower(name)) {
		r.unreadablef(at, "%q is not a valid name: use lower-case letters, digits, and inner hyphens and dots", name)
	} else if w.Name != name {
		r.warnf(
			at,
			"podinit calls it %s, since its names have no dots or capitals, and at most %d characters",
			w.Name,
			maxLabelLength,
		)
	}
	r.replica.namespace, w.Namespace = metadata.field("namespace"), cmp.Or(r.self.namespace, defaultNamespace)
	w.Labels, w.Annotations = r.textMap(metadata.field("labels")), r.textMap(metadata.field("annotations"))
	// They repeat the manifest, with any secret that is written in it.
	delete(w.Annotations, specAnnotation)
	delete(w.Annotations, "kubectl.kubernetes.io/last-applied-configuration")
}

// readSpec screens the object, whose section has the name of its kind, and returns its spec.
func (r *workloadReader) readSpec() (spec place, readable bool) {
	at := r.self.at
	spec = at.field("spec")
	if spec.written() && spec.node.kind == mapKind {
		r.applyAnnotation(r.self.in, at.field("metadata").field("annotations").field(specAnnotation), spec.node, nil)
	}
	r.walk(at, r.self.kind)
	spec = at.field("spec")
	if !spec.written() {
		r.errorf(spec, "is required, with the pods' `template`")
	}
	return spec, r.isMap(spec)
}

// readPod compiles the template, with further labels. It returns nil if that is not worth checking.
func (r *workloadReader) readPod(template place, labels map[string]string) *Pod {
	if !template.written() {
		r.errorf(template, "is required, with the pods' `spec`")
	}
	if !r.isMap(template) {
		return nil
	}
	for _, key := range []string{"name", "generateName", "namespace"} {
		if at := template.field("metadata").take(key); at.text() != "" {
			r.irrelevant = append(r.irrelevant, at.path)
		}
	}
	opts := r.opts
	opts.Name, opts.Timeout = r.instance.Name, nil
	pods := newPodReader(r.screen, r.written, r.all, opts)
	pods.self = &object{in: r.self.in, at: template, kind: "PodTemplateSpec", namespace: r.self.namespace}
	r.replica.labels, r.replica.uid, pods.replica = labels, r.instance.uid, &r.replica
	if !pods.read() {
		return nil
	}
	pod := pods.pod
	pod.complete(r.findings, r.self.in, opts, pods.fillDefaults)
	if pod.HoldOnFailure && !opts.Hold {
		r.errorf(pod.at.field("holdOnFailure"), "cannot be used in a %s, which waits for a failed pod to end", r.w.Kind)
	}
	r.pods = pods
	return pod
}

// Update readies w to take the place of a running workload, whose replicas it keeps
// if it names none. The error is a Problems, of what w changes that cannot change.
func (w *Workload) Update(running *Workload, sameTemplate bool) error {
	f := &findings{}
	fixed := func(at place, same bool) {
		if !same {
			f.errorf(at, "cannot change; to replace %s, first run `podinit rm --force %s`", running, running.Name)
		}
	}
	spec := w.at.field("spec")
	fixed(w.at.field("kind"), w.Kind == running.Kind)
	if w.Kind == running.Kind {
		fixed(w.at.field("metadata").field("namespace"), w.Namespace == running.Namespace)
		fixed(spec.field("selector"), sameJSON(w.Selector, running.Selector))
	}
	if w.Deployment != nil && running.Deployment != nil && !spec.field("replicas").written() {
		w.Deployment.Replicas = running.Deployment.Replicas
	}
	if now, before := w.Job, running.Job; now != nil && before != nil {
		fixed(spec.field("template"), sameTemplate)
		fixed(spec.field("completions"), sameJSON(now.Completions, before.Completions))
		fixed(spec.field("completionMode"), now.CompletionMode == before.CompletionMode)
		fixed(spec.field("backoffLimitPerIndex"), sameJSON(now.BackoffLimitPerIndex, before.BackoffLimitPerIndex))
		fixed(spec.field("podFailurePolicy"), sameJSON(now.PodFailurePolicy, before.PodFailurePolicy))
	}
	if len(f.errors) > 0 {
		return f.errors.sorted()
	}
	return nil
}

// NewUID returns a random UUID for a workload.
func NewUID() string { return newUID() }

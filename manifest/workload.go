package manifest

import (
	"cmp"
	"maps"
	"slices"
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

	Template *Template `json:"-"`

	at     document.Place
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
	namespace           document.Place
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
func compileWorkload(f *document.Findings, self *object, all []*input, opts Options, instance Instance) *Pod {
	kind, private := self.workloadKind(), *self
	if self.apiVersion != kind.apiVersion {
		f.Errorf(self.at.Field("apiVersion"), "must be %s for a %s", kind.apiVersion, self.kind)
		return nil
	}
	private.at.Node = self.at.Node.Clone()
	r := &workloadReader{
		screen: newScreen(f, slices.Concat(kubernetesFields(), kind.fields()), opts.Lenient),
		opts:   opts, self: &private, written: self, all: all, instance: instance,
		w: &Workload{APIVersion: self.apiVersion, Kind: self.kind, ReplacementStated: new(false), at: private.at},
	}
	r.readMetadata(private.at.Field("metadata"))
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

func (r *workloadReader) readMetadata(metadata document.Place) {
	if metadata.Written() && !r.Expect(metadata, document.Map, "a map") {
		return
	}
	var name, prefix string
	w, at := r.w, metadata.Field("name", "generateName")
	r.Decode(metadata.Field("name"), &name)
	r.Decode(metadata.Field("generateName"), &prefix)
	if name == "" && prefix != "" {
		name = prefix + NewUID()[:5]
	}
	name = cmp.Or(r.opts.Name, name, nameFromFile(r.self.in.File))
	w.Name = nameFromText(name)
	if !isDomainName(strings.ToLower(name)) {
		r.Unreadablef(at, "%q is not a valid name: use lower-case letters, digits, and inner hyphens and dots", name)
	} else if w.Name != name {
		r.Warnf(
			at,
			"podinit calls it %s, since its names have no dots or capitals, and at most %d characters",
			w.Name,
			maxLabelLength,
		)
	}
	r.replica.namespace, w.Namespace = metadata.Field("namespace"), cmp.Or(r.self.namespace, defaultNamespace)
	w.Labels, w.Annotations = r.textMap(metadata.Field("labels")), r.textMap(metadata.Field("annotations"))
	// They repeat the manifest, with any secret that is written in it.
	delete(w.Annotations, specAnnotation)
	delete(w.Annotations, "kubectl.kubernetes.io/last-applied-configuration")
}

// readSpec screens the object, whose section has the name of its kind, and returns its spec.
func (r *workloadReader) readSpec() (spec document.Place, readable bool) {
	at := r.self.at
	spec = at.Field("spec")
	if spec.Written() && spec.Node.Kind == document.Map {
		r.applyAnnotation(r.self.in, at.Field("metadata").Field("annotations").Field(specAnnotation), spec.Node, nil)
	}
	r.walk(at, r.self.kind)
	spec = at.Field("spec")
	if !spec.Written() {
		r.Errorf(spec, "is required, with the pods' `template`")
	}
	return spec, r.IsMap(spec)
}

// readPod compiles the template, with further labels. It returns nil if that is not worth checking.
func (r *workloadReader) readPod(template document.Place, labels map[string]string) *Pod {
	if !template.Written() {
		r.Errorf(template, "is required, with the pods' `spec`")
	}
	if !r.IsMap(template) {
		return nil
	}
	for _, key := range []string{"name", "generateName", "namespace"} {
		if at := template.Field("metadata").Take(key); at.Text() != "" {
			r.irrelevant = append(r.irrelevant, at.Path)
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
	pod.complete(r.Findings, r.self.in, opts, pods.fillDefaults)
	if pod.HoldOnFailure && !opts.Hold {
		r.Errorf(pod.at.Field("holdOnFailure"), "cannot be used in a %s, which waits for a failed pod to end", r.w.Kind)
	}
	r.pods = pods
	return pod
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

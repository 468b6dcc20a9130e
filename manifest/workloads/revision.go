package workloads

import (
	"cmp"
	"errors"
	"slices"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/internal/format"
	"podinit/manifest/kubernetes"
)

// Instance is what tells one pod of a template from the next.
type Instance struct {
	Name string
	// Revision and Hash are those of the template.
	Revision int
	Hash     string
	// Index, and the failures that it has had, are for an Indexed Job. A StatefulSet's ordinal is an Index too.
	Index, Failures int
	// Job names the one of a CronJob's Jobs that the pod belongs to.
	Job string
	// Files and Lineage are for a Compose service, whose replica's number is the Index. Files names the directory of
	// the container, and Lineage goes into the names of its anonymous volumes.
	Files, Lineage string

	uid, restartedAt string
}

// sampleUID is the uid of a Revision's Sample.
const sampleUID = "sample"

func newTemplate(
	name string, self *kubernetes.Object, all []*kubernetes.File, opts manifest.Options,
) *manifest.Template {
	t := &manifest.Template{
		Name:      name,
		File:      slices.Index(all, self.In),
		Object:    slices.Index(self.In.Objects, self),
		Flags:     manifest.TemplateFlagsOf(&opts),
		Namespace: opts.Namespace,
	}
	for _, in := range all {
		t.Files = append(t.Files, in.Source)
	}
	return t
}

// A Revision is a compiled Template, which makes pods.
type Revision struct {
	Template *manifest.Template
	// Sample is a pod that is the same each time, whatever the machine has. It is not to be run or changed.
	Sample *manifest.Pod

	files []*kubernetes.File
	self  *kubernetes.Object
	// sources are the other objects that the pods are made from.
	sources []*kubernetes.Object
	// native takes the place of those three for a Compose service.
	native *format.Input
}

// Compile parses a template's files and compiles its sample, once for all its pods.
func Compile(t *manifest.Template) (*Revision, error) {
	if t.Compose != nil {
		return compileCompose(t)
	}
	r := &Revision{Template: t}
	for _, source := range t.Files {
		file := kubernetes.ReadFile(format.Parse(source), t.Flags.Lenient)
		file.PutInNamespace(t.Namespace)
		r.files = append(r.files, file)
	}
	if t.File >= 0 && t.File < len(r.files) && t.Object >= 0 && t.Object < len(r.files[t.File].Objects) {
		r.self = r.files[t.File].Objects[t.Object]
	}
	if r.self == nil || kindOfWorkload(r.self) == nil {
		return nil, errors.New("the stored template is damaged; apply the workload again")
	}
	var err error
	r.Sample, r.sources, err = r.instantiate(Instance{uid: sampleUID}, manifest.Options{SkipFiles: true})
	if err != nil {
		return nil, err
	}
	return r, nil
}

// Pod makes a pod that is ready to run. It is safe for concurrent use.
func (r *Revision) Pod(instance Instance, machine manifest.Machine) (*manifest.Pod, error) {
	pod, _, err := r.instantiate(instance, manifest.Options{Machine: machine})
	return pod, err
}

// instantiate reads a pod from the parsed files. It cannot copy the sample, since the downward API gives each pod its
// own values, and the host's files may have changed.
func (r *Revision) instantiate(instance Instance, opts manifest.Options) (*manifest.Pod, []*kubernetes.Object, error) {
	flags := &r.Template.Flags
	opts.Name = r.Template.Name
	opts.Namespace = r.Template.Namespace
	opts.Lenient = flags.Lenient
	opts.ExitPolicy = flags.ExitPolicy
	opts.MaxRestarts = flags.MaxRestarts
	opts.MaxBackoff = flags.MaxBackoff
	opts.Grace = flags.Grace
	opts.HostNetwork = flags.HostNetwork
	opts.Env, opts.Profiles = flags.Env, flags.Profiles
	opts.Stored = true
	instance.restartedAt = r.Template.RestartedAt
	if r.native != nil {
		pod, err := r.instantiateCompose(instance, opts)
		return pod, nil, err
	}
	f := &document.Findings{File: r.self.In.File}
	pod, sources := compileWorkload(f, r.self, r.files, opts, instance)
	if err := f.Err(); err != nil {
		return nil, nil, err
	}
	return pod, sources, pod.UseImages(r.Template.Images)
}

// States reports whether the workload's spec has that field written in it.
func (r *Revision) States(field string) bool {
	return r.self != nil && r.self.At.Field("spec").Field(field).Written()
}

// Written returns a JSON list of what the pods are made from, as it was written and so without any default: the
// workload's kind, namespace and spec.template or spec.jobTemplate, its podinit/spec annotation if it has one, and each
// other object that the pods use.
func (r *Revision) Written() []byte {
	if r.native != nil {
		return r.writtenCompose()
	}
	list := &document.Node{Kind: document.List}
	list.Push(&document.Node{Kind: document.String, Text: r.self.Kind})
	list.Push(&document.Node{Kind: document.String, Text: cmp.Or(r.self.Namespace, manifest.DefaultNamespace)})
	template := r.self.At.Field("spec").FirstOf("template", "jobTemplate")
	annotation := r.self.At.Field("metadata").Field("annotations").Field(manifest.SpecAnnotation)
	for _, at := range []document.Place{template, annotation} {
		if at.Written() {
			list.Push(at.Node)
		}
	}
	for _, o := range r.sources {
		list.Push(o.At.Node)
	}
	return list.AppendJSON(nil)
}

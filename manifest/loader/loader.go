// Package loader recognises the format of a manifest, and has that format's reader compile it to a pod.
package loader

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/bundle"
	"podinit/manifest/internal/format"
	"podinit/manifest/kubernetes"
)

// Readers read what only the full program can run. The core passes nil for them.
type Readers struct {
	// Workload compiles a Deployment, a Job or the like to a sample of its pods.
	Workload func(*document.Findings, *kubernetes.Object, []*kubernetes.File, manifest.Options) *manifest.Pod
	// Appc compiles an appc pod manifest.
	Appc func(*document.Findings, *format.Input, manifest.Options) *manifest.Pod
}

// These say that a manifest needs one of the Readers, and that there are none.
var (
	ErrWorkload = errors.New("the manifest is a workload")
	ErrAppc     = errors.New("the manifest is an appc pod")
)

// ErrTimeZone says that a time zone has no file here, and that there are no Readers. The program that has them also
// has every zone.
var ErrTimeZone = errors.New("the manifest names a time zone that has no file here")

// A kind is the format of a file.
type kind int

const (
	unreadable kind = iota
	nativePod
	appcPod
	bundleConfig
	kubernetesObjects
)

// A file is a parsed source of a known kind.
type file struct {
	*format.Input
	kind    kind
	objects *kubernetes.File // for kubernetesObjects
}

// recognise parses a source, and tells its format by its keys.
func recognise(source manifest.Source, lenient bool) file {
	in := format.Parse(source)
	isObject := func(n *document.Node) bool { return n.Has("kind", "apiVersion") }
	found := nativePod
	switch {
	case in.Root.Node.Has("acKind", "acVersion"):
		found = appcPod
	case bundle.IsConfig(in):
		found = bundleConfig
	case slices.ContainsFunc(in.Documents, isObject):
		return file{in, kubernetesObjects, kubernetes.ReadFile(in, lenient)}
	}
	if !in.IsOneMap() {
		found = unreadable
	}
	if found == nativePod {
		readIncludes(in)
	}
	return file{Input: in, kind: found}
}

// A batch is the files of one command, with the way to read them.
type batch struct {
	files []file
	// objects are those of all the files. A Kubernetes pod may use any of them.
	objects []*kubernetes.File
	readers *Readers
}

func newBatch(sources []manifest.Source, opts manifest.Options, readers *Readers) *batch {
	b := &batch{readers: readers}
	for i, source := range sources {
		file := recognise(source, opts.Lenient)
		// The caller may store its sources.
		sources[i].Included = file.Included
		b.files = append(b.files, file)
		if file.objects != nil {
			file.objects.PutInNamespace(opts.Namespace)
			b.objects = append(b.objects, file.objects)
		}
	}
	return b
}

// Load reads one pod from at least one source: a native manifest, an appc pod manifest, a bundle's config.json, or any
// number of files of Kubernetes objects. The error is ErrWorkload, ErrAppc, or a Problems that lists all that is wrong.
func Load(
	sources []manifest.Source, opts manifest.Options, readers *Readers,
) (pod *manifest.Pod, warnings manifest.Problems, err error) {
	b := newBatch(sources, opts, readers)
	f := &document.Findings{File: sources[0].File}
	for _, file := range b.files {
		f.Add(file.Findings)
	}
	wholePod := slices.IndexFunc(b.files, func(file file) bool { return file.objects == nil })
	switch {
	case slices.ContainsFunc(b.files, func(file file) bool { return file.kind == unreadable }):
	case wholePod < 0:
		pod, err = b.compileObjects(f, b.objects, opts)
	case len(b.files) > 1:
		f.Errorf(b.files[wholePod].Root,
			"this file is a whole pod, and cannot be combined with others; only Kubernetes objects can")
	default:
		pod, err = b.compileWholePod(f, b.files[0], opts)
	}
	if err := cmp.Or(err, b.checkZone(pod)); err != nil {
		return nil, nil, err
	}
	if err := f.Err(); err != nil {
		return nil, f.Warnings.Sorted(), err
	}
	return pod, f.Warnings.Sorted(), nil
}

func (b *batch) checkZone(pod *manifest.Pod) error {
	if b.readers == nil && pod != nil && pod.LacksZone() {
		return ErrTimeZone
	}
	return nil
}

// Report lists what is wrong with one source, and the variables that its pod takes from outside.
type Report struct {
	Errors, Warnings manifest.Problems
	Variables        []manifest.NeededVariable
}

// Validate checks the pod of each source that holds one, and returns a report for each source. A Kubernetes pod may use
// the objects of all of them. The only errors are ErrWorkload and ErrAppc.
func Validate(sources []manifest.Source, opts manifest.Options, readers *Readers) ([]Report, error) {
	opts.Validating, opts.Workloads = true, true
	b := newBatch(sources, opts, readers)
	// When some file has the workload, it is no error that the others lack it.
	someHasIt := len(kubernetes.Workloads(b.objects, opts.Workload)) > 0
	wholePodOpts := opts
	if someHasIt {
		wholePodOpts.Workload = ""
	}
	reports := make([]Report, len(b.files))
	for i, file := range b.files {
		f := &document.Findings{File: file.File}
		f.Add(file.Findings)
		var pod *manifest.Pod
		var err error
		switch own := []*kubernetes.File{file.objects}; {
		case file.kind == unreadable:
		case file.kind != kubernetesObjects:
			pod, err = b.compileWholePod(f, file, wholePodOpts)
		case !someHasIt || len(kubernetes.Workloads(own, opts.Workload)) > 0:
			pod, err = b.compileObjects(f, own, opts)
		}
		if err := cmp.Or(err, b.checkZone(pod)); err != nil {
			return nil, err
		}
		admit(f, pod, opts.Admit)
		reports[i] = Report{Errors: f.Errors.Sorted(), Warnings: f.Warnings.Sorted()}
		if pod != nil {
			reports[i].Variables = pod.NeededVariables()
		}
	}
	return reports, nil
}

// admit holds a pod with no errors to the rule, if there is one.
func admit(f *document.Findings, pod *manifest.Pod, rule func(*manifest.Pod) error) {
	if rule == nil || pod == nil || len(f.Errors) > 0 {
		return
	}
	if err := rule(pod); err != nil {
		for _, line := range strings.Split(err.Error(), "\n") {
			f.Errorf(pod.At(), "%s", line)
		}
	}
}

// compileObjects reads the Pod or workload that the candidates hold.
func (b *batch) compileObjects(
	f *document.Findings, candidates []*kubernetes.File, opts manifest.Options,
) (*manifest.Pod, error) {
	switch self := kubernetes.ChooseWorkload(f, candidates, opts.Workload); {
	case self == nil:
		return nil, nil
	case self.Kind == "Pod":
		return kubernetes.Compile(f, self, b.objects, opts), nil
	case !opts.Workloads:
		f.Errorf(self.At.Field("kind"), "must be Pod here; a %s needs `podinit run` on a host", self.Kind)
		return nil, nil
	case b.readers == nil:
		return nil, ErrWorkload
	default:
		return b.readers.Workload(f, self, b.objects, opts), nil
	}
}

// compileWholePod reads a file of any format but Kubernetes.
func (b *batch) compileWholePod(f *document.Findings, file file, opts manifest.Options) (*manifest.Pod, error) {
	switch {
	case opts.Workload != "":
		f.Errorf(file.Root, "--workload chooses among Kubernetes objects, and this file has none")
		return nil, nil
	case file.kind == appcPod && b.readers == nil:
		return nil, ErrAppc
	case file.kind == appcPod:
		return b.readers.Appc(f, file.Input, opts), nil
	case file.kind == bundleConfig:
		return bundle.Compile(f, file.Input, opts), nil
	default:
		return compileNative(f, file.Input, opts), nil
	}
}

// compileNative reads podinit's own format, which is the model as it stands.
func compileNative(f *document.Findings, in *format.Input, opts manifest.Options) *manifest.Pod {
	in.Root.Node.RemoveExtensions()
	if !mergeIncludes(f, in) {
		return nil
	}
	irrelevant := bundle.Expand(f, in, in.Root, in.Root.Field("apps").Items(), opts.Lenient)
	d := manifest.NewCompiler(f)
	d.UseVariables(opts)
	pod := d.Pod(in.Root)
	pod.Irrelevant = irrelevant
	if d.Prepare(pod, in.Dir, opts) {
		pod.Complete(f, in.File, opts, nil)
	}
	return pod
}

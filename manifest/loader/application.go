package loader

import (
	"cmp"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/kubernetes"
)

// ErrApplication says that the files hold more than one pod or workload, and so are for LoadApplications.
var ErrApplication = errors.New("the manifests are an application")

// IsApplication reports whether the files hold several pods or workloads, or a Compose project.
func IsApplication(sources []manifest.Source) bool {
	b := newBatch(sources, manifest.Options{Lenient: true}, nil)
	members := len(kubernetes.Workloads(b.objects, "")) + len(b.files) - len(b.objects)
	isMixed := len(b.objects) > 0 && len(b.objects) < len(b.files)
	return members > 1 || isMixed || slices.ContainsFunc(sources, IsCompose)
}

// IsValidatedWhole reports whether Validate, which takes each file for one pod or workload, cannot check the files.
func IsValidatedWhole(sources []manifest.Source) bool {
	b := newBatch(sources, manifest.Options{Lenient: true}, nil)
	hasSeveral := func(in *kubernetes.File) bool { return len(kubernetes.Workloads([]*kubernetes.File{in}, "")) > 1 }
	hasKept := func(in *kubernetes.File) bool { return slices.ContainsFunc(in.Objects, isKept) }
	return slices.ContainsFunc(sources, IsCompose) || slices.ContainsFunc(b.objects, hasSeveral) ||
		len(kubernetes.Workloads(b.objects, "")) == 0 && slices.ContainsFunc(b.objects, hasKept)
}

// ApplicationOptions say how to load applications.
type ApplicationOptions struct {
	manifest.Options
	Readers *Readers
	// ReadService and ReadPolicy return nil once they have reported what is wrong.
	ReadService func(f *document.Findings, o *kubernetes.Object, lenient bool) *manifest.Service
	ReadPolicy  func(f *document.Findings, o *kubernetes.Object, lenient bool) *manifest.NetworkPolicy
	// Applied, if set, returns the objects that a namespace has from earlier applies. Its pods may use them.
	Applied func(namespace string) []manifest.Object
	// ForRemoval passes over what is wrong inside a pod or workload, since only its name and claims are wanted.
	ForRemoval bool
}

// An applicationReader sorts the contents of a batch into namespaces, and compiles them.
type applicationReader struct {
	*batch
	ApplicationOptions
	findings *document.Findings
	// members are the Kubernetes objects that stand for pods, and others the rest. Each is alone in its file.
	members, others []*kubernetes.Object
	applications    map[string]*manifest.Application
	// applied has what Applied has returned for each namespace.
	applied map[string][]*kubernetes.Object
	// names has the place of each pod and workload.
	names map[manifest.Identity]document.Place
}

// LoadApplications reads any number of pods and workloads, of any format, with the objects that go with them. It
// returns an application for each namespace, in the order of their names. The error is a Problems that lists all
// that is wrong. Even then the result has what could be read, so that the caller can look for further errors.
func LoadApplications(
	sources []manifest.Source, opts ApplicationOptions,
) (applications []*manifest.Application, warnings manifest.Problems, err error) {
	opts.Workloads = true
	r := &applicationReader{
		batch:              newBatch(sources, opts.Options, opts.Readers),
		ApplicationOptions: opts,
		findings:           &document.Findings{File: sources[0].File},
		applications:       map[string]*manifest.Application{},
		applied:            map[string][]*kubernetes.Object{},
		names:              map[manifest.Identity]document.Place{},
	}
	r.readFiles()
	r.chooseMembers()
	for _, o := range r.members {
		r.application(cmp.Or(o.Namespace, manifest.DefaultNamespace))
	}
	r.readOthers()
	for _, o := range r.members {
		r.readMember(o)
	}
	r.honourAutoscalers()
	r.checkWhole()
	for _, namespace := range slices.Sorted(maps.Keys(r.applications)) {
		applications = append(applications, r.applications[namespace])
	}
	// What was applied earlier has had its warnings.
	warnings = slices.DeleteFunc(r.findings.Warnings, func(p manifest.Problem) bool {
		return kubernetes.IsAsApplied(p.File)
	})
	return applications, warnings.Sorted(), r.findings.Err()
}

func (r *applicationReader) application(namespace string) *manifest.Application {
	if r.applications[namespace] == nil {
		r.applications[namespace] = &manifest.Application{Namespace: namespace}
	}
	return r.applications[namespace]
}

// readFiles compiles the files that are whole pods, and takes the others apart.
func (r *applicationReader) readFiles() {
	for _, file := range r.files {
		if len(r.files) > 1 && file.isEmpty() {
			continue
		}
		if isKustomization(file) {
			r.findings.Errorf(file.Root, "this is for Kustomize; run `kubectl kustomize DIR | podinit apply -`")
			continue
		}
		r.findings.Add(file.Findings)
		switch file.kind {
		case unreadable:
		case kubernetesObjects:
			for _, o := range file.objects.Split() {
				if o.IsWorkload() {
					r.members = append(r.members, o)
				} else {
					r.others = append(r.others, o)
				}
			}
		default:
			f := &document.Findings{File: file.File}
			// The only errors are for a lack of readers.
			pod, _ := r.compileWholePod(f, file, r.Options)
			r.addMember(f, pod, file.Root.Field("name"), []manifest.Source{file.Source})
		}
	}
}

// isEmpty reports whether the file has nothing but comments, as a template may leave it.
func (f file) isEmpty() bool {
	if len(f.Documents) > 0 {
		return false
	}
	_, err := f.Parse()
	return err == nil
}

func isKustomization(f file) bool {
	name := strings.TrimSuffix(filepath.Base(f.File), filepath.Ext(f.File))
	return f.Root.IsMap() && (f.Root.Field("kind").Text() == "Kustomization" ||
		name == "kustomization" && !f.Root.Node.Has("kind", "apps"))
}

// chooseMembers applies --workload. The objects of the other workloads' files then yield to those of the rest.
func (r *applicationReader) chooseMembers() {
	if r.Workload == "" || len(r.objects) == 0 {
		return
	}
	chosen := kubernetes.ChooseWorkload(r.findings, r.objects, r.Workload)
	if chosen == nil {
		r.members = nil
		return
	}
	foreign := map[string]bool{}
	for _, o := range r.members {
		foreign[o.At.File()] = o.At.File() != chosen.At.File()
	}
	r.members = slices.DeleteFunc(r.members, func(o *kubernetes.Object) bool {
		return o.At.File() != chosen.At.File() || o.String() != chosen.String()
	})
	all := slices.Clone(r.others)
	r.others = slices.DeleteFunc(r.others, func(o *kubernetes.Object) bool {
		return foreign[o.At.File()] && slices.ContainsFunc(all, func(other *kubernetes.Object) bool {
			return !foreign[other.At.File()] && other.String() == o.String()
		})
	})
}

// readMember compiles a Kubernetes Pod or workload.
func (r *applicationReader) readMember(o *kubernetes.Object) {
	f := &document.Findings{File: o.At.File()}
	name := o.At.Field("metadata").Field("name")
	if kubernetes.ChooseWorkload(f, []*kubernetes.File{o.In}, "") == nil {
		r.addMember(f, nil, name, nil)
		return
	}
	files := r.filesFor(o)
	var pod *manifest.Pod
	var sources []manifest.Source
	if o.Kind == "Pod" {
		pod, sources = kubernetes.CompileWithSources(f, o, files, r.Options)
	} else {
		pod = r.Readers.Workload(f, o, files, r.Options)
	}
	if pod != nil {
		// The objects that this pod does not use are there for others.
		pod.Irrelevant = slices.DeleteFunc(pod.Irrelevant, func(text string) bool {
			return slices.ContainsFunc(files, func(in *kubernetes.File) bool { return in.Objects[0].String() == text })
		})
	} else if r.ForRemoval {
		app := r.application(cmp.Or(o.Namespace, manifest.DefaultNamespace))
		app.Inactive = append(app.Inactive, manifest.NameFromText(cmp.Or(r.Name, o.Name())))
	}
	r.addMember(f, pod, name, sources)
}

// addMember takes in a compiled pod or workload, which is nil if it could not be read.
func (r *applicationReader) addMember(
	f *document.Findings, pod *manifest.Pod, name document.Place, sources []manifest.Source,
) {
	admit(f, pod, r.Admit)
	if !r.ForRemoval {
		r.findings.Add(f)
	}
	if pod == nil || len(f.Errors) > 0 && !r.ForRemoval {
		return
	}
	id, w := pod.Identity(), pod.Workload()
	if w != nil {
		id = w.Identity()
	}
	if first, isTaken := r.names[id]; isTaken {
		r.findings.Errorf(name, "%s is also the name of the pod or workload at %s:%d, in the same namespace; rename one",
			id.Name, first.File(), first.Position().Line)
		return
	}
	r.names[id] = name
	if app := r.application(id.Namespace); w != nil {
		app.Workloads = append(app.Workloads, w)
	} else {
		app.Pods = append(app.Pods, &manifest.LonePod{Pod: pod, Sources: sources})
	}
}

// filesFor returns what a member may use: the objects of the files, and then those that were applied earlier. Its
// own file comes first.
func (r *applicationReader) filesFor(self *kubernetes.Object) []*kubernetes.File {
	namespace := cmp.Or(self.Namespace, manifest.DefaultNamespace)
	var usable []*kubernetes.Object
	taken := map[string]bool{}
	add := func(objects []*kubernetes.Object, isWanted func(*kubernetes.Object) bool) {
		for _, o := range objects {
			if o.IsUsable() && !taken[o.String()] && isWanted(o) {
				usable, taken[o.String()] = append(usable, o), true
			}
		}
	}
	add(r.others, func(o *kubernetes.Object) bool { return o.Namespace == namespace })
	add(r.others, func(o *kubernetes.Object) bool { return o.Namespace == "" })
	add(r.appliedIn(namespace), func(*kubernetes.Object) bool { return true })
	// A member that names its namespace is told that these are in another. One that names none may use them, unless
	// they are there for other members.
	add(r.others, func(o *kubernetes.Object) bool {
		isOthers := func(member *kubernetes.Object) bool { return member.Namespace == o.Namespace }
		return self.Namespace != "" || !slices.ContainsFunc(r.members, isOthers)
	})
	files := []*kubernetes.File{self.In}
	for _, o := range slices.Concat(r.members, usable) {
		if o != self {
			files = append(files, o.In)
		}
	}
	return files
}

func (r *applicationReader) appliedIn(namespace string) []*kubernetes.Object {
	objects, isRead := r.applied[namespace]
	if isRead || r.Applied == nil {
		return objects
	}
	for _, stored := range r.Applied(namespace) {
		if o := kubernetes.ReadStored(stored); o != nil {
			objects = append(objects, o)
		}
	}
	r.applied[namespace] = objects
	return objects
}

// checkWhole finds what is wrong only with all the files together.
func (r *applicationReader) checkWhole() {
	first := r.files[0].Root
	members := len(r.members) + len(r.files) - len(r.objects)
	switch {
	case r.Name != "" && members > 1:
		r.findings.Errorf(first, "--name is for one pod or workload, and there are %d; choose one with --workload, "+
			"or run them all under another --namespace", members)
	case len(r.applications) == 0 && len(r.findings.Errors) == 0:
		r.findings.Errorf(first, "there is nothing to apply: the manifests are empty")
	}
}

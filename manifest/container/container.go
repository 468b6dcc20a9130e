// Package container reads the podinit/spec annotation of a container that podinit-oci runs. The annotation is a native
// manifest, in which the container's own process is one of the apps.
package container

import (
	"cmp"
	"slices"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
)

// A Container is what an OCI runtime knows of a bundle that has a podinit/spec.
type Container struct {
	// Annotation is the text of podinit/spec.
	Annotation string
	// Command and StopSignal are those of the container's own process.
	Command    []string
	StopSignal manifest.Signal
	// Environment finds the container's variables.
	Environment func(name string) (value string, set bool)
	// PodName names the pod, unless the annotation does.
	PodName string
	// Name is the container's among those of a Pod, for all of which the
	// annotation is then written. It is empty for a container on its own.
	Name string
	// Prefixed says that Name may begin with an unknown word and a hyphen.
	Prefixed bool
}

// Supervised is a pod to run inside one container, without isolation.
type Supervised struct {
	Pod *manifest.Pod
	// Own names the app that is the container's own process.
	Own string
}

// defaultOwnName is for a container's own process that nothing else names.
const defaultOwnName = "main"

// Load compiles a container's process and its annotation to a pod. The
// result is nil if the annotation has nothing for this container of a Pod. The
// error is a Problems, with positions in the annotation.
func Load(c Container) (s *Supervised, warnings manifest.Problems, err error) {
	r := &reader{Compiler: manifest.NewCompiler(&document.Findings{File: manifest.SpecAnnotation}), Container: c}
	if root, ok := r.parse(); ok {
		s = r.compile(root)
	}
	if len(r.Errors) > 0 {
		return nil, r.Warnings.Sorted(), r.Errors.Sorted()
	}
	if s != nil {
		if err := s.Pod.WithoutIsolation(manifest.Unisolated{}); err != nil {
			return nil, r.Warnings.Sorted(), err
		}
	}
	return s, r.Warnings.Sorted(), nil
}

// A reader compiles the annotation for one container.
type reader struct {
	*manifest.Compiler
	Container
	pod *manifest.Pod
	own *manifest.App
}

// parse returns the annotation's map, which is empty if the annotation is.
func (r *reader) parse() (root document.Place, ok bool) {
	file, err := manifest.Source{Text: []byte(r.Annotation)}.Parse()
	documents := file.Documents
	switch {
	case err != nil:
		r.Unparsable(err)
		return root, false
	case len(documents) > 1:
		r.Errorf(document.Root(r.File, documents[1]), "a second document starts here; the annotation holds one")
		return root, false
	case len(documents) == 0 || documents[0].Kind == document.Null:
		documents = []*document.Node{{Kind: document.Map}}
	}
	root = document.Root(r.File, documents[0])
	root.Node.RemoveExtensions()
	return root, r.Expect(root, document.Map, "a map of a pod's fields, such as {restartPolicy: OnFailure}")
}

// compile makes the pod, in which the container's own process is one app.
func (r *reader) compile(root document.Place) *Supervised {
	opts := manifest.Options{SkipFiles: true, Environment: r.Environment}
	if r.Environment != nil {
		profiles, _ := r.Environment(manifest.ProfilesVariable)
		opts.Profiles = manifest.SplitProfiles(profiles)
	}
	r.UseVariables(opts)
	p := r.Pod(root)
	r.pod = p
	if !r.Prepare(p, "/", manifest.Options{}) {
		return nil
	}
	if r.Name == "" {
		r.own = r.findOwn()
	} else {
		r.own = r.takeShare()
		if r.own == nil {
			return nil
		}
	}
	for _, field := range []string{"command", "args"} {
		if at := r.own.At().Field(field); at.Written() {
			r.Unreadablef(at, "%s is the container's own process, so its command is the container's; remove this, "+
				"or give an extra app another name", r.own.Name)
		}
	}
	r.own.Command, r.own.Args = nil, nil
	for _, word := range r.Command {
		r.own.Command = append(r.own.Command, manifest.Verbatim(word))
	}
	for _, field := range []string{"enabled", "profiles", "replicas", "schedule"} {
		if at := r.own.At().Field(field); at.Written() {
			r.Unreadablef(at, "is not for %s, the container's own process; use it on an extra app", r.own.Name)
		}
	}
	r.refuseIsolation()
	endsWithOwn := p.ExitPolicy == "" && len(p.Apps) > 1 && !r.own.Significant
	p.Complete(r.Findings, r.File, opts, func() {
		p.Name = cmp.Or(p.Name, manifest.NameFromText(r.PodName))
		r.own.Lifecycle.StopSignal = cmp.Or(r.own.Lifecycle.StopSignal, r.StopSignal)
	})
	if endsWithOwn {
		// Else an extra app would keep the container up after its own process has gone.
		p.ExitPolicy = manifest.OnAnyFailure
		if r.own.OnExit == manifest.Nothing && r.own.Role == manifest.Main {
			r.own.OnExit = manifest.StopPod
		}
	}
	return &Supervised{p, r.own.Name}
}

// isExtra tells an app that the annotation adds from one that it only refers to.
func isExtra(a *manifest.App) bool { return a.At().Field("command").Written() }

// findOwn is for a container on its own, whose process is the app with no command.
func (r *reader) findOwn() (own *manifest.App) {
	for _, app := range r.pod.Apps {
		switch {
		case isExtra(app) || r.Doubtful(app.At(), "command"):
		case own == nil:
			own = app
		default:
			r.Unreadablef(app.At().Field("command"),
				"is required, since %s, which has none, is the container's own process", own.Name)
		}
	}
	if own == nil {
		own = r.app(defaultOwnName)
	}
	return own
}

// app returns the app of that name, which it adds if there is none.
func (r *reader) app(name string) *manifest.App {
	p := r.pod
	if i := slices.IndexFunc(p.Apps, func(a *manifest.App) bool { return a.Name == name }); i >= 0 {
		return p.Apps[i]
	}
	at := p.At().Field("apps")
	at.Node = at.Made(document.Map, "").With("name", document.String, name)
	p.Apps = slices.Insert(p.Apps, 0, manifest.NewApp(name, at))
	return p.Apps[0]
}

// refuseIsolation refuses what only the container's engine could arrange, and
// WithoutIsolation would let pass or answer with flags that a container lacks.
func (r *reader) refuseIsolation() {
	refuse := func(owner document.Place, fields string) {
		for field := range strings.FieldsSeq(fields) {
			if e := owner.Node.Lookup(field); e != nil && e.Value.Kind != document.Null {
				r.Unreadablef(document.KeyPlace(owner, e), "cannot be set here, since every app has the container's "+
					"files, limits and confinement; set it on the container")
			}
		}
	}
	refuse(r.pod.At(),
		"hostname hostNetwork hostIPC hostUsers hostAliases dnsPolicy dnsConfig shareProcessNamespace resources volumes")
	for _, app := range r.pod.Apps {
		refuse(app.At(), "image imagePullPolicy bundle rootfs createWorkingDir volumeMounts resources")
		for _, port := range app.At().Field("ports").Items() {
			refuse(port, "hostPort hostIP")
		}
	}
}

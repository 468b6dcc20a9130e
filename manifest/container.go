package manifest

import (
	"cmp"
	"slices"
	"strings"

	"podinit/internal/document"
)

// A Container is what an OCI runtime knows of a bundle that has a podinit/spec.
type Container struct {
	// Annotation is the text of podinit/spec.
	Annotation string
	// Command and StopSignal are those of the container's own process.
	Command    []string
	StopSignal Signal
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
	Pod *Pod
	// Own names the app that is the container's own process.
	Own string
}

// SpecAnnotation returns the text of podinit/spec, if it is among the annotations.
func SpecAnnotation(annotations map[string]string) (text string, found bool) {
	text, found = annotations[specAnnotation]
	return text, found
}

// defaultOwnName is for a container's own process that nothing else names.
const defaultOwnName = "main"

// LoadContainer compiles a container's process and its annotation to a pod. The
// result is nil if the annotation has nothing for this container of a Pod. The
// error is a Problems, with positions in the annotation.
func LoadContainer(c Container) (s *Supervised, warnings Problems, err error) {
	in := &input{Source: Source{File: specAnnotation, Dir: "/"}}
	r := &containerReader{decoder: newDecoder(&document.Findings{File: in.File}), Container: c}
	if r.parse(in) {
		s = r.compile(in)
	}
	if len(r.Errors) > 0 {
		return nil, r.Warnings.Sorted(), r.Errors.Sorted()
	}
	if s != nil {
		if err := s.Pod.WithoutIsolation(Unisolated{}); err != nil {
			return nil, r.Warnings.Sorted(), err
		}
	}
	return s, r.Warnings.Sorted(), nil
}

type containerReader struct {
	*decoder
	Container
	pod *Pod
	own *App
}

func (r *containerReader) parse(in *input) bool {
	documents, fault := readDocuments([]byte(r.Annotation), "")
	switch {
	case fault != nil:
		r.Errorf(document.Place{Position: fault.Position}, "%s", fault.Message)
		return false
	case len(documents) > 1:
		r.Errorf(document.Place{Position: documents[1].Position}, "a second document starts here; the annotation holds one")
		return false
	case len(documents) == 0 || documents[0].Kind == document.Null:
		documents = []*document.Node{{Kind: document.Map}}
	}
	in.root = document.Place{File: in.File, Position: documents[0].Position, Node: documents[0]}
	if !r.Expect(in.root, document.Map, "a map of a pod's fields, such as {restartPolicy: OnFailure}") {
		return false
	}
	in.root.Node.RemoveExtensions()
	return true
}

func (r *containerReader) compile(in *input) *Supervised {
	p := r.decoder.pod(in.root)
	r.pod = p
	if !p.prepare(r.decoder, in, Options{}) {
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
		if at := r.own.at.Field(field); at.Written() {
			r.Unreadablef(
				at,
				"%s is the container's own process, so its command is the container's; remove this, or give an extra app another name",
				r.own.Name,
			)
		}
	}
	r.own.Command, r.own.Args = nil, nil
	for _, word := range r.Command {
		r.own.Command = append(r.own.Command, verbatim(word))
	}
	r.refuseIsolation()
	endsWithOwn := p.ExitPolicy == "" && len(p.Apps) > 1 && !r.own.Significant
	p.complete(r.Findings, in, Options{SkipFiles: true}, func() {
		p.Name = cmp.Or(p.Name, nameFromText(r.PodName))
		r.own.Lifecycle.StopSignal = cmp.Or(r.own.Lifecycle.StopSignal, r.StopSignal)
	})
	if endsWithOwn {
		// Else an extra app would keep the container up after its own process has gone.
		p.ExitPolicy = OnAnyFailure
		if r.own.OnExit == Nothing && r.own.Role == Main {
			r.own.OnExit = StopPod
		}
	}
	return &Supervised{p, r.own.Name}
}

// isExtra tells an app that the annotation adds from one that it only refers to.
func isExtra(a *App) bool { return a.at.Field("command").Written() }

// findOwn is for a container on its own, whose process is the app with no command.
func (r *containerReader) findOwn() (own *App) {
	for _, app := range r.pod.Apps {
		switch {
		case isExtra(app) || r.Doubtful(app.at, "command"):
		case own == nil:
			own = app
		default:
			r.Unreadablef(
				app.at.Field("command"),
				"is required, since %s, which has none, is the container's own process",
				own.Name,
			)
		}
	}
	if own == nil {
		own = r.app(defaultOwnName)
	}
	return own
}

// app returns the app of that name, which it adds if there is none.
func (r *containerReader) app(name string) *App {
	p := r.pod
	if i := slices.IndexFunc(p.Apps, func(a *App) bool { return a.Name == name }); i >= 0 {
		return p.Apps[i]
	}
	at := p.at.Field("apps")
	at.Node = at.Made(document.Map, "").With("name", document.String, name)
	p.Apps = slices.Insert(p.Apps, 0, &App{Name: name, at: at})
	return p.Apps[0]
}

// refuseIsolation refuses what only the container's engine could arrange, and
// WithoutIsolation would let pass or answer with flags that a container lacks.
func (r *containerReader) refuseIsolation() {
	refuse := func(owner document.Place, fields string) {
		for field := range strings.FieldsSeq(fields) {
			if e := owner.Node.Lookup(field); e != nil && e.Value.Kind != document.Null {
				r.Unreadablef(
					document.KeyPlace(owner, e),
					"cannot be set here, since every app has the container's files, limits and confinement; set it on the container",
				)
			}
		}
	}
	refuse(
		r.pod.at,
		"hostname hostNetwork hostIPC hostAliases dnsPolicy dnsConfig shareProcessNamespace resources volumes",
	)
	for _, app := range r.pod.Apps {
		refuse(app.at, "image imagePullPolicy bundle rootfs createWorkingDir volumeMounts resources")
		for _, port := range app.at.Field("ports").Items() {
			refuse(port, "hostPort hostIP")
		}
	}
}

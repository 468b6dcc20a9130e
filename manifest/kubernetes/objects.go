package kubernetes

import (
	"cmp"
	"slices"
	"strings"

	"podinit/internal/document"
	"podinit/manifest/internal/format"
)

// An Object is one Kubernetes document, or one item of a List.
type Object struct {
	File                              *File
	At                                document.Place
	ApiVersion, Kind, name, Namespace string

	// For a ConfigMap or Secret: the keys that variables may use, and those
	// that only files may. With broken set, some may be missing.
	data, binaryData map[string]string
	broken           bool
}

func (o *Object) String() string { return o.Kind + "/" + o.name }

// isRunnable reports whether the object is a workload of a kind that podinit runs.
func (o *Object) isRunnable() bool {
	return o.IsWorkload() && slices.Contains([]string{"Pod", "Deployment", "ReplicaSet", "Job", "Service"}, o.Kind)
}

// IsWorkload reports whether the object stands for pods.
func (o *Object) IsWorkload() bool {
	group, _, _ := strings.Cut(o.ApiVersion, "/")
	switch o.Kind {
	case "Pod", "Deployment", "ReplicaSet", "Job", "CronJob", "StatefulSet", "DaemonSet", "ReplicationController":
		return !strings.Contains(group, ".")
	default:
		return o.Kind == "Service" && group == "serving.knative.dev"
	}
}

// An File is a file of Kubernetes objects.
type File struct {
	*format.Input
	Objects []*Object
}

// ReadFile lists the objects of a file, and reads the data of its ConfigMaps and Secrets. Any error is in the input's
// Findings.
func ReadFile(input *format.Input, lenient bool) *File {
	in := &File{Input: input}
	var read func(at document.Place, apiVersion, kind string)
	read = func(at document.Place, apiVersion, kind string) {
		// Documents repeat field paths, so what silences one must not reach the next.
		s := format.NewFilter(&document.Findings{File: in.File}, Fields(), lenient)
		s.Ignored = len(in.Findings.Warnings)
		defer in.Findings.Add(s.Findings)
		o := identify(s, at, apiVersion, kind)
		if o == nil {
			return
		}
		if itemKind, isList := strings.CutSuffix(o.Kind, "List"); isList && (itemKind == "" || at.Node.Has("items")) {
			if items := at.Field("items"); items.Written() && s.Expect(items, document.List, "a list") {
				for _, item := range items.Items() {
					if !in.Findings.Full() {
						read(item, o.ApiVersion, itemKind)
					}
				}
			}
			return
		}
		o.File, in.Objects = in, append(in.Objects, o)
		if o.Kind == "ConfigMap" || o.Kind == "Secret" {
			readData(s, o)
		}
	}
	for _, root := range in.Documents {
		if !in.Findings.Full() {
			read(document.Root(in.File, root), "", "")
		}
	}
	return in
}

// identify takes the type of a typed List's items from the list, as the API server leaves it out.
func identify(d *format.Filter, at document.Place, apiVersion, kind string) *Object {
	if at.Node.Kind != document.Map {
		at.Node.Secret = true
		d.Expect(at, document.Map, "a Kubernetes object")
		return nil
	}
	metadata := at.Field("metadata")
	o := &Object{
		At:         at,
		ApiVersion: cmp.Or(at.Field("apiVersion").Text(), apiVersion),
		Kind:       cmp.Or(at.Field("kind").Text(), kind),
		name:       metadata.FirstOf("name", "generateName").Text(),
		Namespace:  metadata.Field("namespace").Text(),
	}
	known := []string{"Pod", "ConfigMap", "Secret", "PersistentVolumeClaim", "PersistentVolume", "List"}
	switch meant := slices.IndexFunc(known, func(name string) bool { return strings.EqualFold(name, o.Kind) }); {
	case o.Kind == "":
		d.Errorf(at.Field("kind"), "is required in each Kubernetes object, such as `kind: Pod`")
	case o.ApiVersion == "":
		d.Errorf(at.Field("apiVersion"), "is required in each Kubernetes object, such as `apiVersion: v1`")
	case meant < 0:
		return o
	case strings.Contains(o.ApiVersion, "."):
		// Another API group may use the same word for something else.
		o.Kind += "." + strings.Split(o.ApiVersion, "/")[0]
		return o
	case o.Kind != known[meant]:
		d.Errorf(at.Field("kind"), "%q is not a kind; did you mean `%s`?", o.Kind, known[meant])
	case o.ApiVersion != "v1":
		d.Errorf(at.Field("apiVersion"), "must be v1 for a %s", o.Kind)
	default:
		return o
	}
	return nil
}

// readData reads the keys and values of a ConfigMap or Secret.
func readData(s *format.Filter, o *Object) {
	text, encoded := o.At.Field("data"), o.At.Field("binaryData")
	if o.Kind == "Secret" {
		o.At.Node.Visit(func(n *document.Node) { n.Secret = true })
		text, encoded = o.At.Field("stringData"), o.At.Field("data")
	}
	s.Walk(o.At, o.Kind)
	if o.name == "" {
		s.Errorf(o.At.Field("metadata").Field("name"), "is required")
	}
	o.data, o.binaryData = map[string]string{}, map[string]string{}
	if o.Kind == "Secret" {
		o.binaryData = o.data
	}
	eachKey(s, encoded, func(key string, at document.Place) {
		o.binaryData[key] = ""
		if at.Written() {
			o.binaryData[key] = string(s.Base64(at))
		}
	})
	eachKey(s, text, func(key string, at document.Place) {
		if _, both := o.binaryData[key]; both && o.Kind == "ConfigMap" {
			s.Errorf(at, "is also a key of `binaryData`; keep one")
		}
		o.data[key] = s.TextOrEmpty(at)
	})
	o.broken = len(s.Errors) > 0
}

func eachKey(d *format.Filter, at document.Place, visit func(key string, value document.Place)) {
	if !at.Written() {
		return
	}
	for _, e := range d.Entries(at) {
		if isDataKey(e.Key) {
			visit(e.Key, at.Enter(e))
		} else {
			// What stands there may be a key and its value, run together.
			d.Errorf(
				at.MovedTo(e.KeyAt),
				`a key is up to 253 letters, digits, "-", "_" and ".", and does not start with ".."`,
			)
		}
	}
}

func isDataKey(key string) bool {
	const longest, allowed = 253, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
	return key != "" && key != "." && len(key) <= longest && !strings.HasPrefix(key, "..") &&
		strings.Trim(key, allowed) == ""
}

// Workloads lists those that the selector, KIND/NAME or NAME, allows.
func Workloads(inputs []*File, selector string) (found []*Object) {
	kind, name, hasKind := strings.Cut(selector, "/")
	for _, in := range inputs {
		for _, o := range in.Objects {
			if o.IsWorkload() &&
				(selector == "" || selector == o.name || (hasKind && name == o.name && strings.EqualFold(kind, o.Kind))) {
				found = append(found, o)
			}
		}
	}
	return found
}

func ChooseWorkload(f *document.Findings, inputs []*File, selector string) *Object {
	chosen, all := Workloads(inputs, selector), Workloads(inputs, "")
	switch {
	case len(chosen) == 1 && chosen[0].isRunnable():
		return chosen[0]
	case len(chosen) == 1:
		f.Errorf(
			chosen[0].At.Field("kind"),
			"a %s is not supported; make a Pod, Deployment or Job of its pod template",
			chosen[0].Kind,
		)
	case len(chosen) > 1:
		f.Errorf(
			chosen[1].At,
			"there are %d workloads; choose one with --workload: %s",
			len(chosen),
			listObjects(chosen),
		)
	case len(f.Errors) > 0:
	case len(all) > 0:
		f.Errorf(all[0].At, "--workload %s matches nothing; the choices are %s", selector, listObjects(all))
	case len(inputs[0].Objects) == 0:
		f.Errorf(inputs[0].Root, "there is no Pod to run: the list is empty")
	default:
		first := inputs[0].Objects[0]
		f.Errorf(
			first.At.Field("kind"),
			"there is no Pod to run, only %s%s",
			listObjects(inputs[0].Objects),
			document.DidYouMean(first.Kind, []string{"Pod", "Deployment", "ReplicaSet", "Job"}),
		)
	}
	return nil
}

func listObjects(objects []*Object) string {
	names := make([]string, len(objects))
	for i, o := range objects {
		names[i] = o.String()
	}
	return strings.Join(names, ", ")
}

// find returns the object that the pod names, or nil. An object with no
// namespace is in any, as with `kubectl apply -n`.
func (r *PodReader) find(at document.Place, kind, name string) *Object {
	found := slices.DeleteFunc(slices.Clone(r.objects[kind+"/"+name]), func(o *Object) bool {
		return o.Namespace != "" && r.Self.Namespace != "" && o.Namespace != r.Self.Namespace
	})
	if len(found) > 1 {
		// Each file of a workload may bring an object of the same name for itself.
		if near := slices.DeleteFunc(
			slices.Clone(found),
			func(o *Object) bool { return r.ofOtherWorkload[o.File] },
		); len(
			near,
		) > 0 {
			found = near
		}
	}
	if len(found) == 0 {
		return nil
	}
	if len(found) > 1 {
		r.Errorf(
			at,
			"%s is defined twice, at %s:%d and %s:%d; keep one",
			found[0],
			found[0].At.File(),
			found[0].At.Position().Line,
			found[1].At.File(),
			found[1].At.Position().Line,
		)
	}
	r.Used[found[0]] = true
	return found[0]
}

// require is find for a ConfigMap or Secret, and reports one that is missing.
func (r *PodReader) require(at document.Place, kind string, optional bool) *Object {
	name := at.Text()
	if name == "" {
		r.Errorf(at, "is required: the name of a %s", kind)
		return nil
	}
	o := r.find(at, kind, name)
	if o != nil || optional || r.Full() {
		return o
	}
	if elsewhere := r.objects[kind+"/"+name]; len(elsewhere) > 0 {
		r.Errorf(
			at,
			"%s %q is in the namespace %q, and the pod is in %q",
			kind,
			name,
			elsewhere[0].Namespace,
			r.Self.Namespace,
		)
		return nil
	}
	var names []string
	for _, other := range r.Others {
		if other.Kind == kind {
			names = append(names, other.name)
		}
	}
	r.Errorf(
		at,
		"there is no %s %q%s",
		kind,
		name,
		cmp.Or(document.DidYouMean(name, names), "; give its file too, or set `optional: true`"),
	)
	return nil
}

// AccountForOthers names the objects that the pod makes no use of.
func (r *PodReader) AccountForOthers() {
	for _, o := range r.Others {
		switch {
		case r.Used[o] || r.ofOtherWorkload[o.File]:
		case o.Kind == "NetworkPolicy" || o.Kind == "LimitRange" || o.Kind == "ResourceQuota":
			r.Warnf(o.At.Field("kind"), "%s is not enforced", o)
		default:
			r.Irrelevant = append(r.Irrelevant, o.String())
		}
	}
}

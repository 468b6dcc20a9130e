package manifest

import (
	"cmp"
	"slices"
	"strings"

	"podinit/internal/document"
)

// An object is one Kubernetes document, or one item of a List.
type object struct {
	in                                *input
	at                                document.Place
	apiVersion, kind, name, namespace string

	// For a ConfigMap or Secret: the keys that variables may use, and those
	// that only files may. With broken set, some may be missing.
	data, binaryData map[string]string
	broken           bool
}

func (o *object) String() string { return o.kind + "/" + o.name }

func (o *object) isWorkload() bool {
	group, _, _ := strings.Cut(o.apiVersion, "/")
	switch o.kind {
	case "Pod", "Deployment", "ReplicaSet", "Job", "CronJob", "StatefulSet", "DaemonSet", "ReplicationController":
		return !strings.Contains(group, ".")
	default:
		return o.kind == "Service" && group == "serving.knative.dev"
	}
}

func (in *input) readObjects(documents []*document.Node, lenient bool) {
	sections := kubernetesFields()
	var read func(at document.Place, apiVersion, kind string)
	read = func(at document.Place, apiVersion, kind string) {
		// Documents repeat field paths, so what silences one must not reach the next.
		s := newScreen(&document.Findings{File: in.File}, sections, lenient)
		s.ignored = len(in.findings.Warnings)
		defer in.findings.Add(s.Findings)
		o := s.identify(at, apiVersion, kind)
		if o == nil {
			return
		}
		if itemKind, isList := strings.CutSuffix(o.kind, "List"); isList && (itemKind == "" || at.Node.Has("items")) {
			if items := at.Field("items"); items.Written() && s.Expect(items, document.List, "a list") {
				for _, item := range items.Items() {
					if !in.findings.Full() {
						read(item, o.apiVersion, itemKind)
					}
				}
			}
			return
		}
		o.in, in.objects = in, append(in.objects, o)
		if o.kind == "ConfigMap" || o.kind == "Secret" {
			s.readData(o)
		}
	}
	for _, root := range documents {
		if !in.findings.Full() {
			read(document.Place{File: in.File, Position: root.Position, Node: root}, "", "")
		}
	}
}

// identify takes the type of a typed List's items from the list, as the API server leaves it out.
func (d *decoder) identify(at document.Place, apiVersion, kind string) *object {
	if at.Node.Kind != document.Map {
		at.Node.Secret = true
		d.Expect(at, document.Map, "a Kubernetes object")
		return nil
	}
	metadata := at.Field("metadata")
	o := &object{
		at:         at,
		apiVersion: cmp.Or(at.Field("apiVersion").Text(), apiVersion),
		kind:       cmp.Or(at.Field("kind").Text(), kind),
		name:       metadata.Field("name", "generateName").Text(),
		namespace:  metadata.Field("namespace").Text(),
	}
	known := []string{"Pod", "ConfigMap", "Secret", "PersistentVolumeClaim", "PersistentVolume", "List"}
	switch meant := slices.IndexFunc(known, func(name string) bool { return strings.EqualFold(name, o.kind) }); {
	case o.kind == "":
		d.Errorf(at.Field("kind"), "is required in each Kubernetes object, such as `kind: Pod`")
	case o.apiVersion == "":
		d.Errorf(at.Field("apiVersion"), "is required in each Kubernetes object, such as `apiVersion: v1`")
	case meant < 0:
		return o
	case strings.Contains(o.apiVersion, "."):
		// Another API group may use the same word for something else.
		o.kind += "." + strings.Split(o.apiVersion, "/")[0]
		return o
	case o.kind != known[meant]:
		d.Errorf(at.Field("kind"), "%q is not a kind; did you mean `%s`?", o.kind, known[meant])
	case o.apiVersion != "v1":
		d.Errorf(at.Field("apiVersion"), "must be v1 for a %s", o.kind)
	default:
		return o
	}
	return nil
}

func (s *screen) readData(o *object) {
	text, encoded := o.at.Field("data"), o.at.Field("binaryData")
	if o.kind == "Secret" {
		o.at.Node.Visit(func(n *document.Node) { n.Secret = true })
		text, encoded = o.at.Field("stringData"), o.at.Field("data")
	}
	s.walk(o.at, o.kind)
	if o.name == "" {
		s.Errorf(o.at.Field("metadata").Field("name"), "is required")
	}
	o.data, o.binaryData = map[string]string{}, map[string]string{}
	if o.kind == "Secret" {
		o.binaryData = o.data
	}
	s.eachKey(encoded, func(key string, at document.Place) {
		o.binaryData[key] = ""
		if at.Written() {
			o.binaryData[key] = string(s.Base64(at))
		}
	})
	s.eachKey(text, func(key string, at document.Place) {
		if _, both := o.binaryData[key]; both && o.kind == "ConfigMap" {
			s.Errorf(at, "is also a key of `binaryData`; keep one")
		}
		o.data[key] = s.TextOrEmpty(at)
	})
	o.broken = len(s.Errors) > 0
}

func (d *decoder) eachKey(at document.Place, visit func(key string, value document.Place)) {
	if !at.Written() {
		return
	}
	for _, e := range d.Entries(at) {
		if isDataKey(e.Key) {
			visit(e.Key, at.Enter(e))
		} else {
			// What stands there may be a key and its value, run together.
			d.Errorf(
				document.Place{File: at.File, Path: at.Path, Position: e.KeyAt},
				`a key is up to 253 letters, digits, "-", "_" and ".", and does not start with ".."`,
			)
		}
	}
}

func isDataKey(key string) bool {
	const longest = 253
	return key != "" && key != "." && len(key) <= longest && !strings.HasPrefix(key, "..") &&
		!strings.ContainsFunc(key, func(r rune) bool {
			return !isLowerAlphanumeric(r) && (r < 'A' || r > 'Z') && !strings.ContainsRune("-_.", r)
		})
}

// workloads lists those that the selector, KIND/NAME or NAME, allows.
func workloads(inputs []*input, selector string) (found []*object) {
	kind, name, hasKind := strings.Cut(selector, "/")
	for _, in := range inputs {
		for _, o := range in.objects {
			if o.isWorkload() &&
				(selector == "" || selector == o.name || (hasKind && name == o.name && strings.EqualFold(kind, o.kind))) {
				found = append(found, o)
			}
		}
	}
	return found
}

func chooseWorkload(f *document.Findings, inputs []*input, selector string) *object {
	chosen, all := workloads(inputs, selector), workloads(inputs, "")
	switch {
	case len(chosen) == 1 && (chosen[0].kind == "Pod" || chosen[0].workloadKind() != nil):
		return chosen[0]
	case len(chosen) == 1:
		f.Errorf(
			chosen[0].at.Field("kind"),
			"a %s is not supported; make a Pod, Deployment or Job of its pod template",
			chosen[0].kind,
		)
	case len(chosen) > 1:
		f.Errorf(
			chosen[1].at,
			"there are %d workloads; choose one with --workload: %s",
			len(chosen),
			listObjects(chosen),
		)
	case len(f.Errors) > 0:
	case len(all) > 0:
		f.Errorf(all[0].at, "--workload %s matches nothing; the choices are %s", selector, listObjects(all))
	case len(inputs[0].objects) == 0:
		f.Errorf(inputs[0].root, "there is no Pod to run: the list is empty")
	default:
		first := inputs[0].objects[0]
		f.Errorf(
			first.at.Field("kind"),
			"there is no Pod to run, only %s%s",
			listObjects(inputs[0].objects),
			document.DidYouMean(first.kind, []string{"Pod", "Deployment", "ReplicaSet", "Job"}),
		)
	}
	return nil
}

func listObjects(objects []*object) string {
	names := make([]string, len(objects))
	for i, o := range objects {
		names[i] = o.String()
	}
	return strings.Join(names, ", ")
}

// find returns the object that the pod names, or nil. An object with no
// namespace is in any, as with `kubectl apply -n`.
func (r *podReader) find(at document.Place, kind, name string) *object {
	found := slices.DeleteFunc(slices.Clone(r.objects[kind+"/"+name]), func(o *object) bool {
		return o.namespace != "" && r.self.namespace != "" && o.namespace != r.self.namespace
	})
	if len(found) > 1 {
		// Each file of a workload may bring an object of the same name for itself.
		if near := slices.DeleteFunc(
			slices.Clone(found),
			func(o *object) bool { return r.ofOtherWorkload[o.in] },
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
			found[0].at.File,
			found[0].at.Line,
			found[1].at.File,
			found[1].at.Line,
		)
	}
	r.used[found[0]] = true
	return found[0]
}

// require is find for a ConfigMap or Secret, and reports one that is missing.
func (r *podReader) require(at document.Place, kind string, optional bool) *object {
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
			elsewhere[0].namespace,
			r.self.namespace,
		)
		return nil
	}
	var names []string
	for _, other := range r.others {
		if other.kind == kind {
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

// accountForOthers names the objects that the pod makes no use of.
func (r *podReader) accountForOthers() {
	for _, o := range r.others {
		switch {
		case r.used[o] || r.ofOtherWorkload[o.in]:
		case o.kind == "NetworkPolicy" || o.kind == "LimitRange" || o.kind == "ResourceQuota":
			r.Warnf(o.at.Field("kind"), "%s is not enforced", o)
		default:
			r.irrelevant = append(r.irrelevant, o.String())
		}
	}
}

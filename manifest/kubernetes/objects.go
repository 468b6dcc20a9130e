package kubernetes

import (
	"cmp"
	"slices"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/internal/format"
)

// An Object is one Kubernetes document, or one item of a List.
type Object struct {
	In                          *File
	At                          document.Place
	APIVersion, Kind, Namespace string
	name                        string

	// For a ConfigMap or Secret: the keys that variables may use, and those
	// that only files may. With broken set, some may be missing.
	data, binaryData map[string]string
	broken           bool
}

func (o *Object) String() string { return o.Kind + "/" + o.name }

// isRunnable reports whether the object is a workload of a kind that podinit runs.
func (o *Object) isRunnable() bool {
	return o.IsWorkload() && o.Kind != "ReplicationController"
}

// IsWorkload reports whether the object stands for pods.
func (o *Object) IsWorkload() bool {
	group, _, _ := strings.Cut(o.APIVersion, "/")
	switch o.Kind {
	case "Pod", "Deployment", "ReplicaSet", "Job", "CronJob", "StatefulSet", "DaemonSet", "ReplicationController":
		return !strings.Contains(group, ".")
	default:
		return o.Kind == "Service" && group == "serving.knative.dev"
	}
}

// A File is a file of Kubernetes objects.
type File struct {
	*format.Input
	Objects []*Object
}

// NewFilter returns a filter for Kubernetes objects, which reads values as the API server does.
func NewFilter(f *document.Findings, table format.Table, lenient bool) *format.Filter {
	filter := format.NewFilter(f, table, lenient)
	filter.Dialect = manifest.Kubernetes
	return filter
}

// ReadFile lists the objects of a file, and reads the data of its ConfigMaps and Secrets. Any error is in the input's
// Findings.
func ReadFile(input *format.Input, lenient bool) *File {
	in := &File{Input: input}
	var read func(at document.Place, apiVersion, kind string)
	read = func(at document.Place, apiVersion, kind string) {
		// Documents repeat field paths, so what silences one must not reach the next.
		filter := NewFilter(&document.Findings{File: in.File}, Fields(), lenient)
		filter.Ignored = len(in.Findings.Warnings)
		defer in.Findings.Add(filter.Findings)
		o := identify(filter, at, apiVersion, kind)
		if o == nil {
			return
		}
		if itemKind, isList := strings.CutSuffix(o.Kind, "List"); isList && (itemKind == "" || at.Node.Has("items")) {
			if items := at.Field("items"); items.Written() && filter.Expect(items, document.List, "a list") {
				for _, item := range items.Items() {
					if !in.Findings.Full() {
						read(item, o.APIVersion, itemKind)
					}
				}
			}
			return
		}
		o.In, in.Objects = in, append(in.Objects, o)
		if o.Kind == "ConfigMap" || o.Kind == "Secret" {
			readData(filter, o)
		}
	}
	for _, root := range in.Documents {
		if !in.Findings.Full() {
			read(document.Root(in.File, root), "", "")
		}
	}
	return in
}

// identify returns the object at a place, or nil once it has reported why that is none. The items of a typed List take
// their apiVersion and kind from the list, as the API server leaves them out.
func identify(filter *format.Filter, at document.Place, apiVersion, kind string) *Object {
	if at.Node.Kind != document.Map {
		at.Node.Secret = true
		filter.Expect(at, document.Map, "a Kubernetes object")
		return nil
	}
	metadata := at.Field("metadata")
	o := &Object{
		At:         at,
		APIVersion: cmp.Or(at.Field("apiVersion").Text(), apiVersion),
		Kind:       cmp.Or(at.Field("kind").Text(), kind),
		name:       cmp.Or(metadata.Field("name").Text(), metadata.Field("generateName").Text()),
		Namespace:  metadata.Field("namespace").Text(),
	}
	known := []string{"Pod", "ConfigMap", "Secret", "PersistentVolumeClaim", "PersistentVolume", "List"}
	switch meant := slices.IndexFunc(known, func(name string) bool { return strings.EqualFold(name, o.Kind) }); {
	case o.Kind == "":
		filter.Errorf(at.Field("kind"), "is required in each Kubernetes object, such as `kind: Pod`")
	case o.APIVersion == "":
		filter.Errorf(at.Field("apiVersion"), "is required in each Kubernetes object, such as `apiVersion: v1`")
	case meant < 0:
		if o.Kind != "Service" && strings.EqualFold(o.Kind, "Service") && o.APIVersion == "v1" {
			filter.Warnf(at.Field("kind"), "%q is not a kind, and is ignored; did you mean `Service`?", o.Kind)
		}
		return o
	case strings.Contains(o.APIVersion, "."):
		// Another API group may use the same word for something else.
		o.Kind += "." + strings.Split(o.APIVersion, "/")[0]
		return o
	case o.Kind != known[meant]:
		filter.Errorf(at.Field("kind"), "%q is not a kind; did you mean `%s`?", o.Kind, known[meant])
	case o.APIVersion != "v1":
		filter.Errorf(at.Field("apiVersion"), "must be v1 for a %s", o.Kind)
	default:
		return o
	}
	return nil
}

// Workloads lists the Pods and other workloads that the selector, KIND/NAME or NAME, allows. An empty one allows all.
func Workloads(files []*File, selector string) (found []*Object) {
	kind, name, hasKind := strings.Cut(selector, "/")
	for _, in := range files {
		for _, o := range in.Objects {
			byKind := hasKind && name == o.name && strings.EqualFold(kind, o.Kind)
			if o.IsWorkload() && (selector == "" || selector == o.name || byKind) {
				found = append(found, o)
			}
		}
	}
	return found
}

// ChooseWorkload returns the one object to run that the selector allows, or nil once it has reported why there is none.
func ChooseWorkload(f *document.Findings, files []*File, selector string) *Object {
	chosen, all := Workloads(files, selector), Workloads(files, "")
	switch {
	case len(chosen) == 1 && chosen[0].isRunnable():
		return chosen[0]
	case len(chosen) == 1:
		f.Errorf(chosen[0].At.Field("kind"), "a %s is not supported; make a Pod, Deployment or Job of its pod template",
			chosen[0].Kind)
	case len(chosen) > 1:
		f.Errorf(chosen[1].At, "there are %d workloads; choose one with --workload: %s", len(chosen),
			listObjects(chosen))
	case len(f.Errors) > 0:
	case len(all) > 0:
		f.Errorf(all[0].At, "--workload %s matches nothing; the choices are %s", selector, listObjects(all))
	case len(files[0].Objects) == 0:
		f.Errorf(files[0].Root, "there is no Pod to run: the list is empty")
	default:
		first := files[0].Objects[0]
		f.Errorf(first.At.Field("kind"), "there is no Pod to run, only %s%s", listObjects(files[0].Objects),
			document.DidYouMean(first.Kind,
				[]string{"Pod", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob"}))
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

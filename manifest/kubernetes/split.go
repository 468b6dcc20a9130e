package kubernetes

import (
	"bytes"
	"slices"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/internal/format"
)

// This file takes files apart into their objects, so that each can be stored, and replaced, by itself.

// Name returns the object's name, or the prefix from which one is generated.
func (o *Object) Name() string { return o.name }

// IsUsable reports whether the object is of a kind that a pod or workload can be made from.
func (o *Object) IsUsable() bool {
	kinds := []string{"ConfigMap", "Secret", "PersistentVolumeClaim", "PersistentVolume", "Service"}
	return o.APIVersion == "v1" && slices.Contains(kinds, o.Kind)
}

// Split returns the file's objects, each in a file of its own that has the same name and positions.
func (in *File) Split() (objects []*Object) {
	excerpter := in.Excerpter()
	for _, o := range in.Objects {
		alone, input := *o, *in.Input
		// The items of a typed list leave these to the list.
		if !o.At.Node.Has("kind") || !o.At.Node.Has("apiVersion") {
			alone.At.Node = o.At.Node.Clone()
			setText(&alone, "apiVersion", o.APIVersion)
			setText(&alone, "kind", o.Kind)
		}
		input.Text = excerpter.Excerpt(alone.At.Node)
		alone.In = &File{Input: &input, Objects: []*Object{&alone}}
		objects = append(objects, &alone)
	}
	return objects
}

func setText(o *Object, key, text string) {
	if !o.At.Node.Has(key) {
		o.At.Node.With(key, document.String, text)
	}
}

// Stored returns the object of a file that Split has made, as a namespace keeps it.
func (o *Object) Stored() manifest.Object {
	return manifest.Object{Kind: o.Kind, Name: o.name, Source: o.In.Source}
}

// appliedSuffix follows the name of a file whose text is from an earlier apply.
const appliedSuffix = " (as applied)"

// AsApplied names a source so that a message does not send the user to a file that may have changed since.
func AsApplied(source manifest.Source) manifest.Source {
	if !IsAsApplied(source.File) {
		source.File += appliedSuffix
	}
	return source
}

// IsAsApplied reports whether a file's name is from AsApplied.
func IsAsApplied(file string) bool { return strings.HasSuffix(file, appliedSuffix) }

// ReadStored reads an object again. It returns nil if the text is damaged.
func ReadStored(stored manifest.Object) *Object {
	// It has been accepted, with --lenient if it needed that.
	file := ReadFile(format.Parse(AsApplied(stored.Source)), true)
	if len(file.Objects) != 1 {
		return nil
	}
	return file.Objects[0]
}

// UsedFiles returns those of the files that the pod is made from, in their order. own is always among them.
func (r *PodReader) UsedFiles(all []*File, own *File) []*File {
	// Which volume a claim is bound to depends on the other claims and volumes too.
	hasVolumes := slices.ContainsFunc(r.Others, func(o *Object) bool { return o.Kind == "PersistentVolume" })
	hasClaims := slices.ContainsFunc(r.Result.Volumes, func(v manifest.Volume) bool { return v.Claim() != nil })
	isUsed := func(o *Object) bool {
		return r.Used[o] || hasVolumes && hasClaims && strings.HasPrefix(o.Kind, "PersistentVolume")
	}
	return slices.DeleteFunc(slices.Clone(all), func(in *File) bool {
		return in != own && !slices.ContainsFunc(in.Objects, isUsed)
	})
}

// A Rebinding is a change to the objects of a namespace, for the pods and workloads that were applied before it.
type Rebinding struct {
	// Applied are the objects that take the place of any of their kind and name.
	Applied []manifest.Object
	// Removed names the Services that are gone. Any other object stays with those that use it.
	Removed []string
}

// Apply returns the sources of the pod or workload self, whose own comes first, with the change made to the objects
// that are among the files. It returns nil if the change cannot concern it.
func (b *Rebinding) Apply(files []*File, self *Object) (sources []manifest.Source) {
	isConcerned := false
	for _, in := range files {
		for i, o := range in.Split() {
			isReplaced := slices.ContainsFunc(b.Applied, func(applied manifest.Object) bool {
				return applied.Kind == o.Kind && applied.Name == o.name
			})
			switch {
			case in.Objects[i] == self:
				sources = slices.Insert(sources, 0, AsApplied(o.In.Source))
			case !o.IsUsable():
			case isReplaced, o.Kind == "Service" && slices.Contains(b.Removed, o.name):
				isConcerned = true
			default:
				sources = append(sources, AsApplied(o.In.Source))
			}
		}
	}
	for _, applied := range b.Applied {
		if applied.Kind == "NetworkPolicy" {
			continue
		}
		// A Service may select it, and an optional ConfigMap or Secret may be new.
		isConcerned = isConcerned || applied.Kind == "Service" || bytes.Contains(sources[0].Text, []byte(applied.Name))
		sources = append(sources, applied.Source)
	}
	if !isConcerned {
		return nil
	}
	return sources
}

// ApplyToPod is Apply for the sources of a lone pod, and the value of --workload that chose it among them.
func (b *Rebinding) ApplyToPod(sources []manifest.Source, selector string) []manifest.Source {
	var files []*File
	for _, source := range sources {
		files = append(files, ReadFile(format.Parse(source), true))
	}
	chosen := Workloads(files, selector)
	if len(chosen) != 1 {
		return nil
	}
	withoutServices := &Rebinding{Applied: slices.DeleteFunc(slices.Clone(b.Applied), func(o manifest.Object) bool {
		return o.Kind == "Service"
	})}
	return withoutServices.Apply(files, chosen[0])
}

// PlaceOf returns the root of a stored object, under the name of its file. It is not Written if the text is damaged.
func PlaceOf(stored manifest.Object) document.Place { return format.Parse(stored.Source).Root }

// SameObject reports whether two stored objects have the same values.
func SameObject(a, b manifest.Object) bool {
	first, second := PlaceOf(a), PlaceOf(b)
	return first.Written() && second.Written() && bytes.Equal(first.Node.AppendJSON(nil), second.Node.AppendJSON(nil))
}

// CheckStorage checks a PersistentVolumeClaim by itself, as a pod that mounts it would.
func CheckStorage(f *document.Findings, o *Object, lenient bool) {
	at := o.At
	at.Node = at.Node.Clone()
	filter := NewFilter(f, Fields(), lenient)
	filter.Walk(at, o.Kind)
	ReadAccessMode(filter, at.Field("spec").Field("accessModes"))
}

// CompileWithSources is Compile, and also returns the sources that the pod is made from.
func CompileWithSources(
	f *document.Findings, self *Object, all []*File, opts manifest.Options,
) (pod *manifest.Pod, sources []manifest.Source) {
	r := compile(f, self, all, opts)
	if r.Result == nil {
		return nil, nil
	}
	for _, in := range r.UsedFiles(all, self.In) {
		sources = append(sources, in.Source)
	}
	return r.Result, sources
}

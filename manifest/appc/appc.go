// Package appc reads the pod manifests of the App Container specification, which rkt ran.
package appc

import (
	"cmp"
	"slices"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/bundle"
	"podinit/manifest/internal/format"
)

// An reader rewrites an appc pod manifest into a native one, whose values
// keep their places in the file.
type reader struct {
	*format.Filter
	opts   manifest.Options
	images map[string]*manifest.Image
	// volumes is the native list; declared holds the manifest's own by name.
	volumes  *document.Node
	declared map[string]document.Place
}

// Compile compiles a pod manifest. An app that relies on its image for its `app` section is finished by UseImages.
func Compile(f *document.Findings, in *format.Input, opts manifest.Options) *manifest.Pod {
	pod := read(f, in, opts, nil)
	if pod == nil {
		return nil
	}
	reported := slices.Clone(f.Warnings)
	pod.RereadWithImages(func(f *document.Findings, images map[string]*manifest.Image) *manifest.Pod {
		opts.SkipFiles = true
		finished := read(f, in, opts, images)
		for _, warning := range f.Warnings.Sorted() {
			if opts.Warn != nil && !slices.Contains(reported, warning) {
				opts.Warn(warning)
			}
		}
		return finished
	})
	return pod
}

// read compiles the manifest with the images that are known. It leaves an app with no `app` section unfinished, unless
// its image is among them.
func read(
	f *document.Findings, in *format.Input, opts manifest.Options, images map[string]*manifest.Image,
) *manifest.Pod {
	root := in.Root
	root.Node = root.Node.Clone()
	if kind := root.Field("acKind"); kind.Text() == "ImageManifest" {
		f.Errorf(kind, "this describes an image; run a PodManifest that names it")
		return nil
	} else if kind.Text() != "PodManifest" {
		f.Errorf(kind, "must be PodManifest")
		return nil
	}
	if version := root.Field("acVersion"); version.Text() == "" {
		f.Errorf(version, "is required, such as 0.8.11")
	}
	if apps := root.Field("apps"); !manifest.AdmitMembers(f, apps, len(apps.Items())) {
		return nil
	}
	r := &reader{
		Filter:   format.NewFilter(f, Fields(), opts.Lenient),
		opts:     opts,
		images:   images,
		declared: map[string]document.Place{},
	}
	dropRepeatedPorts(root, opts)
	r.Walk(root, "PodManifest")

	base, apps := root.Made(document.Map, ""), root.Field("apps")
	r.volumes = base.Child("volumes", document.List, root.Field("volumes"))
	for _, volume := range r.Maps(root.Take("volumes")) {
		r.declared[volume.Field("name").Text()] = volume
		r.addVolume(volume).Carry("name", volume.Field("name"))
	}
	annotations := root.Take("annotations")
	base.Carry("annotations", r.pairs(annotations))
	r.readIsolators(base, root.Take("isolators"), podScope)
	for _, app := range apps.Items() {
		if app.Node.Kind == document.Map && !r.Full() {
			r.readApp(app)
		}
	}
	format.Underlay(root, base)
	format.ApplyAnnotation(r.Decoder, in, root.Field("annotations").Field(manifest.SpecAnnotation), root.Node,
		apps.Items())

	r.Irrelevant = append(r.Irrelevant, bundle.Expand(r.Findings, in, root, apps.Items(), r.Lenient)...)
	pod := r.Pod(root)
	pod.Dialect, pod.AppcManifest, pod.Irrelevant = manifest.Appc, in.Root.Node.AppendJSON(nil), r.Irrelevant
	if r.Prepare(pod, in.Dir, opts) {
		for _, app := range pod.Apps {
			capTo(&app.Resources, pod.Resources.Limits)
		}
		pod.Complete(f, in.File, opts, func() { pod.ExitPolicy = cmp.Or(pod.ExitPolicy, manifest.OnAnyFailure) })
	}
	return pod
}

// capTo lowers what is above the pod's limits, which appc allows and a native manifest does not.
func capTo(r *manifest.Resources, limits manifest.ResourceList) {
	for _, list := range []*manifest.ResourceList{&r.Limits, &r.Requests} {
		if limits.CPU != "" && list.CPU.Milli() > limits.CPU.Milli() {
			list.CPU = limits.CPU
		}
		if limits.Memory != "" && list.Memory.Value() > limits.Memory.Value() {
			list.Memory = limits.Memory
		}
	}
}

// dropRepeatedPorts takes out each exposed port that the host's network already grants.
func dropRepeatedPorts(root document.Place, opts manifest.Options) {
	if !usesHostNetwork(root, opts) {
		return
	}
	numbers := map[string]string{}
	for _, app := range root.Field("apps").Items() {
		for _, port := range app.Field("app").Field("ports").Items() {
			numbers[port.Field("name").Text()] = port.Field("port").Text()
		}
	}
	root.Field("ports").RemoveItems(func(port document.Place) bool {
		number := cmp.Or(port.Field("podPort").Field("port").Text(), numbers[port.Field("name").Text()])
		return number != "" && number == port.Field("hostPort").Text() && !port.Field("hostIP").Written()
	})
}

// pairs turns a list of name and value into a map.
func (r *reader) pairs(list document.Place) document.Place {
	if !list.Written() {
		return list
	}
	pairs := list.Made(document.Map, "")
	for _, pair := range r.Maps(list) {
		name, value := pair.Field("name"), pair.Field("value")
		if name.Text() == "" {
			r.Errorf(name, "is required")
			continue
		}
		if !value.Written() {
			value.Node = value.Made(document.String, "")
		}
		pairs.Entries = append(pairs.Entries,
			document.Entry{Key: name.Text(), KeyAt: name.Position(), Value: value.Pinned()})
	}
	list.Node = pairs
	return list
}

// readApp rewrites one of `apps`, taking its process from its `app` section or else from its image's.
func (r *reader) readApp(at document.Place) {
	base, image, process := at.Made(document.Map, ""), at.Take("image"), at.Take("app")
	reference := r.imageReference(image)
	base.Set("image", reference.Pinned())
	base.Carry("annotations", r.pairs(at.Take("annotations")))
	base.Child("securityContext", document.Map, at).Carry("readOnlyRootFilesystem", at.Take("readOnlyRootFS"))
	mounts := at.Take("mounts")
	switch unpacked := r.images[reference.Text()]; {
	case r.IsMap(process):
		r.readMounts(base, at, mounts, process.Take("mountPoints"))
		r.readProcess(base, process, appScope)
		// What is left is podinit's own.
		process.Node.Entries = slices.DeleteFunc(process.Node.Entries, func(e document.Entry) bool { return e.Foreign })
		inline := process.Made(document.Map, "")
		inline.Overlay(r.Decoder, process)
		format.Underlay(at, inline)
	case unpacked != nil && unpacked.AppcManifest != nil:
		process = r.imageProcess(image, unpacked)
		r.readMounts(base, at, mounts, process.Field("mountPoints"))
		if process.Written() {
			r.readProcess(base, process, imageScope)
		}
	default:
		r.readMounts(base, at, mounts, document.Place{})
	}
	format.Underlay(at, base)
	if process.Written() {
		at.Node.Alias("app", process)
	}
}

// imageReference returns the `id`, or else the `name`, of an app's image.
func (r *reader) imageReference(image document.Place) document.Place {
	id, name := image.Field("id"), image.Field("name")
	switch labels := image.Field("labels"); {
	case image.Written() && !r.Expect(image, document.Map, "a map with `id` or `name`"):
	case id.Written():
		digits, found := strings.CutPrefix(id.Text(), "sha512-")
		if !found || digits == "" || strings.Trim(digits, "0123456789abcdef") != "" {
			r.Unreadablef(id, "must be sha512- and hexadecimal digits")
		}
		for _, unused := range []document.Place{name, labels} {
			if unused.Written() {
				r.MarkIrrelevant(unused)
			}
		}
		return id
	case name.Written():
		if len(labels.Items()) > 0 {
			r.Warnf(labels, "are not used to choose the image; give its `id` to be exact")
		}
		return name
	default:
		r.Unreadablef(image, "needs an `id` or a `name`")
	}
	image.Node = image.Made(document.String, "")
	return image
}

// imageProcess returns the `app` section of an image's manifest.
func (r *reader) imageProcess(at document.Place, image *manifest.Image) document.Place {
	file, err := manifest.Source{File: "manifest.json", Text: image.AppcManifest}.Parse()
	if err != nil || len(file.Documents) != 1 {
		r.Errorf(at, "the image's manifest is not one JSON object")
		return document.Place{}
	}
	root := document.Root("image "+cmp.Or(image.Name, image.ID), file.Documents[0])
	process := root.Field("app")
	if !r.IsMap(process) {
		return document.Place{}
	}
	// The one who runs an image cannot edit it.
	s := format.NewFilter(r.Findings, r.Table, true)
	s.Walk(process, "ImageApp")
	return process
}

// usesHostNetwork reports whether the pod will be on the host's network, before it is decoded.
func usesHostNetwork(pod document.Place, opts manifest.Options) bool {
	written := pod.Field("hostNetwork")
	return *cmp.Or(opts.HostNetwork, new(written.Written() && !format.IsZero(written.Node)))
}

// Package bundle reads the config.json of an OCI bundle, as a pod of its own or as one app of another manifest.
package bundle

import (
	"path/filepath"
	"slices"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/internal/format"
)

// A reader turns an OCI bundle's config.json into the fields of a native
// app, and of the pod around it. The values keep their places in that file.
type reader struct {
	*format.Filter
	config   document.Place
	dir      string
	app, pod *document.Node
	// volumeCount numbers the volumes of all the pod's bundles.
	volumeCount *int
}

// read filters and reads a config.json. The result holds the fields of the app and of the pod.
func read(f *document.Findings, in *format.Input, lenient bool, volumeCount *int) *reader {
	r := &reader{
		Filter: format.NewFilter(f, Fields(), lenient), config: in.Root, dir: in.Dir, volumeCount: volumeCount,
		app: in.Root.Made(document.Map, ""), pod: in.Root.Made(document.Map, ""),
	}
	r.Walk(r.config, "Spec")
	if version := r.config.Field("ociVersion"); !strings.HasPrefix(version.Text(), "1.") {
		r.Errorf(version, "must be a version 1 of the runtime specification, such as 1.0.2")
	}
	r.app.Carry("annotations", r.config.Field("annotations"))
	if spec := r.config.Field("annotations").Field(manifest.SpecAnnotation); spec.Written() {
		r.Warnf(spec, "is not applied here; `podinit-oci run` applies it")
	}
	r.readRoot(r.config.Field("root"))
	r.readProcess(r.config.Field("process"))
	r.readLinux(r.config.Field("linux"))
	for _, mount := range r.Maps(r.config.Field("mounts")) {
		r.readMount(mount)
	}
	return r
}

// Compile makes a pod of one bundle, which also decides its namespaces.
func Compile(f *document.Findings, in *format.Input, opts manifest.Options) *manifest.Pod {
	r := read(f, in, opts.Lenient, new(int))
	name := manifest.NameFromText(filepath.Base(in.Dir))
	r.pod.With("name", document.String, name).
		With("shareProcessNamespace", document.Bool, "false").
		Carry("hostname", r.config.Field("hostname"))
	r.pod.Child("apps", document.List, r.config).Push(r.app.With("name", document.String, name))
	r.pod.Child("securityContext", document.Map, r.config).With("supplementalGroupsPolicy", document.String,
		string(manifest.StrictGroups))
	namespaces := r.config.Field("linux").Field("namespaces")
	has := func(kind string) bool {
		return slices.ContainsFunc(namespaces.Items(),
			func(item document.Place) bool { return item.Field("type").Text() == kind })
	}
	for kind, field := range map[string]string{"network": "hostNetwork", "ipc": "hostIPC"} {
		if !has(kind) {
			r.pod.Set(field, namespaces.Made(document.Bool, "true"))
		}
	}
	if !has("pid") && !f.Silenced(namespaces) {
		r.Reject(namespaces, "needs a pid namespace: sharing the host's is not supported", false)
	}
	root := in.Root
	root.Node = r.pod
	pod := r.Pod(root)
	pod.Irrelevant = r.Irrelevant
	if r.Prepare(pod, in.Dir, opts) {
		pod.Complete(f, in.File, opts, nil)
	}
	return pod
}

// hostPath resolves a path that starts at the bundle.
func (r *reader) hostPath(at document.Place) *document.Node {
	name := r.TextOrEmpty(at)
	if name == "" {
		r.Unreadablef(at, "is required")
	} else if !filepath.IsAbs(name) {
		name = filepath.Join(r.dir, name)
	}
	return at.Made(document.String, name)
}

func (r *reader) version() string { return r.config.Field("ociVersion").Text() }

func (r *reader) security() *document.Node {
	return r.app.Child("securityContext", document.Map, r.config)
}

func (r *reader) readRoot(root document.Place) {
	r.IsMap(root)
	r.app.Set("rootfs", r.hostPath(root.Field("path")))
	r.security().Carry("readOnlyRootFilesystem", root.Field("readonly"))
}

// IsConfig reports whether a file is the config.json of a bundle.
func IsConfig(in *format.Input) bool { return in.Root.Node.Has("ociVersion") }

package manifest

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"podinit/internal/document"
)

// A bundleReader turns an OCI bundle's config.json into the fields of a native
// app, and of the pod around it. The values keep their places in that file.
type bundleReader struct {
	*screen
	config   document.Place
	dir      string
	app, pod *document.Node
	// volumeCount numbers the volumes of all the pod's bundles.
	volumeCount *int
}

func readBundle(f *document.Findings, in *input, lenient bool, volumeCount *int) *bundleReader {
	r := &bundleReader{
		screen: newScreen(f, bundleFields(), lenient), config: in.root, dir: in.Dir, volumeCount: volumeCount,
		app: in.root.Made(document.Map, ""), pod: in.root.Made(document.Map, ""),
	}
	r.walk(r.config, "Spec")
	if version := r.config.Field("ociVersion"); !strings.HasPrefix(version.Text(), "1.") {
		r.Errorf(version, "must be a version 1 of the runtime specification, such as 1.0.2")
	}
	r.app.Carry("annotations", r.config.Field("annotations"))
	if spec := r.config.Field("annotations").Field(specAnnotation); spec.Written() {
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

// compileBundle makes a pod of one bundle, which also decides its namespaces.
func compileBundle(f *document.Findings, in *input, opts Options) *Pod {
	r := readBundle(f, in, opts.Lenient, new(int))
	name := nameFromText(filepath.Base(in.Dir))
	r.pod.With("name", document.String, name).
		With("shareProcessNamespace", document.Bool, "false").
		Carry("hostname", r.config.Field("hostname"))
	r.pod.Child("apps", document.List, r.config).Push(r.app.With("name", document.String, name))
	r.pod.Child("securityContext", document.Map, r.config).With("supplementalGroupsPolicy", document.String, string(StrictGroups))
	namespaces := r.config.Field("linux").Field("namespaces")
	has := func(kind string) bool {
		return slices.ContainsFunc(
			namespaces.Items(),
			func(item document.Place) bool { return item.Field("type").Text() == kind },
		)
	}
	for kind, field := range map[string]string{"network": "hostNetwork", "ipc": "hostIPC"} {
		if !has(kind) {
			r.pod.Set(field, namespaces.Made(document.Bool, "true"))
		}
	}
	if !has("pid") && !f.Silenced(namespaces) {
		r.reject(namespaces, "needs a pid namespace: sharing the host's is not supported", false)
	}
	root := in.root
	root.Node = r.pod
	pod := r.decoder.pod(root)
	pod.Irrelevant = r.irrelevant
	if pod.prepare(r.decoder, in, opts) {
		pod.complete(f, in, opts, func() {})
	}
	return pod
}

// expandBundles replaces each app's `bundle` with the fields that it stands
// for, and returns the irrelevant ones. The app's own fields win.
func (d *decoder) expandBundles(in *input, pod document.Place, apps []document.Place, lenient bool) (irrelevant []string) {
	volumeCount, bundles, budget := 0, 0, maxFileBytes
	apps = appendInlineApps(apps, pod.Field("groups"))
	added := pod.Made(document.Map, "")
	for _, app := range apps {
		at := app.Field("bundle")
		if !at.Written() || d.Full() {
			continue
		}
		app.Node.Lookup("bundle").Foreign = true
		config := d.openBundle(in, app, &budget)
		if config == nil {
			d.Silence(at.Path)
			continue
		}
		bundles++
		r := readBundle(d.Findings, config, lenient, &volumeCount)
		underlay(app, r.app)
		underlay(document.Place{Node: r.pod}, added)
		added = r.pod
		for _, podWide := range []document.Place{r.config.Field("hostname"), r.config.Field("linux").Field("namespaces")} {
			if podWide.Written() {
				r.irrelevant = append(r.irrelevant, podWide.Path)
			}
		}
		for _, path := range r.irrelevant {
			irrelevant = append(irrelevant, config.File+" "+path)
		}
	}
	if bundles > 0 && bundles == len(apps) {
		added.Child("securityContext", document.Map, pod.Field("securityContext")).
			With("supplementalGroupsPolicy", document.String, string(StrictGroups))
	}
	underlay(pod, added)
	return irrelevant
}

func appendInlineApps(apps []document.Place, members document.Place) []document.Place {
	for _, member := range members.Items() {
		if member.Node.Has("members") {
			apps = appendInlineApps(apps, member.Field("members"))
		} else if member.Node.Kind == document.Map {
			apps = append(apps, member)
		}
	}
	return apps
}

// openBundle returns nil once it has reported why it cannot read the bundle.
func (d *decoder) openBundle(in *input, app document.Place, budget *int) *input {
	at, v := app.Field("bundle"), &validator{Findings: d.Findings}
	v.checkHostSidePath(at)
	if v.checkAtMostOneOf(app, "bundle", "image", "rootfs") > 1 || !d.Expect(at, document.String, "a directory's path") ||
		d.Silenced(at) {
		return nil
	}
	source := Source{File: filepath.Join(at.Text(), "config.json"), Dir: filepath.Clean(at.Text())}
	if !filepath.IsAbs(source.Dir) {
		source.File, source.Dir = filepath.Join(filepath.Dir(in.File), source.File), filepath.Join(in.Dir, source.Dir)
	}
	var err error
	if source.Text, err = readRegularFile(filepath.Join(source.Dir, "config.json"), *budget); err != nil {
		d.Errorf(at, "cannot read %s: %v", source.File, cmp.Or(errors.Unwrap(err), err))
		return nil
	}
	*budget -= len(source.Text)
	config := parse(source, Options{})
	if config.format == bundleFormat {
		return config
	}
	if config.format == unknownFormat {
		d.Add(config.findings)
	} else {
		d.Errorf(at, "%s has no `ociVersion`, so it is not the configuration of an OCI bundle", source.File)
	}
	return nil
}

func readRegularFile(name string, most int) ([]byte, error) {
	switch info, err := os.Stat(name); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case info.Size() > int64(most):
		return nil, errors.New("the configurations of a pod's bundles come to more than 4 MiB")
	}
	return os.ReadFile(name)
}

// hostPath resolves a path that starts at the bundle.
func (r *bundleReader) hostPath(at document.Place) *document.Node {
	name := r.TextOrEmpty(at)
	if name == "" {
		r.Unreadablef(at, "is required")
	} else if !filepath.IsAbs(name) {
		name = filepath.Join(r.dir, name)
	}
	return at.Made(document.String, name)
}

func (r *bundleReader) security() *document.Node {
	return r.app.Child("securityContext", document.Map, r.config)
}

func (r *bundleReader) readRoot(root document.Place) {
	r.IsMap(root)
	r.app.Set("rootfs", r.hostPath(root.Field("path")))
	r.security().Carry("readOnlyRootFilesystem", root.Field("readonly"))
}

package manifest

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A bundleReader turns an OCI bundle's config.json into the fields of a native
// app, and of the pod around it. The values keep their places in that file.
type bundleReader struct {
	*screen
	config   place
	dir      string
	app, pod *node
	// volumeCount numbers the volumes of all the pod's bundles.
	volumeCount *int
}

func readBundle(f *findings, in *input, lenient bool, volumeCount *int) *bundleReader {
	r := &bundleReader{
		screen: newScreen(f, bundleFields(), lenient), config: in.root, dir: in.Dir, volumeCount: volumeCount,
		app: in.root.made(mapKind, ""), pod: in.root.made(mapKind, ""),
	}
	r.walk(r.config, "Spec")
	if version := r.config.field("ociVersion"); !strings.HasPrefix(version.text(), "1.") {
		r.errorf(version, "must be a version 1 of the runtime specification, such as 1.0.2")
	}
	r.app.carry("annotations", r.config.field("annotations"))
	if spec := r.config.field("annotations").field(specAnnotation); spec.written() {
		r.warnf(spec, "is not applied here; `podinit-oci run` applies it")
	}
	r.readRoot(r.config.field("root"))
	r.readProcess(r.config.field("process"))
	r.readLinux(r.config.field("linux"))
	for _, mount := range r.maps(r.config.field("mounts")) {
		r.readMount(mount)
	}
	return r
}

// compileBundle makes a pod of one bundle, which also decides its namespaces.
func compileBundle(f *findings, in *input, opts Options) *Pod {
	r := readBundle(f, in, opts.Lenient, new(int))
	name := nameFromText(filepath.Base(in.Dir))
	r.pod.with("name", stringKind, name).
		with("shareProcessNamespace", boolKind, "false").
		carry("hostname", r.config.field("hostname"))
	r.pod.child("apps", listKind, r.config).push(r.app.with("name", stringKind, name))
	r.pod.child("securityContext", mapKind, r.config).with("supplementalGroupsPolicy", stringKind, string(StrictGroups))
	namespaces := r.config.field("linux").field("namespaces")
	has := func(kind string) bool {
		return slices.ContainsFunc(
			namespaces.items(),
			func(item place) bool { return item.field("type").text() == kind },
		)
	}
	for kind, field := range map[string]string{"network": "hostNetwork", "ipc": "hostIPC"} {
		if !has(kind) {
			r.pod.set(field, namespaces.made(boolKind, "true"))
		}
	}
	if !has("pid") && !f.silenced(namespaces) {
		r.reject(namespaces, "needs a pid namespace: sharing the host's is not supported", false)
	}
	root := in.root
	root.node = r.pod
	pod := r.decoder.pod(root)
	pod.Irrelevant = r.irrelevant
	if pod.prepare(r.decoder, in, opts) {
		pod.complete(f, in, opts, func() {})
	}
	return pod
}

// expandBundles replaces each app's `bundle` with the fields that it stands
// for, and returns the irrelevant ones. The app's own fields win.
func (d *decoder) expandBundles(in *input, pod place, apps []place, lenient bool) (irrelevant []string) {
	volumeCount, bundles, budget := 0, 0, maxFileBytes
	apps = appendInlineApps(apps, pod.field("groups"))
	added := pod.made(mapKind, "")
	for _, app := range apps {
		at := app.field("bundle")
		if !at.written() || d.full() {
			continue
		}
		app.node.lookup("bundle").foreign = true
		config := d.openBundle(in, app, &budget)
		if config == nil {
			d.silence(at.path)
			continue
		}
		bundles++
		r := readBundle(d.findings, config, lenient, &volumeCount)
		app.underlay(r.app)
		place{node: r.pod}.underlay(added)
		added = r.pod
		for _, podWide := range []place{r.config.field("hostname"), r.config.field("linux").field("namespaces")} {
			if podWide.written() {
				r.irrelevant = append(r.irrelevant, podWide.path)
			}
		}
		for _, path := range r.irrelevant {
			irrelevant = append(irrelevant, config.File+" "+path)
		}
	}
	if bundles > 0 && bundles == len(apps) {
		added.child("securityContext", mapKind, pod.field("securityContext")).
			with("supplementalGroupsPolicy", stringKind, string(StrictGroups))
	}
	pod.underlay(added)
	return irrelevant
}

func appendInlineApps(apps []place, members place) []place {
	for _, member := range members.items() {
		if member.node.has("members") {
			apps = appendInlineApps(apps, member.field("members"))
		} else if member.node.kind == mapKind {
			apps = append(apps, member)
		}
	}
	return apps
}

// openBundle returns nil once it has reported why it cannot read the bundle.
func (d *decoder) openBundle(in *input, app place, budget *int) *input {
	at, v := app.field("bundle"), &validator{findings: d.findings}
	v.checkHostSidePath(at)
	if v.checkAtMostOneOf(app, "bundle", "image", "rootfs") > 1 || !d.expect(at, stringKind, "a directory's path") ||
		d.silenced(at) {
		return nil
	}
	source := Source{File: filepath.Join(at.text(), "config.json"), Dir: filepath.Clean(at.text())}
	if !filepath.IsAbs(source.Dir) {
		source.File, source.Dir = filepath.Join(filepath.Dir(in.File), source.File), filepath.Join(in.Dir, source.Dir)
	}
	var err error
	if source.Text, err = readRegularFile(filepath.Join(source.Dir, "config.json"), *budget); err != nil {
		d.errorf(at, "cannot read %s: %v", source.File, cmp.Or(errors.Unwrap(err), err))
		return nil
	}
	*budget -= len(source.Text)
	config := parse(source, Options{})
	if config.format == bundleFormat {
		return config
	}
	if config.format == unknownFormat {
		d.add(config.findings)
	} else {
		d.errorf(at, "%s has no `ociVersion`, so it is not the configuration of an OCI bundle", source.File)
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
func (r *bundleReader) hostPath(at place) *node {
	name := r.textOrEmpty(at)
	if name == "" {
		r.unreadablef(at, "is required")
	} else if !filepath.IsAbs(name) {
		name = filepath.Join(r.dir, name)
	}
	return at.made(stringKind, name)
}

func (r *bundleReader) security() *node { return r.app.child("securityContext", mapKind, r.config) }

func (r *bundleReader) readRoot(root place) {
	r.isMap(root)
	r.app.set("rootfs", r.hostPath(root.field("path")))
	r.security().carry("readOnlyRootFilesystem", root.field("readonly"))
}

package manifest

import (
	"cmp"
	"slices"
	"strings"
)

// An appcReader rewrites an appc pod manifest into a native one, whose values
// keep their places in the file.
type appcReader struct {
	*screen
	opts   Options
	images map[string]*Image
	// volumes is the native list; declared holds the manifest's own by name.
	volumes  *node
	declared map[string]place
}

func compileAppc(f *findings, in *input, opts Options) *Pod {
	pod := readAppc(f, in, opts, nil)
	if pod == nil {
		return nil
	}
	reported := slices.Clone(f.warnings)
	pod.withImages = func(f *findings, images map[string]*Image) *Pod {
		opts.SkipFiles = true
		finished := readAppc(f, in, opts, images)
		for _, warning := range f.warnings.sorted() {
			if opts.Warn != nil && !slices.Contains(reported, warning) {
				opts.Warn(warning)
			}
		}
		return finished
	}
	return pod
}

// readAppc leaves an app with no `app` section unfinished, unless its image is among those given.
func readAppc(f *findings, in *input, opts Options, images map[string]*Image) *Pod {
	root := in.root
	root.node = root.node.clone()
	if kind := root.field("acKind"); kind.text() == "ImageManifest" {
		f.errorf(kind, "this describes an image; run a PodManifest that names it")
		return nil
	} else if kind.text() != "PodManifest" {
		f.errorf(kind, "must be PodManifest")
		return nil
	}
	if version := root.field("acVersion"); version.text() == "" {
		f.errorf(version, "is required, such as 0.8.11")
	}
	if apps := root.field("apps"); !f.admitMembers(apps, len(apps.items())) {
		return nil
	}
	r := &appcReader{
		screen:   newScreen(f, appcFields(), opts.Lenient),
		opts:     opts,
		images:   images,
		declared: map[string]place{},
	}
	dropRepeatedAppcPorts(root, opts)
	r.walk(root, "PodManifest")

	base, apps := root.made(mapKind, ""), root.field("apps")
	r.volumes = base.child("volumes", listKind, root.field("volumes"))
	for _, volume := range r.maps(root.take("volumes")) {
		r.declared[volume.field("name").text()] = volume
		r.addVolume(volume).carry("name", volume.field("name"))
	}
	annotations := root.take("annotations")
	base.carry("annotations", r.pairs(annotations))
	r.readIsolators(base, root.take("isolators"), podScope)
	for _, app := range apps.items() {
		if app.node.kind == mapKind && !r.full() {
			r.readApp(app)
		}
	}
	root.underlay(base)
	r.applyAnnotation(in, root.field("annotations").field(specAnnotation), root.node, apps.items())

	r.irrelevant = append(r.irrelevant, r.expandBundles(in, root, apps.items(), r.lenient)...)
	pod := r.pod(root)
	pod.Dialect, pod.AppcManifest, pod.Irrelevant = Appc, in.root.node.appendJSON(nil), r.irrelevant
	if pod.prepare(r.decoder, in, opts) {
		for _, app := range pod.Apps {
			app.Resources.capTo(pod.Resources.Limits)
		}
		pod.complete(f, in, opts, func() { pod.ExitPolicy = cmp.Or(pod.ExitPolicy, OnAnyFailure) })
	}
	return pod
}

// capTo lowers what is above the pod's limits, which appc allows and a native manifest does not.
func (r *Resources) capTo(limits ResourceList) {
	for _, list := range []*ResourceList{&r.Limits, &r.Requests} {
		if limits.CPU != "" && list.CPU.Milli() > limits.CPU.Milli() {
			list.CPU = limits.CPU
		}
		if limits.Memory != "" && list.Memory.Value() > limits.Memory.Value() {
			list.Memory = limits.Memory
		}
	}
}

// dropRepeatedAppcPorts takes out each exposed port that the host's network already grants.
func dropRepeatedAppcPorts(root place, opts Options) {
	if !usesHostNetwork(root, opts) {
		return
	}
	numbers := map[string]string{}
	for _, app := range root.field("apps").items() {
		for _, port := range app.field("app").field("ports").items() {
			numbers[port.field("name").text()] = port.field("port").text()
		}
	}
	root.field("ports").removeItems(func(port place) bool {
		number := cmp.Or(port.field("podPort").field("port").text(), numbers[port.field("name").text()])
		return number != "" && number == port.field("hostPort").text() && !port.field("hostIP").written()
	})
}

// pairs turns a list of name and value into a map.
func (r *appcReader) pairs(list place) place {
	if !list.written() {
		return list
	}
	pairs := list.made(mapKind, "")
	for _, pair := range r.maps(list) {
		name, value := pair.field("name"), pair.field("value")
		if name.text() == "" {
			r.errorf(name, "is required")
			continue
		}
		if !value.written() {
			value.node = value.made(stringKind, "")
		}
		pairs.entries = append(pairs.entries, entry{key: name.text(), keyAt: name.position, value: value.pinned()})
	}
	list.node = pairs
	return list
}

func (r *appcReader) readApp(at place) {
	base, image, process := at.made(mapKind, ""), at.take("image"), at.take("app")
	reference := r.imageReference(image)
	base.set("image", reference.pinned())
	base.carry("annotations", r.pairs(at.take("annotations")))
	base.child("securityContext", mapKind, at).carry("readOnlyRootFilesystem", at.take("readOnlyRootFS"))
	mounts := at.take("mounts")
	switch unpacked := r.images[reference.text()]; {
	case r.isMap(process):
		r.readMounts(base, at, mounts, process.take("mountPoints"))
		r.readProcess(base, process, appScope)
		// What is left is podinit's own.
		process.node.entries = slices.DeleteFunc(process.node.entries, func(e entry) bool { return e.foreign })
		inline := process.made(mapKind, "")
		inline.overlay(r.decoder, process)
		at.underlay(inline)
	case unpacked != nil && unpacked.AppcManifest != nil:
		process = r.imageProcess(image, unpacked)
		r.readMounts(base, at, mounts, process.field("mountPoints"))
		if process.written() {
			r.readProcess(base, process, imageScope)
		}
	default:
		r.readMounts(base, at, mounts, place{})
	}
	at.underlay(base)
	if process.written() {
		at.node.alias("app", process)
	}
}

func (r *appcReader) imageReference(image place) place {
	id, name := image.field("id"), image.field("name")
	switch labels := image.field("labels"); {
	case image.written() && !r.expect(image, mapKind, "a map with `id` or `name`"):
	case id.written():
		if digits, found := strings.CutPrefix(
			id.text(),
			"sha512-",
		); !found || digits == "" ||
			strings.Trim(digits, "0123456789abcdef") != "" {
			r.unreadablef(id, "must be sha512- and hexadecimal digits")
		}
		for _, unused := range []place{name, labels} {
			if unused.written() {
				r.irrelevant = append(r.irrelevant, unused.path)
			}
		}
		return id
	case name.written():
		if len(labels.items()) > 0 {
			r.warnf(labels, "are not used to choose the image; give its `id` to be exact")
		}
		return name
	default:
		r.unreadablef(image, "needs an `id` or a `name`")
	}
	image.node = image.made(stringKind, "")
	return image
}

// imageProcess returns the `app` section of an image's manifest.
func (r *appcReader) imageProcess(at place, image *Image) place {
	documents, fault := readDocuments(image.AppcManifest, "manifest.json")
	if fault != nil || len(documents) != 1 {
		r.errorf(at, "the image's manifest is not one JSON object")
		return place{}
	}
	root := place{file: "image " + cmp.Or(image.Name, image.ID), position: documents[0].position, node: documents[0]}
	process := root.field("app")
	if !r.isMap(process) {
		return place{}
	}
	// The one who runs an image cannot edit it.
	s := newScreen(r.findings, r.sections, true)
	s.walk(process, "ImageApp")
	return process
}

// readProcess takes appc's fields out of an `app` section.
func (r *appcReader) readProcess(app *node, at place, scope isolatorScope) {
	if exec := at.take("exec"); exec.written() {
		app.carryVerbatim("command", exec)
	} else if scope == appScope && !at.node.has("command") {
		r.errorf(exec, "is required, since this `app` section replaces the whole of the image's")
	}
	if workingDir := at.take(
		"workingDirectory",
	); workingDir.text() != "" ||
		(workingDir.written() && workingDir.node.kind >= listKind) {
		app.carry("workingDir", workingDir)
	} else {
		app.with("workingDir", stringKind, "/")
	}
	security := app.child("securityContext", mapKind, at)
	for _, name := range []string{"user", "group"} {
		if who := at.take(name); who.written() && (who.text() != "" || who.node.kind >= listKind) {
			security.carry(name, who)
		} else {
			r.errorf(who, `is required, such as "0"`)
		}
	}
	security.carry("supplementalGroups", at.take("supplementaryGIDs"))
	environment := at.take("environment")
	for _, pair := range r.maps(environment) {
		pair.node.carryVerbatim("value", pair.field("value"))
		app.child("env", listKind, environment).push(pair.pinned())
	}
	r.readEventHandlers(app, at.take("eventHandlers"))
	ports := at.take("ports")
	for _, port := range r.maps(ports) {
		number := port.take("port")
		if number.node == nil {
			number.node = number.made(nullKind, "")
		}
		port.node.set("containerPort", number.pinned())
		// As appc's own tools write it, 0 is the default.
		if port.field("count").text() == "0" {
			port.node.remove("count")
		}
		app.child("ports", listKind, ports).push(port.pinned())
	}
	r.readIsolators(app, at.take("isolators"), scope)
}

func (r *appcReader) readEventHandlers(app *node, list place) {
	for _, handler := range r.maps(list) {
		name, command := handler.field("name"), handler.field("exec")
		hook, lifecycle := map[string]string{"pre-start": "preStart", "post-stop": "postStop"}[name.text()], app.child(
			"lifecycle",
			mapKind,
			list,
		)
		switch {
		case hook == "":
			r.errorf(name, "must be pre-start or post-stop")
		case lifecycle.has(hook):
			r.errorf(name, "an app has at most one %s handler", name.text())
		case !command.written():
			r.errorf(command, "is required")
		default:
			lifecycle.child(hook, mapKind, handler).child("exec", mapKind, handler).carryVerbatim("command", command)
		}
	}
}

// Package kubernetes reads a Kubernetes Pod, with the ConfigMaps, Secrets, claims and volumes that it refers to.
// Package workloads builds on it to read the objects that stand for several pods.
package kubernetes

import (
	"cmp"
	"slices"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/bundle"
	"podinit/manifest/internal/format"
)

// A PodReader compiles one Kubernetes Pod. Most of a PodSpec is native already,
// and decodes as it stands; the rest is resolved here.
type PodReader struct {
	*format.Filter
	opts manifest.Options
	// Self is the Pod, or the template of a workload.
	Self *Object
	// Result is set by Read.
	Result *manifest.Pod
	// name is the pod's in Kubernetes, which allows more than Pod.Name does.
	name string
	// Replica is nil unless the pod is a workload's.
	Replica *Replica

	// Others are the objects of all the files but Self, and Used marks those that the pod refers to.
	Others          []*Object
	Used            map[*Object]bool
	objects         map[string][]*Object // Others, by KIND/NAME
	ofOtherWorkload map[*File]bool
	copiedBytes     int
}

// Compile compiles a Pod, which may use the objects of all the files.
func Compile(f *document.Findings, self *Object, all []*File, opts manifest.Options) *manifest.Pod {
	return compile(f, self, all, opts).Result
}

func compile(f *document.Findings, self *Object, all []*File, opts manifest.Options) *PodReader {
	r := NewPodReader(NewFilter(f, Fields(), opts.Lenient), self, all, opts)
	if r.Read() {
		r.Result.Complete(f, self.In.File, opts, r.FillDefaults)
		r.AccountForOthers()
		r.Result.Irrelevant = r.Irrelevant
	}
	return r
}

// NewPodReader returns a reader for self, which may use the objects of all the files.
func NewPodReader(filter *format.Filter, self *Object, all []*File, opts manifest.Options) *PodReader {
	r := &PodReader{
		Filter: filter, opts: opts, Self: self,
		objects: map[string][]*Object{}, Used: map[*Object]bool{}, ofOtherWorkload: map[*File]bool{},
	}
	for _, in := range all {
		for _, o := range in.Objects {
			if o != self {
				r.Others = append(r.Others, o)
				r.objects[o.String()] = append(r.objects[o.String()], o)
			}
			r.ofOtherWorkload[in] = r.ofOtherWorkload[in] || (in != self.In && o.IsWorkload())
		}
	}
	return r
}

// Containers lists a PodSpec's init containers and then its others.
func Containers(spec document.Place) []document.Place {
	return slices.Concat(spec.Field("initContainers").Items(), spec.Field("containers").Items())
}

// Read decodes and prepares the pod, and reports whether it is worth completing with Complete and FillDefaults.
func (r *PodReader) Read() bool {
	metadata, spec := r.Self.At.Field("metadata"), r.Self.At.Field("spec")
	if !manifest.AdmitMembers(r.Findings, spec.Field("containers"), len(Containers(spec))) {
		return false
	}
	if spec.Written() && spec.Node.Kind == document.Map {
		format.ApplyAnnotation(r.Decoder, r.Self.In.Input,
			metadata.Field("annotations").Field(manifest.SpecAnnotation),
			spec.Node,
			Containers(spec),
		)
		for _, container := range Containers(spec) {
			// The native form, which the annotation invites.
			if env := container.Field("env"); env.IsMap() && !env.Node.Has("name", "value") {
				container.Node.Set("env", format.EnvAsList(env))
			}
		}
		r.dropAPIAccess(spec)
		r.lowerContainerNames(spec)
		r.normaliseSpec(spec)
	}
	r.Walk(r.Self.At, r.Self.Kind)
	spec = r.Self.At.Field("spec")
	if !spec.Written() {
		r.Errorf(spec, "is required, with the pod's `containers`")
		return false
	} else if !r.Expect(spec, document.Map, "a map") {
		return false
	}

	r.Irrelevant = append(r.Irrelevant,
		bundle.Expand(r.Findings, r.Self.In.Input, spec, Containers(spec), r.Lenient)...)
	r.Result = r.Pod(spec)
	r.Result.Dialect = manifest.Kubernetes
	r.readMetadata(metadata)
	r.readContainers(spec)
	r.readHostname(spec)
	r.readServiceFields(spec)
	if r.Replica != nil {
		r.Replica.shape(r.Result)
	}
	for _, app := range r.Result.Apps {
		r.readEnv(app)
	}
	r.readVolumes(spec.Field("volumes"))
	if !r.Prepare(r.Result, r.Self.In.Dir, r.opts) {
		return false
	}
	for _, app := range r.Result.Apps {
		r.readMounts(app)
	}
	return true
}

// dropAPIAccess takes out the token volume that a cluster adds to every pod,
// and so to all that `kubectl get` prints.
func (r *PodReader) dropAPIAccess(spec document.Place) {
	dropped := map[string]bool{}
	spec.Field("volumes").RemoveItems(func(volume document.Place) bool {
		name := volume.Field("name").Text()
		if !strings.HasPrefix(name, "kube-api-access-") ||
			!volume.Field("projected").Field("sources").Index(0).Node.Has("serviceAccountToken") {
			return false
		}
		dropped[name] = true
		r.MarkIrrelevant(volume)
		return true
	})
	for _, container := range Containers(spec) {
		container.Field("volumeMounts").RemoveItems(func(mount document.Place) bool {
			if dropped[mount.Field("name").Text()] {
				r.MarkIrrelevant(mount)
			}
			return dropped[mount.Field("name").Text()]
		})
	}
}

// lowerContainerNames accepts the capitals that `podman kube generate` prints.
func (r *PodReader) lowerContainerNames(spec document.Place) {
	for _, container := range Containers(spec) {
		at := container.Field("name")
		if lower := strings.ToLower(at.Text()); lower != at.Text() && manifest.IsName(lower) {
			r.Warnf(at, "podinit calls the container %s, since its names have no capitals", lower)
			at.Node.Text = lower
		}
	}
}

// readMetadata reads the pod's name, namespace, labels and annotations.
func (r *PodReader) readMetadata(metadata document.Place) {
	if metadata.Written() && !r.Expect(metadata, document.Map, "a map") {
		return
	}
	var prefix string
	p, at := r.Result, metadata.FirstOf("name", "generateName")
	r.Decode(metadata.Field("name"), &r.name)
	r.Decode(metadata.Field("generateName"), &prefix)
	if r.name == "" && prefix != "" {
		r.name = prefix + p.UID[:5]
	}
	r.name = cmp.Or(r.opts.Name, r.name, manifest.NameFromFile(r.Self.In.File))
	// A cluster refuses capitals, but `podman kube generate` prints them.
	p.Name = manifest.NameFromText(r.name)
	if !manifest.IsDomainName(strings.ToLower(r.name)) {
		r.Unreadablef(at, "%q is not a valid name: use lower-case letters, digits, and inner hyphens and dots", r.name)
	} else if p.Name != r.name {
		r.Warnf(at, "podinit calls the pod %s, since its names have no dots or capitals, and at most %d characters",
			p.Name, manifest.MaxNameLength)
	}
	namespace := metadata.Field("namespace")
	if r.Replica != nil {
		namespace = r.Replica.Namespace
	}
	r.Decode(namespace, &p.Namespace)
	p.Namespace = cmp.Or(r.opts.Namespace, p.Namespace)
	p.At().Node.Alias("namespace", namespace)
	p.Labels, p.Annotations = r.TextMap(metadata.Field("labels")), r.TextMap(metadata.Field("annotations"))
}

// readAppArmorAnnotation reads the older way to give a container a profile. Its own field wins.
func (r *PodReader) readAppArmorAnnotation(app *manifest.App) {
	key := "container.apparmor.security.beta.kubernetes.io/" + app.Name
	value := r.Result.Annotations[key]
	if value == "" || app.SecurityContext.AppArmorProfile != nil {
		return
	}
	at := r.Self.At.Field("metadata").Field("annotations").Field(key)
	profile := &manifest.AppArmorProfile{}
	switch name, isLocal := strings.CutPrefix(value, "localhost/"); {
	case value == "unconfined":
		// The pod's own field is all that it could undo.
		if r.Result.SecurityContext.AppArmorProfile == nil {
			return
		}
		profile.Type = manifest.AppArmorUnconfined
	case value == "runtime/default":
		profile.Type = manifest.AppArmorDefault
	case isLocal && strings.TrimSpace(name) != "" && !strings.ContainsAny(name, "\x00\n"):
		profile.Type, profile.LocalhostProfile = manifest.AppArmorLocalhost, name
	default:
		r.Errorf(at, "must be runtime/default, unconfined or localhost/PROFILE")
		return
	}
	app.SecurityContext.AppArmorProfile = profile
}

func (r *PodReader) readHostname(spec document.Place) {
	p := r.Result
	if p.HostNetwork && p.Hostname != "" {
		p.Hostname = ""
		r.MarkIrrelevant(spec.Field("hostname"))
	}
	if override := spec.Field("hostnameOverride"); override.Written() {
		r.Decode(override, &p.Hostname)
		spec.Node.Remove("hostname")
		spec.Node.Alias("hostname", override)
	}
}

// readServiceFields reads what concerns the Services of the pod's namespace.
func (r *PodReader) readServiceFields(spec document.Place) {
	p, subdomain, links := r.Result, spec.Field("subdomain"), spec.Field("enableServiceLinks")
	// An earlier release did not read them, and what it has stored must still compile.
	if r.opts.Stored {
		enabled, isBool := document.ParseBool(links.Text())
		p.NoServiceLinks = isBool && !enabled
		if manifest.IsName(subdomain.Text()) {
			p.Subdomain = subdomain.Text()
		}
		return
	}
	p.NoServiceLinks = links.Written() && !r.OptionalBool(links)
	r.Decode(subdomain, &p.Subdomain)
	if p.Subdomain != "" && !manifest.IsName(p.Subdomain) {
		r.Errorf(subdomain, "%q is not a valid name: use lower-case letters, digits and inner hyphens", p.Subdomain)
	}
	if p.HostNetwork && p.DNSPolicy == "ClusterFirstWithHostNet" {
		r.Warnf(spec.Field("dnsPolicy"), "a pod on the host's network gets the host's resolver, and no Service's name")
	}
}

// readPrivileged warns of the confinement that a privileged container asks for in vain.
func (r *PodReader) readPrivileged(context *manifest.SecurityContext, at document.Place) {
	const warning = "has no effect with `privileged: true`, as under the kubelet"
	if len(context.Capabilities.Drop) > 0 {
		r.Warnf(at.Field("capabilities").Field("drop"), warning)
		context.Capabilities.Drop = nil
	}
	if profile := context.SeccompProfile; profile != nil && profile.Type != manifest.Unconfined {
		r.Warnf(at.Field("seccompProfile"), warning)
	}
}

// readContainers makes the pod's apps of its init containers, sidecars and main containers.
func (r *PodReader) readContainers(spec document.Place) {
	var inits, mains []*manifest.App
	containers := spec.Field("containers")
	r.Decode(spec.Field("initContainers"), &inits)
	r.Decode(containers, &mains)
	if len(mains) == 0 {
		r.Unreadablef(containers, "a pod needs at least one container")
	}
	spec.Node.Alias("apps", containers)
	for i, app := range slices.Concat(inits, mains) {
		if app == nil {
			continue
		}
		if i < len(inits) && app.RestartPolicy == manifest.Always {
			app.Role = cmp.Or(app.Role, manifest.Sidecar)
		} else if i < len(inits) {
			app.Role = cmp.Or(app.Role, manifest.Init)
		}
		r.Result.Apps = append(r.Result.Apps, app)
		if app.Image == "" && app.Rootfs == "" && !r.Doubtful(app.At(), "rootfs", "bundle") {
			r.Unreadablef(app.At().Field("image"), "is required")
		}
		if app.SecurityContext.Privileged {
			r.readPrivileged(&app.SecurityContext, app.At().Field("securityContext"))
		}
		r.readAppArmorAnnotation(app)
		readResources(&app.Resources)
	}
	requestWhatAppsDo(r.Result)
	readResources(&r.Result.Resources)
}

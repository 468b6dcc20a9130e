package manifest

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A podReader compiles one Kubernetes Pod. Most of a PodSpec is native already,
// and decodes as it stands; the rest is resolved here.
type podReader struct {
	*screen
	opts Options
	self *object
	pod  *Pod
	// name is the pod's in Kubernetes, which allows more than Pod.Name does.
	name string
	// replica is nil unless the pod is a workload's.
	replica *replica

	others          []*object
	objects         map[string][]*object // by KIND/NAME
	used            map[*object]bool
	ofOtherWorkload map[*input]bool
	copiedBytes     int
}

func compileKubernetes(f *findings, candidates, all []*input, opts Options) *Pod {
	self := chooseWorkload(f, candidates, opts.Workload)
	if self == nil {
		return nil
	}
	if self.kind != "Pod" && opts.Workloads {
		return compileWorkload(f, self, all, opts, Instance{})
	} else if self.kind != "Pod" {
		f.errorf(self.at.field("kind"), "must be Pod here; a %s needs `podinit run` on a host", self.kind)
		return nil
	}
	r := newPodReader(newScreen(f, kubernetesFields(), opts.Lenient), self, all, opts)
	if r.read() {
		r.pod.complete(f, self.in, opts, r.fillDefaults)
		r.accountForOthers()
		r.pod.Irrelevant = r.irrelevant
	}
	return r.pod
}

func newPodReader(s *screen, self *object, all []*input, opts Options) *podReader {
	r := &podReader{
		screen: s, opts: opts, self: self,
		objects: map[string][]*object{}, used: map[*object]bool{}, ofOtherWorkload: map[*input]bool{},
	}
	for _, in := range all {
		for _, o := range in.objects {
			if o != self {
				r.others, r.objects[o.String()] = append(r.others, o), append(r.objects[o.String()], o)
			}
			r.ofOtherWorkload[in] = r.ofOtherWorkload[in] || (in != self.in && o.isWorkload())
		}
	}
	return r
}

func containerPlaces(spec place) []place {
	return slices.Concat(spec.field("initContainers").items(), spec.field("containers").items())
}

func (r *podReader) read() bool {
	metadata, spec := r.self.at.field("metadata"), r.self.at.field("spec")
	if !r.admitMembers(spec.field("containers"), len(containerPlaces(spec))) {
		return false
	}
	if spec.written() && spec.node.kind == mapKind {
		r.applyAnnotation(
			r.self.in,
			metadata.field("annotations").field(specAnnotation),
			spec.node,
			containerPlaces(spec),
		)
		for _, container := range containerPlaces(spec) {
			// The native form, which the annotation invites.
			if env := container.field(
				"env",
			); env.written() && env.node.kind == mapKind &&
				!env.node.has("name", "value") {
				container.node.set("env", env.envAsList())
			}
		}
		r.dropAPIAccess(spec)
		r.lowerContainerNames(spec)
	}
	r.walk(r.self.at, r.self.kind)
	spec = r.self.at.field("spec")
	if !spec.written() {
		r.errorf(spec, "is required, with the pod's `containers`")
		return false
	} else if !r.expect(spec, mapKind, "a map") {
		return false
	}

	r.irrelevant = append(r.irrelevant, r.expandBundles(r.self.in, spec, containerPlaces(spec), r.lenient)...)
	r.pod = r.decoder.pod(spec)
	r.pod.Dialect = Kubernetes
	r.readMetadata(metadata)
	r.readContainers(spec)
	r.readHostname(spec)
	if r.replica != nil {
		r.replica.shape(r.pod)
	}
	for _, app := range r.pod.Apps {
		r.readEnv(app)
	}
	r.readVolumes(spec.field("volumes"))
	if !r.pod.prepare(r.decoder, r.self.in, r.opts) {
		return false
	}
	for _, app := range r.pod.Apps {
		r.readMounts(app)
	}
	return true
}

// dropAPIAccess takes out the token volume that a cluster adds to every pod,
// and so to all that `kubectl get` prints.
func (r *podReader) dropAPIAccess(spec place) {
	dropped := map[string]bool{}
	spec.field("volumes").removeItems(func(volume place) bool {
		name := volume.field("name").text()
		if !strings.HasPrefix(name, "kube-api-access-") ||
			!volume.field("projected").field("sources").index(0).node.has("serviceAccountToken") {
			return false
		}
		dropped[name], r.irrelevant = true, append(r.irrelevant, volume.path)
		return true
	})
	for _, container := range containerPlaces(spec) {
		container.field("volumeMounts").removeItems(func(mount place) bool {
			if dropped[mount.field("name").text()] {
				r.irrelevant = append(r.irrelevant, mount.path)
			}
			return dropped[mount.field("name").text()]
		})
	}
}

// lowerContainerNames accepts the capitals that `podman kube generate` prints.
func (r *podReader) lowerContainerNames(spec place) {
	for _, container := range containerPlaces(spec) {
		at := container.field("name")
		if lower := strings.ToLower(at.text()); lower != at.text() && IsName(lower) {
			r.warnf(at, "podinit calls the container %s, since its names have no capitals", lower)
			at.node.text = lower
		}
	}
}

func (r *podReader) readMetadata(metadata place) {
	if metadata.written() && !r.expect(metadata, mapKind, "a map") {
		return
	}
	var prefix string
	p, at := r.pod, metadata.field("name", "generateName")
	decodeInto(r.decoder, metadata.field("name"), &r.name)
	decodeInto(r.decoder, metadata.field("generateName"), &prefix)
	if r.name == "" && prefix != "" {
		r.name = prefix + p.UID[:5]
	}
	r.name = cmp.Or(r.opts.Name, r.name, nameFromFile(r.self.in.File))
	// A cluster refuses capitals, but `podman kube generate` prints them.
	p.Name = nameFromText(r.name)
	if !isDomainName(strings.ToLower(r.name)) {
		r.unreadablef(at, "%q is not a valid name: use lower-case letters, digits, and inner hyphens and dots", r.name)
	} else if p.Name != r.name {
		r.warnf(
			at,
			"podinit calls the pod %s, since its names have no dots or capitals, and at most %d characters",
			p.Name,
			maxLabelLength,
		)
	}
	namespace := metadata.field("namespace")
	if r.replica != nil {
		namespace = r.replica.namespace
	}
	decodeInto(r.decoder, namespace, &p.Namespace)
	p.at.node.alias("namespace", namespace)
	p.Labels, p.Annotations = r.textMap(metadata.field("labels")), r.textMap(metadata.field("annotations"))
	for key, profile := range p.Annotations {
		if strings.HasPrefix(key, "container.apparmor.security.beta.kubernetes.io/") && profile != "unconfined" {
			r.refuse(metadata.field("annotations").field(key), noLSM, true)
		}
	}
}

func (d *decoder) textMap(at place) map[string]string {
	if !at.written() {
		return nil
	}
	values := map[string]string{}
	for _, e := range d.entries(at) {
		values[e.key] = d.textOrEmpty(at.enter(e))
	}
	return values
}

func (r *podReader) readHostname(spec place) {
	p := r.pod
	if p.HostNetwork && p.Hostname != "" {
		p.Hostname, r.irrelevant = "", append(r.irrelevant, spec.field("hostname").path)
	}
	if override := spec.field("hostnameOverride"); override.written() {
		decodeInto(r.decoder, override, &p.Hostname)
		spec.node.remove("hostname")
		spec.node.alias("hostname", override)
	}
}

func (r *podReader) readContainers(spec place) {
	var inits, mains []*App
	containers := spec.field("containers")
	decodeInto(r.decoder, spec.field("initContainers"), &inits)
	decodeInto(r.decoder, containers, &mains)
	if len(mains) == 0 {
		r.unreadablef(containers, "a pod needs at least one container")
	}
	spec.node.alias("apps", containers)
	for i, app := range slices.Concat(inits, mains) {
		if app == nil {
			continue
		}
		if i < len(inits) && app.RestartPolicy == Always {
			app.Role = cmp.Or(app.Role, Sidecar)
		} else if i < len(inits) {
			app.Role = cmp.Or(app.Role, Init)
		}
		r.pod.Apps = append(r.pod.Apps, app)
		if app.Image == "" && app.Rootfs == "" && !r.doubtful(app.at, "rootfs", "bundle") {
			r.unreadablef(app.at.field("image"), "is required")
		}
		if s := &app.SecurityContext; s.Privileged && len(s.Capabilities.Drop) > 0 {
			r.warnf(
				app.at.field("securityContext").field("capabilities").field("drop"),
				"has no effect with `privileged: true`, as under the kubelet",
			)
			s.Capabilities.Drop = nil
		}
		app.Resources.readAsKubernetes()
	}
	r.pod.requestWhatAppsDo()
	r.pod.Resources.readAsKubernetes()
}

// readAsKubernetes takes a limit of 0 for none, and requests all that is limited.
func (r *Resources) readAsKubernetes() {
	for _, limit := range []*Quantity{&r.Limits.CPU, &r.Limits.Memory} {
		if limit.Milli() == 0 {
			*limit = ""
		}
	}
	if r.Requests.Memory == "" && !strings.HasSuffix(string(r.Limits.Memory), "m") {
		r.Requests.Memory = r.Limits.Memory
	}
}

// fillDefaults fills in those that differ from the native ones.
func (r *podReader) fillDefaults() {
	p := r.pod
	if p.ExecPolicy == "" {
		p.RestartPolicy = cmp.Or(p.RestartPolicy, Always)
	}
	p.Backoff = p.Backoff.inherit(&Backoff{new(Seconds(10)), new(Seconds(300)), new(Seconds(600))}, nil)
	p.ShareProcessNamespace = firstSet(p.ShareProcessNamespace, new(false))
	if !p.HostNetwork {
		p.Hostname = cmp.Or(
			p.Hostname,
			strings.TrimRight(strings.ToLower(r.name)[:min(len(r.name), maxLabelLength)], "-."),
		)
	}
	for i := range p.Volumes {
		volume := &p.Volumes[i]
		volume.fillDefaults(0o777)
		if volume.HostPath != nil && volume.HostPath.Type == "" && !r.opts.SkipFiles {
			// The kubelet checks nothing, and the runtime under it makes what is missing.
			if _, err := os.Stat(volume.HostPath.Path); errors.Is(err, fs.ErrNotExist) {
				volume.HostPath.Type = DirectoryOrCreate
				if at := p.at.field("volumes").
					index(i).
					field("hostPath").
					field("path"); at.written() &&
					!filepath.IsAbs(at.node.text) {
					r.warnf(
						at,
						"is relative, so %s will be made; for a scratch directory, use `emptyDir`",
						volume.HostPath.Path,
					)
				}
			}
		}
	}
	for _, app := range p.Apps {
		app.TerminationMessagePolicy = cmp.Or(app.TerminationMessagePolicy, "File")
		app.CreateWorkingDir = app.CreateWorkingDir || !app.at.field("createWorkingDir").written()
		if app.Image != "" {
			app.ImagePullPolicy = cmp.Or(app.ImagePullPolicy, defaultPullPolicy(app.Image))
		}
	}
}

// defaultPullPolicy pulls every time the tag is, or is taken to be, "latest".
func defaultPullPolicy(image string) PullPolicy {
	name, _, hasDigest := strings.Cut(image, "@")
	_, tag, hasTag := strings.Cut(name[strings.LastIndex(name, "/")+1:], ":")
	if tag == "latest" || (!hasTag && !hasDigest) {
		return PullAlways
	}
	return PullIfNotPresent
}

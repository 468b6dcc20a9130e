package manifest

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"podinit/internal/document"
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

func compileKubernetes(f *document.Findings, candidates, all []*input, opts Options) *Pod {
	self := chooseWorkload(f, candidates, opts.Workload)
	if self == nil {
		return nil
	}
	if self.kind != "Pod" && opts.Workloads {
		return compileWorkload(f, self, all, opts, Instance{})
	} else if self.kind != "Pod" {
		f.Errorf(self.at.Field("kind"), "must be Pod here; a %s needs `podinit run` on a host", self.kind)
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

func containerPlaces(spec document.Place) []document.Place {
	return slices.Concat(spec.Field("initContainers").Items(), spec.Field("containers").Items())
}

func (r *podReader) read() bool {
	metadata, spec := r.self.at.Field("metadata"), r.self.at.Field("spec")
	if !admitMembers(r.Findings, spec.Field("containers"), len(containerPlaces(spec))) {
		return false
	}
	if spec.Written() && spec.Node.Kind == document.Map {
		r.applyAnnotation(
			r.self.in,
			metadata.Field("annotations").Field(specAnnotation),
			spec.Node,
			containerPlaces(spec),
		)
		for _, container := range containerPlaces(spec) {
			// The native form, which the annotation invites.
			if env := container.Field(
				"env",
			); env.Written() && env.Node.Kind == document.Map &&
				!env.Node.Has("name", "value") {
				container.Node.Set("env", envAsList(env))
			}
		}
		r.dropAPIAccess(spec)
		r.lowerContainerNames(spec)
	}
	r.walk(r.self.at, r.self.kind)
	spec = r.self.at.Field("spec")
	if !spec.Written() {
		r.Errorf(spec, "is required, with the pod's `containers`")
		return false
	} else if !r.Expect(spec, document.Map, "a map") {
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
	r.readVolumes(spec.Field("volumes"))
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
func (r *podReader) dropAPIAccess(spec document.Place) {
	dropped := map[string]bool{}
	spec.Field("volumes").RemoveItems(func(volume document.Place) bool {
		name := volume.Field("name").Text()
		if !strings.HasPrefix(name, "kube-api-access-") ||
			!volume.Field("projected").Field("sources").Index(0).Node.Has("serviceAccountToken") {
			return false
		}
		dropped[name], r.irrelevant = true, append(r.irrelevant, volume.Path)
		return true
	})
	for _, container := range containerPlaces(spec) {
		container.Field("volumeMounts").RemoveItems(func(mount document.Place) bool {
			if dropped[mount.Field("name").Text()] {
				r.irrelevant = append(r.irrelevant, mount.Path)
			}
			return dropped[mount.Field("name").Text()]
		})
	}
}

// lowerContainerNames accepts the capitals that `podman kube generate` prints.
func (r *podReader) lowerContainerNames(spec document.Place) {
	for _, container := range containerPlaces(spec) {
		at := container.Field("name")
		if lower := strings.ToLower(at.Text()); lower != at.Text() && IsName(lower) {
			r.Warnf(at, "podinit calls the container %s, since its names have no capitals", lower)
			at.Node.Text = lower
		}
	}
}

func (r *podReader) readMetadata(metadata document.Place) {
	if metadata.Written() && !r.Expect(metadata, document.Map, "a map") {
		return
	}
	var prefix string
	p, at := r.pod, metadata.Field("name", "generateName")
	r.Decode(metadata.Field("name"), &r.name)
	r.Decode(metadata.Field("generateName"), &prefix)
	if r.name == "" && prefix != "" {
		r.name = prefix + p.UID[:5]
	}
	r.name = cmp.Or(r.opts.Name, r.name, nameFromFile(r.self.in.File))
	// A cluster refuses capitals, but `podman kube generate` prints them.
	p.Name = nameFromText(r.name)
	if !isDomainName(strings.ToLower(r.name)) {
		r.Unreadablef(at, "%q is not a valid name: use lower-case letters, digits, and inner hyphens and dots", r.name)
	} else if p.Name != r.name {
		r.Warnf(
			at,
			"podinit calls the pod %s, since its names have no dots or capitals, and at most %d characters",
			p.Name,
			maxLabelLength,
		)
	}
	namespace := metadata.Field("namespace")
	if r.replica != nil {
		namespace = r.replica.namespace
	}
	r.Decode(namespace, &p.Namespace)
	p.at.Node.Alias("namespace", namespace)
	p.Labels, p.Annotations = r.textMap(metadata.Field("labels")), r.textMap(metadata.Field("annotations"))
	for key, profile := range p.Annotations {
		if strings.HasPrefix(key, "container.apparmor.security.beta.kubernetes.io/") && profile != "unconfined" {
			r.refuse(metadata.Field("annotations").Field(key), noLSM, true)
		}
	}
}

func (d *decoder) textMap(at document.Place) map[string]string {
	if !at.Written() {
		return nil
	}
	values := map[string]string{}
	for _, e := range d.Entries(at) {
		values[e.Key] = d.TextOrEmpty(at.Enter(e))
	}
	return values
}

func (r *podReader) readHostname(spec document.Place) {
	p := r.pod
	if p.HostNetwork && p.Hostname != "" {
		p.Hostname, r.irrelevant = "", append(r.irrelevant, spec.Field("hostname").Path)
	}
	if override := spec.Field("hostnameOverride"); override.Written() {
		r.Decode(override, &p.Hostname)
		spec.Node.Remove("hostname")
		spec.Node.Alias("hostname", override)
	}
}

func (r *podReader) readContainers(spec document.Place) {
	var inits, mains []*App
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
		if i < len(inits) && app.RestartPolicy == Always {
			app.Role = cmp.Or(app.Role, Sidecar)
		} else if i < len(inits) {
			app.Role = cmp.Or(app.Role, Init)
		}
		r.pod.Apps = append(r.pod.Apps, app)
		if app.Image == "" && app.Rootfs == "" && !r.Doubtful(app.at, "rootfs", "bundle") {
			r.Unreadablef(app.at.Field("image"), "is required")
		}
		if s := &app.SecurityContext; s.Privileged && len(s.Capabilities.Drop) > 0 {
			r.Warnf(
				app.at.Field("securityContext").Field("capabilities").Field("drop"),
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
				if at := p.at.Field("volumes").
					Index(i).
					Field("hostPath").
					Field("path"); at.Written() &&
					!filepath.IsAbs(at.Node.Text) {
					r.Warnf(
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
		app.CreateWorkingDir = app.CreateWorkingDir || !app.at.Field("createWorkingDir").Written()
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

package compose

import (
	"cmp"
	"runtime"
	"strconv"
	"strings"
	"time"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/internal/format"
	"podinit/manifest/workloads"
)

// A service is being rewritten as a workload, with a native manifest for its pods.
type service struct {
	*reader
	// key is its name in the file.
	key string
	at  document.Place
	// extensions are its x-podinit, and then the project's.
	extensions []document.Place

	w        *manifest.Workload
	template *manifest.ComposeTemplate
	// pod and app are the native manifest.
	pod, app *document.Node
}

func (r *reader) newService(e entry, common document.Place) *service {
	name := r.workloadName(e)
	if common.Written() {
		common.Node = common.Node.Clone()
	}
	return &service{
		reader:     r,
		key:        e.key,
		at:         e.at,
		extensions: []document.Place{e.at.Take(extensionKey), common},
		w: &manifest.Workload{
			APIVersion: "podinit/v1",
			Kind:       manifest.ComposeKind,
			Name:       name,
			Namespace:  r.result.Namespace,
			Spec:       manifest.Spec{Compose: &manifest.ComposeSpec{Replicas: 1}},
		},
		template: &manifest.ComposeTemplate{
			Version:   manifest.ComposeTemplateVersion,
			Container: manifest.Container{Service: name, Volumes: map[string]manifest.ContainerVolume{}},
		},
		pod: e.at.Made(document.Map, "").With("name", document.String, name),
		app: e.at.Made(document.Map, "").With("name", document.String, name),
	}
}

// read adds the service's workload to the project.
func (s *service) read() {
	s.template.PodPrefix = s.podPrefix(s.w.Name)
	s.pod.With("namespace", document.String, s.w.Namespace)
	s.readImage()
	s.readProcess()
	s.readLabels()
	s.readSecurity()
	s.readResources()
	s.readRestart()
	s.readHealthCheck()
	s.readHooks()
	s.readDeploy()
	s.readDependencies()
	s.readMounts()
	s.readNetwork()
	s.readResolver()
	s.readPorts()
	at := s.withExtensions()

	s.template.Pod = at.Node.AppendJSON(nil)
	sample := workloads.ComposeSample(s.Findings, at, s.template, s.opts)
	sample.Irrelevant = s.irrelevantTo(s.at)
	if check := s.template.Container.HealthCheck; check != nil && len(check.Command) > 0 && len(sample.Apps) > 0 {
		// A plan has no image. The pods' own probe takes from the image's check what this one leaves out.
		sample.Apps[0].ReadinessProbe = cmp.Or(sample.Apps[0].ReadinessProbe, check.Probe())
	}
	s.w.Template = &manifest.Template{Name: s.w.Name, Flags: manifest.TemplateFlagsOf(&s.opts), Compose: s.template}
	// What was ignored is not in the template, so the flag must not make a new revision.
	s.w.Template.Flags.Lenient = false
	s.w.SetSample(s.at, sample)
	s.result.Workloads = append(s.result.Workloads, s.w)
}

// setText gives a key of the native manifest a string, which messages place at from.
func setText(n *document.Node, key string, from document.Place, text string) {
	n.Set(key, from.Made(document.String, text))
}

// setSeconds is for a duration, if one is written.
func setSeconds(n *document.Node, key string, from document.Place) {
	if from.Written() {
		n.Set(key, from.Made(document.Number, strconv.FormatFloat(duration(from).Seconds(), 'f', -1, 64)))
	}
}

// duration reads one that the loader has checked. It is 0 if none is written.
func duration(at document.Place) time.Duration {
	d, _ := time.ParseDuration(at.Text())
	return d
}

// integer reads one that the loader has checked. It is 0 if none is written.
func integer(at document.Place) int {
	n, _ := strconv.Atoi(at.Text())
	return n
}

func (s *service) readImage() {
	image, build, policy := s.at.Field("image"), s.at.Field("build"), s.at.Field("pull_policy")
	name := imageName(s.name, entry{s.key, s.at})
	setText(s.app, "image", s.at.FirstOf("image", "build"), name)
	switch text := policy.Text(); {
	case text == "never" || build.Written() && !image.Written():
		// The name of a project's own image must not be looked for in a registry.
		setText(s.app, "imagePullPolicy", policy, string(manifest.PullNever))
	case text == "always":
		setText(s.app, "imagePullPolicy", policy, string(manifest.PullAlways))
	case text == "daily" || text == "weekly" || text == "refresh" || strings.HasPrefix(text, "every_"):
		s.Warnf(policy, "counts as `missing`; `podinit image pull %s` refreshes the image", name)
	}
	if build.Written() {
		s.readBuild(build, name)
	}
	platform, own := s.at.Field("platform"), "linux/"+runtime.GOARCH
	wanted := strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64").Replace(platform.Text())
	if platform.Written() && wanted != "linux" && wanted != runtime.GOARCH && !strings.HasPrefix(wanted, own) {
		s.Refuse(platform, "this machine is "+own, false)
	}
}

func (s *service) readProcess() {
	container := &s.template.Container
	switch entrypoint := s.at.Field("entrypoint"); {
	case len(entrypoint.Items()) > 0 && entrypoint.Index(0).Text() != "":
		format.CarryVerbatim(s.app, "command", entrypoint)
	case entrypoint.Written():
		container.NoEntrypoint = true
	}
	if command := s.at.Field("command"); len(command.Items()) > 0 {
		format.CarryVerbatim(s.app, "args", command)
	}
	for _, e := range entries(s.at.Field("environment")) {
		if !e.at.Written() {
			container.Unset = append(container.Unset, e.key)
			continue
		}
		variable := e.at.Made(document.Map, "").With("name", document.String, e.key)
		variable.With("value", document.String, manifest.Verbatim(e.at.Text()))
		s.app.Child("env", document.List, s.at.Field("environment")).Push(variable)
	}
	if dir := s.at.Field("working_dir"); dir.Written() {
		s.app.Carry("workingDir", dir)
		s.app.With("createWorkingDir", document.Bool, "true")
	}
	if umask := s.at.Field("umask"); umask.Written() {
		setText(s.app, "umask", umask, "0"+strconv.FormatInt(int64(integer(umask)), 8))
	}
	if !isTrue(s.at.Field("init")) {
		s.pod.With("shareProcessNamespace", document.Bool, "false")
	}
	if signal := s.at.Field("stop_signal"); signal.Written() {
		parsed, err := manifest.ParseSignal(signal.Text())
		setText(s.app.Child("lifecycle", document.Map, signal), "stopSignal", signal, cmp.Or(string(parsed), "SIGTERM"))
		s.Check(signal, err)
	}
	s.pod.With("terminationGracePeriodSeconds", document.Number, "10")
	setSeconds(s.pod, "terminationGracePeriodSeconds", s.at.Field("stop_grace_period"))
}

func (s *service) readLabels() {
	s.pod.Carry("annotations", s.at.Field("annotations"))
	s.pod.Carry("labels", s.at.Field("labels"))
	s.w.Labels = map[string]string{manifest.ComposeProjectLabel: s.name, manifest.ComposeServiceLabel: s.key}
	s.pod.Child("labels", document.Map, s.at).
		With(manifest.ComposeProjectLabel, document.String, s.name).
		With(manifest.ComposeServiceLabel, document.String, s.key)
}

package workloads

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/internal/format"
	"podinit/manifest/kubernetes"
)

const (
	knativeAPIVersion = "serving.knative.dev/v1"
	defaultPort       = 8080
	maxConcurrency    = 1000
)

// readKnative reads a Knative Service, and gives the pod what the runtime contract promises.
func (r *reader) readKnative() {
	at, readable := r.readSpec()
	if !readable {
		return
	}
	r.checkTraffic(at.Field("traffic"))
	template, spec := at.Field("template"), &manifest.KnativeSpec{Port: defaultPort}
	r.w.Knative = spec
	r.readRevisionName(template.Field("metadata"), spec)
	r.readRequestLimits(template.Field("spec"), spec)
	r.readScaling(template.Field("metadata").Field("annotations"), spec)
	r.checkScalingIsInTemplate(r.self.At.Field("metadata").Field("annotations"))
	serving := r.shapeContainers(template.Field("spec"), spec)

	revision := spec.Revision(r.w.Name, r.instance.Revision)
	// What is in the sample pod makes a new revision when it changes.
	r.replica.Annotations = map[string]string{"podinit/requests": fmt.Sprintf("concurrency %d, timeouts %v %v %v",
		spec.ContainerConcurrency, spec.TimeoutSeconds, spec.ResponseStartTimeoutSeconds, spec.IdleTimeoutSeconds)}
	pod := r.readPod(
		template,
		map[string]string{
			manifest.KnativeServiceLabel:        r.w.Name,
			"serving.knative.dev/configuration": r.w.Name,
			"serving.knative.dev/revision":      revision,
		},
	)
	if pod == nil {
		return
	}
	r.checkContract(pod)
	r.limitWriters(&spec.Scaling, pod)
	r.checkSinglePodClaim(template.Field("metadata").Field("annotations"), spec.Scaling.Max, pod)
	for _, app := range pod.Apps {
		platform := manifest.Env{
			{Name: "K_SERVICE", Value: manifest.Literal(r.w.Name)},
			{Name: "K_CONFIGURATION", Value: manifest.Literal(r.w.Name)},
			{Name: "K_REVISION", Value: manifest.Literal(revision)},
		}
		if serving != nil && app.At().Node == serving {
			platform = append(platform, manifest.EnvVar{Name: "PORT", Value: manifest.Literal(strconv.Itoa(spec.Port))})
			r.checkServingContainer(app, spec)
		}
		r.setPlatformEnv(app, platform)
	}
}

func (r *reader) checkTraffic(at document.Place) {
	for i, target := range r.Maps(at) {
		latest, percent := target.Field("latestRevision"), target.Field("percent")
		switch {
		case r.Thinned(target):
		case i > 0:
			r.Refuse(target, "requests cannot be split; keep one target", false)
		case latest.Written() && !r.Bool(latest) && !r.Silenced(latest):
			r.Refuse(latest, "all requests go to the latest revision that became ready", false)
		case percent.Text() != "100":
			r.Errorf(percent, "must be 100")
		}
	}
}

func (r *reader) readRevisionName(metadata document.Place, spec *manifest.KnativeSpec) {
	at := metadata.Take("name")
	spec.RevisionName = r.TextOrEmpty(at)
	if spec.RevisionName != "" && !manifest.IsName(spec.RevisionName) {
		r.Errorf(at, "%q is not a valid name: use at most %d lower-case letters, digits and inner hyphens",
			spec.RevisionName, manifest.MaxNameLength)
	}
}

// readRequestLimits takes out of the template's spec what a PodSpec lacks.
func (r *reader) readRequestLimits(at document.Place, spec *manifest.KnativeSpec) {
	podSpec := r.Table.Section("PodSpec")
	podSpec.Rows = append(slices.Clip(podSpec.Rows), format.Row{
		Honoured: "containerConcurrency timeoutSeconds responseStartTimeoutSeconds idleTimeoutSeconds",
	})
	if concurrency := at.Field("containerConcurrency"); concurrency.Written() {
		spec.ContainerConcurrency = int(r.Integer(concurrency, 0, maxConcurrency))
	}
	r.Decode(at.Field("timeoutSeconds"), &spec.TimeoutSeconds)
	r.Decode(at.Field("responseStartTimeoutSeconds"), &spec.ResponseStartTimeoutSeconds)
	r.Decode(at.Field("idleTimeoutSeconds"), &spec.IdleTimeoutSeconds)
	spec.TimeoutSeconds = cmp.Or(spec.TimeoutSeconds, 300)
	if spec.ResponseStartTimeoutSeconds > spec.TimeoutSeconds && !r.Doubtful(at, "timeoutSeconds") {
		r.Errorf(at.Field("responseStartTimeoutSeconds"), "must be at most timeoutSeconds, which is %v",
			spec.TimeoutSeconds)
	}
	spec.ResponseStartTimeoutSeconds = cmp.Or(spec.ResponseStartTimeoutSeconds, spec.TimeoutSeconds)
}

// shapeContainers writes Knative's defaults into the template, and returns the container that serves.
func (r *reader) shapeContainers(at document.Place, spec *manifest.KnativeSpec) *document.Node {
	if !at.IsMap() {
		return nil
	}
	defaults := at.Made(document.Map, "").
		With("terminationGracePeriodSeconds", document.Number,
			strconv.FormatFloat(float64(spec.TimeoutSeconds), 'f', -1, 64))
	// A request waits for the restart, so the kubelet's ten seconds would be too long.
	defaults.Set(
		"backoff",
		at.Made(document.Map, "").
			With("initialSeconds", document.Number, "0.1").
			With("maxSeconds", document.Number, "30").
			With("resetSeconds", document.Number, "60"),
	)
	format.Underlay(at, defaults)
	mains := slices.DeleteFunc(at.Field("containers").Items(),
		func(container document.Place) bool { return !container.IsMap() })
	for i, container := range mains {
		nameContainer(container, "user-container", i, len(mains) > 1)
	}
	for i, container := range at.Field("initContainers").Items() {
		nameContainer(container, "init-container", i, len(at.Field("initContainers").Items()) > 1)
	}
	withPorts := slices.DeleteFunc(slices.Clone(mains),
		func(container document.Place) bool { return len(container.Field("ports").Items()) == 0 })
	switch {
	case len(mains) == 0:
		return nil
	case len(withPorts) == 0 && len(mains) > 1:
		r.Errorf(at.Field("containers"), "one of them needs `ports`, to say which takes the requests")
		return nil
	}
	serving := slices.Concat(withPorts, mains)[0]
	for _, container := range kubernetes.Containers(at) {
		for i, port := range container.Field("ports").Items() {
			if i > 0 || container.Node != serving.Node {
				r.Unreadablef(port, "a Knative Service has one inbound port, and that is %s; remove this one",
					serving.Field("ports").Index(0).Path())
			}
		}
	}
	r.shapePort(serving, spec)
	if !serving.Field("livenessProbe").Written() && !serving.Field("startupProbe").Written() {
		// The default liveness probe must not kill an app that is slow to listen.
		const period = 10
		serving.Node.Set(
			"startupProbe",
			serving.Made(document.Map, "").
				With("failureThreshold", document.Number,
					strconv.Itoa(max(int(spec.Scaling.ProgressDeadline/period), 2)+1)),
		)
	}
	for kind := manifest.Startup; kind <= manifest.Liveness; kind++ {
		shapeProbe(serving, kind, spec.Port)
	}
	return serving.Node
}

func nameContainer(container document.Place, name string, index int, numbered bool) {
	if numbered {
		name += "-" + strconv.Itoa(index)
	}
	if container.IsMap() {
		format.Underlay(
			container,
			container.Made(document.Map, "").
				With("name", document.String, name).
				With("terminationMessagePolicy", document.String, string(manifest.FallbackToLogsOnError)),
		)
	}
}

func (r *reader) shapePort(container document.Place, spec *manifest.KnativeSpec) {
	ports := container.Field("ports")
	if !ports.Written() || (ports.Node.Kind == document.List && len(ports.Node.Items) == 0) {
		container.Node.Set("ports", container.Made(document.List, ""))
		container.Field("ports").Node.Push(container.Made(document.Map, ""))
	}
	port := container.Field("ports").Index(0)
	if !port.IsMap() {
		return
	}
	if number := port.Field("containerPort"); !number.Written() || number.Text() == "0" {
		port.Node.With("containerPort", document.Number, strconv.Itoa(defaultPort))
	} else if value := r.Integer(number, 1, manifest.MaxPort); !r.Silenced(number) {
		spec.Port = int(value)
	}
	spec.Protocol = port.Field("name").Text()
	if !slices.Contains([]string{"", "http1", "h2c"}, spec.Protocol) {
		r.Unreadablef(port.Field("name"), "names the protocol in a Knative Service: use http1 or h2c, or leave it out")
	}
}

// shapeProbe aims a probe at the inbound port, unless it says otherwise. Knative writes 0 for a default.
func shapeProbe(container document.Place, kind manifest.ProbeKind, port int) {
	name := kind.String() + "Probe"
	if !container.Field(name).Written() && kind != manifest.Startup {
		container.Node.Set(name, container.Made(document.Map, ""))
	}
	probe := container.Field(name)
	if !probe.IsMap() {
		return
	}
	for _, setting := range []string{"periodSeconds", "timeoutSeconds", "successThreshold", "failureThreshold"} {
		if probe.Field(setting).Text() == "0" {
			probe.Node.Remove(setting)
		}
	}
	handler := probe.FirstOf("httpGet", "tcpSocket", "exec", "grpc")
	if !handler.Written() {
		// `httpGet:` with nothing under it still chooses HTTP.
		key := "tcpSocket"
		if probe.Node.Has("httpGet") {
			key = "httpGet"
		}
		probe.Node.Set(key, probe.Made(document.Map, ""))
		handler = probe.Field(key)
	}
	target := handler.Field("port")
	hasPort := target.Written() && target.Text() != "0"
	if handler.IsMap() && !hasPort && !strings.HasSuffix(handler.Path(), ".exec") {
		handler.Node.With("port", document.Number, strconv.Itoa(port))
	}
}

// setPlatformEnv puts the platform's variables first, so that the app's own can refer to them.
func (r *reader) setPlatformEnv(app *manifest.App, platform manifest.Env) {
	for _, variable := range platform {
		for _, own := range app.At().Field("env").Items() {
			if own.Field("name").Text() == variable.Name &&
				(variable.Name != "PORT" || own.Field("value").Text() != string(variable.Value)) {
				advice := ""
				if variable.Name == "PORT" {
					advice = "; to choose the port, use `ports`"
				}
				r.Errorf(own.Field("name"), "%s is set by the platform%s", variable.Name, advice)
			}
		}
		if slices.ContainsFunc(r.opts.Env, func(given manifest.EnvVar) bool { return given.Name == variable.Name }) {
			r.Errorf(app.At(), "has %s from the platform, so -e cannot set it", variable.Name)
		}
		app.Env = slices.DeleteFunc(app.Env, func(own manifest.EnvVar) bool { return own.Name == variable.Name })
	}
	app.Env = append(platform, app.Env...)
}

package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// KnativeSpec says how a Knative Service's requests reach its instances, and how many there are.
type KnativeSpec struct {
	// RevisionName is set if the template names the revision.
	RevisionName string `json:"revisionName,omitempty"`
	Port         int    `json:"port"`
	// Protocol is "http1", "h2c", or empty if the container is to be asked.
	Protocol string `json:"protocol,omitempty"`
	// ContainerConcurrency and IdleTimeoutSeconds are 0 for no limit.
	ContainerConcurrency        int     `json:"containerConcurrency"`
	TimeoutSeconds              Seconds `json:"timeoutSeconds"`
	ResponseStartTimeoutSeconds Seconds `json:"responseStartTimeoutSeconds"`
	IdleTimeoutSeconds          Seconds `json:"idleTimeoutSeconds,omitempty"`
	Scaling                     Scaling `json:"scaling"`
}

const (
	knativeAPIVersion = "serving.knative.dev/v1"
	serviceLabel      = "serving.knative.dev/service"
	defaultPort       = 8080
	maxConcurrency    = 1000
)

// Serves reports whether the pod is an instance of a Knative Service.
func (p *Pod) Serves() bool { return p.Labels[serviceLabel] != "" }

// ProbesEagerly reports whether an app that has yet to be ready is probed ahead
// of its period. The kubelet does not do that, but a request may be waiting.
func (p *Pod) ProbesEagerly() bool { return p.Dialect != Kubernetes || p.Serves() }

// Revision gives the name of the revision with that number.
func (s *KnativeSpec) Revision(service string, number int) string {
	return cmp.Or(s.RevisionName, WithSuffix(service, fmt.Sprintf("-%05d", number)))
}

// knativeFields is kubernetesFields for a Knative Service. docs/reference/knative-contract.md is made from it.
func knativeFields() []fieldSection {
	return []fieldSection{
		section("Service", honour("apiVersion kind metadata>ObjectMeta spec>ServiceSpec", ""), skip("status", "")),
		section(
			"ServiceSpec",
			honour("template>*", ""),
			honour("traffic>TrafficTarget", "only all of it to the latest revision"),
		),
		section(
			"TrafficTarget",
			honour("latestRevision percent", "`true` and 100"),
			skip("url", ""),
			lack(
				"revisionName configurationName",
				"all requests go to the latest revision that became ready; `podinit rollout undo` goes back",
			),
			lack("tag", "a Service has one address"),
		),
	}
}

func (r *workloadReader) readKnative() {
	at, readable := r.readSpec()
	if !readable {
		return
	}
	r.checkTraffic(at.field("traffic"))
	template, spec := at.field("template"), &KnativeSpec{Port: defaultPort}
	r.w.Knative = spec
	r.readRevisionName(template.field("metadata"), spec)
	r.readRequestLimits(template.field("spec"), spec)
	r.readScaling(template.field("metadata").field("annotations"), spec)
	r.checkScalingIsInTemplate(r.self.at.field("metadata").field("annotations"))
	serving := r.shapeContainers(template.field("spec"), spec)

	revision := spec.Revision(r.w.Name, r.instance.Revision)
	// What is in the sample pod makes a new revision when it changes.
	r.replica.annotations = map[string]string{"podinit/requests": fmt.Sprintf("concurrency %d, timeouts %v %v %v",
		spec.ContainerConcurrency, spec.TimeoutSeconds, spec.ResponseStartTimeoutSeconds, spec.IdleTimeoutSeconds)}
	pod := r.readPod(
		template,
		map[string]string{
			serviceLabel:                        r.w.Name,
			"serving.knative.dev/configuration": r.w.Name,
			"serving.knative.dev/revision":      revision,
		},
	)
	if pod == nil {
		return
	}
	r.checkContract(pod)
	spec.Scaling.limitWriters(pod)
	r.checkSinglePodClaim(template.field("metadata").field("annotations"), spec.Scaling.Max, pod)
	for _, app := range pod.Apps {
		platform := Env{
			{Name: "K_SERVICE", Value: Literal(r.w.Name)},
			{Name: "K_CONFIGURATION", Value: Literal(r.w.Name)},
			{Name: "K_REVISION", Value: Literal(revision)},
		}
		if serving != nil && app.at.node == serving {
			platform = append(platform, EnvVar{Name: "PORT", Value: Literal(strconv.Itoa(spec.Port))})
			r.checkServingContainer(app, spec)
		}
		r.setPlatformEnv(app, platform)
	}
}

func (r *workloadReader) checkTraffic(at place) {
	for i, target := range r.maps(at) {
		latest, percent := target.field("latestRevision"), target.field("percent")
		switch {
		case r.thinned[target.path]:
		case i > 0:
			r.refuse(target, "requests cannot be split; keep one target", false)
		case latest.written() && !r.boolean(latest) && !r.silenced(latest):
			r.refuse(latest, "all requests go to the latest revision that became ready", false)
		case percent.text() != "100":
			r.errorf(percent, "must be 100")
		}
	}
}

func (r *workloadReader) readRevisionName(metadata place, spec *KnativeSpec) {
	at := metadata.take("name")
	spec.RevisionName = r.textOrEmpty(at)
	if spec.RevisionName != "" && !IsName(spec.RevisionName) {
		r.errorf(
			at,
			"%q is not a valid name: use at most %d lower-case letters, digits and inner hyphens",
			spec.RevisionName,
			maxLabelLength,
		)
	}
}

// readRequestLimits takes out of the template's spec what a PodSpec lacks.
func (r *workloadReader) readRequestLimits(at place, spec *KnativeSpec) {
	r.section("PodSpec").rows = append(
		r.section("PodSpec").rows,
		honour("containerConcurrency timeoutSeconds responseStartTimeoutSeconds idleTimeoutSeconds", ""),
	)
	if concurrency := at.field("containerConcurrency"); concurrency.written() {
		spec.ContainerConcurrency = int(r.integer(concurrency, 0, maxConcurrency))
	}
	decodeInto(r.decoder, at.field("timeoutSeconds"), &spec.TimeoutSeconds)
	decodeInto(r.decoder, at.field("responseStartTimeoutSeconds"), &spec.ResponseStartTimeoutSeconds)
	decodeInto(r.decoder, at.field("idleTimeoutSeconds"), &spec.IdleTimeoutSeconds)
	spec.TimeoutSeconds = cmp.Or(spec.TimeoutSeconds, 300)
	if spec.ResponseStartTimeoutSeconds > spec.TimeoutSeconds && !r.doubtful(at, "timeoutSeconds") {
		r.errorf(
			at.field("responseStartTimeoutSeconds"),
			"must be at most timeoutSeconds, which is %v",
			spec.TimeoutSeconds,
		)
	}
	spec.ResponseStartTimeoutSeconds = cmp.Or(spec.ResponseStartTimeoutSeconds, spec.TimeoutSeconds)
}

func (p place) isMap() bool { return p.node != nil && p.node.kind == mapKind }

// shapeContainers writes Knative's defaults into the template, and returns the container that serves.
func (r *workloadReader) shapeContainers(at place, spec *KnativeSpec) *node {
	if !at.isMap() {
		return nil
	}
	defaults := at.made(mapKind, "").
		with("terminationGracePeriodSeconds", numberKind, strconv.FormatFloat(float64(spec.TimeoutSeconds), 'f', -1, 64))
	// A request waits for the restart, so the kubelet's ten seconds would be too long.
	defaults.set(
		"backoff",
		at.made(mapKind, "").
			with("initialSeconds", numberKind, "0.1").
			with("maxSeconds", numberKind, "30").
			with("resetSeconds", numberKind, "60"),
	)
	at.underlay(defaults)
	mains := slices.DeleteFunc(at.field("containers").items(), func(container place) bool { return !container.isMap() })
	for i, container := range mains {
		nameContainer(container, "user-container", i, len(mains) > 1)
	}
	for i, container := range at.field("initContainers").items() {
		nameContainer(container, "init-container", i, len(at.field("initContainers").items()) > 1)
	}
	withPorts := slices.DeleteFunc(
		slices.Clone(mains),
		func(container place) bool { return len(container.field("ports").items()) == 0 },
	)
	switch {
	case len(mains) == 0:
		return nil
	case len(withPorts) == 0 && len(mains) > 1:
		r.errorf(at.field("containers"), "one of them needs `ports`, to say which takes the requests")
		return nil
	}
	serving := slices.Concat(withPorts, mains)[0]
	for _, container := range containerPlaces(at) {
		for i, port := range container.field("ports").items() {
			if i > 0 || container.node != serving.node {
				r.unreadablef(
					port,
					"a Knative Service has one inbound port, and that is %s; remove this one",
					serving.field("ports").index(0).path,
				)
			}
		}
	}
	r.shapePort(serving, spec)
	if !serving.field("livenessProbe").written() && !serving.field("startupProbe").written() {
		// The default liveness probe must not kill an app that is slow to listen.
		const period = 10
		serving.node.set(
			"startupProbe",
			serving.made(mapKind, "").
				with("failureThreshold", numberKind, strconv.Itoa(max(int(spec.Scaling.ProgressDeadline/period), 2)+1)),
		)
	}
	for kind := Startup; kind <= Liveness; kind++ {
		shapeProbe(serving, kind, spec.Port)
	}
	return serving.node
}

func nameContainer(container place, name string, index int, numbered bool) {
	if numbered {
		name += "-" + strconv.Itoa(index)
	}
	if container.isMap() {
		container.underlay(
			container.made(mapKind, "").
				with("name", stringKind, name).
				with("terminationMessagePolicy", stringKind, string(FallbackToLogsOnError)),
		)
	}
}

func (r *workloadReader) shapePort(container place, spec *KnativeSpec) {
	if ports := container.field(
		"ports",
	); !ports.written() ||
		ports.node.kind == listKind && len(ports.node.items) == 0 {
		container.node.set("ports", container.made(listKind, ""))
		container.field("ports").node.push(container.made(mapKind, ""))
	}
	port := container.field("ports").index(0)
	if !port.isMap() {
		return
	}
	if number := port.field("containerPort"); !number.written() || number.text() == "0" {
		port.node.with("containerPort", numberKind, strconv.Itoa(defaultPort))
	} else if value := r.integer(number, 1, maxPort); !r.silenced(number) {
		spec.Port = int(value)
	}
	spec.Protocol = port.field("name").text()
	if !slices.Contains([]string{"", "http1", "h2c"}, spec.Protocol) {
		r.unreadablef(port.field("name"), "names the protocol in a Knative Service: use http1 or h2c, or leave it out")
	}
}

// shapeProbe aims a probe at the inbound port, unless it says otherwise. Knative writes 0 for a default.
func shapeProbe(container place, kind ProbeKind, port int) {
	name := kind.String() + "Probe"
	if !container.field(name).written() && kind != Startup {
		container.node.set(name, container.made(mapKind, ""))
	}
	probe := container.field(name)
	if !probe.isMap() {
		return
	}
	for _, setting := range []string{"periodSeconds", "timeoutSeconds", "successThreshold", "failureThreshold"} {
		if probe.field(setting).text() == "0" {
			probe.node.remove(setting)
		}
	}
	handler := probe.field("httpGet", "tcpSocket", "exec", "grpc")
	if !handler.written() {
		// `httpGet:` with nothing under it still chooses HTTP.
		key := map[bool]string{true: "httpGet", false: "tcpSocket"}[probe.node.has("httpGet")]
		probe.node.set(key, probe.made(mapKind, ""))
		handler = probe.field(key)
	}
	if target := handler.field(
		"port",
	); handler.isMap() && !strings.HasSuffix(handler.path, ".exec") &&
		(!target.written() || target.text() == "0") {
		handler.node.with("port", numberKind, strconv.Itoa(port))
	}
}

// setPlatformEnv puts the platform's variables first, so that the app's own can refer to them.
func (r *workloadReader) setPlatformEnv(app *App, platform Env) {
	for _, variable := range platform {
		for _, own := range app.at.field("env").items() {
			if own.field("name").text() == variable.Name &&
				(variable.Name != "PORT" || own.field("value").text() != string(variable.Value)) {
				advice := map[bool]string{true: "; to choose the port, use `ports`"}[variable.Name == "PORT"]
				r.errorf(own.field("name"), "%s is set by the platform%s", variable.Name, advice)
			}
		}
		if slices.ContainsFunc(r.opts.Env, func(given EnvVar) bool { return given.Name == variable.Name }) {
			r.errorf(app.at, "has %s from the platform, so -e cannot set it", variable.Name)
		}
		app.Env = slices.DeleteFunc(app.Env, func(own EnvVar) bool { return own.Name == variable.Name })
	}
	app.Env = append(platform, app.Env...)
}

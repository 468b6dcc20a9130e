package workloads

import (
	"path"
	"slices"
	"strconv"

	"podinit/internal/document"
	"podinit/manifest"
)

// checkContract refuses what Knative's runtime contract keeps from developers.
// It looks at the compiled pod, so it sees podinit's own fields too.
func (r *reader) checkContract(p *manifest.Pod) {
	const namespaces = "the platform chooses the namespaces"
	r.forbid(p.At().Field("hostNetwork"), p.HostNetwork, namespaces)
	r.forbid(p.At().Field("hostIPC"), p.HostIPC, namespaces)
	r.forbid(p.At().Field("shareProcessNamespace"), *p.ShareProcessNamespace, namespaces)
	r.forbid(p.At().Field("securityContext").Field("sysctls"), len(p.SecurityContext.Sysctls) > 0,
		"the platform tunes the kernel")
	r.forbid(p.At().Field("activeDeadlineSeconds"), p.ActiveDeadlineSeconds != nil,
		"an instance lives as long as it has requests")
	if p.RestartPolicy != manifest.Always && p.RestartPolicy != "" {
		r.Errorf(p.At().FirstOf("restartPolicy", "execPolicy"), "must be Always in a Knative Service")
	}
	r.checkSeccomp(p.At(), p.SecurityContext.SeccompProfile)
	for i, volume := range p.Volumes {
		if volume.HostPath != nil || volume.PersistentVolumeClaim != nil {
			r.Warnf(p.At().Field("volumes").Index(i),
				"is shared by all instances, and Knative on a cluster refuses it by default")
		}
	}
	for _, app := range p.Apps {
		r.checkContainer(app)
		if app.SecurityContext.SeccompProfile != p.SecurityContext.SeccompProfile && !app.SecurityContext.Privileged {
			r.checkSeccomp(app.At(), app.SecurityContext.SeccompProfile)
		}
	}
}

func (r *reader) forbid(at document.Place, asked bool, why string) {
	if asked {
		r.Errorf(at, "cannot be used in a Knative Service: %s", why)
	}
}

func (r *reader) checkSeccomp(owner document.Place, profile *manifest.SeccompProfile) {
	r.forbid(owner.Field("securityContext").Field("seccompProfile"),
		profile != nil && profile.Type != manifest.RuntimeDefault && profile.Type != "",
		"the operator's file chooses the profile; use RuntimeDefault")
}

// checkContainer refuses what the contract keeps from any container of an instance.
func (r *reader) checkContainer(a *manifest.App) {
	const process = "the platform sets the properties of a process"
	s, context := &a.SecurityContext, a.At().Field("securityContext")
	r.forbid(context.Field("privileged"), s.Privileged, "it would hand over the host's devices and cgroups")
	r.forbid(context.Field("capabilities").Field("add"),
		slices.ContainsFunc(s.Capabilities.Add, func(c manifest.Capability) bool { return c != "NET_BIND_SERVICE" }),
		process+", so only NET_BIND_SERVICE may be added")
	r.forbid(context.Field("ambientCapabilities"), len(s.AmbientCapabilities) > 0, process)
	r.forbid(a.At().Field("rlimits"), len(a.Rlimits) > 0, process)
	r.forbid(a.At().Field("oomScoreAdj"), a.OOMScoreAdj != nil, process)
	r.forbid(context.Field("maskedPaths"), s.MaskedPaths != nil, "the operator's file sets it")
	r.forbid(context.Field("readonlyPaths"), s.ReadonlyPaths != nil, "the operator's file sets it")
	for kind := manifest.PreStart; kind <= manifest.PostStop; kind++ {
		r.forbid(a.At().Field("lifecycle").Field(kind.String()), a.Hook(kind) != nil,
			"hooks are the platform's; handle SIGTERM, which comes after the last request")
	}
	r.forbid(a.At().Field("lifecycle").Field("stopSignal"), a.Lifecycle.StopSignal != "SIGTERM",
		"an instance is stopped with SIGTERM")
	// That holds against the image's own choice too.
	a.FixStopSignal()
	for i, port := range a.Ports {
		at := a.At().Field("ports").Index(i)
		r.forbid(at.Field("hostPort"), port.HostPort != 0, "requests come through the proxy; publish that with -p")
		r.forbid(at.Field("hostIP"), port.HostIP != "", "requests come through the proxy; publish that with -p")
		r.forbid(at.Field("protocol"), port.Protocol != "TCP", "requests are HTTP, over TCP")
		r.forbid(at.Field("count"), port.Count > 1, "there is one inbound port")
	}
	for i, m := range a.VolumeMounts {
		r.forbid(a.At().Field("volumeMounts").Index(i).Field("readOnly"),
			m.ReadOnly && path.Clean(m.MountPath) == "/tmp", "/tmp is writable")
	}
}

// checkServingContainer holds the container that takes the requests, and its probes, to the inbound port.
func (r *reader) checkServingContainer(a *manifest.App, spec *manifest.KnativeSpec) {
	port := spec.Port
	asShaped := len(a.Ports) == 1 && a.Ports[0].ContainerPort == port && a.Ports[0].Name == spec.Protocol
	if ports := a.At().Field("ports"); !asShaped && !r.HasErrorsWithin(ports) {
		r.Errorf(ports, "must be written in the container itself")
	}
	for kind := manifest.Startup; kind <= manifest.Liveness; kind++ {
		probe, at := a.Probe(kind), a.At().Field(kind.String()+"Probe")
		if probe == nil {
			continue
		}
		r.forbid(at.FirstOf("exec", "grpc"), probe.Exec != nil || probe.GRPC != nil, "use httpGet or tcpSocket")
		var target manifest.PortRef
		if probe.HTTPGet != nil {
			target = probe.HTTPGet.Port
		} else if probe.TCPSocket != nil {
			target = probe.TCPSocket.Port
		}
		number, err := strconv.Atoi(string(target))
		if err == nil && number != port && !r.Doubtful(a.At().Field("ports").Index(0), "containerPort") {
			r.Errorf(at.FirstOf("httpGet", "tcpSocket").Field("port"),
				"must be the inbound port, %d; leave it out to mean that", port)
		}
	}
}

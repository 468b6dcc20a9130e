package manifest

import (
	"path"
	"slices"
	"strconv"
)

// checkContract refuses what Knative's runtime contract keeps from developers.
// It looks at the compiled pod, so it sees podinit's own fields too.
func (r *workloadReader) checkContract(p *Pod) {
	const namespaces = "the platform chooses the namespaces"
	r.forbid(p.at.field("hostNetwork"), p.HostNetwork, namespaces)
	r.forbid(p.at.field("hostIPC"), p.HostIPC, namespaces)
	r.forbid(p.at.field("shareProcessNamespace"), *p.ShareProcessNamespace, namespaces)
	r.forbid(
		p.at.field("securityContext").field("sysctls"),
		len(p.SecurityContext.Sysctls) > 0,
		"the platform tunes the kernel",
	)
	r.forbid(
		p.at.field("activeDeadlineSeconds"),
		p.ActiveDeadlineSeconds != nil,
		"an instance lives as long as it has requests",
	)
	if p.RestartPolicy != Always && p.RestartPolicy != "" {
		r.errorf(p.at.field("restartPolicy", "execPolicy"), "must be Always in a Knative Service")
	}
	r.checkSeccomp(p.at, p.SecurityContext.SeccompProfile)
	for i, volume := range p.Volumes {
		if volume.HostPath != nil || volume.PersistentVolumeClaim != nil {
			r.warnf(
				p.at.field("volumes").index(i),
				"is shared by all instances, and Knative on a cluster refuses it by default",
			)
		}
	}
	for _, app := range p.Apps {
		r.checkContainer(app)
		if app.SecurityContext.SeccompProfile != p.SecurityContext.SeccompProfile && !app.SecurityContext.Privileged {
			r.checkSeccomp(app.at, app.SecurityContext.SeccompProfile)
		}
	}
}

func (r *workloadReader) forbid(at place, asked bool, why string) {
	if asked {
		r.errorf(at, "cannot be used in a Knative Service: %s", why)
	}
}

func (r *workloadReader) checkSeccomp(owner place, profile *SeccompProfile) {
	r.forbid(
		owner.field("securityContext").field("seccompProfile"),
		profile != nil && profile.Type != RuntimeDefault && profile.Type != "",
		"the operator's file chooses the profile; use RuntimeDefault",
	)
}

func (r *workloadReader) checkContainer(a *App) {
	const process = "the platform sets the properties of a process"
	s, context := &a.SecurityContext, a.at.field("securityContext")
	r.forbid(context.field("privileged"), s.Privileged, "it would hand over the host's devices and cgroups")
	r.forbid(
		context.field("capabilities").field("add"),
		slices.ContainsFunc(s.Capabilities.Add, func(c Capability) bool { return c != "NET_BIND_SERVICE" }),
		process+", so only NET_BIND_SERVICE may be added",
	)
	r.forbid(context.field("ambientCapabilities"), len(s.AmbientCapabilities) > 0, process)
	r.forbid(a.at.field("rlimits"), len(a.Rlimits) > 0, process)
	r.forbid(a.at.field("oomScoreAdj"), a.OOMScoreAdj != nil, process)
	r.forbid(context.field("maskedPaths"), s.MaskedPaths != nil, "the operator's file sets it")
	r.forbid(context.field("readonlyPaths"), s.ReadonlyPaths != nil, "the operator's file sets it")
	for kind := PreStart; kind <= PostStop; kind++ {
		r.forbid(
			a.at.field("lifecycle").field(kind.String()),
			a.Hook(kind) != nil,
			"hooks are the platform's; handle SIGTERM, which comes after the last request",
		)
	}
	r.forbid(
		a.at.field("lifecycle").field("stopSignal"),
		a.Lifecycle.StopSignal != "SIGTERM",
		"an instance is stopped with SIGTERM",
	)
	// That holds against the image's own choice too.
	a.stopSignalProvisional = false
	for i, port := range a.Ports {
		at := a.at.field("ports").index(i)
		r.forbid(at.field("hostPort"), port.HostPort != 0, "requests come through the proxy; publish that with -p")
		r.forbid(at.field("hostIP"), port.HostIP != "", "requests come through the proxy; publish that with -p")
		r.forbid(at.field("protocol"), port.Protocol != "TCP", "requests are HTTP, over TCP")
		r.forbid(at.field("count"), port.Count > 1, "there is one inbound port")
	}
	for i, m := range a.VolumeMounts {
		r.forbid(
			a.at.field("volumeMounts").index(i).field("readOnly"),
			m.ReadOnly && path.Clean(m.MountPath) == "/tmp",
			"/tmp is writable",
		)
	}
}

// checkServingContainer is for the one that takes the requests.
func (r *workloadReader) checkServingContainer(a *App, spec *KnativeSpec) {
	port := spec.Port
	if ports := a.at.field(
		"ports",
	); !r.hasErrorsWithin(ports) &&
		(len(a.Ports) != 1 || a.Ports[0].ContainerPort != port || a.Ports[0].Name != spec.Protocol) {
		r.errorf(ports, "must be written in the container itself")
	}
	for kind := Startup; kind <= Liveness; kind++ {
		probe, at := a.Probe(kind), a.at.field(kind.String()+"Probe")
		if probe == nil {
			continue
		}
		r.forbid(at.field("exec", "grpc"), probe.Exec != nil || probe.GRPC != nil, "use httpGet or tcpSocket")
		var target PortRef
		if probe.HTTPGet != nil {
			target = probe.HTTPGet.Port
		} else if probe.TCPSocket != nil {
			target = probe.TCPSocket.Port
		}
		if number, err := strconv.Atoi(
			string(target),
		); err == nil && number != port &&
			!r.doubtful(a.at.field("ports").index(0), "containerPort") {
			r.errorf(
				at.field("httpGet", "tcpSocket").field("port"),
				"must be the inbound port, %d; leave it out to mean that",
				port,
			)
		}
	}
}

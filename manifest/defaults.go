package manifest

import (
	"cmp"
	"strconv"
	"strings"
)

// DefaultNamespace is that of a pod or workload that names none.
const DefaultNamespace = "default"

// fillDefaults fills in the native defaults. It leaves a pod that loads again to the same pod, so that `podinit plan -o
// json` is itself a manifest.
func (p *Pod) fillDefaults(file string, maxBackoff *Seconds) {
	p.Version = 1
	p.Name = cmp.Or(p.Name, NameFromFile(file))
	p.Namespace = cmp.Or(p.Namespace, DefaultNamespace)
	p.ExitPolicy = cmp.Or(p.ExitPolicy, UntilAll)
	p.RestartPolicy, p.ExecPolicy = cmp.Or(p.RestartPolicy, p.ExecPolicy.RestartPolicy()), ""
	p.Backoff = p.Backoff.Inherit(&Backoff{new(Seconds(0.1)), new(Seconds(30)), new(Seconds(60))}, maxBackoff)
	p.TerminationGracePeriodSeconds = cmp.Or(p.TerminationGracePeriodSeconds, new(Seconds(30)))
	if p.Dialect == Appc {
		// Its specification has the apps share one. A native pod leaves it unset, and each app then has an init.
		p.ShareProcessNamespace = cmp.Or(p.ShareProcessNamespace, new(true))
	}
	if !p.HostNetwork {
		p.Hostname = cmp.Or(p.Hostname, p.Name)
	}
	p.Resources.fillDefaults()
	for i, sysctl := range p.SecurityContext.Sysctls {
		p.SecurityContext.Sysctls[i].Name = dottedSysctl(sysctl.Name)
	}
	for i := range p.Volumes {
		p.Volumes[i].FillDefaults(0o755)
	}

	for i := range p.OnEvent {
		p.OnEvent[i].fillDefaults()
	}

	parents := p.Parents()
	for _, group := range p.Groups {
		group.fillDefaults(parents[group.Name] != nil)
		if group.Backoff != nil {
			group.Backoff = group.Backoff.Inherit(p.Backoff, maxBackoff)
		}
	}
	for _, app := range p.Apps {
		inGroup := parents[app.Name] != nil
		app.fillDefaults(p)
		app.fillReactions(p.InheritedRestartPolicy(app, inGroup))
		// A delay longer than a group's period would keep it from ever giving up.
		if app.Backoff != nil || !inGroup {
			app.Backoff = app.Backoff.Inherit(p.Backoff, maxBackoff)
		}
	}
}

// Inherit returns a whole Backoff: b, which may be nil, with what it lacks of from, and held to the ceiling if there is
// one.
func (b *Backoff) Inherit(from *Backoff, ceiling *Seconds) *Backoff {
	b = cmp.Or(b, from)
	initial, most := *cmp.Or(b.InitialSeconds, from.InitialSeconds), *cmp.Or(b.MaxSeconds, from.MaxSeconds)
	if b.MaxSeconds == nil {
		most = max(most, initial)
	}
	if ceiling != nil {
		most = min(most, *ceiling)
	}
	return &Backoff{new(min(initial, most)), &most, cmp.Or(b.ResetSeconds, from.ResetSeconds)}
}

func (r *Resources) fillDefaults() {
	r.Requests.CPU = cmp.Or(r.Requests.CPU, r.Limits.CPU)
}

// FillDefaults makes an emptyDir of a volume with no source, and gives an emptyDir the mode unless it has one.
func (v *Volume) FillDefaults(mode FileMode) {
	if v.HostPath != nil || v.Files != nil || v.PersistentVolumeClaim != nil {
		return
	}
	v.EmptyDir = cmp.Or(v.EmptyDir, &EmptyDir{})
	v.EmptyDir.Mode = cmp.Or(v.EmptyDir.Mode, &mode)
}

func (g *Group) fillDefaults(nested bool) {
	g.Strategy = cmp.Or(g.Strategy, OneForOne)
	g.AutoShutdown = cmp.Or(g.AutoShutdown, NeverShutDown)
	// OTP's spelling has OTP's meaning: always a window, never a lifetime count.
	if g.MaxRestarts == nil || g.at.Field("max_restarts").Written() {
		g.WithinSeconds = cmp.Or(g.WithinSeconds, new(Seconds(5)))
	}
	g.MaxRestarts = cmp.Or(g.MaxRestarts, new(1))
	if nested {
		g.RestartPolicy = cmp.Or(g.RestartPolicy, Always)
	}
}

// fillDefaults fills in an app's defaults, some of which it takes from the pod.
func (a *App) fillDefaults(p *Pod) {
	a.Role = cmp.Or(a.Role, Main)
	if a.Image == "" {
		a.WorkingDir = cmp.Or(a.WorkingDir, "/")
	} else {
		a.ImagePullPolicy = cmp.Or(a.ImagePullPolicy, PullIfNotPresent)
		a.stopSignalProvisional = a.Lifecycle.StopSignal == ""
	}
	a.TerminationGracePeriodSeconds = cmp.Or(a.TerminationGracePeriodSeconds, p.TerminationGracePeriodSeconds)
	a.TerminationMessagePath = cmp.Or(a.TerminationMessagePath, "/dev/termination-log")
	a.TerminationMessagePolicy = cmp.Or(a.TerminationMessagePolicy, FallbackToLogsOnError)
	a.Lifecycle.StopSignal = cmp.Or(a.Lifecycle.StopSignal, "SIGTERM")
	a.Resources.fillDefaults()
	for i := range a.Ports {
		a.Ports[i].Protocol = cmp.Or(a.Ports[i].Protocol, "TCP")
		a.Ports[i].Count = max(a.Ports[i].Count, 1)
	}
	for i := range a.Devices {
		a.Devices[i].fillDefaults()
	}

	own, pod := &a.SecurityContext, &p.SecurityContext
	if own.User == "" {
		own.RunAsUser = cmp.Or(own.RunAsUser, pod.RunAsUser)
	}
	if own.Group == "" {
		own.RunAsGroup = cmp.Or(own.RunAsGroup, pod.RunAsGroup)
	}
	own.RunAsNonRoot = cmp.Or(own.RunAsNonRoot, pod.RunAsNonRoot)
	if own.Privileged {
		own.SeccompProfile = cmp.Or(own.SeccompProfile, &SeccompProfile{Type: Unconfined})
	}
	own.SeccompProfile = cmp.Or(own.SeccompProfile, pod.SeccompProfile, &SeccompProfile{Type: RuntimeDefault})
	own.AppArmorProfile = cmp.Or(own.AppArmorProfile, pod.AppArmorProfile)
	own.SELinuxOptions = cmp.Or(own.SELinuxOptions, pod.SELinuxOptions)

	for kind := Startup; kind <= Liveness; kind++ {
		if probe := a.Probe(kind); probe != nil {
			probe.fillDefaults(a)
		}
	}
	for kind := PreStart; kind <= PostStop; kind++ {
		if hook := a.Hook(kind); hook != nil && hook.HTTPGet != nil {
			hook.HTTPGet.fillDefaults(a)
		}
	}
}

// InheritedRestartPolicy returns the policy of an app that states none.
func (p *Pod) InheritedRestartPolicy(a *App, inGroup bool) RestartPolicy {
	switch {
	case a.Schedule != "":
		return Never
	case a.Role == Sidecar:
		return Always
	case a.Role == Init && p.RestartPolicy == Always:
		return OnFailure
	case inGroup:
		return cmp.Or(p.RestartPolicy, Always)
	default:
		return cmp.Or(p.RestartPolicy, Never)
	}
}

// fillReactions settles the precedence of onFailure, onExit and the policies.
func (a *App) fillReactions(inherited RestartPolicy) {
	a.RestartPolicy, a.ExecPolicy = cmp.Or(a.RestartPolicy, a.ExecPolicy.RestartPolicy(), inherited), ""
	byPolicy := func(failed bool) Reaction {
		if a.RestartPolicy.restarts(failed) {
			return Restart
		}
		return Nothing
	}
	a.OnFailure = cmp.Or(a.OnFailure, a.OnExit, byPolicy(true))
	a.OnExit = cmp.Or(a.OnExit, byPolicy(false))
	if contradicts(a.RestartPolicy, a.OnExit, false) || contradicts(a.RestartPolicy, a.OnFailure, true) {
		a.RestartPolicy = ""
	}
}

// contradicts reports whether a policy and a reaction disagree on restarting.
// stopPod is about the pod, so it goes with any policy.
func contradicts(policy RestartPolicy, reaction Reaction, failed bool) bool {
	return policy != "" && reaction != "" && reaction != StopPod && policy.restarts(failed) != reaction.Restarts()
}

func (p *Probe) fillDefaults(a *App) {
	p.PeriodSeconds = cmp.Or(p.PeriodSeconds, 10)
	p.TimeoutSeconds = cmp.Or(p.TimeoutSeconds, 1)
	p.SuccessThreshold = cmp.Or(p.SuccessThreshold, 1)
	p.FailureThreshold = cmp.Or(p.FailureThreshold, 3)
	if p.StartPeriodSeconds > 0 {
		p.StartIntervalSeconds = cmp.Or(p.StartIntervalSeconds, defaultStartInterval)
	}
	switch {
	case p.HTTPGet != nil:
		p.HTTPGet.fillDefaults(a)
	case p.TCPSocket != nil:
		p.TCPSocket.Port.resolve(a)
	case p.GRPC != nil:
		p.GRPC.Port.resolve(a)
	}
}

func (h *HTTPGetAction) fillDefaults(a *App) {
	h.Port.resolve(a)
	h.Scheme = cmp.Or(h.Scheme, "HTTP")
	h.Path = "/" + strings.TrimPrefix(h.Path, "/")
}

func (r *PortRef) resolve(a *App) {
	for _, port := range a.Ports {
		if port.Name == string(*r) {
			*r = PortRef(strconv.Itoa(port.ContainerPort))
			return
		}
	}
}

package plan

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"podinit/manifest"
	"podinit/policy"
)

// podSettings writes the section of what holds for the whole pod.
func (p page) podSettings(pod *manifest.Pod) {
	p.section("pod " + pod.Name)
	p.row("format", string(pod.Dialect))
	if pod.Dialect == manifest.Kubernetes {
		p.row("namespace", pod.Namespace)
		p.row("QoS class", pod.QOSClass())
	}
	p.row("exit policy", string(pod.ExitPolicy), when(pod.HoldOnFailure, "held on failure"))
	p.row("budget", policy.DescribeBudget(pod.MaxRestarts, pod.WithinSeconds))
	p.row("grace", seconds(*pod.TerminationGracePeriodSeconds))
	if pod.ActiveDeadlineSeconds != nil {
		p.row("deadline", seconds(*pod.ActiveDeadlineSeconds))
	}
	p.row("network", cmp.Or(when(pod.HostNetwork, "host"), "own"), labelled("hostname", pod.Hostname))
	p.row("limits", limits(pod.Resources.Limits)...)
	p.row("IPC", when(pod.HostIPC, "host"))
	p.row("users", when(pod.HasOwnUsers(), "own"))
	for _, sysctl := range pod.SecurityContext.Sysctls {
		p.row("sysctl", sysctl.Name+"="+quoted(sysctl.Value))
	}
	for _, volume := range pod.Volumes {
		p.row("volume "+volume.Name, volumeSource(volume)...)
	}
}

func volumeSource(v manifest.Volume) []string {
	switch {
	case v.BoundClaim != nil:
		return append(claimSettings(v.BoundClaim), "bound to "+quoted(v.HostPath.Path))
	case v.HostPath != nil:
		return []string{"hostPath " + quoted(v.HostPath.Path), string(v.HostPath.Type)}
	case v.PersistentVolumeClaim != nil:
		return claimSettings(v.PersistentVolumeClaim)
	case v.Files != nil:
		var paths []string
		for _, file := range v.Files.Items {
			paths = append(paths, quoted(file.Path)+when(file.Secret, " (secret)"))
		}
		return []string{cmp.Or(labelled("files", strings.Join(paths, ", ")), "no files")}
	default:
		return []string{
			"emptyDir",
			when(v.EmptyDir.Medium == manifest.Memory, "in memory"),
			labelled("at most", v.EmptyDir.SizeLimit),
		}
	}
}

func claimSettings(claim *manifest.Claim) []string {
	return []string{"claim " + claim.ClaimName, when(claim.ReadOnly, "read-only"), string(claim.AccessMode)}
}

func root(app *manifest.App) string {
	switch {
	case app.Image != "":
		return "image " + app.Image + ", pull " + string(app.ImagePullPolicy)
	case app.Rootfs != "":
		return quoted(app.Rootfs)
	default:
		return "the filesystem that podinit runs in"
	}
}

// command shows the words as the app gets them, as far as they are known without its image.
func command(app *manifest.App) string {
	switch {
	case app.Image == "" || len(app.Command) > 0:
		return words(app.Argv())
	case len(app.Args) > 0:
		return "the image's entrypoint, then " + words(app.Argv())
	default:
		return "the image's"
	}
}

// appSettings writes the section of one app: what it runs, and how it is restarted, probed and stopped. The image is
// nil unless it is stored.
func (p page) appSettings(pod *manifest.Pod, app *manifest.App, image *manifest.Image) {
	p.section("app " + app.Name)
	p.row("command", command(app))
	p.row("root", root(app), when(app.SecurityContext.ReadOnlyRootFilesystem, "read-only"))
	for _, mount := range app.VolumeMounts {
		subPath := when(mount.SubPath != "", "subPath "+quoted(mount.SubPath))
		p.row("mount", mount.Name+" at "+quoted(mount.MountPath), subPath, when(mount.ReadOnly, "read-only"))
	}
	p.row("limits", limits(app.Resources.Limits)...)
	for _, rule := range app.RestartPolicyRules {
		codes := rule.ExitCodes
		p.row("rule", fmt.Sprintf("exit code %s %v: %s", codes.Operator, codes.Values, rule.Action.Reaction()))
	}
	p.row("on exit", "success: "+string(app.OnExit), "failure: "+string(app.OnFailure))
	if app.OnExit.Restarts() || app.OnFailure.Restarts() || len(app.RestartPolicyRules) > 0 {
		p.row("own budget", policy.DescribeBudget(app.MaxRestarts, app.WithinSeconds))
		p.row("back-off", backoff(app.Backoff))
	}
	for kind := manifest.Startup; kind <= manifest.Liveness; kind++ {
		if probe := app.Probe(kind); probe != nil {
			p.row(kind.String(), probeSettings(app, probe)...)
		} else if kind == manifest.Readiness && pod.TakesHealthCheck(app) {
			p.row(kind.String(), healthCheckSettings(app, image)...)
		}
	}
	for kind := manifest.PreStart; kind <= manifest.PostStop; kind++ {
		if hook := app.Hook(kind); hook != nil {
			p.row(kind.String(), hookHandler(app, hook))
		}
	}
	if grace := *app.TerminationGracePeriodSeconds; grace > 0 {
		signal := cmp.Or(string(app.Lifecycle.StopSignal), "the image's signal or SIGTERM")
		p.row("stop", signal, "SIGKILL after "+seconds(grace))
	} else {
		p.row("stop", "SIGKILL at once")
	}
}

func probeSettings(app *manifest.App, probe *manifest.Probe) []string {
	period, interval := seconds(probe.StartPeriodSeconds), seconds(probe.StartIntervalSeconds)
	return []string{
		probeHandler(app, probe),
		when(probe.InitialDelaySeconds > 0, "after "+seconds(probe.InitialDelaySeconds)),
		"every " + seconds(probe.PeriodSeconds),
		"timeout " + seconds(probe.TimeoutSeconds),
		"failureThreshold " + strconv.Itoa(probe.FailureThreshold),
		when(probe.SuccessThreshold > 1, "successThreshold "+strconv.Itoa(probe.SuccessThreshold)),
		when(probe.StartPeriodSeconds > 0, "start period "+period+" (every "+interval+")"),
	}
}

func healthCheckSettings(app *manifest.App, image *manifest.Image) []string {
	switch {
	case image == nil:
		return []string{"the image's HEALTHCHECK, if it has one"}
	case image.HealthCheck == nil:
		return nil
	default:
		return append([]string{"the image's HEALTHCHECK"}, probeSettings(app, image.HealthCheck.Probe())...)
	}
}

func probeHandler(app *manifest.App, probe *manifest.Probe) string {
	switch {
	case probe.TCPSocket != nil:
		return "tcpSocket :" + string(probe.TCPSocket.Port)
	case probe.GRPC != nil:
		return "grpc :" + string(probe.GRPC.Port) + when(probe.GRPC.Service != "", " "+quoted(probe.GRPC.Service))
	default:
		return hookHandler(app, &manifest.Hook{Exec: probe.Exec, HTTPGet: probe.HTTPGet})
	}
}

func hookHandler(app *manifest.App, hook *manifest.Hook) string {
	switch {
	case hook.Exec != nil:
		return "exec " + words(app.Expand(hook.Exec.Command))
	case hook.HTTPGet != nil:
		return "httpGet " + quoted(":"+string(hook.HTTPGet.Port)+hook.HTTPGet.Path)
	default:
		return "sleep " + seconds(hook.Sleep.Seconds)
	}
}

func backoff(b *manifest.Backoff) string {
	if b == nil || *b.InitialSeconds == 0 {
		return "none"
	}
	return fmt.Sprintf(
		"%s doubling to %s (reset after %s)",
		seconds(*b.InitialSeconds),
		seconds(*b.MaxSeconds),
		seconds(*b.ResetSeconds),
	)
}

func limits(l manifest.ResourceList) []string {
	return []string{labelled("cpu", l.CPU), labelled("memory", l.Memory), labelled("pids", l.Pids)}
}

func words(command []string) string {
	shown := make([]string, len(command))
	for i, word := range command {
		shown[i] = quoted(word)
	}
	return strings.Join(shown, " ")
}

func seconds(s manifest.Seconds) string { return strconv.FormatFloat(float64(s), 'f', -1, 64) + "s" }

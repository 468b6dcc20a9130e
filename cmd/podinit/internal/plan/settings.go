package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"podinit/manifest"
	"podinit/policy"
)

func (p page) podSettings(pod *manifest.Pod) {
	p.section("pod " + pod.Name)
	p.row("exit policy", string(pod.ExitPolicy), when(pod.HoldOnFailure, "held on failure"))
	p.row("budget", policy.DescribeBudget(pod.MaxRestarts, pod.WithinSeconds))
	p.row("grace", seconds(*pod.TerminationGracePeriodSeconds))
	if pod.ActiveDeadlineSeconds != nil {
		p.row("deadline", seconds(*pod.ActiveDeadlineSeconds))
	}
	p.row("network", cmp.Or(when(pod.HostNetwork, "host"), "private"), labelled("hostname", pod.Hostname))
	p.row("limits", limits(pod.Resources.Limits)...)
	for _, volume := range pod.Volumes {
		if volume.HostPath != nil {
			p.row("volume "+volume.Name, "hostPath "+quoted(volume.HostPath.Path), string(volume.HostPath.Type))
		} else {
			p.row("volume "+volume.Name, "emptyDir", when(volume.EmptyDir.Medium == manifest.Memory, "in memory"), labelled("at most", volume.EmptyDir.SizeLimit))
		}
	}
}

func (p page) appSettings(app *manifest.App) {
	p.section("app " + app.Name)
	p.row("command", words(slices.Concat(app.Command, app.Args)))
	p.row("root", cmp.Or(when(app.Rootfs != "", quoted(app.Rootfs)), "the filesystem that podinit runs in"),
		when(app.SecurityContext.ReadOnlyRootFilesystem, "read-only"))
	for _, mount := range app.VolumeMounts {
		p.row("mount", mount.Name+" at "+quoted(mount.MountPath), when(mount.SubPath != "", "subPath "+quoted(mount.SubPath)), when(mount.ReadOnly, "read-only"))
	}
	p.row("limits", limits(app.Resources.Limits)...)
	for _, rule := range app.RestartPolicyRules {
		p.row("rule", fmt.Sprintf("exit code %s %v: %s", rule.ExitCodes.Operator, rule.ExitCodes.Values, rule.Action.Reaction()))
	}
	p.row("on exit", "success: "+string(app.OnExit), "failure: "+string(app.OnFailure))
	if app.OnExit.Restarts() || app.OnFailure.Restarts() || len(app.RestartPolicyRules) > 0 {
		p.row("own budget", policy.DescribeBudget(app.MaxRestarts, app.WithinSeconds))
		p.row("back-off", backoff(app.Backoff))
	}
	for kind := manifest.Startup; kind <= manifest.Liveness; kind++ {
		if probe := app.Probe(kind); probe != nil {
			p.row(kind.String(), probeHandler(probe), when(probe.InitialDelaySeconds > 0, "after "+seconds(probe.InitialDelaySeconds)),
				"every "+seconds(probe.PeriodSeconds), "timeout "+seconds(probe.TimeoutSeconds),
				"failureThreshold "+strconv.Itoa(probe.FailureThreshold),
				when(probe.SuccessThreshold > 1, "successThreshold "+strconv.Itoa(probe.SuccessThreshold)))
		}
	}
	for kind := manifest.PreStart; kind <= manifest.PostStop; kind++ {
		if hook := app.Hook(kind); hook != nil {
			p.row(kind.String(), hookHandler(hook))
		}
	}
	if grace := *app.TerminationGracePeriodSeconds; grace > 0 {
		p.row("stop", string(app.Lifecycle.StopSignal), "SIGKILL after "+seconds(grace))
	} else {
		p.row("stop", "SIGKILL at once")
	}
}

func probeHandler(probe *manifest.Probe) string {
	switch {
	case probe.TCPSocket != nil:
		return "tcpSocket :" + string(probe.TCPSocket.Port)
	case probe.GRPC != nil:
		return "grpc :" + string(probe.GRPC.Port) + when(probe.GRPC.Service != "", " "+quoted(probe.GRPC.Service))
	default:
		return hookHandler(&manifest.Hook{Exec: probe.Exec, HTTPGet: probe.HTTPGet})
	}
}

func hookHandler(hook *manifest.Hook) string {
	switch {
	case hook.Exec != nil:
		return "exec " + words(hook.Exec.Command)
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
	return fmt.Sprintf("%s doubling to %s (reset after %s)", seconds(*b.InitialSeconds), seconds(*b.MaxSeconds), seconds(*b.ResetSeconds))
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

package api

import "fmt"

// Metrics gives the pods' state in Prometheus's text format. Names are DNS
// labels, so none needs escaping.
func Metrics(pods ...*Pod) (out []byte) {
	family := func(name, kind, help string, each func(pod *Pod, sample func(labels string, value float64))) {
		out = fmt.Appendf(out, "# HELP podinit_%s %s\n# TYPE podinit_%[1]s %[3]s\n", name, help, kind)
		for _, pod := range pods {
			each(pod, func(labels string, value float64) {
				out = fmt.Appendf(out, "podinit_%s{pod=%q%s} %v\n", name, pod.Metadata.Name, labels, value)
			})
		}
	}
	perApp := func(name, kind, help string, value func(App) *float64) {
		family(name, kind, help, func(pod *Pod, sample func(string, float64)) {
			for _, app := range pod.Status.Apps("") {
				if v := value(app); v != nil {
					sample(fmt.Sprintf(",app=%q", app.Name), *v)
				}
			}
		})
	}
	family(
		"pod_phase",
		"gauge",
		"1 for the pod's phase, 0 for the others.",
		func(pod *Pod, sample func(string, float64)) {
			for _, phase := range []string{"Pending", "Running", "Succeeded", "Failed"} {
				sample(fmt.Sprintf(",phase=%q", phase), *truth(pod.Status.Phase == phase))
			}
		},
	)
	family(
		"pod_start_time_seconds",
		"gauge",
		"When the pod started, as Unix time.",
		func(pod *Pod, sample func(string, float64)) {
			sample("", float64(pod.Status.StartTime.Unix()))
		},
	)
	perApp(
		"app_running",
		"gauge",
		"Whether the app is running.",
		func(a App) *float64 { return truth(a.State.Running != nil) },
	)
	perApp("app_ready", "gauge", "Whether the app is ready.", func(a App) *float64 { return truth(a.Ready) })
	perApp(
		"app_restarts_total",
		"counter",
		"Restarts of the app.",
		func(a App) *float64 { return new(float64(a.RestartCount)) },
	)
	perApp("app_last_exit_code", "gauge", "The exit code of the app's latest run to end.", func(a App) *float64 {
		if end := a.LastExit(); end != nil {
			return new(float64(end.ExitCode))
		}
		return nil
	})
	perApp("app_memory_bytes", "gauge", "Memory charged to the app, page cache included.", func(a App) *float64 {
		if a.Usage == nil || a.Usage.MemoryBytes == nil {
			return nil
		}
		return new(float64(*a.Usage.MemoryBytes))
	})
	perApp("app_cpu_seconds_total", "counter", "CPU time of the app. A restart may reset it.", func(a App) *float64 {
		if a.Usage == nil {
			return nil
		}
		return a.Usage.CPUSeconds
	})
	family(
		"group_restarts_total",
		"counter",
		"Restarts that the group has made.",
		func(pod *Pod, sample func(string, float64)) {
			for _, group := range pod.Status.Groups {
				sample(fmt.Sprintf(",group=%q", group.Name), float64(group.RestartCount))
			}
		},
	)
	return out
}

func truth(b bool) *float64 {
	if b {
		return new(1.0)
	}
	return new(0.0)
}

// LastExit is the end of the app's latest run to have one, or nil.
func (a App) LastExit() *Terminated {
	if a.State.Terminated != nil {
		return a.State.Terminated
	}
	return a.LastState.Terminated
}

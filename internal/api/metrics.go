package api

import (
	"fmt"
	"strconv"
)

// Metrics gives the pods' state in Prometheus's text format.
func Metrics(pods ...*Pod) []byte {
	phase := &metric{name: "pod_phase", help: "1 for the pod's phase, 0 for the others."}
	start := &metric{name: "pod_start_time_seconds", help: "When the pod started, as Unix time."}
	running := &metric{name: "app_running", help: "Whether the app is running."}
	ready := &metric{name: "app_ready", help: "Whether the app is ready."}
	restarts := &metric{name: "app_restarts_total", help: "Restarts of the app.", counter: true}
	exitCode := &metric{name: "app_last_exit_code", help: "The exit code of the app's latest run to end."}
	memory := &metric{name: "app_memory_bytes", help: "Memory charged to the app, page cache included."}
	cpu := &metric{name: "app_cpu_seconds_total", help: "CPU time of the app. A restart may reset it.", counter: true}
	groupRestarts := &metric{name: "group_restarts_total", help: "Restarts that the group has made.", counter: true}
	for _, pod := range pods {
		// Names are DNS labels, which Go and Prometheus quote alike.
		ofPod := "pod=" + strconv.Quote(pod.Metadata.Name)
		if namespace := pod.Metadata.Namespace; namespace != "" && namespace != "default" {
			ofPod = "namespace=" + strconv.Quote(namespace) + "," + ofPod
		}
		for _, name := range []string{"Pending", "Running", "Succeeded", "Failed"} {
			phase.add(ofPod+",phase="+strconv.Quote(name), oneIf(pod.Status.Phase == name))
		}
		start.add(ofPod, float64(pod.Status.StartTime.Unix()))
		for _, app := range pod.Status.Apps("") {
			ofApp := ofPod + ",app=" + strconv.Quote(app.Name)
			running.add(ofApp, oneIf(app.State.Running != nil))
			ready.add(ofApp, oneIf(app.Ready))
			restarts.add(ofApp, float64(app.RestartCount))
			if end := app.LastExit(); end != nil {
				exitCode.add(ofApp, float64(end.ExitCode))
			}
			if app.Usage != nil && app.Usage.MemoryBytes != nil {
				memory.add(ofApp, float64(*app.Usage.MemoryBytes))
			}
			if app.Usage != nil && app.Usage.CPUSeconds != nil {
				cpu.add(ofApp, *app.Usage.CPUSeconds)
			}
		}
		for _, group := range pod.Status.Groups {
			groupRestarts.add(ofPod+",group="+strconv.Quote(group.Name), float64(group.RestartCount))
		}
	}
	var out []byte
	for _, m := range []*metric{phase, start, running, ready, restarts, exitCode, memory, cpu, groupRestarts} {
		out = m.appendTo(out)
	}
	return out
}

// A metric gathers the samples of one name, which the format wants together. It is a gauge or a counter.
type metric struct {
	name, help string
	counter    bool
	samples    []byte
}

func (m *metric) add(labels string, value float64) {
	m.samples = fmt.Appendf(m.samples, "podinit_%s{%s} %v\n", m.name, labels, value)
}

func (m *metric) appendTo(out []byte) []byte {
	kind := "gauge"
	if m.counter {
		kind = "counter"
	}
	return fmt.Appendf(out, "# HELP podinit_%s %s\n# TYPE podinit_%[1]s %[3]s\n%s", m.name, m.help, kind, m.samples)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

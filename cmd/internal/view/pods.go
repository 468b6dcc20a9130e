package view

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"podinit/internal/api"
	"podinit/internal/printable"
	"podinit/manifest"
	"podinit/policy"
)

// List writes a row for each pod.
func List(w io.Writer, pods []*api.Pod, now time.Time) error {
	table := NewNamespacedTable(w, PodHeader()...)
	for _, pod := range pods {
		table.Row(pod.Metadata.Namespace, PodRow(pod, now)...)
	}
	return table.Flush()
}

// IdentityOf returns the namespace and name in a pod's status.
func IdentityOf(pod *api.Pod) manifest.Identity {
	return manifest.Identity{Namespace: cmp.Or(pod.Metadata.Namespace, manifest.DefaultNamespace), Name: pod.Metadata.Name}
}

// PodHeader names the cells of PodRow.
func PodHeader() []string { return []string{"POD", "READY", "STATUS", "RESTARTS", "AGE"} }

// PodRow sums a pod up.
func PodRow(pod *api.Pod, now time.Time) []string {
	s, restarts, age := &pod.Status, 0, "-"
	for _, app := range s.Apps("") {
		restarts += app.RestartCount
	}
	if !s.StartTime.IsZero() {
		age = Span(now.Sub(s.StartTime))
	}
	return []string{pod.Metadata.Name, readiness(s.Apps("")), phase(s), strconv.Itoa(restarts), age}
}

func readiness(apps []api.App) string {
	ready, all := 0, 0
	for _, app := range apps {
		if app.OnDemand {
			continue
		}
		if app.Role != "init" {
			all++
		}
		if app.Ready {
			ready++
		}
	}
	return fmt.Sprintf("%d/%d", ready, all)
}

func phase(s *api.Status) string {
	switch {
	case s.Reason == "Lost":
		return "Lost"
	case s.Held:
		return fmt.Sprintf("Held (exit %d)", *s.ExitCode)
	case s.ExitCode != nil && *s.ExitCode != 0 && s.Reason == policy.ReasonStopped:
		return fmt.Sprintf("Stopped (exit %d)", *s.ExitCode)
	case s.ExitCode != nil && *s.ExitCode != 0:
		return fmt.Sprintf("Failed (exit %d)", *s.ExitCode)
	case s.ExitCode == nil && s.Stopping:
		return "Stopping"
	default:
		return s.Phase
	}
}

// Tree writes the pod's groups and apps, or only those under member.
func Tree(w io.Writer, pod *api.Pod, member string, now time.Time) error {
	s := &pod.Status
	_, _ = fmt.Fprintf(w, "pod %s: %s, started %s ago", IdentityOf(pod).Key(), phase(s), Span(now.Sub(s.StartTime)))
	if s.PodIP != "" && s.PodIP != "127.0.0.1" {
		_, _ = fmt.Fprint(w, ", address ", s.PodIP)
	}
	if ports := publishedPorts(s); len(ports) > 0 {
		_, _ = fmt.Fprint(w, ", publishes ", printable.Field(strings.Join(ports, ", ")))
	}
	if s.PodinitVersion != "" {
		_, _ = fmt.Fprint(w, " (podinit ", printable.Field(s.PodinitVersion), ")")
	}
	if s.Message != "" {
		_, _ = fmt.Fprint(w, ": ", printable.Field(s.Message))
	}
	_, err := fmt.Fprintln(w)
	if err != nil || len(s.Targets()) == 0 {
		return err
	}
	t := tree{NewTable(w, "NAME", "STATE", "READY", "RESTARTS", "MEMORY", "CPU", "LAST EXIT"), s, now}
	for _, name := range topMembers(s, member) {
		t.write(name, "", "")
	}
	return t.table.Flush()
}

// publishedPorts lacks the addresses for a pod that an earlier release started, which did not record them.
func publishedPorts(s *api.Status) (ports []string) {
	if len(s.Ports) == 0 {
		return s.HostPorts
	}
	for _, port := range s.Ports {
		ports = append(ports, port.String())
	}
	return ports
}

// A tree writes a row for each group and app of a pod.
type tree struct {
	table  Table
	status *api.Status
	now    time.Time
}

func (t tree) write(name, branch, indent string) {
	apps := t.status.Apps(name)
	i := slices.IndexFunc(t.status.Groups, func(g api.Group) bool { return g.Name == name })
	if i < 0 {
		t.writeApp(branch, apps[0])
		return
	}
	group, state := t.status.Groups[i], "down"
	if group.Running {
		state = "up"
	}
	label := branch + name + " (" + group.Strategy + ")"
	message := cmp.Or(printable.Field(group.Message), "-")
	t.table.Row(label, state, readiness(apps), strconv.Itoa(group.RestartCount), "-", "-", message)
	for i, member := range group.Members {
		if i < len(group.Members)-1 {
			t.write(member, indent+"├─ ", indent+"│  ")
		} else {
			t.write(member, indent+"└─ ", indent+"   ")
		}
	}
}

func (t tree) writeApp(branch string, app api.App) {
	name, ready, memory, cpu := app.Name, yesOrNo(app.Ready), "-", "-"
	if app.Role != "main" {
		name += " (" + app.Role + ")"
	}
	if !app.Ready && (app.Role == "init" || app.OnDemand && app.State.Running == nil) {
		ready = "-"
	}
	if u := app.Usage; u != nil && u.MemoryBytes != nil {
		memory = mebibytes(*u.MemoryBytes)
	}
	if u := app.Usage; u != nil && u.CPUSeconds != nil {
		cpu = fmt.Sprintf("%.2fs", *u.CPUSeconds)
	}
	restarts := strconv.Itoa(app.RestartCount)
	t.table.Row(branch+name, t.state(app.State), ready, restarts, memory, cpu, t.lastExit(app.LastExit()))
}

func (t tree) state(s api.State) string {
	switch w := s.Waiting; {
	case s.Running != nil:
		return "running for " + Span(t.now.Sub(s.Running.StartedAt))
	case w == nil:
		return "ended"
	case !w.Until.IsZero():
		return "will restart in " + Span(w.Until.Sub(t.now)+time.Second-1)
	case w.Reason == "Stopped":
		return "stopped on request"
	case w.Reason == "Skipped" || t.status.ExitCode != nil:
		return "never started"
	case w.Message != "":
		return printable.Field(w.Message)
	default:
		return "starting"
	}
}

func (t tree) lastExit(end *api.Terminated) string {
	if end == nil {
		return "-"
	}
	text := fmt.Sprintf("%d (%s) %s ago", end.ExitCode, end.Reason, Span(t.now.Sub(end.FinishedAt)))
	message := strings.TrimSpace(end.Message)
	if line := []rune(printable.Field(message[strings.LastIndexByte(message, '\n')+1:])); len(line) > 0 {
		const longest = 60
		if len(line) > longest {
			line = append(line[:longest-1], '…')
		}
		text += ": " + string(line)
	}
	return text
}

// Package view lays out pods' statuses for a person to read.
package view

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"podinit/internal/api"
	"podinit/internal/printable"
	"podinit/policy"
)

func newTable(w io.Writer, header string) *tabwriter.Writer {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, strings.ReplaceAll(header, ",", "\t"))
	return table
}

// List writes a line for each pod.
func List(w io.Writer, pods []*api.Pod, now time.Time) error {
	table := newTable(w, "POD,READY,STATUS,RESTARTS,AGE")
	for _, pod := range pods {
		_, _ = fmt.Fprintln(table, podRow(pod, now))
	}
	return table.Flush()
}

func podRow(pod *api.Pod, now time.Time) string {
	s, restarts, age := &pod.Status, 0, "-"
	for _, app := range s.Apps("") {
		restarts += app.RestartCount
	}
	if !s.StartTime.IsZero() {
		age = span(now.Sub(s.StartTime))
	}
	return fmt.Sprintf("%s\t%s\t%s\t%d\t%s", pod.Metadata.Name, readiness(s.Apps("")), phase(s), restarts, age)
}

func readiness(apps []api.App) string {
	ready, all := 0, 0
	for _, app := range apps {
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
	_, _ = fmt.Fprintf(w, "pod %s: %s, started %s ago", pod.Metadata.Name, phase(s), span(now.Sub(s.StartTime)))
	if s.PodIP != "" && s.PodIP != "127.0.0.1" {
		_, _ = fmt.Fprint(w, ", address ", s.PodIP)
	}
	if ports := publishedPorts(s); len(ports) > 0 {
		_, _ = fmt.Fprint(w, ", publishes ", Printable(strings.Join(ports, ", ")))
	}
	if s.Message != "" {
		_, _ = fmt.Fprint(w, ": ", Printable(s.Message))
	}
	_, err := fmt.Fprintln(w)
	tops := []string{member}
	if member == "" {
		tops = slices.DeleteFunc(s.Targets(), func(name string) bool {
			return slices.ContainsFunc(s.Groups, func(g api.Group) bool { return slices.Contains(g.Members, name) })
		})
	}
	if err != nil || len(s.Targets()) == 0 {
		return err
	}
	t := tree{newTable(w, "NAME,STATE,READY,RESTARTS,MEMORY,CPU,LAST EXIT"), s, now}
	for _, name := range tops {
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

type tree struct {
	table  *tabwriter.Writer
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
	_, _ = fmt.Fprintf(
		t.table,
		"%s%s (%s)\t%s\t%s\t%d\t-\t-\t%s\n",
		branch,
		name,
		group.Strategy,
		state,
		readiness(apps),
		group.RestartCount,
		cmp.Or(Printable(group.Message), "-"),
	)
	for i, member := range group.Members {
		if i < len(group.Members)-1 {
			t.write(member, indent+"├─ ", indent+"│  ")
		} else {
			t.write(member, indent+"└─ ", indent+"   ")
		}
	}
}

func (t tree) writeApp(branch string, app api.App) {
	name, ready, memory, cpu := app.Name, "no", "-", "-"
	if app.Role != "main" {
		name += " (" + app.Role + ")"
	}
	if app.Ready {
		ready = "yes"
	} else if app.Role == "init" {
		ready = "-"
	}
	if u := app.Usage; u != nil && u.MemoryBytes != nil {
		memory = fmt.Sprintf("%.1fMi", float64(*u.MemoryBytes)/(1<<20))
	}
	if u := app.Usage; u != nil && u.CPUSeconds != nil {
		cpu = fmt.Sprintf("%.2fs", *u.CPUSeconds)
	}
	_, _ = fmt.Fprintf(
		t.table,
		"%s%s\t%s\t%s\t%d\t%s\t%s\t%s\n",
		branch,
		name,
		t.state(app.State),
		ready,
		app.RestartCount,
		memory,
		cpu,
		t.lastExit(app.LastExit()),
	)
}

func (t tree) state(s api.State) string {
	switch w := s.Waiting; {
	case s.Running != nil:
		return "running for " + span(t.now.Sub(s.Running.StartedAt))
	case w == nil:
		return "ended"
	case !w.Until.IsZero():
		return "will restart in " + span(w.Until.Sub(t.now)+time.Second-1)
	case w.Reason == "Stopped":
		return "stopped on request"
	case w.Reason == "Skipped" || t.status.ExitCode != nil:
		return "never started"
	case w.Message != "":
		return Printable(w.Message)
	default:
		return "starting"
	}
}

func (t tree) lastExit(end *api.Terminated) string {
	if end == nil {
		return "-"
	}
	text := fmt.Sprintf("%d (%s) %s ago", end.ExitCode, end.Reason, span(t.now.Sub(end.FinishedAt)))
	message := strings.TrimSpace(end.Message)
	if line := []rune(Printable(message[strings.LastIndexByte(message, '\n')+1:])); len(line) > 0 {
		const longest = 60
		if len(line) > longest {
			line = append(line[:longest-1], '…')
		}
		text += ": " + string(line)
	}
	return text
}

// span writes a time in its largest one or two units.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	d = max(d, 0)
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh%dm", d/time.Hour, d%time.Hour/time.Minute)
	default:
		return fmt.Sprintf("%dd", d/day)
	}
}

// Printable also escapes tabs, which could forge a column.
func Printable(text string) string { return strings.ReplaceAll(printable.Line(text), "\t", `\t`) }

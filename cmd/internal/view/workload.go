package view

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"podinit/controller"
	"podinit/internal/api"
)

// Workloads writes a line for each.
func Workloads(w io.Writer, reports []*controller.Report, now time.Time) error {
	table := newTable(w, "WORKLOAD,KIND,READY,STATUS,PORTS,AGE")
	for _, r := range reports {
		ready, phase, age := "-", r.Phase, "-"
		if r.Status != nil {
			ready = fmt.Sprintf("%d/%d", r.Ready, r.Wanted)
		}
		if r.ExitCode != nil && *r.ExitCode != 0 {
			phase += fmt.Sprintf(" (exit %d)", *r.ExitCode)
		}
		if created := r.Metadata.CreationTimestamp; !created.IsZero() {
			age = span(now.Sub(created))
		}
		_, _ = fmt.Fprintf(
			table,
			"%s\t%s\t%s\t%s\t%s\t%s\n",
			r.Metadata.Name,
			r.Kind,
			ready,
			phase,
			cmp.Or(openPorts(r), "-"),
			age,
		)
	}
	return table.Flush()
}

func openPorts(r *controller.Report) string {
	if r.ExitCode != nil || r.Status == nil {
		return ""
	}
	return Printable(strings.Join(r.Ports, ", "))
}

// Workload writes its state, and a line for each of those pods.
func Workload(w io.Writer, r *controller.Report, pods []*api.Pod, now time.Time) error {
	_, err := fmt.Fprintln(w, r.Closing())
	if ports := openPorts(r); ports != "" {
		_, err = fmt.Fprintln(w, "ports:", ports)
	}
	if err != nil || len(pods) == 0 {
		return err
	}
	table := newTable(w, "POD,READY,STATUS,RESTARTS,AGE,REVISION")
	for _, pod := range pods {
		i := slices.IndexFunc(r.Pods, func(p controller.PodReport) bool { return p.Name == pod.Metadata.Name })
		pod.Status.Stopping = pod.Status.Stopping || r.Pods[i].Stopping
		_, _ = fmt.Fprintf(table, "%s\t%d\n", podRow(pod, now), r.Pods[i].Revision)
	}
	return table.Flush()
}

// History writes a line for each revision.
func History(w io.Writer, r *controller.Report, now time.Time) error {
	table := newTable(w, "REVISION,HASH,PODS,AGE,IMAGES,CHANGE-CAUSE")
	for _, rev := range r.Revisions {
		pods := 0
		for _, p := range r.Pods {
			if p.Revision == rev.Number {
				pods++
			}
		}
		_, _ = fmt.Fprintf(
			table,
			"%d\t%s\t%d\t%s\t%s\t%s\n",
			rev.Number,
			rev.Hash,
			pods,
			span(now.Sub(rev.Created)),
			Printable(strings.Join(rev.Images, ", ")),
			cmp.Or(Printable(rev.Cause), "-"),
		)
	}
	return table.Flush()
}

// Bar draws how many of the wanted pods are new and ready, or have succeeded.
func Bar(r *controller.Report) string {
	const width = 10
	done := r.Ready
	for _, p := range r.Pods {
		if p.Ready && !p.Stopping && r.Kind == "Deployment" && p.Revision != r.Revisions[len(r.Revisions)-1].Number {
			done--
		}
	}
	filled := width
	if r.Wanted > 0 {
		filled = min(max(done, 0)*width/r.Wanted, width)
	}
	return "[" + strings.Repeat("#", filled) + strings.Repeat(" ", width-filled) + "]"
}

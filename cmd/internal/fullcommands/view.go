package fullcommands

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"podinit/cmd/internal/view"
	"podinit/controller"
	"podinit/internal/api"
	"podinit/internal/printable"
	"podinit/manifest"
)

// This file lays out workloads for a person to read, as package view does pods.

// workloadTable returns a row for each workload and then an empty line, or "" if there is none.
func workloadTable(reports []*controller.Report, now time.Time) string {
	if len(reports) == 0 {
		return ""
	}
	var text strings.Builder
	table := view.NewNamespacedTable(&text, "WORKLOAD", "KIND", "READY", "STATUS", "PORTS", "AGE")
	for _, r := range reports {
		ready, phase, age := "-", r.Phase, "-"
		if r.Status != nil {
			ready = fmt.Sprintf("%d/%d", r.Ready, r.Wanted)
		}
		if r.ExitCode != nil && *r.ExitCode != 0 {
			phase += fmt.Sprintf(" (exit %d)", *r.ExitCode)
		}
		if created := r.Metadata.CreationTimestamp; !created.IsZero() {
			age = view.Span(now.Sub(created))
		}
		table.Row(r.Metadata.Namespace, r.Metadata.Name, r.Kind, ready, phase, cmp.Or(openPorts(r), "-"), age)
	}
	_ = table.Flush()
	return text.String() + "\n"
}

func openPorts(r *controller.Report) string {
	if r.ExitCode != nil || r.Status == nil {
		return ""
	}
	return printable.Field(strings.Join(r.Ports, ", "))
}

// writeWorkload writes a workload's state, and a row for each of the given pods, which are its own.
func writeWorkload(w io.Writer, r *controller.Report, pods []*api.Pod, now time.Time) error {
	_, err := fmt.Fprintln(w, r.Closing())
	if ports := openPorts(r); ports != "" {
		_, err = fmt.Fprintln(w, "ports:", ports)
	}
	if err != nil || len(pods) == 0 {
		return err
	}
	table := view.NewTable(w, append(view.PodHeader(), "REVISION", "PODINIT")...)
	for _, pod := range pods {
		i := slices.IndexFunc(r.Pods, func(p controller.PodReport) bool {
			return manifest.ParseKey(p.Name).Name == pod.Metadata.Name
		})
		pod.Status.Stopping = pod.Status.Stopping || r.Pods[i].Stopping
		version := cmp.Or(printable.Field(pod.Status.PodinitVersion), "-")
		table.Row(append(view.PodRow(pod, now), strconv.Itoa(r.Pods[i].Revision), version)...)
	}
	return table.Flush()
}

// writeHistory writes a row for each revision.
func writeHistory(w io.Writer, r *controller.Report, now time.Time) error {
	table := view.NewTable(w, "REVISION", "HASH", "PODS", "AGE", "IMAGES", "CHANGE-CAUSE")
	for _, revision := range r.Revisions {
		pods := 0
		for _, pod := range r.Pods {
			if pod.Revision == revision.Number {
				pods++
			}
		}
		age := view.Span(now.Sub(revision.Created))
		images := printable.Field(strings.Join(revision.Images, ", "))
		cause := cmp.Or(printable.Field(revision.Cause), "-")
		table.Row(strconv.Itoa(revision.Number), revision.Hash, strconv.Itoa(pods), age, images, cause)
	}
	return table.Flush()
}

// progressBar draws how many of the wanted pods are new and ready, or have succeeded.
func progressBar(r *controller.Report) string {
	const width = 10
	done := r.Ready
	isRolling := !r.Settled && slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet"}, r.Kind)
	for _, p := range r.Pods {
		if p.Ready && !p.Stopping && isRolling && p.Revision != r.Revisions[len(r.Revisions)-1].Number {
			done--
		}
	}
	filled := width
	if r.Wanted > 0 {
		filled = min(max(done, 0)*width/r.Wanted, width)
	}
	return "[" + strings.Repeat("#", filled) + strings.Repeat(" ", width-filled) + "]"
}

package controller

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"podinit/internal/api"
	"podinit/internal/printable"
)

// Report is a workload's state at one moment.
type Report struct {
	Object `json:"object"`
	// Phase is one word, and Summary one line.
	Phase   string `json:"phase"`
	Summary string `json:"summary"`
	// Ready of Wanted is in replicas, or for a Job in completions.
	Ready  int `json:"ready"`
	Wanted int `json:"wanted"`
	// Settled is set if it is all that was asked for. Stalled says why it is not getting there.
	Settled bool   `json:"settled,omitempty"`
	Stalled string `json:"stalled,omitempty"`
	// Details are lines on the pods that have failed.
	Details []string `json:"details,omitempty"`
	// Awaited has the keys of the workloads that its pods wait for.
	Awaited []string `json:"awaited,omitempty"`
	// Stopped is set if it was told to stop, and ExitCode once it has ended.
	Stopped  bool `json:"stopped,omitempty"`
	ExitCode *int `json:"exitCode,omitempty"`
	// Unkillable names the pods that were still there when the workload ended.
	Unkillable []string `json:"unkillable,omitempty"`

	Pods      []PodReport `json:"pods,omitempty"`
	Revisions []*Revision `json:"revisions,omitempty"`
	Ports     []string    `json:"ports,omitempty"`
}

// Object is part of the workload's Kubernetes object.
type Object struct {
	APIVersion string          `json:"apiVersion"`
	Kind       string          `json:"kind"`
	Metadata   Metadata        `json:"metadata"`
	Spec       json.RawMessage `json:"spec,omitempty"`
	Status     json.RawMessage `json:"status,omitempty"`
}

// Metadata names a workload.
type Metadata struct {
	api.Metadata
	Generation        int       `json:"generation"`
	CreationTimestamp time.Time `json:"creationTimestamp"`
}

// PodReport is a pod that has not ended.
type PodReport struct {
	Name     string `json:"name"`
	Revision int    `json:"revision"`
	Ready    bool   `json:"ready,omitempty"`
	Stopping bool   `json:"stopping,omitempty"`
	// Unprobed is set for a pod that is meant to stay, and is ready as soon as it runs.
	Unprobed bool `json:"unprobed,omitempty"`
}

// String is as in "deployment web".
func (o *Object) String() string { return strings.ToLower(o.Kind) + " " + o.Metadata.Name }

// Headline gives the result, or the state so far, in one line that is safe to print.
func (r *Report) Headline() string {
	head := fmt.Sprintf("%s is %s: %s", r, strings.ToLower(r.Phase), r.Summary)
	switch {
	case r.ExitCode != nil && *r.ExitCode != 0:
		head = fmt.Sprintf("%s %s (exit %d): %s", r, strings.ToLower(r.Phase), *r.ExitCode, r.Summary)
	case r.Stalled != "":
		head = fmt.Sprintf("%s %s; %s", r, r.Stalled, r.Summary)
	}
	return printable.Line(head)
}

// Closing adds the details to the Headline.
func (r *Report) Closing() string {
	text := r.Headline()
	for _, line := range r.Details {
		text += "\n  " + printable.Line(line)
	}
	return text
}

func (d *desired) report() *Report {
	w := d.Workload
	r := &Report{Revisions: d.Revisions, Object: Object{APIVersion: w.APIVersion, Kind: w.Kind, Metadata: Metadata{
		Metadata: api.Metadata{
			Name:        w.Name,
			Namespace:   w.Namespace,
			UID:         d.UID,
			Labels:      w.Labels,
			Annotations: w.Annotations,
		},
		Generation:        d.Generation,
		CreationTimestamp: d.Created.UTC().Truncate(time.Second),
	}}}
	for _, port := range d.Ports() {
		r.Ports = append(r.Ports, describePort(port).Address()+" -> "+string(port.Target))
	}
	return r
}

// asJSON encodes a value of a type that always encodes.
func asJSON[T any](value T) json.RawMessage {
	text, _ := json.Marshal(value)
	return text
}

// oneLine makes text fit a line of a report.
func oneLine(text string) string {
	const longest = 300
	text = strings.Join(strings.Fields(text), " ")
	if len(text) > longest {
		return strings.ToValidUTF8(text[:longest], "") + "…"
	}
	return text
}

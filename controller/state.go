package controller

import (
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"podinit/manifest"
	"podinit/policy/workload"
)

// desired is what a workload is to be.
type desired struct {
	Version    int                `json:"version"`
	UID        string             `json:"uid"`
	Created    time.Time          `json:"created"`
	Generation int                `json:"generation"`
	Workload   *manifest.Workload `json:"workload"`
	Settings   Settings           `json:"settings"`
	// Revisions are oldest first, and the last is the one that is wanted.
	Revisions []*Revision `json:"revisions"`
	// PausedByCommand is set from `rollout pause` until `rollout resume`, or an apply that states `paused`.
	PausedByCommand bool `json:"pausedByCommand,omitempty"`

	// withheld are addresses that Ports leaves out.
	withheld []string
}

func (d *desired) current() *Revision { return d.Revisions[len(d.Revisions)-1] }

func (d *desired) isSound() bool {
	return d.Workload != nil && len(d.Revisions) > 0 && !slices.Contains(d.Revisions, nil)
}

// Ports returns the ports to publish: those of the manifest and those of the flags. A flag replaces those
// of the manifest that have its host port, or that lead where it does.
func (d *desired) Ports() []manifest.Published {
	isReplaced := func(own manifest.Published) bool {
		return slices.ContainsFunc(d.Settings.Publish, func(given manifest.Published) bool {
			sameTarget := given.Target == own.Target || string(given.Target) == strconv.Itoa(own.Number)
			return given.Protocol == own.Protocol && (given.HostPort == own.HostPort || sameTarget)
		})
	}
	all := append(slices.DeleteFunc(slices.Clone(d.Workload.Ports), isReplaced), d.Settings.Publish...)
	return slices.DeleteFunc(all, func(port manifest.Published) bool {
		return slices.Contains(d.withheld, port.Address())
	})
}

// Revision is one template that the workload has had.
type Revision struct {
	Number  int       `json:"revision"`
	Hash    string    `json:"hash"`
	Created time.Time `json:"created"`
	Images  []string  `json:"images,omitempty"`
	Cause   string    `json:"changeCause,omitempty"`
}

type storedTemplate struct {
	Version  int                `json:"version"`
	Template *manifest.Template `json:"template"`
}

// progress is all that a controller knows and could not find out again. A pod is in
// Pods before it is launched, and leaves in the same write that counts it.
type progress struct {
	Version int             `json:"version"`
	Pods    []storedPod     `json:"pods,omitempty"`
	Records []record        `json:"records,omitempty"`
	Kind    json.RawMessage `json:"kind,omitempty"`
	Stop    *stopCause      `json:"stop,omitempty"`
	Final   *Report         `json:"final,omitempty"`
	// FinalHash is hashOf the last template, and is stored with Final. The revision's own hash may differ.
	FinalHash string `json:"finalHash,omitempty"`
	// ClosedPorts are the addresses that the controller could not bind when it adopted the workload.
	ClosedPorts []string `json:"closedPorts,omitempty"`
	// Resumed is set by a command that brings the workload back, until a controller has adopted it.
	Resumed bool `json:"resumed,omitempty"`
	// Gate says for which revision the workload's dependencies have been met.
	Gate workload.Gate `json:"gate,omitzero"`
	// Boot is the pods.BootID of the controller that wrote this.
	Boot string `json:"boot,omitempty"`
}

func (p *progress) isSound() bool {
	return (p.Final == nil || p.Final.ExitCode != nil) && !slices.ContainsFunc(p.Pods, func(pod storedPod) bool {
		return !manifest.IsKey(pod.Name)
	})
}

type storedPod struct {
	workload.Pod
	// Begun is set once its PID 1 has been set up. From then on, to leave no result is a failure.
	Begun bool `json:"begun,omitempty"`
	// Job names the one of a CronJob's Jobs that it belongs to.
	Job string `json:"job,omitempty"`
}

// A record is an ended pod whose directory is kept.
type record struct {
	Name   string `json:"name"`
	Failed bool   `json:"failed,omitempty"`
	Bytes  int64  `json:"bytes"`
	// Job is the pod's.
	Job string `json:"job,omitempty"`
	// Replaced keeps the pod out of the workload's plain `logs`.
	Replaced bool `json:"replaced,omitempty"`
	// Last is set if the pod ended in the workload's own stop.
	Last bool `json:"last,omitempty"`
	// Inherited is set if the pod belonged to an earlier workload of this name.
	Inherited bool `json:"inherited,omitempty"`
}

type stopCause struct {
	Signal int    `json:"signal"`
	Text   string `json:"text"`
	// KillAt, if set, stands in for the pods' grace periods.
	KillAt time.Time `json:"killAt,omitzero"`
	// Shutdown is set if only a signal has asked for the stop, and no command. Boot is then the machine's pods.BootID.
	Shutdown bool   `json:"shutdown,omitempty"`
	Boot     string `json:"boot,omitempty"`
}

// Package api is what a pod's PID 1 and its clients agree on: the status, the
// control socket's routes, and the files of a pod's record.
package api

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"
)

// Pod is part of a Kubernetes Pod, with some fields of podinit's own.
type Pod struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   Metadata `json:"metadata"`
	Status     Status   `json:"status"`
}

// Metadata names a pod.
type Metadata struct {
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace,omitempty"`
	UID         string            `json:"uid,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Status is the state of a pod and its apps. It has an ExitCode once the pod has ended or is held.
type Status struct {
	Phase    string `json:"phase"`
	Reason   string `json:"reason,omitempty"`
	Message  string `json:"message,omitempty"`
	ExitCode *int   `json:"exitCode,omitempty"`
	Held     bool   `json:"held,omitempty"`
	Stopping bool   `json:"stopping,omitempty"`
	// StopRequested says that `podinit stop` ended the pod, and not a signal or an exit.
	StopRequested bool      `json:"stopRequested,omitempty"`
	HostIP        string    `json:"hostIP,omitempty"`
	HostIPs       []Address `json:"hostIPs,omitempty"`
	PodIP         string    `json:"podIP,omitempty"`
	PodIPs        []Address `json:"podIPs,omitempty"`
	// PodinitVersion is that of a live pod's PID 1. It, Ports, and HostPorts as in "8080/tcp", are added by the client.
	PodinitVersion        string          `json:"podinitVersion,omitempty"`
	Ports                 []PublishedPort `json:"ports,omitempty"`
	HostPorts             []string        `json:"hostPorts,omitempty"`
	QOSClass              string          `json:"qosClass,omitempty"`
	StartTime             time.Time       `json:"startTime"`
	Conditions            []Condition     `json:"conditions,omitempty"`
	InitContainerStatuses []App           `json:"initContainerStatuses,omitempty"`
	ContainerStatuses     []App           `json:"containerStatuses,omitempty"`
	Groups                []Group         `json:"groups,omitempty"`
}

// Address is an IP address of the pod or its host.
type Address struct {
	IP string `json:"ip"`
}

// Condition is one of Initialized, ContainersReady and Ready.
type Condition struct {
	Type               string    `json:"type"`
	Status             string    `json:"status"`
	Reason             string    `json:"reason,omitempty"`
	LastTransitionTime time.Time `json:"lastTransitionTime"`
}

// App is a container status.
type App struct {
	Name         string `json:"name"`
	Role         string `json:"role"`
	Image        string `json:"image,omitempty"`
	ImageID      string `json:"imageID,omitempty"`
	Ready        bool   `json:"ready"`
	Started      bool   `json:"started"`
	RestartCount int    `json:"restartCount"`
	// OnDemand marks an app that a schedule or a request starts. The pod is ready without it.
	OnDemand bool `json:"onDemand,omitempty"`
	// Run is the number that the latest run has in the app's log.
	Run       int    `json:"run"`
	State     State  `json:"state"`
	LastState State  `json:"lastState"`
	Usage     *Usage `json:"usage,omitempty"`
}

// LastExit is the end of the app's latest run to have one, or nil.
func (a App) LastExit() *Terminated {
	if a.State.Terminated != nil {
		return a.State.Terminated
	}
	return a.LastState.Terminated
}

// State is what an app is doing. At most one field is set.
type State struct {
	Waiting    *Waiting    `json:"waiting,omitempty"`
	Running    *Running    `json:"running,omitempty"`
	Terminated *Terminated `json:"terminated,omitempty"`
}

// Waiting is the state of an app that is yet to run. It has Until set during a back-off.
type Waiting struct {
	Reason  string    `json:"reason"`
	Message string    `json:"message,omitempty"`
	Until   time.Time `json:"until,omitzero"`
}

// Running is the state of an app that is running.
type Running struct {
	StartedAt time.Time `json:"startedAt"`
}

// Terminated is how a run ended.
type Terminated struct {
	ExitCode   int       `json:"exitCode"`
	Signal     int       `json:"signal,omitempty"`
	Reason     string    `json:"reason"`
	Message    string    `json:"message,omitempty"`
	StartedAt  time.Time `json:"startedAt"`
	FinishedAt time.Time `json:"finishedAt"`
}

// MaxTerminationMessage is the most that the kubelet reads of a termination log. It reads the end.
const MaxTerminationMessage = 4096

// Usage is what a running app's cgroup says. A field is left out where its
// controller is missing.
type Usage struct {
	MemoryBytes *int64   `json:"memoryBytes,omitempty"`
	CPUSeconds  *float64 `json:"cpuSeconds,omitempty"`
}

// Group is the status of a supervision group.
type Group struct {
	Name         string   `json:"name"`
	Strategy     string   `json:"strategy"`
	Members      []string `json:"members"`
	Running      bool     `json:"running"`
	RestartCount int      `json:"restartCount"`
	Reason       string   `json:"reason,omitempty"`
	Message      string   `json:"message,omitempty"`
}

// Encode gives the pod as indented JSON.
func (p *Pod) Encode() []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(p)
	return out.Bytes()
}

// Apps lists the apps that target stands for: an app, all that are under a
// group, or for "" all of the pod.
func (s *Status) Apps(target string) (apps []App) {
	if target == "" {
		return slices.Concat(s.InitContainerStatuses, s.ContainerStatuses)
	}
	if i := slices.IndexFunc(s.Groups, func(g Group) bool { return g.Name == target }); i >= 0 {
		for _, member := range s.Groups[i].Members {
			apps = append(apps, s.Apps(member)...)
		}
		return apps
	}
	// Callers ask for each app in turn, so nothing is copied here.
	for _, list := range [][]App{s.InitContainerStatuses, s.ContainerStatuses} {
		for i := range list {
			if list[i].Name == target {
				return []App{list[i]}
			}
		}
	}
	return nil
}

// Targets lists the names of the apps and groups.
func (s *Status) Targets() (names []string) {
	for _, app := range s.Apps("") {
		names = append(names, app.Name)
	}
	for _, group := range s.Groups {
		names = append(names, group.Name)
	}
	return names
}

// Ready is TargetReady for the whole pod. Unlike the Ready condition, it holds
// beside a main app that has succeeded.
func (s *Status) Ready() bool { return s.TargetReady("") }

// TargetReady reports whether each app of target is ready or has succeeded. Of
// those that are not init apps, not all may have succeeded.
func (s *Status) TargetReady(target string) bool {
	apps := slices.DeleteFunc(slices.Clone(s.Apps(target)), func(a App) bool { return a.OnDemand && a.Name != target })
	if len(apps) == 0 {
		return s.Phase == "Running" && !s.Stopping
	}
	serving := !s.Stopping && slices.ContainsFunc(apps, func(a App) bool { return a.Ready })
	return !slices.ContainsFunc(apps, func(a App) bool {
		return !a.Ready &&
			(a.Role != "init" && !serving || a.State.Terminated == nil || a.State.Terminated.ExitCode != 0)
	})
}

// Outcome is the exit code of target, once it has ended for good: the pod's, or
// that of the first of its apps that failed.
func (s *Status) Outcome(target string) (code int, ended bool) {
	for _, app := range s.Apps(target) {
		switch end := app.State.Terminated; {
		case target == "" || end == nil:
			if s.ExitCode == nil {
				return 0, false
			}
			return *s.ExitCode, true
		case code == 0:
			code = end.ExitCode
		}
	}
	if s.ExitCode != nil && len(s.Apps(target)) == 0 {
		return *s.ExitCode, true
	}
	return code, true
}

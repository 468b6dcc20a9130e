package stage1

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"podinit/manifest"
	"podinit/policy"
	"podinit/stage1/internal/logs"
)

// These types are the part of a Kubernetes Pod that --result gives, plus
// status.exitCode and status.groups.
type (
	podResult struct {
		APIVersion string    `json:"apiVersion"`
		Kind       string    `json:"kind"`
		Metadata   metadata  `json:"metadata"`
		Status     podStatus `json:"status"`
	}
	metadata struct {
		Name        string            `json:"name"`
		Labels      map[string]string `json:"labels,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
	}
	podStatus struct {
		Phase                 policy.Phase      `json:"phase"`
		Reason                string            `json:"reason,omitempty"`
		Message               string            `json:"message,omitempty"`
		ExitCode              int               `json:"exitCode"`
		StartTime             string            `json:"startTime"`
		Conditions            []condition       `json:"conditions"`
		InitContainerStatuses []containerStatus `json:"initContainerStatuses,omitempty"`
		ContainerStatuses     []containerStatus `json:"containerStatuses,omitempty"`
		Groups                []groupStatus     `json:"groups,omitempty"`
	}
	condition struct {
		Type   string `json:"type"`
		Status string `json:"status"`
	}
	containerStatus struct {
		Name         string         `json:"name"`
		Ready        bool           `json:"ready"`
		Started      bool           `json:"started"`
		RestartCount int            `json:"restartCount"`
		State        containerState `json:"state"`
		LastState    containerState `json:"lastState"`
	}
	containerState struct {
		Waiting    *waiting    `json:"waiting,omitempty"`
		Running    *running    `json:"running,omitempty"`
		Terminated *terminated `json:"terminated,omitempty"`
	}
	waiting struct {
		Reason  string `json:"reason"`
		Message string `json:"message,omitempty"`
	}
	running struct {
		StartedAt string `json:"startedAt"`
	}
	terminated struct {
		ExitCode   int    `json:"exitCode"`
		Signal     int    `json:"signal,omitempty"`
		Reason     string `json:"reason"`
		Message    string `json:"message,omitempty"`
		StartedAt  string `json:"startedAt"`
		FinishedAt string `json:"finishedAt"`
	}
	groupStatus struct {
		Name         string `json:"name"`
		Running      bool   `json:"running"`
		RestartCount int    `json:"restartCount"`
		Reason       string `json:"reason,omitempty"`
		Message      string `json:"message,omitempty"`
	}
)

// podMessageBytes is the kubelet's limit on all of a pod's messages together.
const podMessageBytes = 12 << 10

type resultWriter struct {
	began        time.Time
	messageBytes int
}

func encodeResult(pod *manifest.Pod, status policy.Status, began time.Time) []byte {
	w := resultWriter{began, podMessageBytes / len(pod.Apps)}
	s := podStatus{Phase: status.Phase, Reason: status.Reason, Message: status.Message, ExitCode: status.ExitCode, StartTime: w.time(0)}
	ready := len(status.Apps) > 0
	for i, app := range status.Apps {
		spec := pod.Apps[i]
		ready = ready && (app.Ready || spec.Role == manifest.Init)
		if entry := w.container(spec.Name, app); spec.Role == manifest.Main {
			s.ContainerStatuses = append(s.ContainerStatuses, entry)
		} else {
			s.InitContainerStatuses = append(s.InitContainerStatuses, entry)
		}
	}
	slices.SortFunc(s.ContainerStatuses, func(a, b containerStatus) int { return strings.Compare(a.Name, b.Name) })
	truth := map[bool]string{true: "True", false: "False"}
	s.Conditions = []condition{{"Initialized", truth[status.Initialized]}, {"ContainersReady", truth[ready]}, {"Ready", truth[ready]}}
	for i, group := range status.Groups {
		s.Groups = append(s.Groups, groupStatus{pod.Groups[i].Name, group.Running, group.Restarts, group.Reason, group.Message})
	}
	var indented bytes.Buffer
	_ = json.Indent(&indented, logs.AppendJSON(nil, podResult{"v1", "Pod", metadata{pod.Name, pod.Labels, pod.Annotations}, s}), "", "  ")
	return indented.Bytes()
}

func (w resultWriter) time(at policy.Instant) string {
	return w.began.Add(time.Duration(at)).UTC().Format(time.RFC3339)
}

func (w resultWriter) container(name string, app policy.AppStatus) containerStatus {
	c := containerStatus{Name: name, Ready: app.Ready, Started: app.Started, RestartCount: app.Restarts}
	c.State.Terminated, c.LastState.Terminated = w.terminated(app.Ended), w.terminated(app.Previous)
	if app.Waiting != nil {
		c.State.Waiting = &waiting{app.Waiting.Reason, app.Waiting.Message}
	}
	if app.RunningSince != nil {
		c.State.Running = &running{w.time(*app.RunningSince)}
	}
	return c
}

func (w resultWriter) terminated(exit *policy.Exit) *terminated {
	if exit == nil {
		return nil
	}
	return &terminated{exit.Code, exit.Signal, exit.Reason, cutTo(exit.FullMessage(), w.messageBytes), w.time(exit.StartedAt), w.time(exit.FinishedAt)}
}

// setUpFailure describes a pod that failed through no act of its apps.
func setUpFailure(pod *manifest.Pod, err error) (report string, status policy.Status) {
	status = policy.Status{Phase: policy.Failed, Reason: "InternalError", Message: err.Error(), ExitCode: policy.CodeInternal}
	return fmt.Sprintf("pod %s failed (exit %d): %s\n", pod.Name, status.ExitCode, strings.ReplaceAll(status.Message, "\n", "\n  ")), status
}

// FailureResult is --result for a pod whose PID 1 could not give one.
func FailureResult(pod *manifest.Pod, err error) []byte {
	_, status := setUpFailure(pod, err)
	return encodeResult(pod, status, time.Now())
}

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
		APIVersion string     `json:"apiVersion"`
		Kind       string     `json:"kind"`
		Metadata   objectMeta `json:"metadata"`
		Status     podStatus  `json:"status"`
	}
	objectMeta struct {
		Name        string            `json:"name"`
		Namespace   string            `json:"namespace"`
		UID         string            `json:"uid"`
		Labels      map[string]string `json:"labels,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
	}
	podStatus struct {
		Phase                 policy.Phase      `json:"phase"`
		Reason                string            `json:"reason,omitempty"`
		Message               string            `json:"message,omitempty"`
		ExitCode              int               `json:"exitCode"`
		QOSClass              string            `json:"qosClass"`
		StartTime             string            `json:"startTime"`
		Conditions            []condition       `json:"conditions"`
		InitContainerStatuses []containerStatus `json:"initContainerStatuses,omitempty"`
		ContainerStatuses     []containerStatus `json:"containerStatuses,omitempty"`
		Groups                []groupStatus     `json:"groups,omitempty"`
	}
	condition struct {
		Type               string `json:"type"`
		Status             string `json:"status"`
		Reason             string `json:"reason,omitempty"`
		LastTransitionTime string `json:"lastTransitionTime"`
	}
	containerStatus struct {
		Name         string         `json:"name"`
		Image        string         `json:"image,omitempty"`
		ImageID      string         `json:"imageID,omitempty"`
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

// kubeletDeadlineMessage is matched by tools that watch pods.
const kubeletDeadlineMessage = "Pod was active on the node longer than the specified deadline"

type resultWriter struct {
	began        time.Time
	messageBytes int
	dialect      manifest.Dialect
}

func encodeResult(pod *manifest.Pod, status policy.Status, began time.Time) []byte {
	w := resultWriter{began, podMessageBytes / len(pod.Apps), pod.Dialect}
	s := podStatus{Phase: status.Phase, Reason: status.Reason, Message: status.Message, ExitCode: status.ExitCode, QOSClass: pod.QOSClass(), StartTime: w.time(0), Conditions: w.conditions(status)}
	if w.dialect == manifest.Kubernetes && s.Reason == policy.ReasonDeadlineExceeded {
		s.Message = kubeletDeadlineMessage
	}
	for i, app := range status.Apps {
		spec := pod.Apps[i]
		if entry := w.container(spec, app); spec.Role == manifest.Main {
			s.ContainerStatuses = append(s.ContainerStatuses, entry)
		} else {
			s.InitContainerStatuses = append(s.InitContainerStatuses, entry)
		}
	}
	slices.SortFunc(s.ContainerStatuses, func(a, b containerStatus) int { return strings.Compare(a.Name, b.Name) })
	for i, group := range status.Groups {
		s.Groups = append(s.Groups, groupStatus{pod.Groups[i].Name, group.Running, group.Restarts, group.Reason, group.Message})
	}
	var indented bytes.Buffer
	_ = json.Indent(&indented, logs.AppendJSON(nil, podResult{"v1", "Pod", objectMeta{pod.Name, pod.Namespace, pod.UID, pod.Labels, pod.Annotations}, s}), "", "  ")
	return indented.Bytes()
}

func (w resultWriter) time(at policy.Instant) string {
	return w.began.Add(time.Duration(at)).UTC().Format(time.RFC3339)
}

func (w resultWriter) conditions(s policy.Status) []condition {
	initialized := condition{"Initialized", "True", "", w.time(s.InitializedAt)}
	if !s.Initialized {
		initialized = condition{"Initialized", "False", "ContainersNotInitialized", w.time(0)}
	}
	status, reason := "False", "ContainersNotReady"
	switch {
	case s.Phase == policy.Succeeded:
		reason, initialized.Reason = "PodCompleted", "PodCompleted"
	case s.Phase == policy.Failed:
		reason = "PodFailed"
	case s.Ready:
		status, reason = "True", ""
	}
	changed := w.time(s.ReadyChangedAt)
	return []condition{initialized, {"ContainersReady", status, reason, changed}, {"Ready", status, reason, changed}}
}

func (w resultWriter) container(spec *manifest.App, app policy.AppStatus) containerStatus {
	c := containerStatus{Name: spec.Name, Image: spec.Image, Ready: app.Ready, Started: app.Started, RestartCount: app.Restarts}
	if spec.Resolved != nil {
		c.ImageID = spec.Resolved.ID
	}
	c.State.Terminated, c.LastState.Terminated = w.terminated(app.Ended), w.terminated(app.Previous)
	if app.Waiting != nil && app.Waiting.Reason == "Skipped" && w.dialect == manifest.Kubernetes {
		c.State.Waiting = &waiting{Reason: "PodInitializing"}
	} else if app.Waiting != nil {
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
	reason, message := exit.Reason, exit.FullMessage()
	// The kubelet says no more than this; the closing report still does.
	if w.dialect == manifest.Kubernetes && reason != policy.ReasonStartError {
		if message = exit.Message; reason == policy.ReasonGracePeriodExpired {
			reason = policy.ReasonError
		}
	}
	return &terminated{exit.Code, exit.Signal, reason, cutTo(message, w.messageBytes), w.time(exit.StartedAt), w.time(exit.FinishedAt)}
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

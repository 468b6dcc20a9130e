package stage1

import (
	"strings"
	"time"

	"podinit/internal/api"
	"podinit/internal/order"
	"podinit/internal/record"
	"podinit/manifest"
	"podinit/policy"
)

// A snapshot is a pod's state at one moment.
type snapshot struct {
	pod    *manifest.Pod
	status policy.Status
	began  time.Time
	// runs holds the number of each app's latest run.
	runs []int
}

// describe gives the snapshot as the control socket and the pod's record show it.
func (s snapshot) describe() *api.Pod {
	pod, status := s.pod, s.status
	out := api.Status{
		Phase:         string(status.Phase),
		Reason:        status.Reason,
		Message:       status.Message,
		Held:          status.Held,
		Stopping:      status.Stopping,
		StopRequested: status.StopRequested,
		QOSClass:      pod.QOSClass(),
		StartTime:     s.time(0),
		Conditions:    s.conditions(),
	}
	podIPs, hostIPs := pod.Network.Reported()
	out.PodIP, out.PodIPs = podIPs[0], addresses(podIPs)
	out.HostIP, out.HostIPs = hostIPs[0], addresses(hostIPs)
	if status.Phase == policy.Succeeded || status.Phase == policy.Failed {
		out.ExitCode = &status.ExitCode
	}
	for i := range status.Apps {
		if pod.Apps[i].IsRunner {
			continue
		}
		if pod.Apps[i].Role == manifest.Main {
			out.ContainerStatuses = append(out.ContainerStatuses, s.app(i))
		} else {
			out.InitContainerStatuses = append(out.InitContainerStatuses, s.app(i))
		}
	}
	order.By(out.ContainerStatuses, func(a, b api.App) int { return strings.Compare(a.Name, b.Name) })
	for i, group := range status.Groups {
		spec := pod.Groups[i]
		out.Groups = append(out.Groups, api.Group{
			Name: spec.Name, Strategy: string(spec.Strategy), Members: spec.Members,
			Running: group.Running, RestartCount: group.Restarts, Reason: group.Reason, Message: group.Message,
		})
	}
	return &api.Pod{
		APIVersion: "v1",
		Kind:       "Pod",
		Status:     out,
		Metadata: api.Metadata{
			Name:        pod.Name,
			Namespace:   pod.Namespace,
			UID:         pod.UID,
			Labels:      pod.Labels,
			Annotations: pod.Annotations,
		},
	}
}

func addresses(ips []string) (list []api.Address) {
	for _, ip := range ips {
		list = append(list, api.Address{IP: ip})
	}
	return list
}

// time gives the clock time of an instant, in whole seconds, as in Kubernetes.
func (s snapshot) time(at policy.Instant) time.Time {
	return s.began.Add(time.Duration(at)).UTC().Truncate(time.Second)
}

func (s snapshot) conditions() []api.Condition {
	initialized := api.Condition{
		Type:               "Initialized",
		Status:             "True",
		LastTransitionTime: s.time(s.status.InitializedAt),
	}
	if !s.status.Initialized {
		initialized.Status, initialized.Reason = "False", "ContainersNotInitialized"
	}
	ready := api.Condition{
		Type:               "Ready",
		Status:             "False",
		Reason:             "ContainersNotReady",
		LastTransitionTime: s.time(s.status.ReadyChangedAt),
	}
	switch {
	case s.status.Phase == policy.Succeeded:
		ready.Reason, initialized.Reason = "PodCompleted", "PodCompleted"
	case s.status.Phase == policy.Failed:
		ready.Reason = "PodFailed"
	case s.status.Ready:
		ready.Status, ready.Reason = "True", ""
	}
	containers := ready
	containers.Type = "ContainersReady"
	return []api.Condition{initialized, containers, ready}
}

func (s snapshot) app(index int) api.App {
	spec, app := s.pod.Apps[index], s.status.Apps[index]
	out := api.App{
		Name: spec.Name, Role: string(spec.Role), Image: spec.Image,
		Ready: app.Ready, Started: app.Started, RestartCount: app.Restarts, Run: s.runs[index],
	}
	out.OnDemand = spec.Dormant || spec.Schedule != ""
	if spec.Resolved != nil {
		out.ImageID = spec.Resolved.ID
	}
	out.State.Terminated, out.LastState.Terminated = s.terminated(app.Ended), s.terminated(app.Previous)
	switch w := app.Waiting; {
	case w != nil:
		out.State.Waiting = &api.Waiting{Reason: w.Reason, Message: w.Message}
		if w.Until != nil {
			out.State.Waiting.Until = s.began.Add(time.Duration(*w.Until)).UTC()
		}
	case app.RunningSince != nil:
		out.State.Running = &api.Running{StartedAt: s.time(*app.RunningSince)}
	}
	return out
}

func (s snapshot) terminated(exit *policy.Exit) *api.Terminated {
	if exit == nil {
		return nil
	}
	return &api.Terminated{
		ExitCode:   exit.Code,
		Signal:     exit.Signal,
		Reason:     exit.Reason,
		Message:    record.Truncate(exit.FullMessage(), record.MaxPodMessages/len(s.pod.Apps)),
		StartedAt:  s.time(exit.StartedAt),
		FinishedAt: s.time(exit.FinishedAt),
	}
}

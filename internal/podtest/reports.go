package podtest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Event is a line of --events.
type Event struct {
	Time                              time.Time
	Type, App, Group, Reason, Message string
	ExitCode                          *int
}

// Events returns the events so far that have one of the types, or all of them.
func (p *Pod) Events(types ...string) (events []Event) {
	p.t.Helper()
	for line := range strings.Lines(p.Read("events")) {
		if !strings.HasSuffix(line, "\n") {
			break
		}
		var e Event
		p.Must(json.Unmarshal([]byte(line), &e))
		if len(types) == 0 || slices.Contains(types, e.Type) {
			events = append(events, e)
		}
	}
	return events
}

// Story gives the events of those types as "started db, exited db".
func (p *Pod) Story(types ...string) string {
	p.t.Helper()
	var steps []string
	for _, e := range p.Events(types...) {
		steps = append(steps, strings.TrimSpace(e.Type+" "+e.App+e.Group))
	}
	return strings.Join(steps, ", ")
}

// Count counts the events of a type for an app or group.
func (p *Pod) Count(eventType, name string) int {
	p.t.Helper()
	return len(slices.DeleteFunc(p.Events(eventType), func(e Event) bool { return e.App+e.Group != name }))
}

// AwaitEvent waits until Count has reached times.
func (p *Pod) AwaitEvent(eventType, name string, times int) {
	p.t.Helper()
	p.Await(
		fmt.Sprintf("%s %s, %d times", eventType, name, times),
		func() bool { return p.Count(eventType, name) >= times },
	)
}

// Status is the status in --result.
type Status struct {
	Phase, Reason, Message, QOSClass         string
	ExitCode                                 int
	InitContainerStatuses, ContainerStatuses []AppStatus
	Groups                                   []struct {
		Name, Reason string
		RestartCount int
	}
}

// AppStatus is one app's part of Status.
type AppStatus struct {
	Name, Image      string
	RestartCount     int
	Ready            bool
	State, LastState struct {
		Waiting    struct{ Reason, Message string }
		Terminated struct {
			ExitCode, Signal int
			Reason, Message  string
		}
	}
}

// Status reads --result.
func (p *Pod) Status() Status {
	p.t.Helper()
	var result struct{ Status Status }
	p.Must(json.Unmarshal([]byte(p.Read("result")), &result))
	return result.Status
}

// App returns one app's status from --result.
func (p *Pod) App(name string) AppStatus {
	p.t.Helper()
	return p.appIn(p.Status(), name)
}

func (p *Pod) appIn(status Status, name string) AppStatus {
	p.t.Helper()
	all := slices.Concat(status.InitContainerStatuses, status.ContainerStatuses)
	i := slices.IndexFunc(all, func(a AppStatus) bool { return a.Name == name })
	if i < 0 {
		p.Fatalf("no app %s in the result", name)
	}
	return all[i]
}

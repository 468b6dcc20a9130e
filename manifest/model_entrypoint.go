package manifest

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"podinit/internal/document"
)

// Variables that podinit sets, or reads.
const (
	// IndexVariable numbers the copies of an app that has `replicas`.
	IndexVariable = "PODINIT_INDEX"
	// ProfilesVariable names profiles, with commas between them.
	ProfilesVariable = "PODINIT_PROFILES"
	// These tell a postStop hook how the run ended.
	ExitCodeVariable   = "PODINIT_EXIT_CODE"
	ExitReasonVariable = "PODINIT_EXIT_REASON"
	ExitSignalVariable = "PODINIT_EXIT_SIGNAL"
	// EventVariable holds the event for the command of an EventHandler.
	EventVariable = "PODINIT_EVENT"
)

// EnvFiles are read in order, and a later one wins. A manifest may write a single one without the list.
type EnvFiles []EnvFile

// An EnvFile is a file of variables in Compose's syntax. A manifest may write only its path.
type EnvFile struct {
	Path string `json:"path"`
	// Required, if false, lets the file be missing.
	Required *bool `json:"required,omitempty"`

	at document.Place
}

// IsRequired reports whether it is an error for the file to be missing.
func (f *EnvFile) IsRequired() bool { return f.Required == nil || *f.Required }

func (e *EnvFiles) decode(d *Compiler, at document.Place) {
	if at.Node.Kind == document.List {
		d.List(at, reflect.ValueOf(e).Elem())
		return
	}
	*e = make(EnvFiles, 1)
	(*e)[0].decode(d, at)
}

func (f *EnvFile) decode(d *Compiler, at document.Place) {
	f.at = at
	if at.IsMap() {
		f.at = at.Field("path")
		d.Fields(at, reflect.ValueOf(f).Elem())
	} else if d.Expect(at, document.String, "the path of a file") {
		f.Path = d.Literal(at)
	}
	if f.Path == "" {
		d.Errorf(f.at, "needs the path of a file")
	}
	CheckHostSidePath(d.Findings, f.at)
}

// A Umask is always written in octal, with or without a leading zero.
type Umask uint32

// MarshalText writes the mask in octal.
func (u Umask) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%04o", uint32(u)), nil }

// UnmarshalText reads an octal mask.
func (u *Umask) UnmarshalText(text []byte) error {
	mask, err := strconv.ParseUint(strings.TrimPrefix(string(text), "0o"), 8, 9)
	*u = Umask(mask)
	return err
}

func (u *Umask) decode(d *Compiler, at document.Place) {
	if u.UnmarshalText([]byte(d.Literal(at))) != nil {
		d.Unreadablef(at, `expected an octal mask such as "027", got %s`, at.Node.Describe())
	}
}

// An EventHandler is a command or an HTTP call that is told of a pod's events. It has exactly one of the two.
type EventHandler struct {
	Events   []EventName     `json:"events"`
	Exec     *ExecAction     `json:"exec,omitempty"`
	HTTPPost *HTTPPostAction `json:"httpPost,omitempty"`
	// Like names the app whose files, user and variables the handler has.
	Like           string  `json:"like,omitempty"`
	TimeoutSeconds Seconds `json:"timeoutSeconds"`
	// MaxPerMinute bounds the calls for each of the events.
	MaxPerMinute int `json:"maxPerMinute"`

	// Runner names the app that was added to the pod to run Exec. Only the handler starts it.
	Runner string `json:"runner,omitempty" decode:"internal"`
}

// HTTPPostAction sends an event to any address that the pod can reach.
type HTTPPostAction struct {
	URL         string       `json:"url"`
	HTTPHeaders []HTTPHeader `json:"httpHeaders,omitempty"`
}

// An EventName is the type of an event, or one of the narrower names below.
type EventName string

// These name some of the events of a type.
const (
	// EventFailed is an exit that failed, and that nobody asked for.
	EventFailed EventName = "failed"
	// EventOOMKilled is an exit for lack of memory.
	EventOOMKilled EventName = "oomKilled"
	// EventLivenessFailed is the stop of an app whose liveness probe has reached its threshold.
	EventLivenessFailed EventName = "livenessFailed"
)

func (EventName) Choices() []string {
	return strings.Fields(`gaveUp failed oomKilled livenessFailed started ready unready probeFailed hookFailed
		stopping killing exited restarting backoff shutdown skipped unkillable podStopping held finished`)
}

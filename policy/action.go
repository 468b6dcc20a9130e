package policy

import (
	"time"

	"podinit/internal/printable"
	"podinit/manifest"
)

// An Action is something for the caller of Pod.Step to do. Start, Clean, Probe
// and Hook each need exactly one answer, unless a Clean for the run follows.
type Action interface{ action() }

// Start runs the app's command.
type Start struct{ Run Run }

// Signal signals the app's own process.
type Signal struct {
	Run    Run
	Signal int
}

// Kill kills every process of the run.
type Kill struct{ Run Run }

// Clean cancels the run's probes and hooks and ends what it left behind.
type Clean struct {
	Run Run
	// Signal, unless 0, is sent in place of SIGKILL; a Kill follows if need be.
	Signal int
	// Again says that a postStop hook will use the run's files, and another Clean will follow.
	Again bool
}

// Probe runs one probe, within the probe's own timeout.
type Probe struct {
	Run  Run
	Kind manifest.ProbeKind
}

// Hook runs one hook.
type Hook struct {
	Run  Run
	Kind manifest.HookKind
}

// Hold says that the pod has failed and waits, under holdOnFailure, for a Stop.
type Hold struct{}

// Finish ends the pod. It is the last action.
type Finish struct{ Code int }

// Note tells the user what happened. It names an app, a group or neither.
type Note struct {
	Type     NoteType `json:"type"`
	App      string   `json:"app,omitempty"`
	Group    string   `json:"group,omitempty"`
	ExitCode *int     `json:"exitCode,omitempty"`
	Reason   string   `json:"reason,omitempty"`
	Message  string   `json:"message,omitempty"`
	// Detail is podinit's own account of an exit, with which Message starts.
	Detail string `json:"detail,omitempty"`

	// Text says it in words, to follow the name of the app or group.
	Text string `json:"-"`
	// Routine marks a note that a watcher of the pod's output need not see.
	Routine bool `json:"-"`

	// failure marks an exit that failed unasked, and the failed probe that reaches its threshold.
	failure bool
}

// NoteType is the `type` of a line of --events.
type NoteType string

// The types of note, which docs/reference/reports.md explains. Those that a caller acts on are exported.
const (
	noteStarted     NoteType = "started"
	noteReady       NoteType = "ready"
	noteUnready     NoteType = "unready"
	noteProbeFailed NoteType = "probeFailed"
	noteHookFailed  NoteType = "hookFailed"
	noteStopping    NoteType = "stopping"
	noteKilling     NoteType = "killing"
	noteExited      NoteType = "exited"
	noteRestarting  NoteType = "restarting"
	noteBackoff     NoteType = "backoff"
	noteGaveUp      NoteType = "gaveUp"
	noteShutdown    NoteType = "shutdown"
	noteSkipped     NoteType = "skipped"
	NotePodStopping NoteType = "podStopping"
	noteHeld        NoteType = "held"
	NoteFinished    NoteType = "finished"
	noteRequested   NoteType = "requested"
	noteUnkillable  NoteType = "unkillable"
	noteChanged     NoteType = "changed"
)

// String gives the note as a sentence, safe to print on a terminal.
func (n Note) String() string {
	switch {
	case n.App != "":
		return n.App + " " + printable.Line(n.Text)
	case n.Group != "":
		return "group " + n.Group + " " + printable.Line(n.Text)
	default:
		return "pod " + printable.Line(n.Text)
	}
}

// Timing of a stop.
const (
	// lastChance is the least time between a stop signal and SIGKILL, as in the
	// kubelet, unless the grace period itself is shorter.
	lastChance = 2 * time.Second
	// abandonAfter is how long past its deadline a stop waits for the unkillable,
	// and how long after SIGKILL an app is called that.
	abandonAfter = 4500 * time.Millisecond
)

// Exit codes of podinit's own.
const (
	CodeDeadline = 124
	CodeInternal = 125
)

func (Start) action()  {}
func (Signal) action() {}
func (Kill) action()   {}
func (Clean) action()  {}
func (Probe) action()  {}
func (Hook) action()   {}
func (Hold) action()   {}
func (Finish) action() {}
func (Note) action()   {}

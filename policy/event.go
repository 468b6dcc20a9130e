package policy

import (
	"time"

	"podinit/manifest"
)

// Instant is monotonic time since the pod started.
type Instant time.Duration

func (t Instant) add(d time.Duration) Instant { return t + Instant(d) }

// Run names one run of an app, by the app's number. That is its index in the pod's first
// manifest, and Adopt tells those of later apps. Attempts count from 1.
// An event about any run but the app's current one is dropped.
type Run struct{ App, Attempt int }

// An Event is something that happened, for Pod.Step to answer.
type Event interface{ event() }

// Begin starts the pod.
type Begin struct{}

// Tick says that the time from Pod.Deadline has come.
type Tick struct{}

// Stop asks the pod to stop gracefully, whatever app is attached. A second with SIGINT
// kills every app at once.
type Stop struct {
	Signal int
	// Why replaces the signal's name in the report.
	Why string
	// FromEngine says that the signal came from outside podinit's container.
	FromEngine bool
}

// Started answers Start: the app's command is running.
type Started struct{ Run Run }

// StartFailed answers Start: the command could not be run.
type StartFailed struct {
	Run     Run
	Code    int
	Message string
}

// Exited says that a started app's own process has ended.
type Exited struct {
	Run Run
	// Code is 128+Signal when a signal ended it.
	Code, Signal int
	// OOM is set when the kernel killed a process of this run for memory.
	OOM bool
	// NoStopHandler is set when it was PID 1 of its own namespace and had no handler
	// for its stop signal, which the kernel then drops.
	NoStopHandler bool
}

// Cleaned answers Clean: no process of the run is left.
type Cleaned struct {
	Run Run
	// Message is the end of the termination file, and Log of the run's output.
	Message, Log string
	// LeftRunning says that the app's command succeeded, and that another of its processes had to be killed.
	LeftRunning bool
}

// Outcome is the result of one probe.
type Outcome int

// The outcomes. A probe that could not be run is Unknown.
const (
	Pass Outcome = iota
	Fail
	Unknown
)

// ProbeDone answers Probe.
type ProbeDone struct {
	Run     Run
	Kind    manifest.ProbeKind
	Outcome Outcome
	Message string
	// AppExiting marks a failure that came when the app's own process had begun to exit.
	AppExiting bool
}

// HookDone answers Hook. Code is 0 for success.
type HookDone struct {
	Run     Run
	Kind    manifest.HookKind
	Code    int
	Message string
	// AppExiting is as in ProbeDone.
	AppExiting bool
}

func (Begin) event()       {}
func (Tick) event()        {}
func (Stop) event()        {}
func (Started) event()     {}
func (StartFailed) event() {}
func (Exited) event()      {}
func (Cleaned) event()     {}
func (ProbeDone) event()   {}
func (HookDone) event()    {}

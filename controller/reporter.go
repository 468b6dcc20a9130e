package controller

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"podinit/internal/logs"
	"podinit/internal/output"
	"podinit/internal/printable"
	"podinit/internal/report"
)

// An event is a line of a workload's events.
type event struct {
	Time     time.Time `json:"time"`
	Type     string    `json:"type"`
	Pod      string    `json:"pod,omitempty"`
	ExitCode *int      `json:"exitCode,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	Message  string    `json:"message,omitempty"`
}

// readerTimeout is how long a workload that was stopped waits for a stalled reader.
const readerTimeout = 2 * time.Second

// A reporter holds a controller's outputs: its own messages and events, and those of its
// attached pods. Only await and close wait for a reader.
type reporter struct {
	queued *report.Queued
	// events is nil unless asked for.
	stdout, stderr, events, history *logs.Sink
	// eventsFile is that of --events, unless that is stdout or stderr.
	eventsFile *os.File
	// stopping is closed, by hurry, once the workload is told to stop.
	stopping chan struct{}
	hurry    func()

	mu          sync.Mutex
	lastWarning string
	// podWarnings are those that warnOfPod has passed on.
	podWarnings map[string]bool
}

// newReporter stores events under the name history. It opens the file of --events with eventsMode,
// which is os.O_APPEND for a workload that is being adopted.
func newReporter(options runOptions, history string, settings Settings, eventsMode int) (*reporter, error) {
	var sinks logs.Sinks
	r := &reporter{
		stdout:   sinks.Writer(options.Stdout),
		stderr:   sinks.Writer(options.Stderr),
		history:  sinks.Rotating(history, report.EventBytes/2),
		stopping: make(chan struct{}),
	}
	r.hurry = sync.OnceFunc(func() { close(r.stopping) })
	switch file, err := openEvents(settings.Events, eventsMode); {
	case err != nil:
		return nil, fmt.Errorf("--events: %w", err)
	case file == nil:
	case file == os.Stdout && options.Stdout != nil:
		r.events = r.stdout
	case file == os.Stderr && options.Stderr != nil:
		r.events = r.stderr
	default:
		r.events = sinks.Writer(file)
		if !output.IsStandard(file) {
			r.eventsFile = file
		}
	}
	r.queued = report.NewQueued(r.stderr, r.events, r.history, report.Options{
		Format: report.FormatFor(options.LogFormat),
		Level:  report.LevelFor(options.Quiet),
	})
	return r, nil
}

// openEvents opens the file of --events, if there is one. An adoption goes on without a file
// that it cannot open, such as a FIFO whose reader has gone.
func openEvents(name string, mode int) (*os.File, error) {
	switch {
	case name == "":
		return nil, nil
	case mode == os.O_APPEND:
		file, _ := output.Open(name, mode|syscall.O_NONBLOCK)
		return file, nil
	default:
		return output.Open(name, mode)
	}
}

// note records an event.
func (c *controller) note(kind, pod, message string) {
	c.reporter.event(event{Type: kind, Pod: pod, Message: message})
}

// announce is note for what a watcher of an attached workload should see.
func (c *controller) announce(kind, predicate string) {
	c.note(kind, "", predicate)
	c.reporter.say(report.Info, strings.ToLower(c.desired.Workload.Kind)+" "+c.name+" "+predicate)
}

// event records e. It is stored on return, so a client that has its answer finds it.
func (r *reporter) event(e event) {
	e.Time = time.Now().UTC()
	if e.Type == "finished" {
		r.queued.LastEvent(e)
	} else {
		r.queued.Event(e)
	}
	r.history.Flush()
}

// say prints a message, which may quote an app or a manifest.
func (r *reporter) say(level report.Level, message string) {
	r.queued.Log(level, printable.Line(message))
}

// warn prints and records a warning, unless it is the same as the last.
func (r *reporter) warn(err error) {
	r.mu.Lock()
	repeated := r.lastWarning == err.Error()
	r.lastWarning = err.Error()
	r.mu.Unlock()
	if !repeated {
		r.event(event{Type: "warning", Message: err.Error()})
		r.say(report.Warning, err.Error())
	}
}

// warnOfPod says once what the launch of every replica would say.
func (r *reporter) warnOfPod(err error) {
	const most = 64
	r.mu.Lock()
	repeated := r.podWarnings[err.Error()]
	if r.podWarnings == nil || len(r.podWarnings) >= most {
		r.podWarnings = map[string]bool{}
	}
	r.podWarnings[err.Error()] = true
	r.mu.Unlock()
	if !repeated {
		r.warn(err)
	}
}

// close prints how the workload has ended, and waits for the readers.
func (r *reporter) close(final *Report) {
	r.queued.WarnOfDrops()
	if *final.ExitCode != 0 {
		r.queued.Final.Print(report.Error, final.Closing())
	} else if r.queued.Enabled(report.Info) && !final.Stopped {
		r.queued.Final.Log(report.Info, final.Headline())
	}
	r.await(r.queued.Flush)
}

// closeFiles lets go of the files, for a process that outlives the workload.
func (r *reporter) closeFiles() {
	r.history.Close()
	_ = r.eventsFile.Close()
}

// await waits for work that a reader can stall, but not for long after a stop.
func (r *reporter) await(work func()) {
	done := make(chan struct{})
	go func() {
		work()
		close(done)
	}()
	select {
	case <-done:
	case <-r.stopping:
		select {
		case <-done:
		case <-time.After(readerTimeout):
		}
	}
}

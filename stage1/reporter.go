package stage1

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/link"
	"podinit/internal/logs"
	"podinit/internal/record"
	"podinit/internal/report"
	"podinit/policy"
)

// A reporter holds all of PID 1's outputs: its own messages and events, the apps'
// output, and the pod's result. Only flush blocks.
type reporter struct {
	*report.Queued
	style logs.Style
	// apps holds the outputs that are open.
	apps    map[*logs.Output]bool
	appsMu  sync.Mutex
	dir     string
	console link.Console
	// journal is as in link.Output.
	journal int
	// recording is set once warnings are events too, and muted once only warnings are printed.
	recording, muted atomic.Bool

	// stored are the files of the record, which no reader can stall.
	sinks, stored  logs.Sinks
	history        *logs.Sink
	stdout, stderr *logs.Sink
	// These are nil unless asked for.
	events, result, terminationLog *logs.Sink
}

func newReporter(config *link.Config) *reporter {
	o := &config.Output
	r := &reporter{
		apps:    map[*logs.Output]bool{},
		dir:     config.Dir,
		console: o.Console,
		style:   logs.Style{Format: logs.Format(o.LogFormat), Colour: o.Colour, Apps: len(config.Pod.Apps)},
	}
	// Only an attached workload replaces stdout, and its pods share one output.
	if o.Stdout != 0 && r.style.Format != logs.Raw {
		r.style.Pod = config.Pod.Name
	}
	for _, app := range config.Pod.Apps {
		r.style.NameWidth = max(r.style.NameWidth, len(app.Name))
	}
	if o.Journal != 0 {
		r.journal, r.style.Format = o.Journal, logs.Journal
	}
	r.sinks.MayBeRaw = o.Console.Mode.HasTerminal()
	r.history = r.store(api.EventsFile, cmp.Or(config.EventBytes, report.EventBytes))
	r.stdout = r.sinks.For(cmp.Or(o.Stdout, unix.Stdout))
	r.stderr = r.sinks.For(cmp.Or(o.Stderr, unix.Stderr))
	if r.journal != 0 {
		r.stdout = r.sinks.Journal(r.journal, config.Pod.Name)
		r.stderr = r.stdout
	}
	optional := func(fd int) *logs.Sink {
		if fd == 0 {
			return nil
		}
		return r.sinks.For(fd)
	}
	r.events, r.result, r.terminationLog = optional(o.Events), optional(o.Result), optional(o.TerminationLog)
	if config.Host == nil && o.TerminationLog > unix.Stderr && isRegular(o.TerminationLog) {
		r.terminationLog = r.sinks.Ahead(o.TerminationLog, api.MaxTerminationMessage, record.Truncate)
	}
	r.Queued = report.NewQueued(r.stderr, r.events, r.history, report.Options{
		Format:    report.FormatFor(string(r.style.Format)),
		Level:     report.LevelFor(o.Quiet),
		Colour:    o.Colour && r.stderr.IsTerminal(),
		Pod:       r.style.Pod,
		OnWarning: r.noteWarning,
	})
	return r
}

func isRegular(fd int) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG
}

// store keeps up to limit bytes, in two halves, under a name of the pod's directory.
func (r *reporter) store(name string, limit int) *logs.Sink {
	if r.dir == "" {
		return r.stored.Writer(nil)
	}
	return r.stored.Rotating(r.dir+"/"+name, limit/2)
}

// addApp makes the pipes for the output of the app with that index and name.
func (r *reporter) addApp(index int, name string, logBytes int) (*logs.Output, error) {
	style := r.style
	stdout := r.stdout
	switch console := r.console; {
	case name != console.App:
		if console.Foreground {
			stdout = r.stderr
		}
	// A prompt has no newline, and a line format would wait for one.
	case console.Mode.Direct(), (console.Mode.HasTerminal() || console.Foreground) && style.Format != logs.JSON:
		style.Format = logs.Raw
	}
	output, err := logs.NewOutput(style, index, name, stdout, r.stderr, r.store(api.LogFile(name), logBytes))
	if err != nil {
		return nil, err
	}
	r.appsMu.Lock()
	defer r.appsMu.Unlock()
	r.apps[output] = true
	return output, nil
}

// removeApp closes the output of an app that has gone, in the background. Its stored lines stay.
func (r *reporter) removeApp(output *logs.Output) {
	r.appsMu.Lock()
	defer r.appsMu.Unlock()
	if r.apps[output] {
		delete(r.apps, output)
		go output.Close(&r.stored)
	}
}

// An event is a line of the pod's events.
type event struct {
	Time time.Time `json:"time"`
	policy.Note
}

// note prints what the policy has to tell, and records it as an event.
func (r *reporter) note(n policy.Note) {
	isCommandsExit := r.console.Foreground && n.App == r.console.App && n.Reason == policy.ReasonError
	if !n.Routine && !isCommandsExit && !r.muted.Load() {
		r.Log(report.Info, n.String())
	}
	if n.Type == policy.NoteFinished {
		r.LastEvent(event{time.Now().UTC(), n})
	} else {
		r.Event(event{time.Now().UTC(), n})
	}
}

// recordWarnings makes each later warning an event too, since a detached pod has nowhere
// to print. It must wait until the pod's directory has been mounted.
func (r *reporter) recordWarnings() { r.recording.Store(true) }

func (r *reporter) noteWarning(message string) {
	if r.recording.Load() {
		r.note(policy.Note{Type: "warning", Message: message, Routine: true})
	}
}

// leaveStopToController prints only warnings from now on, if the pod's text is part of
// an attached workload's. There the controller tells of a stop that it has asked for.
func (r *reporter) leaveStopToController() {
	r.muted.Store(r.style.Pod != "" && r.style.Format == logs.Prefix)
}

// announce writes the pod's result, and for a pod that has failed the report of why.
func (r *reporter) announce(now snapshot, why string) {
	r.WarnOfDrops()
	if now.status.Phase == policy.Failed {
		level := report.Error
		if now.status.OnlyStopped {
			level = report.Info
		}
		if !r.muted.Load() && !r.commandSpeaksForItself(now) {
			r.Final.Print(level, why)
		}
		if r.terminationLog != nil && r.terminationLog != r.stderr {
			r.terminationLog.Insist(record.TerminationMessage(why))
		}
	}
	if r.result != nil {
		r.result.Insist(now.describe().Encode())
	}
}

// commandSpeaksForItself reports whether the pod ends with the exit code of the command
// after `--`, and podinit has nothing to add to that.
func (r *reporter) commandSpeaksForItself(now snapshot) bool {
	i := slices.Index(now.pod.AppNames(), r.console.App)
	if i < 0 || now.status.Held || !r.console.Mode.Wrapped() && !r.console.Foreground {
		return false
	}
	end := now.status.Apps[i].Ended
	if end == nil || end.Code != now.status.ExitCode {
		return false
	}
	// Beside a manifest, another app's failure may be what has stopped the command.
	return end.Reason == policy.ReasonError || end.Reason == policy.ReasonStopped && !r.console.Foreground
}

// flush waits until all output has been written, and warns of each file that has lost some.
func (r *reporter) flush() {
	r.appsMu.Lock()
	outputs := slices.Collect(maps.Keys(r.apps))
	r.appsMu.Unlock()
	for _, output := range outputs {
		output.Flush()
	}
	r.sinks.Flush()
	r.warnIfIncomplete("stdout", r.stdout)
	r.warnIfIncomplete("--events", r.events)
	r.warnIfIncomplete("--result", r.result)
	r.warnIfIncomplete("--termination-log", r.terminationLog)
	r.warnIfIncomplete("the pod's record", r.history)
	r.stored.Flush()
	r.sinks.Flush()
	if r.journal != 0 {
		logs.AwaitJournal(r.journal)
	}
}

func (r *reporter) warnIfIncomplete(name string, sink *logs.Sink) {
	if sink != nil && sink.Err() != nil {
		r.Warnf("%s is incomplete: %v", name, sink.Err())
	}
}

// admitLoss warns that the pod ends with output unread. It cannot wait long, as stderr may be what has stalled.
func (r *reporter) admitLoss() {
	r.Warnf("the end of the pod's output was not read in time, and is lost")
	written := make(chan struct{})
	go func() {
		r.stderr.Flush()
		close(written)
	}()
	select {
	case <-written:
	case <-time.After(minOutputTimeout / 10):
	}
}

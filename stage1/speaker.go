package stage1

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/link"
	"podinit/internal/record"
	"podinit/manifest"
	"podinit/policy"
	"podinit/stage1/internal/logs"
)

// A speaker writes all that PID 1 says. Only flush blocks.
type speaker struct {
	pod      *manifest.Pod
	style    logs.Style
	voice    logs.Voice
	apps     []*logs.Output
	logBytes int
	dir      string
	console  link.Console

	// stored are the files of the record, which no reader can stall.
	sinks, stored  logs.Sinks
	history        *logs.Sink
	stdout, stderr *logs.Sink
	// These are nil unless asked for.
	events, result, terminationLog *logs.Sink
}

// eventBytes is the most that both halves of the events file hold.
const eventBytes = 2 << 20

func newSpeaker(config *link.Config) *speaker {
	o := &config.Output
	s := &speaker{
		pod:      config.Pod,
		logBytes: config.LogBytes,
		dir:      config.Dir,
		console:  o.Console,
		style:    logs.Style{Format: logs.Format(o.LogFormat), Colour: o.Colour},
	}
	s.sinks.MayBeRaw = o.Console.Mode.HasTerminal()
	s.history = s.store(api.EventsFile, cmp.Or(config.EventBytes, eventBytes))
	for _, app := range config.Pod.Apps {
		s.style.NameWidth = max(s.style.NameWidth, len(app.Name))
	}
	s.stdout, s.stderr = s.sinks.For(cmp.Or(o.Stdout, unix.Stdout)), s.sinks.For(cmp.Or(o.Stderr, unix.Stderr))
	optional := func(fd int) *logs.Sink {
		if fd == 0 {
			return nil
		}
		return s.sinks.For(fd)
	}
	s.events, s.result, s.terminationLog = optional(o.Events), optional(o.Result), optional(o.TerminationLog)
	if config.Host == nil && o.TerminationLog > unix.Stderr && isRegular(o.TerminationLog) {
		s.terminationLog = s.sinks.Ahead(o.TerminationLog, record.MaxTerminationMessage, record.Truncate)
	}
	s.voice = s.style.Voice(s.stderr)
	logrus.SetFormatter(s.voice)
	logrus.SetOutput(s.stderr)
	if o.Quiet {
		logrus.SetLevel(logrus.WarnLevel)
	}
	return s
}

func isRegular(fd int) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG
}

// store keeps up to limit bytes, in two halves, under a name of the pod's directory.
func (s *speaker) store(name string, limit int) *logs.Sink {
	if s.dir == "" {
		return s.stored.Discarding()
	}
	return s.stored.Rotating(s.dir+"/"+name, limit/2)
}

func (s *speaker) addApp(index int, name string) (*logs.Output, error) {
	style := s.style
	// A prompt has no newline, and a line format would wait for one.
	if name == s.console.App && (s.console.Mode.Direct() || s.console.Mode.HasTerminal() && style.Format != logs.JSON) {
		style.Format = logs.Raw
	}
	output, err := logs.NewOutput(style, index, name, s.stdout, s.stderr, s.store(api.LogFile(name), s.logBytes))
	if err != nil {
		return nil, fmt.Errorf("app %q: %w", name, err)
	}
	s.apps = append(s.apps, output)
	return output, nil
}

type event struct {
	Time time.Time `json:"time"`
	policy.Note
}

func (s *speaker) note(n policy.Note) {
	if !n.Routine {
		logrus.Info(n.String())
	}
	line := logs.AppendJSON(nil, event{time.Now().UTC(), n})
	for _, sink := range []*logs.Sink{s.events, s.history} {
		switch {
		case sink == nil:
		case n.Type == policy.NoteFinished:
			sink.Insist(line)
		default:
			_, _ = sink.Write(line)
		}
	}
}

// Levels and Fire implement logrus.Hook, so that warnings, which a detached pod
// has nowhere to print, are events too.
func (s *speaker) Levels() []logrus.Level { return []logrus.Level{logrus.ErrorLevel, logrus.WarnLevel} }

func (s *speaker) Fire(entry *logrus.Entry) error {
	s.note(policy.Note{Type: "warning", Message: entry.Message, Routine: true})
	return nil
}

// announce gives the pod's result.
func (s *speaker) announce(now snapshot, report string) {
	dropped := s.stderr.Dropped()
	if s.events != nil && s.events != s.stderr {
		dropped += s.events.Dropped()
	}
	if dropped > 0 {
		warning := fmt.Sprintf(
			"%d of podinit's own messages and events were dropped while their reader was stalled",
			dropped,
		)
		line, _ := s.voice.Format(&logrus.Entry{Time: time.Now(), Level: logrus.WarnLevel, Message: warning})
		s.stderr.Insist(line)
	}
	if now.status.Phase == policy.Failed {
		if !s.console.Mode.Wrapped() || !speaksForItself(now.status) {
			s.stderr.Insist(s.voice.Report(report, !now.status.OnlyStopped))
		}
		if s.terminationLog != nil && s.terminationLog != s.stderr {
			s.terminationLog.Insist(record.TerminationMessage(report))
		}
	}
	if s.result != nil {
		s.result.Insist(now.describe().Encode())
	}
}

// speaksForItself reports whether podinit has nothing to add to an exit code.
func speaksForItself(status policy.Status) bool {
	return !status.Held && slices.ContainsFunc(status.Apps, func(app policy.AppStatus) bool {
		end := app.Ended
		if end == nil || end.Code != status.ExitCode {
			return false
		}
		return end.Reason == policy.ReasonError || end.Reason == policy.ReasonStopped
	})
}

func (s *speaker) flush() {
	for _, output := range s.apps {
		output.Flush()
	}
	s.sinks.Flush()
	for _, file := range []struct {
		name string
		sink *logs.Sink
	}{{"stdout", s.stdout}, {"--events", s.events}, {"--result", s.result}, {"--termination-log", s.terminationLog}, {"the pod's record", s.history}} {
		if file.sink != nil && file.sink.Fault() != nil {
			logrus.Warnf("%s is incomplete: %v", file.name, file.sink.Fault())
		}
	}
	s.stored.Flush()
	s.sinks.Flush()
}

// admitLoss cannot wait long, as stderr may be what has stalled.
func (s *speaker) admitLoss() {
	logrus.Warn("the end of the pod's output was not read in time, and is lost")
	written := make(chan struct{})
	go func() {
		s.stderr.Flush()
		close(written)
	}()
	select {
	case <-written:
	case <-time.After(leastPatience / 10):
	}
}

package commands

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"podinit/cmd/internal/cmdline"
	"podinit/cmd/internal/view"
	"podinit/internal/api"
	"podinit/stage0/pods"
)

// This file has the commands that read what a pod has stored: its logs and its events.

// A HistoryRequest is what `events` asks for, and part of what `logs` does.
type HistoryRequest struct {
	// Follow goes on until the target ends.
	Follow bool
	// Since leaves out what is older.
	Since time.Time
}

func (r *HistoryRequest) declare(f *cmdline.Flags) {
	f.Bool(&r.Follow, "follow f", "go on until the pod ends")
	declareWhen(f, &r.Since, "since", "leave out what is older than `WHEN`: a duration such as 10m or 1d, a date, or a time")
}

func declareWhen(f *cmdline.Flags, at *time.Time, name, usage string) {
	f.Func(name, usage, func(text string) (err error) {
		*at, err = parseWhen(text, time.Now())
		return err
	})
}

func (s *Session) eventsCommand() cmdline.Command {
	return cmdline.Command{
		Name:        "events",
		Summary:     "print what has happened in a pod",
		Operands:    optionalTarget(),
		Description: targetHelp,
		Define:      s.defineEvents,
	}
}

func (s *Session) defineEvents(f *cmdline.Flags) cmdline.Action {
	var r HistoryRequest
	r.declare(f)
	s.declareOutputAndRoot(f)
	return func(call *cmdline.Call) error {
		switch t, err := s.oneWhole(call.Operands, lookup{allowsSilence: true}); {
		case err != nil:
			return err
		case t.workload != nil:
			return t.workload.Events(&r)
		default:
			return s.podEvents(t, &r)
		}
	}
}

func (s *Session) podEvents(t target, r *HistoryRequest) error {
	printer := view.NewEventPrinter(s.Stdout, s.WantsJSON())
	subjects := append(t.apps(), t.member)
	return t.pod.Read([]string{api.EventsFile}, r.Follow, func(_ int, text []byte) {
		event, isWanted := view.ParseEvent(text, r.Since)
		if subject := event.App + event.Group; isWanted && (t.member == "" || slices.Contains(subjects, subject)) {
			printer.Print(event, cmp.Or(subject, "pod"))
		}
	}, printer.Flush)
}

func (s *Session) logsCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "logs",
		Summary:  "print what apps have written",
		Operands: anyTargets(),
		Description: targetHelp + ` The lines of
several targets are merged by time.

Examples:
  podinit logs shop/db --previous
  podinit logs -f --tail 20 web db
  podinit logs shop --since 2026-01-02 --until "2026-01-02 09:30"`,
		Define: s.defineLogs,
	}
}

// A LogsRequest is what `logs` asks for.
type LogsRequest struct {
	HistoryRequest
	// Until, unless zero, leaves out what is newer.
	Until time.Time
	// Previous asks for an earlier run, in place of all that is stored.
	Previous bool
	// Tail is how many of the stored lines to start with. It is negative for all.
	Tail       int
	Timestamps bool
}

func (s *Session) defineLogs(f *cmdline.Flags) cmdline.Action {
	r := LogsRequest{Tail: -1}
	how := lookup{allowsSilence: true}
	r.declare(f)
	declareWhen(f, &r.Until, "until", "leave out what is newer than `WHEN`, and follow no longer")
	s.declareOutputAndRoot(f)
	how.declareContainer(f)
	f.Bool(&r.Previous, "previous p", "only the last run that ended and was, or will be, followed by another")
	f.Func("tail", "start with the last `N` lines", r.setTail).Default = "all"
	f.Func("namespace", namespaceUsage, s.setNamespace)
	f.Func("n", "--tail if `WORD` is a number or all, and otherwise --namespace", func(text string) error {
		if _, err := strconv.Atoi(text); err == nil || text == "all" {
			return r.setTail(text)
		}
		return s.setNamespace(text)
	})
	f.Bool(&r.Timestamps, "timestamps t", "start each line with its time")
	return func(call *cmdline.Call) error { return s.logs(call.Operands, how, &r) }
}

func (r *LogsRequest) setTail(text string) (err error) {
	if text == "all" {
		r.Tail = -1
	} else if r.Tail, err = strconv.Atoi(text); err != nil {
		return fmt.Errorf("%q is neither a number nor all", text)
	}
	return nil
}

// LogPrinter returns what prints lines as the request says.
func (s *Session) LogPrinter(r *LogsRequest) *view.LogPrinter {
	return view.NewLogPrinter(s.Stdout, s.Stderr, view.LogOptions{
		Since:      r.Since,
		Until:      r.Until,
		Tail:       r.Tail,
		Timestamps: r.Timestamps,
		JSON:       s.WantsJSON(),
	})
}

func (s *Session) logs(operands []string, how lookup, r *LogsRequest) error {
	hasEnd := !r.Until.IsZero()
	switch {
	case hasEnd && r.Until.Before(r.Since):
		return errors.New("--until: is earlier than --since, so no line could be printed")
	case len(operands) > 1 && r.Previous:
		return errors.New("--previous takes one target")
	case len(operands) > 1, hasEnd && r.Follow && !r.Previous:
		return s.mergeLogs(operands, how, r)
	default:
		return s.logsOfOne(operands, how, r)
	}
}

func (s *Session) mergeLogs(operands []string, how lookup, r *LogsRequest) error {
	if err := s.requireFull("merging logs"); err != nil {
		return err
	}
	targets, err := s.findTargets(operands, how)
	if err != nil {
		return err
	}
	exported := make([]Target, len(targets))
	for i, t := range targets {
		exported[i] = t.export()
	}
	return s.program.Commands.MergeLogs(s, exported, r)
}

func (s *Session) logsOfOne(operands []string, how lookup, r *LogsRequest) error {
	switch t, err := s.oneTarget(operands, how); {
	case err == nil && t.workload != nil:
		return t.workload.Logs(r, t.member)
	case err == nil && r.Previous:
		if runs := previousRuns(t); len(runs) > 0 {
			return s.podLogs(t, runs, r)
		}
		return s.logsOfPodBefore(t, r, fmt.Errorf("%s has no previous run", t))
	case err == nil:
		return s.podLogs(t, nil, r)
	case r.Previous && len(operands) == 1 && needOf(err) == "":
		// The name's last pod may have kept no record, or have no app of that name.
		name, app, _ := strings.Cut(operands[0], "/")
		id, named := s.ParseName(name), s.podsNamed(name)
		if id.Name == "" || len(named) > 1 {
			return err
		}
		named = append(named, pods.Find(s.Root().Path, id.Key()))
		return s.logsOfPodBefore(target{pod: named[0], member: cmp.Or(how.app, app)}, r, err)
	default:
		return err
	}
}

// previousRuns returns the number of each app's run that --previous means.
func previousRuns(t target) map[string]int {
	runs := map[string]int{}
	for _, app := range t.status.Status.Apps(t.member) {
		switch {
		case app.LastState.Terminated == nil:
		case app.State.Waiting != nil:
			runs[app.Name] = app.Run
		default:
			runs[app.Name] = app.Run - 1
		}
	}
	return runs
}

// logsOfPodBefore is for a --previous that finds no earlier run in the pod itself. It prints every
// run of the same target in the pod that had the name before, or returns otherwise if there is none.
func (s *Session) logsOfPodBefore(t target, r *LogsRequest, otherwise error) error {
	pod := t.pod.Previous()
	if pod == nil {
		return otherwise
	}
	status, err := pod.Status()
	if err != nil {
		return otherwise
	}
	known := append(status.Status.Targets(), pod.LoggedApps()...)
	if t.member != "" && !slices.Contains(known, t.member) {
		return otherwise
	}
	return s.podLogs(target{pod: pod, member: t.member, status: status}, nil, r)
}

// podLogs prints the lines of the target's apps. runs, unless nil, picks one run of each, which has ended.
func (s *Session) podLogs(t target, runs map[string]int, r *LogsRequest) error {
	printer := s.LogPrinter(r)
	apps := t.apps()
	files := make([]string, len(apps))
	for i, app := range apps {
		files[i] = api.LogFile(app)
		if len(apps) > 1 {
			printer.FitName(app)
		}
	}
	err := t.pod.Read(files, r.Follow && runs == nil, func(file int, text []byte) {
		line, whole := api.ParseLogLine(apps[file], text)
		if whole && (runs == nil || runs[line.App] == line.Run) {
			printer.Add("", line)
		}
	}, printer.CaughtUp)
	return cmp.Or(err, printer.Close())
}

package commands

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"podinit/cmd/internal/view"
	"podinit/internal/api"
	"podinit/policy"
)

func historyFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{
			Name:               "follow",
			Aliases:            []string{"f"},
			Usage:              "go on until the pod ends",
			DisableDefaultText: true,
		},
		&cli.StringFlag{
			Name:  "since",
			Usage: "leave out what is older than `WHEN`: a duration such as 10m, or an RFC 3339 time",
		},
		outputFlag(),
		rootFlag(),
	}
}

func since(c *cli.Context) (time.Time, error) {
	text := c.String("since")
	if at, err := time.Parse(time.RFC3339Nano, text); err == nil || !c.IsSet("since") {
		return at, nil
	}
	age, err := parseDuration(text)
	if err != nil {
		return time.Time{}, fmt.Errorf("--since: %w, or a time such as 2026-01-02T15:04:05Z", err)
	}
	return time.Now().Add(-age.Duration()), nil
}

func logsCommand() *cli.Command {
	return &cli.Command{
		Name: "logs", Usage: "print what apps have written", ArgsUsage: "[TARGET]",
		Description: targetHelp + `

Examples:
  podinit logs shop/db --previous
  podinit logs -f --tail 20 shop`,
		UseShortOptionHandling: true,
		Flags: append(
			historyFlags(),
			containerFlag(),
			&cli.BoolFlag{
				Name:               "previous",
				Aliases:            []string{"p"},
				Usage:              "only the last run that ended and was, or will be, followed by another",
				DisableDefaultText: true,
			},
			&cli.StringFlag{Name: "tail", Aliases: []string{"n"}, Usage: "start with the last `N` lines", Value: "all"},
			&cli.BoolFlag{
				Name:               "timestamps",
				Aliases:            []string{"t"},
				Usage:              "start each line with its time",
				DisableDefaultText: true,
			},
		),
		Action: reportOnTarget(printLogs, workloadLogs),
	}
}

// previousRuns gives the number of each app's run that --previous means.
func previousRuns(t target) (map[string]int, error) {
	runs := map[string]int{}
	for _, app := range t.status.Status.Apps(t.member) {
		if app.LastState.Terminated != nil && app.State.Waiting != nil {
			runs[app.Name] = app.Run
		} else if app.LastState.Terminated != nil {
			runs[app.Name] = app.Run - 1
		}
	}
	if len(runs) == 0 {
		return nil, fmt.Errorf("%s has no previous run", t)
	}
	return runs, nil
}

func printLogs(c *cli.Context, t target, asJSON bool) (err error) {
	var previous map[string]int
	if c.Bool("previous") {
		if previous, err = previousRuns(t); err != nil {
			return err
		}
	}
	apps, width := t.apps(), 0
	files := make([]string, len(apps))
	for i, app := range apps {
		files[i] = api.LogFile(app)
		if len(apps) > 1 {
			width = max(width, len(app))
		}
	}
	return printLines(c, newLogPrinter(c, width, asJSON), func(emit func(podLogLine), caughtUp func() error) error {
		return t.pod.Read(files, c.Bool("follow") && previous == nil, func(file int, text []byte) {
			if line, whole := api.ParseLogLine(
				apps[file],
				text,
			); whole &&
				(previous == nil || previous[line.App] == line.Run) {
				emit(podLogLine{LogLine: line})
			}
		}, caughtUp)
	})
}

// A podLogLine names its pod if that is a workload's.
type podLogLine struct {
	Pod string `json:"pod,omitempty"`
	api.LogLine
}

// printLines prints what read gives, as --since and --tail say.
func printLines(
	c *cli.Context,
	printer *logPrinter,
	read func(emit func(podLogLine), caughtUp func() error) error,
) error {
	oldest, err := since(c)
	if err != nil {
		return err
	}
	tail := -1
	if text := c.String("tail"); text != "all" {
		if tail, err = strconv.Atoi(text); err != nil {
			return fmt.Errorf("--tail: %q is neither a number nor all", text)
		}
	}
	var batch []api.JoinedLine
	settle := func() {
		if tail >= 0 {
			batch = slices.Delete(batch, 0, max(0, len(batch)-tail))
		}
	}
	// skipped holds the origins of the unfinished lines that are not printed, as --since or --tail may decide.
	skipped := map[logOrigin]bool{}
	origin := func(line api.JoinedLine) logOrigin { return logOrigin{line.Source, line.App, line.Stream} }
	show := func(line api.JoinedLine) {
		if skipped[origin(line)] {
			delete(skipped, origin(line))
			line.Repeated = 0
		}
		printer.print(line)
	}
	take := func(line api.JoinedLine) {
		if line.Unfinished && line.Repeated == 0 {
			skipped[origin(line)] = true
		}
		switch {
		case line.Time.Before(oldest):
		case tail < 0:
			show(line)
		default:
			const slack = 4096
			batch = append(batch, line)
			if len(batch)-slack > 2*min(tail, 1<<30) {
				settle()
			}
		}
	}
	var joiner api.LogJoiner
	err = read(func(piece podLogLine) { joiner.Add(piece.Pod, piece.LogLine, take) }, func() error {
		joiner.Unfinished(take)
		settle()
		for _, line := range batch {
			show(line)
		}
		batch, tail = batch[:0], -1
		return printer.out.Flush()
	})
	return cmp.Or(err, printer.close())
}

const stampLayout = "2006-01-02T15:04:05.000Z07:00"

func eventsCommand() *cli.Command {
	return &cli.Command{
		Name: "events", Usage: "print what has happened in a pod", ArgsUsage: "[TARGET]", Description: targetHelp,
		Flags: historyFlags(), Action: reportOnTarget(printEvents, workloadEvents),
	}
}

func printEvents(c *cli.Context, t target, asJSON bool) error {
	oldest, err := since(c)
	if err != nil {
		return err
	}
	out, subjects := bufio.NewWriter(c.App.Writer), append(t.apps(), t.member)
	return t.pod.Read([]string{api.EventsFile}, c.Bool("follow"), func(_ int, text []byte) {
		var e storedEvent
		if json.Unmarshal(text, &e) == nil && !e.Time.Before(oldest) &&
			(t.member == "" || slices.Contains(subjects, e.App+e.Group)) {
			e.print(out, text, cmp.Or(e.App+e.Group, "pod"), asJSON)
		}
	}, out.Flush)
}

// A storedEvent is a pod's or a workload's.
type storedEvent struct {
	Time time.Time
	Pod  string
	policy.Note
}

func (e *storedEvent) print(out *bufio.Writer, text []byte, subject string, asJSON bool) {
	if asJSON {
		_, _ = out.Write(text)
		return
	}
	words := []string{e.Time.Format(stampLayout), subject, string(e.Type)}
	if outcome := e.outcome(); outcome != "" {
		words = append(words, "("+view.Printable(outcome)+")")
	}
	if message := e.summary(); message != "" {
		words = append(words, "-", view.Printable(message))
	}
	_, _ = fmt.Fprintln(out, strings.Join(words, " "))
}

// outcome gives the exit code and the reason, unless the reason only repeats the code.
func (e *storedEvent) outcome() string {
	var parts []string
	if e.ExitCode != nil {
		parts = append(parts, fmt.Sprintf("exit %d", *e.ExitCode))
	}
	if !slices.Contains([]string{"", "Completed", policy.ReasonError}, e.Reason) {
		parts = append(parts, e.Reason)
	}
	return strings.Join(parts, ", ")
}

// summary gives podinit's own account of the event, and then the last line of the app's.
func (e *storedEvent) summary() string {
	message := strings.TrimSpace(e.Message)
	lastLine := strings.LastIndexByte(message, '\n') + 1
	if e.Detail != "" && lastLine > len(e.Detail) {
		return e.Detail + ": " + message[lastLine:]
	}
	return message[lastLine:]
}

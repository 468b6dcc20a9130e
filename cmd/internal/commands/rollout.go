package commands

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"podinit/cmd/internal/view"
	"podinit/controller"
	"podinit/manifest"
	"podinit/policy"
)

func changeFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{
			Name:               "wait",
			Aliases:            []string{"w"},
			Usage:              "follow the rollout to its end",
			DisableDefaultText: true,
		},
		outputFlag(),
		rootFlag(),
	}
}

func applyCommand() *cli.Command {
	return &cli.Command{
		Name: "apply", Usage: "start a workload in the background, or change the running one", ArgsUsage: "FILE... | -",
		Description: `A changed pod template, ConfigMap, Secret or image is rolled out as a new revision.
-p, --net, --engine and --config stay as they were unless they are given. The other
flags are part of the revision, so give them each time.

Examples:
  podinit apply deployment.yaml -p 8080:80
  podinit apply --wait deployment.yaml service.yaml`,
		Flags: slices.Concat(manifestFlags(), imageFlags(), []cli.Flag{
			&cli.StringSliceFlag{
				Name:    "publish",
				Aliases: []string{"p"},
				Usage:   "balance a host port over the ready pods, given as `[IP:]HOST:POD[/udp]`",
			},
			&cli.StringFlag{
				Name:  "engine",
				Usage: "start apps with `ENGINE`: auto, fast or libcontainer",
				Value: "auto",
			},
		}, changeFlags()),
		Action: apply,
	}
}

func apply(c *cli.Context) error {
	if _, err := wantsJSON(c); err != nil {
		return err
	} else if stateRoot(c) == "" {
		return errors.New("--root: is empty; name a directory")
	}
	if err := prepareHost(c); err != nil {
		return err
	}
	sources, err := readSources(c)
	if err != nil {
		return err
	}
	sample, err := loadSources(c, sources, false, func(warnings manifest.Problems) { printWarnings(c, warnings) })
	if err != nil {
		return err
	}
	w := sample.Workload()
	if w == nil {
		return fmt.Errorf("%s is a pod, which cannot be changed while it runs; `podinit run -d` starts it", sample.Name)
	}
	request, err := workloadRequest(c, sample)
	if err != nil {
		return err
	}
	outcome, err := controller.Apply(request)
	if err != nil {
		return interruption(c, err)
	}
	return reportChange(c, w, outcome)
}

type changeReport struct {
	Kind    string `json:"kind"`
	Name    string `json:"name"`
	Outcome string `json:"outcome"`
}

func reportChange(c *cli.Context, w *manifest.Workload, outcome string) (err error) {
	if asJSON, _ := wantsJSON(c); asJSON {
		err = writeIndented(c.App.Writer, changeReport{w.Kind, w.Name, outcome})
	} else {
		_, err = fmt.Fprintln(c.App.Writer, w, outcome)
	}
	if changed := controller.Find(stateRoot(c), w.Name); err == nil && c.Bool("wait") && changed != nil {
		_, err = followRollout(c, changed, time.Time{})
	}
	return err
}

// namedWorkload finds the workload that a command's first operand names, or as in kubectl its first two.
func namedWorkload(c *cli.Context, operands int) (w *controller.Workload, asJSON bool, err error) {
	word := c.Args().First()
	if c.NArg() == operands+1 && kindNamed(word) != "" {
		word += "/" + c.Args().Get(1)
	} else if c.NArg() != operands {
		return nil, false, fmt.Errorf("usage: %s %s", c.Command.HelpName, c.Command.ArgsUsage)
	}
	if asJSON, err = wantsJSON(c); err != nil {
		return nil, false, err
	}
	t, err := findSubject(c, word)
	if err == nil && (t.workload == nil || t.member != "") {
		err = fmt.Errorf("%s is not a workload; `podinit ps` lists them", t)
	} else if err == nil {
		err = t.workload.Err()
	}
	return t.workload, asJSON, err
}

func changeWorkload(c *cli.Context, operands int, change func(*controller.Workload) (outcome string, err error)) error {
	w, _, err := namedWorkload(c, operands)
	if err != nil {
		return err
	}
	w.Warn = warnTo(c)
	outcome, err := change(w)
	if err != nil {
		return err
	}
	return reportChange(c, w.Manifest(), outcome)
}

func scaleCommand() *cli.Command {
	return &cli.Command{
		Name:      "scale",
		Usage:     "set the replicas of a Deployment or ReplicaSet",
		ArgsUsage: "WORKLOAD N | WORKLOAD --replicas N",
		Flags:     append(changeFlags(), &cli.StringFlag{Name: "replicas", Usage: "give `N` as kubectl takes it"}),
		Action: func(c *cli.Context) error {
			count, operands := c.String("replicas"), 1
			if !c.IsSet("replicas") {
				count, operands = c.Args().Get(max(c.NArg()-1, 0)), 2
			}
			return changeWorkload(c, operands, func(w *controller.Workload) (string, error) {
				replicas, err := strconv.ParseUint(count, 10, 31)
				if err != nil {
					return "", fmt.Errorf("%q is not a count; write 0 or more", count)
				}
				return w.Scale(int(replicas))
			})
		},
	}
}

func rolloutCommand() *cli.Command {
	verbs := []*cli.Command{
		{
			Name:        "status",
			Usage:       "show a rollout's progress until it is complete",
			ArgsUsage:   "WORKLOAD",
			Description: "The exit code is 0 once it is, 1 if it has stalled or the workload has ended, and 124\nwhen the time runs out. A Job is followed to its end, and gives its own.",
			Flags:       []cli.Flag{timeoutFlag(), outputFlag(), rootFlag()},
			Action:      rolloutStatus,
		},
		{
			Name:      "history",
			Usage:     "list the revisions",
			ArgsUsage: "WORKLOAD",
			Flags:     []cli.Flag{outputFlag(), rootFlag()},
			Action:    rolloutHistory,
		},
		{
			Name:      "undo",
			Usage:     "roll out an earlier revision",
			ArgsUsage: "WORKLOAD",
			Flags: append(
				changeFlags(),
				&cli.IntFlag{Name: "to-revision", Usage: "go back to revision `N`", DefaultText: "the one before"},
			),
			Action: func(c *cli.Context) error {
				return changeWorkload(
					c,
					1,
					func(w *controller.Workload) (string, error) { return w.Undo(c.Int("to-revision")) },
				)
			},
		},
	}
	for _, verb := range verbs {
		verb.HideHelpCommand, verb.OnUsageError, verb.Before = true, usageError, inheritFlags
	}
	return &cli.Command{
		Name: "rollout", Usage: "follow, list or undo a workload's revisions", Subcommands: verbs,
		// flagsFirst puts every flag ahead of the verb, so they are parsed here.
		Flags: []cli.Flag{
			outputFlag(), rootFlag(), &cli.BoolFlag{Name: "wait", Aliases: []string{"w"}, Hidden: true},
			&cli.StringFlag{Name: "timeout", Hidden: true}, &cli.StringFlag{Name: "to-revision", Hidden: true},
		},
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return fmt.Errorf("%q is not a rollout command; use status, history or undo", c.Args().First())
			}
			return cli.ShowSubcommandHelp(c)
		},
	}
}

func rolloutStatus(c *cli.Context) error {
	w, asJSON, err := namedWorkload(c, 1)
	if err != nil {
		return err
	}
	deadline, err := waitDeadline(c)
	if err != nil {
		return err
	}
	last, err := followRollout(c, w, deadline)
	if asJSON && last != nil {
		if err := writeIndented(c.App.Writer, last.Object); err != nil {
			return err
		}
	}
	return err
}

// followRollout's error is an exitCode unless the workload could not be asked.
func followRollout(c *cli.Context, w *controller.Workload, deadline time.Time) (last *controller.Report, err error) {
	asJSON, _ := wantsJSON(c)
	line := &progressReport{out: c.App.Writer}
	if asJSON {
		line.out = io.Discard
	} else if file, isFile := c.App.Writer.(*os.File); isFile && os.Getenv("TERM") != "dumb" && windowOf(file) != nil {
		line.terminal = file
	}
	isJob := w.Manifest().Job != nil
	last, err = watchWorkload(c, w, deadline, func(r *controller.Report) bool {
		line.show(r)
		return !isJob && (r.Settled || r.Stalled != "")
	})
	line.finish()
	if err != nil {
		return last, err
	} else if isJob && last.ExitCode != nil && *last.ExitCode == 0 || !isJob && last.Settled {
		return last, nil
	}
	_, _ = io.WriteString(c.App.ErrWriter, explainWorkload(c, last))
	if isJob {
		return last, exitCode(*last.ExitCode)
	}
	return last, exitCode(1)
}

// watchWorkload looks at least once, even if the deadline has passed.
func watchWorkload(
	c *cli.Context,
	w *controller.Workload,
	deadline time.Time,
	enough func(*controller.Report) bool,
) (last *controller.Report, err error) {
	w.Warn = warnTo(c)
	last, err = w.WaitUntil(deadline, enough)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_, _ = fmt.Fprintf(
			c.App.ErrWriter,
			"podinit: timed out waiting for %s; `podinit why %s` may say why\n",
			last,
			w.Name,
		)
		return last, exitCode(policy.CodeDeadline)
	}
	return last, err
}

// A progressReport redraws one line on a terminal, and elsewhere writes a line for each change.
type progressReport struct {
	out      io.Writer
	terminal *os.File
	shown    string
}

func (p *progressReport) show(r *controller.Report) {
	text := r.Headline()
	if p.terminal != nil {
		text = view.Bar(r) + " " + text
	}
	switch {
	case text == p.shown:
	case p.terminal == nil:
		_, _ = fmt.Fprintln(p.out, text)
	default:
		// A line that wrapped could not be drawn over.
		fitted := []rune(text)
		if window := windowOf(p.terminal); window != nil && window.Col > 1 {
			fitted = fitted[:min(len(fitted), int(window.Col)-1)]
		}
		_, _ = fmt.Fprint(p.out, "\r", string(fitted), "\x1b[K")
	}
	p.shown = text
}

func (p *progressReport) finish() {
	if p.terminal != nil && p.shown != "" {
		_, _ = fmt.Fprintln(p.out)
	}
}

func rolloutHistory(c *cli.Context) error {
	w, asJSON, err := namedWorkload(c, 1)
	if err != nil {
		return err
	}
	r, err := workloadReport(c, w)
	switch {
	case err != nil:
		return err
	case asJSON:
		return writeIndented(c.App.Writer, map[string][]*controller.Revision{"revisions": r.Revisions})
	default:
		return view.History(c.App.Writer, r, time.Now())
	}
}

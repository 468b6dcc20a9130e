package commands

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"podinit/policy"
	"podinit/policy/simulate"
)

func simulateCommand() *cli.Command {
	var flags []cli.Flag
	var given []directive
	for _, d := range simulate.Directives() {
		flags = append(
			flags,
			&cli.GenericFlag{
				Name:  d.Name,
				Usage: "`" + d.Form + "`: " + d.Meaning,
				Value: directiveFlag{d.Name, &given},
			},
		)
	}
	return &cli.Command{
		Name:      "simulate",
		Usage:     "rehearse failures: the real policy on a fake clock, with nothing run",
		ArgsUsage: "FILE... | -",
		Description: `Apps start and stop at once, init apps succeed, and probes and hooks pass,
unless a flag says otherwise; those flags may be repeated. Times are seconds from
the start of the pod. A CODE is an exit code, a signal's name, or oom.

The exit code is the pod's own, or 0 if the pod is still up when time runs out.

Examples:
  podinit simulate pod.yaml --exit db=1@5 --exit db=1@6 --until 60
  podinit simulate pod.yaml --exit-each web=3@1.5
  podinit simulate pod.yaml --fail-probe web=liveness@20-60
  podinit simulate pod.yaml --signal TERM@10 --on-stop web=0@8 --ignore-stop db
  podinit simulate pod.yaml --exit db=oom@5 -o json`,
		Flags:  append(append(flags, outputFlag()), manifestFlags()...),
		Action: func(c *cli.Context) error { return simulatePod(c, given) },
	}
}

type directive struct{ name, value string }

// A directiveFlag only collects its values, since reading them needs the pod.
type directiveFlag struct {
	name  string
	given *[]directive
}

func (f directiveFlag) Set(value string) error {
	*f.given = append(*f.given, directive{f.name, value})
	return nil
}

func (directiveFlag) String() string { return "" }

func simulatePod(c *cli.Context, given []directive) error {
	asJSON, err := wantsJSON(c)
	if err != nil {
		return err
	}
	pod, err := loadPod(c, true)
	if err != nil {
		return err
	}
	script := simulate.NewScript(pod)
	for _, d := range given {
		err = errors.Join(err, script.Add(d.name, d.value))
	}
	if err != nil {
		return err
	}
	result, err := script.Run()
	if err != nil {
		return err
	}
	if asJSON {
		err = writeSimulatedEvents(c.App.Writer, result.Timeline)
	} else {
		_, err = io.WriteString(c.App.Writer, result.String())
	}
	for _, missed := range result.Missed {
		_, _ = fmt.Fprintln(c.App.ErrWriter, "warning:", missed)
	}
	if err == nil && result.Code != 0 {
		return exitCode(result.Code)
	}
	return err
}

type simulatedEvent struct {
	At float64 `json:"at"`
	policy.Note
}

func writeSimulatedEvents(w io.Writer, timeline []simulate.Line) error {
	out := bufio.NewWriter(w)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	for _, line := range timeline {
		if line.Type == "" {
			continue
		}
		// Duration.Seconds would give 1.1400000000000001 for 1.14.
		if err := encoder.Encode(simulatedEvent{float64(line.At) / 1e9, line.Note}); err != nil {
			return err
		}
	}
	return out.Flush()
}

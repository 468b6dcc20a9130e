package commands

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"podinit/controller"
	"podinit/manifest"
	"podinit/policy"
	"podinit/stage0/pods"
)

// requestCommand makes start, stop or restart.
func requestCommand(verb, usage string) *cli.Command {
	flags := []cli.Flag{rootFlag()}
	if verb != "start" {
		flags = slices.Insert(flags, 0, cli.Flag(&cli.StringFlag{
			Name:        "grace",
			Aliases:     []string{"t"},
			Usage:       "give the stop `DURATION` before SIGKILL; 0 kills at once",
			DefaultText: "the manifest's",
		}))
	}
	return &cli.Command{
		Name: verb, Usage: usage, ArgsUsage: "[TARGET...]",
		Description: targetHelp + " The command returns when it is done, and spends no restart budget.",
		Flags:       flags,
		Action: func(c *cli.Context) error {
			var seconds string
			var grace *time.Duration
			if c.IsSet("grace") {
				given, err := parseDuration(c.String("grace"))
				if err != nil {
					return fmt.Errorf("--grace: %w", err)
				}
				seconds, grace = fmt.Sprint(float64(*given)), new(given.Duration())
			}
			return forEachTarget(c, verb, c.Args().Slice(), func(t target) error {
				switch {
				case verb != "stop" || t.member != "":
					return request(c, t, verb, seconds)
				case t.workload != nil:
					return stopWorkload(c, t.workload, grace)
				default:
					return stopPod(c, t.pod, pods.StopOptions{Grace: grace})
				}
			})
		},
	}
}

func signalCommand() *cli.Command {
	return &cli.Command{
		Name:        "signal",
		Usage:       "send a signal to an app, a group, or a pod's main apps",
		ArgsUsage:   "SIGNAL [TARGET...]",
		Description: targetHelp + "\n\nExample:\n  podinit signal HUP shop/web",
		Flags:       []cli.Flag{rootFlag()},
		Action: func(c *cli.Context) error {
			signal, err := manifest.ParseSignal(c.Args().First())
			if err != nil {
				return err
			}
			return forEachTarget(c, "signal", c.Args().Tail(), func(t target) error {
				return request(c, t, "signal", string(signal))
			})
		},
	}
}

// findTargets finds them all before anything is done to one.
func findTargets(c *cli.Context, words []string) (targets []target, faults error) {
	if slices.Contains(words, "") {
		return nil, errEmptyTarget
	} else if len(words) == 0 {
		words = []string{""}
	}
	for _, word := range words {
		t, err := findSubject(c, word)
		targets, faults = append(targets, t), errors.Join(faults, err)
	}
	return targets, faults
}

func forEachTarget(c *cli.Context, verb string, words []string, do func(target) error) error {
	targets, faults := findTargets(c, words)
	if faults != nil {
		return faults
	}
	for _, t := range targets {
		if err := do(t); err != nil {
			faults = errors.Join(faults, fmt.Errorf("%s %s: %w", verb, t, err))
		}
	}
	return faults
}

func request(c *cli.Context, t target, verb, argument string) error {
	if t.workload != nil {
		return requestOfWorkload(c, t, verb, argument)
	}
	return t.pod.Request(verb, t.member, argument)
}

func stopPod(c *cli.Context, pod *pods.Pod, opts pods.StopOptions) error {
	killed, err := pod.Stop(opts)
	if killed && err == nil {
		_, _ = fmt.Fprintf(c.App.ErrWriter, "podinit: warning: pod %s did not answer, so it was killed\n", pod.Name)
	}
	return err
}

func waitCommand() *cli.Command {
	return &cli.Command{
		Name: "wait", Usage: "wait until a target has ended, or is ready", ArgsUsage: "[TARGET]",
		Description: targetHelp + `

--for exit gives the target's exit code. --for ready gives 0, or 1 if the target
ends first. Either gives 124 when the time runs out. A Deployment is ready when its
rollout is complete, and gives 1 if that has stalled.

Example:
  podinit wait --for ready --timeout 30s shop`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "for", Usage: "`CONDITION`: exit or ready", Value: "exit"},
			timeoutFlag(), outputFlag(), rootFlag(),
		},
		Action: reportOnTarget(wait, workloadWait),
	}
}

func timeoutFlag() cli.Flag {
	return &cli.StringFlag{Name: "timeout", Usage: "give up after `DURATION`; 0 only looks", DefaultText: "never"}
}

// waitDeadline is zero for no limit.
func waitDeadline(c *cli.Context) (time.Time, error) {
	if !c.IsSet("timeout") {
		return time.Time{}, nil
	}
	limit, err := parseDuration(c.String("timeout"))
	if err != nil {
		return time.Time{}, fmt.Errorf("--timeout: %w", err)
	}
	return time.Now().Add(limit.Duration()), nil
}

// lookTimeout is how long a wait with that deadline gives its first question. Even a
// wait whose time is up looks once, and a busy machine needs a moment to answer.
func lookTimeout(deadline time.Time) time.Duration {
	const least = 2 * time.Second
	return max(time.Until(deadline), least)
}

func timedOut(c *cli.Context, t target) error {
	_, _ = fmt.Fprintf(c.App.ErrWriter, "podinit: timed out waiting for %s; `podinit why %s` may say why\n",
		t, t.pod.Name)
	return exitCode(policy.CodeDeadline)
}

func wait(c *cli.Context, t target, asJSON bool) error {
	condition, err := choice(c, "for", "exit", "ready")
	deadline, timeoutErr := waitDeadline(c)
	if err = errors.Join(err, timeoutErr); err != nil {
		return err
	}
	if t.silent {
		return timedOut(c, t)
	}
	patience := max(time.Until(deadline), 0)
	status := t.status
	if status.Status.ExitCode == nil && (patience > 0 || !c.IsSet("timeout")) {
		if latest, err := t.pod.Wait(t.member, condition, patience); err == nil {
			status = latest
		} else if deadline.IsZero() || !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
	if asJSON {
		if err := writeIndented(c.App.Writer, status); err != nil {
			return err
		}
	}
	code, ended := status.Status.Outcome(t.member)
	switch s := &status.Status; {
	case condition == "ready" && s.TargetReady(t.member) && len(s.Apps(t.member)) > 0:
		return nil
	case !ended:
		return timedOut(c, t)
	case condition == "ready":
		_, _ = fmt.Fprintf(
			c.App.ErrWriter,
			"podinit: %s has ended, so it will not be ready; `podinit why %s` says why\n",
			t,
			t.pod.Name,
		)
		return exitCode(1)
	case s.ExitCode != nil && !s.Held && s.Reason != policy.ReasonUnkillable:
		// So that the pod's name is free, and its logs whole, when this returns.
		if deadline.IsZero() {
			t.pod.AwaitEnd()
		} else {
			t.pod.AwaitEndWithin(lookTimeout(deadline))
		}
		_ = t.pod.Tidy()
	}
	return exitCode(code)
}

func rmCommand() *cli.Command {
	return &cli.Command{
		Name:      "rm",
		Usage:     "remove ended pods and workloads, with their status and logs",
		ArgsUsage: "POD | WORKLOAD...",
		Flags: []cli.Flag{
			&cli.BoolFlag{
				Name:               "force",
				Aliases:            []string{"f"},
				Usage:              "first stop what is running, or kill a pod that does not answer",
				DisableDefaultText: true,
			},
			rootFlag(),
		},
		Action: func(c *cli.Context) error {
			if c.NArg() == 0 {
				return errors.New("rm needs a pod; `podinit gc` removes all that have ended")
			}
			targets, faults := findTargets(c, c.Args().Slice())
			for _, t := range targets {
				if faults == nil && t.member != "" {
					return fmt.Errorf("%s is not a pod; `podinit stop %[1]s` stops it", t)
				}
			}
			if faults != nil {
				return faults
			}
			for _, t := range targets {
				if t.workload != nil {
					faults = errors.Join(faults, removeWorkload(c, t.workload))
					continue
				}
				if c.Bool("force") && t.pod.Live {
					faults = errors.Join(faults, stopPod(c, t.pod, pods.StopOptions{Force: true}))
				}
				faults = errors.Join(faults, t.pod.Remove())
			}
			return faults
		},
	}
}

func gcCommand() *cli.Command {
	return &cli.Command{
		Name: "gc", Usage: "remove every ended pod and workload, and all that a killed one left",
		Flags: []cli.Flag{outputFlag(), rootFlag()},
		Action: func(c *cli.Context) error {
			asJSON, err := wantsJSON(c)
			if err != nil {
				return err
			} else if c.NArg() > 0 {
				return errors.New("gc takes no operand; `podinit rm POD` removes one")
			}
			removed, err := controller.Collect(stateRoot(c))
			pods, podErr := pods.Collect(stateRoot(c))
			removed, err = append(removed, pods...), errors.Join(err, podErr)
			if asJSON {
				return errors.Join(
					err,
					writeIndented(c.App.Writer, map[string][]string{"removed": append([]string{}, removed...)}),
				)
			}
			for _, name := range removed {
				_, _ = fmt.Fprintln(c.App.Writer, name)
			}
			return err
		},
	}
}

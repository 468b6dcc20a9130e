package main

import (
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/urfave/cli/v2"

	"podinit/cmd/podinit/internal/view"
	"podinit/internal/api"
	"podinit/stage0"
)

func psCommand() *cli.Command {
	return &cli.Command{
		Name: "ps", Usage: "list pods, running and ended",
		Flags: []cli.Flag{outputFlag(), rootFlag()},
		Action: func(c *cli.Context) error {
			asJSON, err := wantsJSON(c)
			if err != nil {
				return err
			}
			all, err := allStatuses(c)
			switch {
			case err != nil:
				return err
			case asJSON:
				return writeIndented(c.App.Writer, podList{"v1", "List", all})
			default:
				return view.List(c.App.Writer, all, time.Now())
			}
		},
	}
}

type podList struct {
	APIVersion string     `json:"apiVersion"`
	Kind       string     `json:"kind"`
	Items      []*api.Pod `json:"items"`
}

// allStatuses gives the phase Unknown to a pod that cannot be asked.
func allStatuses(c *cli.Context) ([]*api.Pod, error) {
	if c.NArg() > 0 {
		return nil, fmt.Errorf("%s takes no operand; `podinit status %s` shows one pod", c.Command.Name, c.Args().First())
	}
	pods, err := stage0.Pods(stateRoot(c))
	statuses := make([]*api.Pod, len(pods))
	var asking sync.WaitGroup
	const atOnce = 32
	slots := make(chan struct{}, atOnce)
	for i, pod := range pods {
		slots <- struct{}{}
		asking.Go(func() {
			defer func() { <-slots }()
			var err error
			if statuses[i], err = pod.Status(); err != nil {
				statuses[i] = &api.Pod{APIVersion: "v1", Kind: "Pod", Metadata: api.Metadata{Name: pod.Name}, Status: api.Status{Phase: "Unknown", Message: err.Error()}}
			}
		})
	}
	asking.Wait()
	return statuses, err
}

func statusCommand() *cli.Command {
	return &cli.Command{
		Name: "status", Usage: "show a pod's supervision tree, and the state of each app", ArgsUsage: "[TARGET]",
		Description: targetHelp + " JSON is always of the whole pod.",
		Flags:       []cli.Flag{outputFlag(), rootFlag()},
		Action: reportOnTarget(func(c *cli.Context, t target, asJSON bool) error {
			if asJSON {
				return writeIndented(c.App.Writer, t.status)
			}
			return view.Tree(c.App.Writer, t.status, t.member, time.Now())
		}),
	}
}

func reportOnTarget(report func(c *cli.Context, t target, asJSON bool) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		asJSON, err := wantsJSON(c)
		if err != nil {
			return err
		}
		t, err := oneTarget(c)
		if err != nil {
			return err
		}
		return report(c, t, asJSON)
	}
}

func whyCommand() *cli.Command {
	return &cli.Command{
		Name: "why", Usage: "say what has gone wrong in a pod, live or ended", ArgsUsage: "[POD]",
		Flags: []cli.Flag{outputFlag(), rootFlag()},
		Action: reportOnTarget(func(c *cli.Context, t target, asJSON bool) error {
			why, err := t.pod.Why()
			if err != nil {
				return err
			}
			if s := t.status.Status; asJSON {
				return writeIndented(c.App.Writer, explanation{t.pod.Name, s.Phase, s.Reason, s.ExitCode, why})
			}
			_, err = io.WriteString(c.App.Writer, why)
			return err
		}),
	}
}

type explanation struct {
	Pod      string `json:"pod"`
	Phase    string `json:"phase"`
	Reason   string `json:"reason,omitempty"`
	ExitCode *int   `json:"exitCode,omitempty"`
	Report   string `json:"report"`
}

func metricsCommand() *cli.Command {
	return &cli.Command{
		Name: "metrics", Usage: "print Prometheus metrics of one pod, or of all", ArgsUsage: "[POD]",
		Flags: []cli.Flag{outputFlag(), rootFlag()},
		Action: func(c *cli.Context) error {
			asJSON, err := wantsJSON(c)
			var pods []*api.Pod
			if err == nil && c.NArg() == 0 {
				pods, err = allStatuses(c)
			} else if err == nil {
				var t target
				t, err = oneTarget(c)
				pods = append(pods, t.status)
			}
			if err != nil {
				return err
			}
			if asJSON {
				return writeIndented(c.App.Writer, podList{"v1", "List", pods})
			}
			_, err = c.App.Writer.Write(api.Metrics(slices.DeleteFunc(pods, func(p *api.Pod) bool { return p.Status.Phase == "Unknown" })...))
			return err
		},
	}
}

package commands

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/urfave/cli/v2"

	"podinit/cmd/internal/view"
	"podinit/controller"
	"podinit/internal/api"
	"podinit/stage0/pods"
)

func psCommand() *cli.Command {
	return &cli.Command{
		Name: "ps", Usage: "list workloads and pods, running and ended",
		UseShortOptionHandling: true,
		Flags: []cli.Flag{
			quietFlag("print only the pods' names"),
			// Those who know docker type it.
			&cli.BoolFlag{Name: "all", Aliases: []string{"a"}, Hidden: true},
			outputFlag(), rootFlag(),
		},
		Action: func(c *cli.Context) error {
			asJSON, err := wantsJSON(c)
			if err != nil {
				return err
			}
			all, err := allStatuses(c)
			if err != nil {
				return err
			}
			for _, pod := range all {
				if c.Bool("quiet") {
					_, _ = fmt.Fprintln(c.App.Writer, pod.Metadata.Name)
				} else if pod.Status.Phase == "Unknown" && !asJSON {
					_, _ = fmt.Fprintf(
						c.App.ErrWriter,
						"podinit: warning: %s: %s\n",
						pod.Metadata.Name,
						pod.Status.Message,
					)
				}
			}
			if c.Bool("quiet") {
				return nil
			}
			return list(c, all, asJSON)
		},
	}
}

// list starts no controller, and shows a workload that lacks one as Unattended.
func list(c *cli.Context, pods []*api.Pod, asJSON bool) error {
	workloads, err := controller.List(stateRoot(c))
	if err != nil {
		return err
	}
	reports := make([]*controller.Report, len(workloads))
	var asking sync.WaitGroup
	for i, w := range workloads {
		asking.Go(func() {
			if r, err := w.Peek(); !errors.Is(err, controller.ErrRemoved) {
				reports[i] = r
			}
		})
	}
	asking.Wait()
	reports = slices.DeleteFunc(reports, func(r *controller.Report) bool { return r == nil })
	if asJSON {
		items := []json.RawMessage{}
		for _, r := range reports {
			item, _ := json.Marshal(r.Object)
			items = append(items, item)
		}
		for _, pod := range pods {
			items = append(items, pod.Encode())
		}
		return writeIndented(c.App.Writer, objectList[json.RawMessage]{"v1", "List", items})
	}
	if len(reports) > 0 {
		err = view.Workloads(c.App.Writer, reports, time.Now())
		_, _ = fmt.Fprintln(c.App.Writer)
	}
	return errors.Join(err, view.List(c.App.Writer, pods, time.Now()))
}

type objectList[Item any] struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Items      []Item `json:"items"`
}

func allStatuses(c *cli.Context) ([]*api.Pod, error) {
	if c.NArg() > 0 {
		return nil, fmt.Errorf(
			"%s takes no operand; `podinit status %s` shows one pod",
			c.Command.Name,
			c.Args().First(),
		)
	}
	all, err := pods.List(stateRoot(c))
	return statusesOf(all), err
}

// statusesOf gives the phase Unknown to a pod that cannot be asked, and leaves out one that has been removed.
func statusesOf(all []*pods.Pod) []*api.Pod {
	statuses := make([]*api.Pod, len(all))
	var asking sync.WaitGroup
	const atOnce = 32
	slots := make(chan struct{}, atOnce)
	for i, pod := range all {
		slots <- struct{}{}
		asking.Go(func() {
			defer func() { <-slots }()
			var err error
			statuses[i], err = pod.Status()
			if err != nil && !errors.Is(err, pods.ErrRemoved) {
				statuses[i] = &api.Pod{
					APIVersion: "v1",
					Kind:       "Pod",
					Metadata:   api.Metadata{Name: pod.Name},
					Status:     api.Status{Phase: "Unknown", Message: err.Error()},
				}
			}
		})
	}
	asking.Wait()
	return slices.DeleteFunc(statuses, func(status *api.Pod) bool { return status == nil })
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
		}, workloadStatus),
	}
}

type targetReport func(c *cli.Context, t target, asJSON bool) error

func reportOnTarget(onPod, onWorkload targetReport) cli.ActionFunc {
	return func(c *cli.Context) error {
		asJSON, err := wantsJSON(c)
		if err != nil {
			return err
		}
		t, err := oneTarget(c)
		if err != nil {
			return err
		} else if t.workload == nil {
			return onPod(c, t, asJSON)
		} else if t.member != "" && c.Command.Name != "logs" {
			return t.notAPod()
		}
		return onWorkload(c, t, asJSON)
	}
}

func whyCommand() *cli.Command {
	return &cli.Command{
		Name:      "why",
		Usage:     "say what has gone wrong in a pod or workload, live or ended",
		ArgsUsage: "[POD | WORKLOAD]",
		Flags:     []cli.Flag{outputFlag(), rootFlag()},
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
		}, workloadWhy),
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
				if t, err = oneTarget(c); t.workload != nil {
					pods = statusesOf(existingPods(c, t.workload.LivePods()))
				} else {
					pods = append(pods, t.status)
				}
			}
			if err != nil {
				return err
			}
			if asJSON {
				return writeIndented(c.App.Writer, objectList[*api.Pod]{"v1", "List", pods})
			}
			_, err = c.App.Writer.Write(
				api.Metrics(slices.DeleteFunc(pods, func(p *api.Pod) bool { return p.Status.Phase == "Unknown" })...),
			)
			return err
		},
	}
}

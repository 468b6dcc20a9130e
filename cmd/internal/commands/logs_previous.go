package commands

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"podinit/internal/api"
	"podinit/manifest"
	"podinit/stage0/pods"
)

// orPodBefore extends `logs`. Where --previous finds no earlier run in the pod
// itself, it shows the pod that had the name before.
func orPodBefore(logs *cli.Command) *cli.Command {
	action := logs.Action
	logs.Action = func(c *cli.Context) error {
		if !c.Bool("previous") {
			return action(c)
		}
		before, found := podBefore(c)
		if !found {
			return action(c)
		}
		asJSON, err := wantsJSON(c)
		if err != nil {
			return err
		}
		// Every run of that pod is previous to this one.
		if err := c.Set("previous", "false"); err != nil {
			return err
		}
		return printLogs(c, before, asJSON)
	}
	return logs
}

func podBefore(c *cli.Context) (before target, found bool) {
	t, err := oneTarget(c)
	if err != nil {
		// The name's last pod may have kept no record, or have no app of that name.
		name, app, _ := strings.Cut(c.Args().First(), "/")
		if c.NArg() != 1 || !manifest.IsName(name) {
			return before, false
		}
		t = target{pod: pods.Find(stateRoot(c), name), member: app, status: &api.Pod{}}
		if c.IsSet("container") {
			t.member = c.String("container")
		}
	}
	if t.workload != nil {
		return before, false
	}
	if _, err := previousRuns(t); err == nil {
		return before, false
	}
	before = target{pod: t.pod.Previous(), member: t.member}
	if before.pod == nil {
		return before, false
	}
	before.status, err = before.pod.Status()
	if err != nil {
		return before, false
	}
	known := append(before.status.Status.Targets(), before.pod.LoggedApps()...)
	return before, before.member == "" || slices.Contains(known, before.member)
}

package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"github.com/xrash/smetrics"

	"podinit/internal/api"
	"podinit/stage0"
)

// A target is a pod, or with a member one of its apps or groups.
type target struct {
	pod    *stage0.Pod
	member string
	// status is as it was when the target was found.
	status *api.Pod
}

func (t target) String() string { return strings.TrimSuffix(t.pod.Name+"/"+t.member, "/") }

const targetHelp = `A target is POD, POD/APP or POD/GROUP. With one pod running, the pod may be left out.`

// oneTarget reads a command's only operand, which is optional.
func oneTarget(c *cli.Context) (target, error) {
	if c.NArg() > 1 {
		return target{}, fmt.Errorf("%s takes one target; see `%s --help`", c.Command.Name, c.Command.HelpName)
	}
	return findTarget(c, c.Args().First())
}

func findTarget(c *cli.Context, word string) (t target, err error) {
	pods, err := stage0.Pods(stateRoot(c))
	if err != nil {
		return t, err
	}
	podName, member, qualified := strings.Cut(word, "/")
	var names []string
	for _, pod := range pods {
		if names = append(names, pod.Name); pod.Name == podName {
			t.pod, t.member = pod, member
		}
	}
	implied := t.pod == nil
	if implied && !qualified {
		t.pod, t.member = onlyPod(pods), word
	}
	switch {
	case len(pods) == 0:
		return t, fmt.Errorf("there are no pods under %s; `podinit run -d FILE` starts one", stateRoot(c))
	case t.pod == nil && word == "":
		return t, errors.New("name a pod: " + some(names))
	case t.pod == nil:
		return t, unknown("pod", podName, names)
	}
	if t.status, err = t.pod.Status(); err != nil {
		return t, err
	}
	members := t.status.Status.Targets()
	switch {
	// A lost pod's status lists no apps, though their logs may be there.
	case t.member == "" || slices.Contains(members, t.member) || len(members) == 0 && !implied && slices.Contains(t.pod.LoggedApps(), t.member):
		return t, nil
	case implied:
		return t, unknown("pod, app or group", word, append(names, members...))
	default:
		return t, unknown("app or group in "+t.pod.Name, t.member, members)
	}
}

// onlyPod is the one that is running, or else the only one that there is.
func onlyPod(pods []*stage0.Pod) *stage0.Pod {
	if live := slices.DeleteFunc(slices.Clone(pods), func(p *stage0.Pod) bool { return !p.Live }); len(live) > 0 {
		pods = live
	}
	if len(pods) != 1 {
		return nil
	}
	return pods[0]
}

func unknown(kind, name string, known []string) error {
	near := slices.DeleteFunc(slices.Clone(known), func(candidate string) bool {
		return !strings.Contains(candidate, name) && smetrics.WagnerFischer(name, candidate, 1, 1, 1) > len(name)/4+1
	})
	if len(near) > 0 {
		return fmt.Errorf("there is no %s named %q; did you mean %s?", kind, name, some(near))
	}
	return fmt.Errorf("there is no %s named %q; there is: %s", kind, name, some(known))
}

func some(names []string) string {
	const most = 10
	if len(names) > most {
		names = append(names[:most:most], "…")
	}
	return strings.Join(names, ", ")
}

// apps names the apps that the target stands for.
func (t target) apps() (names []string) {
	for _, app := range t.status.Status.Apps(t.member) {
		names = append(names, app.Name)
	}
	switch {
	case names != nil:
		return names
	case t.member != "":
		return []string{t.member}
	default:
		return t.pod.LoggedApps()
	}
}

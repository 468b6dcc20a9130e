package commands

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"podinit/cmd/internal/view"
	"podinit/controller"
	"podinit/internal/api"
	"podinit/internal/follow"
	"podinit/stage0/pods"
)

func workloadReport(c *cli.Context, w *controller.Workload) (*controller.Report, error) {
	w.Warn = warnTo(c)
	return w.Report()
}

func workloadStatus(c *cli.Context, t target, asJSON bool) error {
	r, err := workloadReport(c, t.workload)
	if err != nil {
		return err
	} else if asJSON {
		return writeIndented(c.App.Writer, r.Object)
	}
	names := make([]string, len(r.Pods))
	for i, p := range r.Pods {
		names[i] = p.Name
	}
	return view.Workload(c.App.Writer, r, statusesOf(existingPods(c, names)), time.Now())
}

// existingPods leaves out those that are yet to be launched, or have been removed.
func existingPods(c *cli.Context, names []string) (all []*pods.Pod) {
	for _, name := range names {
		if pod := pods.Find(stateRoot(c), name); pod.Exists() {
			all = append(all, pod)
		}
	}
	return all
}

// explainWorkload adds what some of the pods that are not ready say of themselves, newest first.
func explainWorkload(c *cli.Context, r *controller.Report) string {
	const most = 3
	text, shown := r.Closing()+"\n", 0
	for _, p := range slices.Backward(r.Pods) {
		if p.Ready || p.Stopping || shown == most {
			continue
		}
		pod := pods.Find(stateRoot(c), p.Name)
		if why, err := pod.Why(); err == nil && pod.Exists() {
			why += lastOutput(pod)
			text, shown = text+"  "+strings.ReplaceAll(strings.TrimSuffix(why, "\n"), "\n", "\n  ")+"\n", shown+1
		}
	}
	return text
}

// lastOutput gives each app's last line, since few Kubernetes containers leave a termination message.
func lastOutput(pod *pods.Pod) (text string) {
	for _, app := range pod.LoggedApps() {
		var lines api.LastLogLines
		_ = pod.Read([]string{api.LogFile(app)}, false, func(_ int, raw []byte) { lines.Add(raw) },
			func() error { return nil })
		if last := lines.Latest(); last != "" {
			text += fmt.Sprintf("  %s last wrote: %.200s\n", app, view.Printable(last))
		}
	}
	return text
}

type workloadExplanation struct {
	Kind     string `json:"kind"`
	Name     string `json:"name"`
	Phase    string `json:"phase"`
	ExitCode *int   `json:"exitCode,omitempty"`
	Report   string `json:"report"`
}

func workloadWhy(c *cli.Context, t target, asJSON bool) error {
	r, err := workloadReport(c, t.workload)
	if err != nil {
		return err
	}
	why := explainWorkload(c, r)
	if asJSON {
		return writeIndented(c.App.Writer, workloadExplanation{r.Kind, r.Metadata.Name, r.Phase, r.ExitCode, why})
	}
	_, err = io.WriteString(c.App.Writer, why)
	return err
}

func workloadWait(c *cli.Context, t target, asJSON bool) error {
	condition, err := choice(c, "for", "exit", "ready")
	deadline, timeoutErr := waitDeadline(c)
	if err = errors.Join(err, timeoutErr); err != nil {
		return err
	}
	last, err := watchWorkload(
		c,
		t.workload,
		deadline,
		func(r *controller.Report) bool { return condition == "ready" && (r.Settled || r.Stalled != "") },
	)
	if asJSON && (err == nil || errors.As(err, new(exitCode))) {
		err = cmp.Or(writeIndented(c.App.Writer, last.Object), err)
	}
	switch {
	case err != nil || condition == "ready" && last.Settled:
		return err
	case condition == "ready":
		_, _ = io.WriteString(c.App.ErrWriter, explainWorkload(c, last))
		return exitCode(1)
	default:
		// So that its name is free, and its files whole, when this returns.
		t.workload.AwaitRelease()
		return exitCode(*last.ExitCode)
	}
}

func stopWorkload(c *cli.Context, w *controller.Workload, grace *time.Duration) error {
	w.Warn = warnTo(c)
	return w.Stop(grace)
}

// requestOfWorkload signals each of its pods. No other request applies to a workload's apps.
func requestOfWorkload(c *cli.Context, t target, verb, signal string) error {
	if verb != "signal" {
		return t.notAPod()
	}
	r, err := workloadReport(c, t.workload)
	for _, p := range r.Pods {
		if pod := pods.Find(stateRoot(c), p.Name); pod.Live && !p.Stopping {
			err = errors.Join(err, pod.Request(verb, t.member, signal))
		}
	}
	return err
}

func removeWorkload(c *cli.Context, w *controller.Workload) error {
	if !c.Bool("force") {
		return w.Remove()
	}
	w.Warn = warnTo(c)
	return w.ForceRemove()
}

// followWorkload reads the files that list names, and with follow goes on until the workload has ended.
func followWorkload(
	c *cli.Context,
	w *controller.Workload,
	list func(*controller.Workload, *follow.Follower) []string,
	line func(name string, text []byte),
	caughtUp func() error,
) error {
	w.Warn = warnTo(c)
	if err := w.EnsureController(); err != nil {
		return err
	}
	var follower follow.Follower
	defer follower.Close()
	toEnd := c.Bool("follow") && !c.Bool("previous")
	if toEnd {
		if err := follower.Until(w.AwaitController); err != nil {
			return err
		}
	}
	follower.Watch(w.Dir())
	for more := true; more; more = follower.Await() {
		var names []string
		if now := w.Again(); now != nil {
			names = list(now, &follower)
		}
		follower.Read(names, line)
		if err := caughtUp(); err != nil {
			return err
		}
	}
	if now := w.Again(); toEnd && now != nil && now.Orphaned() {
		return fmt.Errorf("%s %w; the next command for it starts another", now.Manifest(), controller.ErrOrphaned)
	}
	return nil
}

func workloadLogs(c *cli.Context, t target, asJSON bool) error {
	podsOf := (*controller.Workload).CurrentPods
	if c.Bool("previous") {
		previous := t.workload.PreviousPod()
		if previous == "" {
			return fmt.Errorf("%s has no previous pod; for an app's previous run, name one of its pods: %s",
				t.workload.Name, cmp.Or(some(t.workload.CurrentPods()), "it has none"))
		}
		podsOf = func(*controller.Workload) []string { return []string{previous} }
	}
	type origin struct{ pod, app string }
	var origins map[string]origin
	var apps []string
	printer := newLogPrinter(c, 1, asJSON)
	err := printLines(c, printer, func(line func(podLogLine), caughtUp func() error) error {
		var earlier map[string]origin
		return followWorkload(c, t.workload, func(w *controller.Workload, follower *follow.Follower) (names []string) {
			earlier, origins = origins, map[string]origin{}
			for _, name := range podsOf(w) {
				pod := pods.Find(stateRoot(c), name)
				follower.Watch(pod.File(""))
				follower.Watch(pod.File(api.RecordDir))
				for _, app := range pod.LoggedApps() {
					if !slices.Contains(apps, app) {
						apps = append(apps, app)
					}
					if file := pod.File(api.LogFile(app)); t.member == "" || t.member == app {
						names, origins[file] = append(names, file), origin{name, app}
						printer.nameWidth = max(printer.nameWidth, len(name)+1+len(app))
					}
				}
			}
			return names
		}, func(name string, text []byte) {
			from := cmp.Or(origins[name], earlier[name])
			if parsed, whole := api.ParseLogLine(from.app, text); whole {
				line(podLogLine{from.pod, parsed})
			}
		}, caughtUp)
	})
	if err == nil && t.member != "" && len(apps) > 0 && !slices.Contains(apps, t.member) {
		return unknown("app with a log in "+t.workload.Name, t.member, apps)
	}
	return err
}

func workloadEvents(c *cli.Context, t target, asJSON bool) error {
	oldest, err := since(c)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(c.App.Writer)
	return followWorkload(
		c,
		t.workload,
		func(w *controller.Workload, _ *follow.Follower) []string { return []string{w.EventsFile()} },
		func(_ string, text []byte) {
			var e storedEvent
			if json.Unmarshal(text, &e) == nil && !e.Time.Before(oldest) {
				e.print(out, text, cmp.Or(e.Pod, t.workload.Name), asJSON)
			}
		},
		out.Flush,
	)
}

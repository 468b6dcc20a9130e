package fullcommands

import (
	"cmp"
	"fmt"
	"slices"

	"podinit/cmd/internal/commands"
	"podinit/cmd/internal/view"
	"podinit/controller"
	"podinit/internal/api"
	"podinit/internal/follow"
)

// A reading is what to do with the files of a workload, which come and go with its pods.
type reading struct {
	// follow goes on until the workload has ended.
	follow bool
	// list names the files that there are now, and has the follower watch where others may appear.
	list     func(*controller.Workload, *follow.Follower) []string
	line     func(file string, text []byte)
	caughtUp func() error
}

func (t target) read(r reading) error {
	if err := t.Err(); err != nil {
		return err
	}
	var follower follow.Follower
	defer follower.Close()
	if r.follow {
		if err := follower.Until(t.AwaitController); err != nil {
			return err
		}
	}
	follower.Watch(t.Dir())
	for more := true; more; more = follower.Await() {
		var files []string
		if now := t.Again(); now != nil {
			files = r.list(now, &follower)
		}
		follower.Read(files, r.line)
		if err := r.caughtUp(); err != nil {
			return err
		}
	}
	if now := t.Again(); r.follow && now != nil && now.Orphaned() {
		return now.ErrOrphaned()
	}
	return nil
}

func (t target) Events(r *commands.HistoryRequest) error {
	printer := view.NewEventPrinter(t.s.Stdout, t.s.WantsJSON())
	return t.read(reading{
		follow: r.Follow,
		list:   func(w *controller.Workload, _ *follow.Follower) []string { return []string{w.EventsFile()} },
		line: func(_ string, text []byte) {
			if event, isWanted := view.ParseEvent(text, r.Since); isWanted {
				printer.Print(event, cmp.Or(event.Pod, t.Name()))
			}
		},
		caughtUp: printer.Flush,
	})
}

func (t target) Logs(r *commands.LogsRequest, app string) error {
	logs := &workloadLogs{target: t, app: app, printer: t.s.LogPrinter(r)}
	if r.Previous {
		if logs.onlyPod = t.PreviousPod(); logs.onlyPod == "" {
			return fmt.Errorf("%s has no previous pod; for an app's previous run, name one of its pods: %s",
				t.Name(), cmp.Or(view.Names(t.CurrentPods()), "it has none"))
		}
	}
	err := t.read(reading{r.Follow && !r.Previous, logs.list, logs.add, logs.printer.CaughtUp})
	if err = cmp.Or(err, logs.printer.Close()); err != nil {
		return err
	}
	return logs.checkApp()
}

// checkApp comes after the reading, since an app is known only by its logs.
func (l *workloadLogs) checkApp() error {
	if l.app != "" && len(l.apps) > 0 && !slices.Contains(l.apps, l.app) {
		return view.Unknown("app with a log in "+l.target.Name(), l.app, l.apps)
	}
	return nil
}

// workloadLogs knows which pod and app each of a workload's log files belongs to.
type workloadLogs struct {
	target target
	// onlyPod and app, where set, limit the files.
	onlyPod, app string
	printer      *view.LogPrinter
	// apps are all that have had a log.
	apps []string
	// owners is of the latest listing, and earlier of the one before, whose files may have lines left.
	owners, earlier map[string]logOwner
}

type logOwner struct{ pod, app string }

func (l *workloadLogs) list(w *controller.Workload, follower *follow.Follower) (files []string) {
	l.earlier, l.owners = l.owners, map[string]logOwner{}
	names := []string{l.onlyPod}
	if l.onlyPod == "" {
		names = w.CurrentPods()
	}
	for _, name := range names {
		pod := l.target.pod(name)
		if l.onlyPod != "" && pod.Live {
			// A StatefulSet's pod has passed its name on.
			pod = cmp.Or(pod.Previous(), pod)
		}
		follower.Watch(pod.File(""))
		follower.Watch(pod.File(api.RecordDir))
		for _, app := range pod.LoggedApps() {
			if !slices.Contains(l.apps, app) {
				l.apps = append(l.apps, app)
			}
			if l.app != "" && l.app != app {
				continue
			}
			file := pod.File(api.LogFile(app))
			files = append(files, file)
			l.owners[file] = logOwner{name, app}
			l.printer.FitName(name + "/" + app)
		}
	}
	return files
}

func (l *workloadLogs) add(file string, text []byte) {
	owner := cmp.Or(l.owners[file], l.earlier[file])
	if line, whole := api.ParseLogLine(owner.app, text); whole {
		l.printer.Add(owner.pod, line)
	}
}

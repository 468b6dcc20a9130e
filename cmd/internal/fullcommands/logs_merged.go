package fullcommands

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"podinit/cmd/internal/commands"
	"podinit/cmd/internal/view"
	"podinit/internal/api"
	"podinit/internal/follow"
)

// mergedLogs are the logs of several pods and workloads, in the order of their times.
type mergedLogs struct {
	printer *view.LogPrinter
	// ofPods are the files of the targets that are pods, which do not change.
	ofPods    map[string]logOwner
	podDirs   []string
	workloads []*workloadLogs
	// ends each block until one target has ended.
	ends []func()
}

// MergeLogs prints the logs of the targets as one. To follow them is to wait until all have ended.
func (Commands) MergeLogs(s *commands.Session, targets []commands.Target, r *commands.LogsRequest) error {
	logs := &mergedLogs{printer: s.LogPrinter(r), ofPods: map[string]logOwner{}}
	for _, t := range targets {
		if err := logs.include(t, len(targets) > 1); err != nil {
			return err
		}
	}
	var follower follow.Follower
	defer follower.Close()
	if r.Follow {
		if err := follower.Until(func() { logs.awaitEnd(r.Until) }); err != nil {
			return err
		}
	}
	for more := true; more; more = follower.Await() {
		follower.Read(logs.list(&follower), logs.add)
		if err := logs.printer.CaughtUp(); err != nil {
			return err
		}
	}
	err := logs.printer.Close()
	for _, w := range logs.workloads {
		err = cmp.Or(err, w.checkApp())
	}
	return err
}

func (m *mergedLogs) include(t commands.Target, namesPod bool) error {
	if w, isWorkload := t.Workload.(target); isWorkload {
		m.workloads = append(m.workloads, &workloadLogs{target: w, app: t.Member, printer: m.printer})
		m.ends = append(m.ends, w.AwaitController)
		return w.Err()
	}
	m.podDirs = append(m.podDirs, t.Pod.File(""))
	if t.Pod.Live {
		m.ends = append(m.ends, t.Pod.AwaitEnd)
	}
	for _, app := range t.Apps {
		owner := logOwner{app: app}
		if namesPod {
			owner.pod = t.Pod.Name
			m.printer.FitName(owner.pod + "/" + app)
		} else if len(t.Apps) > 1 {
			m.printer.FitName(app)
		}
		m.ofPods[t.Pod.File(api.LogFile(app))] = owner
	}
	return nil
}

// awaitEnd blocks until every target has ended, or until that time unless it is zero.
func (m *mergedLogs) awaitEnd(until time.Time) {
	ended := make(chan struct{})
	go func() {
		for _, end := range m.ends {
			end()
		}
		close(ended)
	}()
	var expired <-chan time.Time
	if !until.IsZero() {
		expired = time.After(time.Until(until))
	}
	select {
	case <-ended:
	case <-expired:
	}
}

// list names each file once, even if two targets have it.
func (m *mergedLogs) list(follower *follow.Follower) []string {
	for _, dir := range m.podDirs {
		follower.Watch(dir)
	}
	files := slices.Collect(maps.Keys(m.ofPods))
	for _, w := range m.workloads {
		follower.Watch(w.target.Dir())
		if now := w.target.Again(); now != nil {
			files = append(files, w.list(now, follower)...)
		}
	}
	slices.Sort(files)
	return slices.Compact(files)
}

func (m *mergedLogs) add(file string, text []byte) {
	owner := m.ofPods[file]
	for _, w := range m.workloads {
		owner = cmp.Or(owner, w.owners[file], w.earlier[file])
	}
	if line, whole := api.ParseLogLine(owner.app, text); whole {
		m.printer.Add(owner.pod, line)
	}
}

// Package plain runs apps as ordinary process trees, for a podinit that has no
// namespaces or cgroups to tell them apart by. Each command starts below a
// keeper, and an app is whatever is below its keepers.
package plain

import (
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci"
	"podinit/oci/unisolated"
	"podinit/reaper"
)

// Pod knows the trees of all apps.
type Pod struct {
	children *reaper.Reaper
	apps     []*App

	// forking is held shared until a new keeper is among trees.
	forking sync.RWMutex
	mu      sync.Mutex
	trees   map[*tree]bool

	oomKills oomKills
}

// A tree is one command, with all that it has started.
type tree struct {
	app *App
	// keeper is nil for a job.
	keeper *reaper.Process
	line   unisolated.Keeper
	// command is its pid, and began its start in clock ticks.
	command int
	began   uint64
	// loose: it has no keeper, so its orphans are podinit's. The pod's lock guards it.
	loose bool
	// keeperGone is closed once loose is final.
	keeperGone chan struct{}
}

// App is what lasts from one run of an app to the next.
type App struct {
	pod     *Pod
	plain   unisolated.App
	message *messageFile
	// command is the app's latest, and oomKillsBefore the container's count at its start.
	command        *reaper.Process
	oomKillsBefore int64

	// Handover, if set, is for the app's own command. With Job, that also has no
	// keeper and stands in podinit's place in job control, which suits only a
	// pod's one app.
	Handover *unisolated.Handover
	Job      bool

	// mu keeps a kill from reaching the processes of a later epoch.
	mu      sync.Mutex
	epoch   atomic.Int64
	killing atomic.Bool
}

// New prepares a pod whose termination messages go under dir, which may be empty.
func New(spec *manifest.Pod, children *reaper.Reaper, dir string) (p *Pod, removeFiles func()) {
	p = &Pod{children: children, trees: map[*tree]bool{}}
	dir, removeFiles = messageDir(spec, dir)
	for _, app := range spec.Apps {
		message := newMessageFile(dir)
		p.apps = append(
			p.apps,
			&App{
				pod:     p,
				message: message,
				plain:   unisolated.App{Pod: spec, Spec: app, Env: []string{MessageVariable + "=" + message.name}},
			},
		)
	}
	return p, removeFiles
}

// App returns the app with that index in the manifest.
func (p *Pod) App(index int) *App { return p.apps[index] }

// AddEnv gives the app variables that its own do not replace.
func (a *App) AddEnv(variables ...string) { a.plain.Env = append(a.plain.Env, variables...) }

// Start starts a command, and calls adopted as soon as there is a process.
// own says that it is the app's own, and no probe or hook.
func (a *App) Start(cmd oci.Command, own bool, adopted func(*reaper.Process)) (process *reaper.Process, err error) {
	var handover *unisolated.Handover
	if own {
		a.oomKillsBefore = countOOMKills()
		defer func() { a.command = process }()
	}
	if own && a.Job {
		return a.startJob(cmd.Argv)
	} else if own {
		handover = a.Handover
	}
	p, t := a.pod, &tree{app: a, keeperGone: make(chan struct{})}
	cmd.Adopt = func(fork func() (int, error)) (err error) {
		p.forking.RLock()
		defer p.forking.RUnlock()
		if t.keeper, err = p.children.SpawnKeeper(fork); err == nil {
			// A stopped keeper would tell of no exit.
			t.keeper.KeepRunning()
			t.began = beginningOf(t.keeper.Pid())
			p.edit(func() { p.trees[t] = true })
		}
		return err
	}
	var lost error
	err = a.plain.Start(cmd, handover, func(line unisolated.Keeper) {
		pid, started := line.Command()
		p.edit(func() { t.line, t.command = line, pid })
		lost = errors.New("its keeper was killed")
		if started {
			process, lost = p.children.Spawn(func() (int, error) { return pid, nil })
		}
		line.Proceed()
		go t.follow(process, cmd.Sweep)
		if process != nil {
			adopted(process)
		}
	})
	if err == nil {
		err = lost
	}
	return process, err
}

func (a *App) startJob(argv []string) (*reaper.Process, error) {
	p := a.pod
	job, err := StartJob(p.children, argv, slices.Concat(a.plain.Spec.Environ(), a.plain.Env))
	if err == nil {
		t := &tree{
			app:        a,
			command:    job.Pid(),
			began:      beginningOf(job.Pid()),
			loose:      true,
			keeperGone: make(chan struct{}),
		}
		close(t.keeperGone)
		p.edit(func() { p.trees[t] = true })
	}
	return job, err
}

// beginningOf is early, not late, for a process that has been reaped already.
func beginningOf(pid int) uint64 {
	e, _ := reaper.Find(pid)
	if e.Pid == 0 {
		e, _ = reaper.Find(os.Getpid())
	}
	return e.StartTime
}

func (p *Pod) edit(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

// follow passes on how the command ended, and then sees the keeper out.
func (t *tree) follow(command *reaper.Process, sweep bool) {
	p := t.app.pod
	status, told, last := t.line.AwaitStatus()
	relay := func() {
		if told && command != nil {
			p.children.Relay(command, status)
		}
	}
	// A command that left nothing behind ends with its keeper, so that no search follows.
	if last {
		defer relay()
	} else {
		relay()
		if sweep {
			t.line.Kill()
		}
	}
	killed := t.keeper.Wait().Signal != 0
	p.edit(func() {
		t.loose = killed
		if !killed {
			delete(p.trees, t)
		}
	})
	close(t.keeperGone)
	t.line.Close()
	if killed {
		logrus.Warnf("the keeper of app %q was killed; podinit has adopted its processes", t.app.plain.Spec.Name)
	}
}

// ownTrees returns copies.
func (a *App) ownTrees() (own, others []tree) {
	a.pod.edit(func() {
		for t := range a.pod.trees {
			if t.app == a {
				own = append(own, *t)
			} else {
				others = append(others, *t)
			}
		}
	})
	return own, others
}

// members lists the app's live processes, but not its keepers.
func (a *App) members() []reaper.Entry {
	if own, _ := a.ownTrees(); len(own) == 0 || reaper.Childless() {
		return nil
	}
	census, self := reaper.TakeCensus(), os.Getpid()
	a.pod.forking.Lock()
	own, others := a.ownTrees()
	a.pod.forking.Unlock()
	return census.Trees(func(e reaper.Entry) bool {
		if e.Parent != self {
			return slices.ContainsFunc(own, func(t tree) bool { return t.isKeeper(e.Parent) })
		}
		// Without its keeper, a tree's orphans can be told only by what they are not.
		return slices.ContainsFunc(own, func(t tree) bool { return t.loose && e.StartTime >= t.began }) &&
			!slices.ContainsFunc(own, func(t tree) bool { return t.isKeeper(e.Pid) }) &&
			!slices.ContainsFunc(
				others,
				func(t tree) bool { return t.isKeeper(e.Pid) || t.command == e.Session || t.command == e.Group },
			)
	})
}

func (t *tree) isKeeper(pid int) bool { return !t.loose && t.keeper.Pid() == pid }

func (a *App) signal(signal unix.Signal) {
	for _, e := range a.members() {
		e.Signal(signal)
	}
}

// Killer returns a function that kills all of the app's processes, unless a
// Drain has finished in between. Killer itself never blocks.
func (a *App) Killer() func() {
	epoch := a.epoch.Load()
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.epoch.Load() != epoch {
			return
		}
		a.killing.Store(true)
		own, _ := a.ownTrees()
		for _, t := range own {
			if !t.loose && t.command != 0 {
				t.line.Kill()
			}
		}
		if slices.ContainsFunc(own, func(t tree) bool { return t.loose }) {
			a.signal(unix.SIGKILL)
		}
	}
}

// Drain signals the app's processes, or kills them if signal is 0, and blocks
// until none is left.
func (a *App) Drain(signal int) {
	if signal == 0 {
		a.Killer()()
	} else {
		a.signal(unix.Signal(signal))
	}
	own, _ := a.ownTrees()
	for _, t := range own {
		<-t.keeperGone
	}
	for left := a.members(); len(left) > 0; left = a.members() {
		for i := 0; i < len(left) && a.killing.Load(); i++ {
			left[i].Signal(unix.SIGKILL)
		}
		if !left[0].Await() {
			break
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.epoch.Add(1)
	a.killing.Store(false)
	a.pod.edit(func() {
		for t := range a.pod.trees {
			if t.app == a && t.loose {
				delete(a.pod.trees, t)
			}
		}
	})
}

// Usage adds up the app's live processes. Pages that they share count for each.
func (a *App) Usage() (memoryBytes *int64, cpuSeconds *float64) {
	const ticksPerSecond = 100
	var pages, ticks uint64
	for _, e := range a.members() {
		pages, ticks = pages+e.ResidentPages, ticks+e.Ticks
	}
	return new(int64(pages) * int64(os.Getpagesize())), new(float64(ticks) / ticksPerSecond)
}

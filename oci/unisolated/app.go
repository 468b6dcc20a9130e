package unisolated

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci"
	"podinit/oci/internal/spawn"
	"podinit/reaper"
)

// App is what lasts from one run of an app to the next.
type App struct {
	// Direct, if set, is for the app's own command.
	Direct *Direct

	pod     *Pod
	podSpec *manifest.Pod
	spec    *manifest.App
	// env is set under the app's own variables.
	env     []string
	message *messageFile
	// command is the app's latest, and oomKillsBefore the container's count at its start.
	command        *reaper.Process
	oomKillsBefore int64

	// mu keeps a kill from reaching the processes of a later epoch. Each Drain ends an epoch.
	mu      sync.Mutex
	epoch   atomic.Int64
	killing atomic.Bool
}

// Direct gives a command podinit's own stdio, session, terminal and OOM score.
type Direct struct {
	// Files are further descriptors that it inherits, under their numbers.
	Files []int
	// Logged leaves it the command's Stdout and Stderr after all.
	Logged bool
	// Job starts it with no keeper, and in podinit's place in job control. That suits only a pod's one app.
	Job bool
}

// AddEnv gives the app variables, which its own replace.
func (a *App) AddEnv(variables ...string) { a.env = append(a.env, variables...) }

// StartCommand starts the app's own command.
func (a *App) StartCommand(cmd oci.Command) (_ *reaper.Process, err error) {
	a.oomKillsBefore = countOOMKills()
	if a.Direct != nil && a.Direct.Job {
		a.command, err = a.startJob(cmd.Argv)
	} else {
		a.command, err = a.start(cmd, a.Direct, func(*reaper.Process) {})
	}
	return a.command, err
}

// Exec starts a probe, a hook or a command of `podinit exec`. It calls adopted as soon as
// there is a process, which is before its exec.
func (a *App) Exec(cmd oci.Command, adopted func(*reaper.Process)) (*reaper.Process, error) {
	return a.start(cmd, nil, adopted)
}

// start forks a keeper, which forks the command, and returns once that has been executed.
func (a *App) start(cmd oci.Command, direct *Direct, adopted func(*reaper.Process)) (*reaper.Process, error) {
	t := &tree{app: a, keeperGone: make(chan struct{})}
	child, env, err := a.forkKeeper(t, cmd, direct)
	if child != nil {
		defer child.Close()
	}
	if err != nil {
		return nil, err
	}
	process, adoptErr := t.adoptCommand()
	go t.follow(process, cmd.Sweep)
	if process != nil {
		adopted(process)
	}
	err = child.Await()
	if failed, ok := errors.AsType[*spawn.Error](err); ok && failed.AtExec() {
		err = explainExec(cmd.Argv[0], env, cmp.Or(cmd.Dir, a.spec.WorkingDir), failed.Err)
	}
	return process, cmp.Or(err, adoptErr)
}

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
		own, _ := a.trees()
		for _, t := range own {
			if !t.keeperless && t.command != 0 {
				t.socket.kill()
			}
		}
		if slices.ContainsFunc(own, func(t tree) bool { return t.keeperless }) {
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
	own, _ := a.trees()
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
	a.pod.locked(func() {
		for t := range a.pod.trees {
			if t.app == a && t.keeperless {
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
		pages += e.ResidentPages
		ticks += e.Ticks
	}
	return new(int64(pages) * int64(os.Getpagesize())), new(float64(ticks) / ticksPerSecond)
}

package unisolated

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"podinit/reaper"
)

// A tree is one command, with all that it has started.
type tree struct {
	app *App
	// keeper is nil for a job.
	keeper *reaper.Process
	socket keeperSocket
	// command is its pid, and startTime is in clock ticks since boot.
	command   int
	startTime uint64
	// keeperless says that the tree's orphans become podinit's own children. The pod's lock guards it.
	keeperless bool
	// keeperGone is closed once keeperless is final.
	keeperGone chan struct{}
}

func (t *tree) isKeeper(pid int) bool { return !t.keeperless && t.keeper.Pid() == pid }

// startTimeOf returns when a process started. If it has been reaped already, podinit's own
// start stands in, since a time that is too early loses none of the process's descendants.
func startTimeOf(pid int) uint64 {
	e, _ := reaper.Find(pid)
	if e.Pid == 0 {
		e, _ = reaper.Find(os.Getpid())
	}
	return e.StartTime
}

// adoptKeeper calls fork, and adds the tree to the pod before any search for members can miss it.
func (t *tree) adoptKeeper(fork func() (pid int, err error)) (err error) {
	p := t.app.pod
	p.forking.RLock()
	defer p.forking.RUnlock()
	t.keeper, err = p.children.SpawnKeeper(fork)
	if err != nil {
		return err
	}
	// A stopped keeper would tell of no exit.
	t.keeper.KeepRunning()
	t.startTime = startTimeOf(t.keeper.Pid())
	p.locked(func() { p.trees[t] = true })
	return nil
}

// adoptCommand learns the command's pid from the keeper, which reaps nothing until then.
func (t *tree) adoptCommand() (*reaper.Process, error) {
	p := t.app.pod
	defer t.socket.proceed()
	pid, started := t.socket.command()
	p.locked(func() { t.command = pid })
	if !started {
		return nil, errors.New("its keeper was killed")
	}
	return p.children.Spawn(func() (int, error) { return pid, nil })
}

// follow passes on how the command ended, and then waits for the keeper's end. With sweep,
// what the command left behind is killed.
func (t *tree) follow(command *reaper.Process, sweep bool) {
	p := t.app.pod
	status, told, last := t.socket.awaitStatus()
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
			t.socket.kill()
		}
	}
	killed := t.keeper.Wait().Signal != 0
	p.locked(func() {
		t.keeperless = killed
		if !killed {
			delete(p.trees, t)
		}
	})
	close(t.keeperGone)
	t.socket.close()
	if killed {
		p.warn(fmt.Errorf("the keeper of app %q was killed; podinit has adopted its processes", t.app.spec.Name))
	}
}

// trees returns copies of the app's own trees, and of all others.
func (a *App) trees() (own, others []tree) {
	a.pod.locked(func() {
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
	if own, _ := a.trees(); len(own) == 0 || reaper.Childless() {
		return nil
	}
	census, self := reaper.TakeCensus(), os.Getpid()
	a.pod.forking.Lock()
	own, others := a.trees()
	a.pod.forking.Unlock()
	isOwnKeeper := func(pid int) bool {
		return slices.ContainsFunc(own, func(t tree) bool { return t.isKeeper(pid) })
	}
	return census.Trees(func(e reaper.Entry) bool {
		if e.Parent != self {
			return isOwnKeeper(e.Parent)
		}
		// Without its keeper, a tree's orphans can be told only by what they are not.
		mayBeOwn := slices.ContainsFunc(own, func(t tree) bool { return t.keeperless && e.StartTime >= t.startTime })
		isAnothers := slices.ContainsFunc(others, func(t tree) bool {
			return t.isKeeper(e.Pid) || t.command == e.Session || t.command == e.Group
		})
		return mayBeOwn && !isOwnKeeper(e.Pid) && !isAnothers
	})
}

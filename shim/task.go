package shim

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/containerd/containerd/api/events"
	taskapi "github.com/containerd/containerd/api/runtime/task/v2"
	tasktypes "github.com/containerd/containerd/api/types/task"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/timestamppb"

	"podinit/oci/managed"
	"podinit/policy"
	"podinit/reaper"
	"podinit/shim/boot"
)

// eventTimeout bounds how long an exit waits for the events that must reach containerd before it.
const eventTimeout = 2 * time.Second

// A lifetime is what a task and an exec have in common: their stdio, and one end.
type lifetime struct {
	stdio *stdio
	// ended is closed once code and endedAt are set.
	ended   chan struct{}
	code    uint32
	endedAt time.Time
	ending  *sync.Once
}

func newLifetime(paths stdioPaths) lifetime {
	return lifetime{stdio: &stdio{paths: paths}, ended: make(chan struct{}), ending: new(sync.Once)}
}

func (l *lifetime) life() *lifetime { return l }

func (l *lifetime) hasEnded() bool {
	select {
	case <-l.ended:
		return true
	default:
		return false
	}
}

// end sets the exit, unless there is one. announce is called before any Wait returns.
func (l *lifetime) end(code int, announce func()) {
	l.ending.Do(func() {
		l.code, l.endedAt = uint32(code), time.Now()
		l.stdio.endOutput()
		announce()
		close(l.ended)
	})
}

// A task is one container, as containerd sees it.
type task struct {
	lifetime
	service    *service
	id, bundle string
	// name is the container's in its Pod, if it has one.
	name      string
	container *managed.Container
	// app is nil unless the policy supervises the container.
	app *app
	// joined are the processes whose namespaces it joins.
	joined []*reaper.Process
	// terminationLog and grace are known only in a supervised Pod.
	terminationLog terminationLog
	grace          time.Duration
	// podEnding is set if it has no app, and is stopped because the policy has ended the Pod.
	podEnding atomic.Pointer[ending]
	// abandoned belongs to the supervisor's loop. It is set once the task is on the way to its end.
	abandoned bool
	// oomTold is set once an OOM event has been published.
	oomTold atomic.Bool

	// changing is held through each step that makes, starts or removes the container's process.
	changing sync.Mutex

	mu sync.Mutex
	// process is that of the latest run. While waiting is set, it has not been started.
	process *reaper.Process
	waiting bool
	// started is set by Start, which for a supervised task may be long before its process runs.
	started, paused bool
	// earlierOOMKills is the cgroup's count from before the latest run.
	earlierOOMKills int
	// toldPids are the first pid that containerd was given, and the latest few.
	toldPids []int
	execs    map[string]*exec
}

func (t *task) label() string { return cmp.Or(t.name, t.id) }

func (t *task) currentProcess() *reaper.Process {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.process
}

// pid is that of the task's process. Between two runs it is the sandbox's, since the last may be a stranger's by then.
func (t *task) pid() int {
	process := t.currentProcess()
	if sandbox, _ := t.service.pod(); t.app != nil && process.Ended() && !t.hasEnded() {
		process = sandbox.currentProcess()
	}
	return process.Pid()
}

func (t *task) state() *taskapi.StateResponse {
	const mostToldPids = 64
	pid := t.pid()
	t.mu.Lock()
	defer t.mu.Unlock()
	if pid == t.process.Pid() && !slices.Contains(t.toldPids, pid) {
		if len(t.toldPids) == mostToldPids {
			// Those of Create and Start are what CRI keeps.
			t.toldPids = slices.Delete(t.toldPids, 2, 3)
		}
		t.toldPids = append(t.toldPids, pid)
	}
	response := &taskapi.StateResponse{ID: t.id, Bundle: t.bundle, Pid: uint32(pid), Status: tasktypes.Status_CREATED}
	if t.paused {
		response.Status = tasktypes.Status_PAUSED
	} else if t.started {
		response.Status = tasktypes.Status_RUNNING
	}
	return response
}

func (t *task) start(ctx context.Context) error {
	t.changing.Lock()
	t.mu.Lock()
	again := t.started || t.hasEnded()
	t.started = true
	t.mu.Unlock()
	var err error
	if again {
		err = refusef("container %s has been started before", t.label())
	} else if t.app == nil && t.podEnding.Load() != nil {
		err = t.container.Kill(int(unix.SIGKILL), true)
	} else if t.app == nil {
		err = t.release()
	}
	if err == nil {
		t.service.events.publish("/tasks/start", &events.TaskStart{ContainerID: t.id, Pid: t.state().Pid})
	}
	t.changing.Unlock()
	if err == nil && t.app != nil {
		return t.app.offer(ctx, t)
	}
	return err
}

// release lets the waiting process run its program. changing must be held.
func (t *task) release() error {
	kills := t.container.OOMKills()
	err := t.container.Start()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.waiting = false
	if t.app != nil {
		t.earlierOOMKills = kills
	}
	return err
}

// oomKills counts the processes of the latest run that the kernel has killed for memory.
func (t *task) oomKills() int {
	kills := t.container.OOMKills()
	t.mu.Lock()
	defer t.mu.Unlock()
	return max(0, kills-t.earlierOOMKills)
}

// watch ends a task that has no app when its one process ends.
func (t *task) watch() {
	stopWatching, err := t.container.WatchOOM(t.tellOOM)
	if err != nil {
		t.service.log.Debugf("container %s: no OOM events until its exit: %v", t.label(), err)
		stopWatching = func() {}
	}
	go func() {
		code := t.currentProcess().Wait().Code
		stopWatching()
		t.changing.Lock()
		defer t.changing.Unlock()
		t.drain()
		v := verdict{code: code, oom: t.oomKills() > 0}
		if end := t.podEnding.Load(); end != nil {
			v = end.verdict(&policy.Gone{Exit: &policy.Exit{Code: code}, Stopped: true})
		}
		t.finishAs(v)
		if sandbox, supervisor := t.service.pod(); t == sandbox && supervisor != nil {
			supervisor.loseSandbox()
		}
	}()
}

// drain kills what the container's process has left behind.
func (t *task) drain() {
	if err := t.container.Drain(0); err != nil {
		t.service.log.Warnf("container %s: %v", t.label(), err)
	}
}

func (t *task) tellOOM() {
	t.oomTold.Store(true)
	t.service.events.publish("/tasks/oom", &events.TaskOOM{ContainerID: t.id})
}

// finish gives the task its final exit. The container has no process left.
func (t *task) finish(code int, oom bool) {
	t.end(code, func() {
		ctx, cancel := context.WithTimeout(context.Background(), eventTimeout)
		defer cancel()
		if oom && !t.oomTold.Load() {
			t.tellOOM()
		}
		if oom {
			// CRI gives the exit its reason from that event.
			t.service.events.flush(ctx)
		}
		t.awaitExecs(ctx)
		pid := t.currentProcess().Pid()
		if err := boot.RecordExit(t.bundle, pid, code, t.endedAt); err != nil {
			t.service.log.Debugf("container %s: %v", t.label(), err)
		}
		t.service.publishExit(t.id, t.id, pid, &t.lifetime)
	})
}

func (s *service) publishExit(containerID, id string, pid int, life *lifetime) {
	s.events.publish("/tasks/exit", &events.TaskExit{
		ContainerID: containerID,
		ID:          id,
		Pid:         uint32(pid),
		ExitStatus:  life.code,
		ExitedAt:    timestamppb.New(life.endedAt),
	})
}

func (t *task) kill(signal int, all bool) error {
	switch {
	case t.hasEnded() && all:
		return nil
	case t.hasEnded():
		return errFinished()
	case t.app != nil:
		t.app.withdraw(t, signal)
		return nil
	}
	err := t.container.Kill(signal, all)
	if err == nil && signal == int(unix.SIGKILL) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.paused = false
	}
	return err
}

func (t *task) setPaused(paused bool) error {
	change := t.container.Resume
	if paused {
		change = t.container.Pause
	}
	if err := change(); err != nil {
		return refusef("%v", err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.paused = paused
	return nil
}

// update changes limits. Between two runs that takes the next run's container.
func (t *task) update(change *specs.LinuxResources) error {
	t.changing.Lock()
	defer t.changing.Unlock()
	if t.hasEnded() {
		return errFinished()
	}
	if t.app != nil && t.currentProcess().Ended() {
		if err := t.renew(); err != nil {
			return err
		}
	}
	return t.container.Update(change)
}

// delete removes a task that has ended, or was never started.
func (t *task) delete() error {
	t.mu.Lock()
	started := t.started
	t.mu.Unlock()
	if started && !t.hasEnded() {
		return refusef("cannot delete container %s, which is running", t.label())
	}
	if err := t.kill(int(unix.SIGKILL), true); err != nil {
		return err
	}
	<-t.ended
	t.changing.Lock()
	defer t.changing.Unlock()
	t.stdio.close()
	for _, e := range t.listExecs() {
		e.stdio.close()
	}
	if err := errors.Join(t.container.Delete(), managed.UnmountRoot(t.bundle)); err != nil {
		return err
	}
	s := t.service
	if sandbox, _ := s.pod(); t == sandbox {
		s.closeSupervisor()
	}
	s.forget(t.id)
	s.events.publish("/tasks/delete", &events.TaskDelete{
		ContainerID: t.id,
		Pid:         uint32(t.currentProcess().Pid()),
		ExitStatus:  t.code,
		ExitedAt:    timestamppb.New(t.endedAt),
	})
	return nil
}

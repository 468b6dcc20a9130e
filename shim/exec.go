package shim

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/containerd/containerd/api/events"
	taskapi "github.com/containerd/containerd/api/runtime/task/v2"
	"github.com/containerd/containerd/api/types/runc/options"
	tasktypes "github.com/containerd/containerd/api/types/task"
	"github.com/opencontainers/runtime-spec/specs-go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/emptypb"

	"podinit/policy"
	"podinit/reaper"
)

// An exec is a further process in a task's container: that of `kubectl exec`, or of the kubelet's probe or hook.
// It dies with the run that it was started in.
type exec struct {
	lifetime
	task *task
	id   string
	spec *specs.Process

	// starting is held through Start.
	starting sync.Mutex
	mu       sync.Mutex
	// process is nil until then.
	process *reaper.Process
}

// addExec only notes what is to be run. Start runs it.
func addExec(t *task, r *taskapi.ExecProcessRequest) (*emptypb.Empty, error) {
	e := &exec{task: t, id: r.ExecID, spec: &specs.Process{}}
	e.lifetime = newLifetime(stdioPaths{r.Stdin, r.Stdout, r.Stderr, r.Terminal})
	if err := json.Unmarshal(r.Spec.GetValue(), e.spec); err != nil || e.id == "" {
		return nil, status.Errorf(codes.InvalidArgument, "an exec needs an id and a process: %v", err)
	}
	e.spec.Terminal = r.Terminal
	if err := t.admitExec(); err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.execs[e.id] != nil {
		return nil, status.Errorf(codes.AlreadyExists, "exec %s already exists", e.id)
	}
	t.execs[e.id] = e
	t.service.events.publish("/tasks/exec-added", &events.TaskExecAdded{ContainerID: t.id, ExecID: e.id})
	return &emptypb.Empty{}, nil
}

// admitExec refuses while the container has no running process. The kubelet discards a probe
// that fails so, where one that ran and failed would have it kill the container.
func (t *task) admitExec() error {
	t.mu.Lock()
	isDown := t.process.Ended() || t.waiting && t.app != nil
	paused := t.paused
	t.mu.Unlock()
	switch {
	case t.hasEnded() || isDown && t.app == nil:
		return refusef("cannot exec in a stopped state")
	case isDown:
		return refusef("container %s has no process now: %s", t.label(), t.app.whyDown())
	case paused:
		return refusef("cannot exec in a paused state")
	default:
		return nil
	}
}

func (t *task) findExec(id string) (process, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.execs[id]; e != nil {
		return e, nil
	}
	return nil, status.Errorf(codes.NotFound, "process does not exist %s", id)
}

func (t *task) listExecs() []*exec {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.execs))
}

// awaitExecs lets the exits of the execs, which have died with the container, be published before its own.
func (t *task) awaitExecs(ctx context.Context) {
	for _, e := range t.listExecs() {
		if e.pid() == 0 {
			continue
		}
		select {
		case <-e.ended:
		case <-ctx.Done():
		}
	}
}

// describeExec says which exec has that pid, or returns nil.
func (t *task) describeExec(pid int) *anypb.Any {
	for _, e := range t.listExecs() {
		if e.pid() == pid && !e.hasEnded() {
			details, _ := pack(&options.ProcessDetails{ExecID: e.id})
			return details
		}
	}
	return nil
}

func (e *exec) currentProcess() *reaper.Process {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.process
}

// pid is 0 before the start.
func (e *exec) pid() int {
	if process := e.currentProcess(); process != nil {
		return process.Pid()
	}
	return 0
}

func (e *exec) state() *taskapi.StateResponse {
	response := &taskapi.StateResponse{
		ID:     e.id,
		ExecID: e.id,
		Bundle: e.task.bundle,
		Pid:    uint32(e.pid()),
		Status: tasktypes.Status_RUNNING,
	}
	if response.Pid == 0 {
		response.Status = tasktypes.Status_CREATED
	}
	return response
}

func (e *exec) start(context.Context) error {
	e.starting.Lock()
	defer e.starting.Unlock()
	if e.pid() != 0 || e.hasEnded() {
		return refusef("exec %s has been started before", e.id)
	}
	t, s := e.task, e.task.service
	process, err := e.run()
	if err != nil {
		e.end(policy.CodeInternal, func() {})
		return refusef("%s", status.Convert(err).Message())
	}
	e.mu.Lock()
	e.process = process
	e.mu.Unlock()
	s.events.publish("/tasks/exec-started",
		&events.TaskExecStarted{ContainerID: t.id, ExecID: e.id, Pid: uint32(process.Pid())})
	go func() {
		e.end(process.Wait().Code, func() { s.publishExit(t.id, e.id, process.Pid(), &e.lifetime) })
	}()
	return nil
}

func (e *exec) run() (*reaper.Process, error) {
	t := e.task
	// The streams are opened even for a refusal, since the client waits for their end.
	if err := e.stdio.open(t.service.call.Namespace, t.id); err != nil {
		return nil, err
	}
	if err := t.admitExec(); err != nil {
		return nil, err
	}
	return t.container.Exec(e.spec, e.stdio.streams(), false)
}

func (e *exec) kill(signal int, _ bool) error {
	switch process := e.currentProcess(); {
	case e.hasEnded():
		return errFinished()
	case process == nil:
		return refusef("process not created")
	default:
		process.Signal(signal)
		return nil
	}
}

func (e *exec) delete() error {
	e.starting.Lock()
	defer e.starting.Unlock()
	if e.pid() != 0 && !e.hasEnded() {
		return refusef("cannot delete exec %s, which is running", e.id)
	}
	e.end(0, func() {})
	e.stdio.close()
	e.task.mu.Lock()
	defer e.task.mu.Unlock()
	delete(e.task.execs, e.id)
	return nil
}

package shim

import (
	"context"
	"encoding/json"
	"errors"
	"os"

	"github.com/containerd/containerd/api/events"
	taskapi "github.com/containerd/containerd/api/runtime/task/v2"
	tasktypes "github.com/containerd/containerd/api/types/task"
	"github.com/containerd/ttrpc"
	"github.com/opencontainers/runtime-spec/specs-go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"podinit/oci/managed"
)

// methods returns the Task API.
func (s *service) methods() map[string]ttrpc.Method {
	return map[string]ttrpc.Method{
		"Create":     method(s.create),
		"Start":      onProcess(s, start),
		"Delete":     method(s.delete),
		"Exec":       onTask(s, addExec),
		"Kill":       onProcess(s, kill),
		"Update":     onTask(s, update),
		"Pause":      onTask(s, pause),
		"Resume":     onTask(s, resume),
		"Checkpoint": onTask(s, checkpoint),
		"Shutdown":   method(s.shutdown),
		"Connect":    method(s.connect),
		"State":      onProcess(s, state),
		"Wait":       onProcess(s, wait),
		"ResizePty":  onProcess(s, resizePty),
		"CloseIO":    onProcess(s, closeIO),
		"Pids":       onTask(s, pids),
		"Stats":      onTask(s, stats),
	}
}

// method adapts a handler to ttrpc, which has no types.
func method[Request, Response any](handle func(context.Context, *Request) (Response, error)) ttrpc.Method {
	return func(ctx context.Context, unmarshal func(any) error) (any, error) {
		request := new(Request)
		if err := unmarshal(request); err != nil {
			return nil, err
		}
		response, err := handle(ctx, request)
		return response, withCode(err)
	}
}

// withCode gives an error the code by which containerd tells its kind. ttrpc would take a
// missing file for NotFound, which to containerd says that the task has gone.
func withCode(err error) error {
	if _, coded := status.FromError(err); coded {
		return err
	}
	if errors.Is(err, managed.ErrNotRunning) {
		return errFinished()
	}
	return status.Error(codes.Unknown, err.Error())
}

// errFinished is worded as by runc's shim.
func errFinished() error { return status.Error(codes.NotFound, "process already finished") }

func refusef(format string, args ...any) error {
	return status.Errorf(codes.FailedPrecondition, format, args...)
}

type taskRequest[T any] interface {
	*T
	GetID() string
}

type processRequest[T any] interface {
	taskRequest[T]
	GetExecID() string
}

// onTask is method for a request that names a task.
func onTask[T, Response any, Request taskRequest[T]](
	s *service, handle func(*task, Request) (Response, error),
) ttrpc.Method {
	return method(func(_ context.Context, request *T) (none Response, err error) {
		t, err := s.find(Request(request).GetID())
		if err != nil {
			return none, err
		}
		return handle(t, request)
	})
}

// onProcess is method for a request that names a task, or one of its execs.
func onProcess[T, Response any, Request processRequest[T]](
	s *service, handle func(context.Context, process, Request) (Response, error),
) ttrpc.Method {
	return method(func(ctx context.Context, request *T) (none Response, err error) {
		p, err := s.findProcess(Request(request).GetID(), Request(request).GetExecID())
		if err != nil {
			return none, err
		}
		return handle(ctx, p, request)
	})
}

// A process is a task or an exec, as the API sees both.
type process interface {
	start(ctx context.Context) error
	kill(signal int, all bool) error
	// state fills in all but the stdio and the exit.
	state() *taskapi.StateResponse
	delete() error
	life() *lifetime
}

func (s *service) find(id string) (*task, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.tasks[id]; t != nil {
		return t, nil
	}
	return nil, status.Errorf(codes.NotFound, "container %s not created", id)
}

func (s *service) findProcess(id, execID string) (process, error) {
	t, err := s.find(id)
	if err != nil || execID == "" {
		return t, err
	}
	return t.findExec(execID)
}

func start(ctx context.Context, p process, _ *taskapi.StartRequest) (*taskapi.StartResponse, error) {
	if err := p.start(ctx); err != nil {
		return nil, err
	}
	return &taskapi.StartResponse{Pid: p.state().Pid}, nil
}

func state(_ context.Context, p process, _ *taskapi.StateRequest) (*taskapi.StateResponse, error) {
	response, life := p.state(), p.life()
	paths := life.stdio.paths
	response.Stdin, response.Stdout, response.Stderr = paths.stdin, paths.stdout, paths.stderr
	response.Terminal = paths.terminal
	if life.hasEnded() {
		response.Status = tasktypes.Status_STOPPED
		response.ExitStatus, response.ExitedAt = life.code, timestamppb.New(life.endedAt)
	}
	return response, nil
}

func wait(ctx context.Context, p process, _ *taskapi.WaitRequest) (*taskapi.WaitResponse, error) {
	life := p.life()
	select {
	case <-life.ended:
		return &taskapi.WaitResponse{ExitStatus: life.code, ExitedAt: timestamppb.New(life.endedAt)}, nil
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
}

func kill(_ context.Context, p process, r *taskapi.KillRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, p.kill(int(r.Signal), r.All)
}

func resizePty(_ context.Context, p process, r *taskapi.ResizePtyRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, p.life().stdio.resize(uint16(r.Height), uint16(r.Width))
}

func closeIO(_ context.Context, p process, r *taskapi.CloseIORequest) (*emptypb.Empty, error) {
	if r.Stdin {
		p.life().stdio.closeInput()
	}
	return &emptypb.Empty{}, nil
}

func (s *service) delete(_ context.Context, r *taskapi.DeleteRequest) (*taskapi.DeleteResponse, error) {
	p, err := s.findProcess(r.ID, r.ExecID)
	if err != nil {
		return nil, err
	}
	if err := p.delete(); err != nil {
		return nil, err
	}
	life := p.life()
	return &taskapi.DeleteResponse{
		Pid:        p.state().Pid,
		ExitStatus: life.code,
		ExitedAt:   timestamppb.New(life.endedAt),
	}, nil
}

func pids(t *task, _ *taskapi.PidsRequest) (*taskapi.PidsResponse, error) {
	all := t.container.Pids()
	// When containerd 2.4 restarts, it discards a task that has no pid, and with it an exit that it has missed.
	if len(all) == 0 {
		all = []int{t.pid()}
	}
	response := &taskapi.PidsResponse{}
	for _, pid := range all {
		response.Processes = append(response.Processes, &tasktypes.ProcessInfo{Pid: uint32(pid), Info: t.describeExec(pid)})
	}
	return response, nil
}

func update(t *task, r *taskapi.UpdateTaskRequest) (*emptypb.Empty, error) {
	var change specs.LinuxResources
	if err := json.Unmarshal(r.Resources.GetValue(), &change); err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "resources: %v", err)
	}
	return &emptypb.Empty{}, t.update(&change)
}

func pause(t *task, _ *taskapi.PauseRequest) (*emptypb.Empty, error) {
	if err := t.setPaused(true); err != nil {
		return nil, err
	}
	t.service.events.publish("/tasks/paused", &events.TaskPaused{ContainerID: t.id})
	return &emptypb.Empty{}, nil
}

func resume(t *task, _ *taskapi.ResumeRequest) (*emptypb.Empty, error) {
	if err := t.setPaused(false); err != nil {
		return nil, err
	}
	t.service.events.publish("/tasks/resumed", &events.TaskResumed{ContainerID: t.id})
	return &emptypb.Empty{}, nil
}

func errNoCheckpoints() error {
	return status.Error(codes.Unimplemented, "podinit makes no checkpoints")
}

func checkpoint(*task, *taskapi.CheckpointTaskRequest) (*emptypb.Empty, error) {
	return nil, errNoCheckpoints()
}

func (s *service) connect(_ context.Context, r *taskapi.ConnectRequest) (*taskapi.ConnectResponse, error) {
	response := &taskapi.ConnectResponse{ShimPid: uint32(os.Getpid()), Version: s.call.Version}
	if t, err := s.find(r.ID); err == nil {
		response.TaskPid = t.state().Pid
	}
	return response, nil
}

// shutdown follows the Delete of each task.
func (s *service) shutdown(context.Context, *taskapi.ShutdownRequest) (*emptypb.Empty, error) {
	s.closeIfIdle()
	return &emptypb.Empty{}, nil
}

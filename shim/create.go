package shim

import (
	"context"
	"errors"
	"strings"

	"github.com/containerd/containerd/api/events"
	taskapi "github.com/containerd/containerd/api/runtime/task/v2"
	"github.com/containerd/containerd/api/types/runc/options"
	"github.com/opencontainers/runtime-spec/specs-go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"podinit/manifest"
	"podinit/oci/managed"
	"podinit/shim/boot"
)

// What CRI says of a bundle in its annotations.
const (
	typeAnnotation         = "io.kubernetes.cri.container-type"
	nameAnnotation         = "io.kubernetes.cri.container-name"
	podNameAnnotation      = "io.kubernetes.cri.sandbox-name"
	podNamespaceAnnotation = "io.kubernetes.cri.sandbox-namespace"
	podUIDAnnotation       = "io.kubernetes.cri.sandbox-uid"
	// The kubelet's own arrive only if containerd is set to pass them on.
	graceAnnotation = "io.kubernetes.pod.terminationGracePeriod"
)

// create makes a task, up to a process that waits for Start. If it fails, nothing is left.
func (s *service) create(_ context.Context, r *taskapi.CreateTaskRequest) (*taskapi.CreateTaskResponse, error) {
	if r.Checkpoint != "" {
		return nil, errNoCheckpoints()
	}
	if err := s.reserve(r.ID); err != nil {
		return nil, err
	}
	defer s.quiet.Worked()
	t := &task{service: s, id: r.ID, bundle: r.Bundle, execs: map[string]*exec{}}
	t.lifetime = newLifetime(stdioPaths{r.Stdin, r.Stdout, r.Stderr, r.Terminal})
	t.stdio.lingers = true
	if err := t.create(r); err != nil {
		t.stdio.close()
		s.forget(r.ID)
		return nil, errors.Join(err, managed.UnmountRoot(r.Bundle))
	}
	pid := t.state().Pid
	s.events.publish("/tasks/create", &events.TaskCreate{
		ContainerID: r.ID,
		Bundle:      r.Bundle,
		Rootfs:      r.Rootfs,
		IO:          &events.TaskIO{Stdin: r.Stdin, Stdout: r.Stdout, Stderr: r.Stderr, Terminal: r.Terminal},
		Pid:         pid,
	})
	s.mu.Lock()
	s.tasks[r.ID] = t
	s.mu.Unlock()
	if t.app == nil {
		t.watch()
	}
	return &taskapi.CreateTaskResponse{Pid: pid}, nil
}

// reserve takes an id for a task that is being made.
func (s *service) reserve(id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, taken := s.tasks[id]; taken {
		return status.Errorf(codes.AlreadyExists, "task %s already exists", id)
	}
	if s.closing {
		return status.Error(codes.Unavailable, "the shim is shutting down")
	}
	s.tasks[id] = nil
	return nil
}

func (s *service) forget(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.tasks, id)
}

// pod returns what the sandbox's Create has set. Either may be nil.
func (s *service) pod() (*task, *supervisor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sandbox, s.supervisor
}

func (t *task) create(r *taskapi.CreateTaskRequest) error {
	bundle, err := managed.ReadBundle(r.Bundle)
	if err != nil {
		return err
	}
	annotations := bundle.Spec.Annotations
	t.name = annotations[nameAnnotation]
	_, supervisor := t.service.pod()
	_, annotated := annotations[manifest.SpecAnnotation]
	switch {
	case annotations[typeAnnotation] == "sandbox":
		return t.createSandbox(r, bundle)
	case supervisor != nil:
		return supervisor.admit(t, bundle.Spec, func() error { return t.makeContainer(r, bundle, nil) })
	case annotated && annotations[boot.SandboxAnnotation] == "":
		return status.Error(codes.InvalidArgument, "this shim applies podinit/spec to the containers of a "+
			"Kubernetes Pod; for a container on its own, use runc's shim with podinit-oci")
	default:
		return t.makeContainer(r, bundle, nil)
	}
}

// createSandbox makes the task that holds the Pod's namespaces, and the supervisor if the Pod asks for one.
func (t *task) createSandbox(r *taskapi.CreateTaskRequest, bundle *managed.Bundle) error {
	s := t.service
	policy, err := loadPolicy(bundle.Spec.Annotations)
	if err != nil {
		return err
	}
	if err := t.makeContainer(r, bundle, boot.Holder()); err != nil {
		return err
	}
	var supervisor *supervisor
	if policy != nil {
		if supervisor, err = newSupervisor(t, policy); err != nil {
			return errors.Join(err, t.container.Delete())
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sandbox, s.supervisor = t, supervisor
	return nil
}

// makeContainer mounts the root, opens the stdio and makes the container. standIn may be nil.
func (t *task) makeContainer(r *taskapi.CreateTaskRequest, bundle *managed.Bundle, standIn *managed.StandIn) error {
	if err := t.joinNamespaces(bundle.Spec); err != nil {
		return err
	}
	var mounts []managed.RootMount
	for _, m := range r.Rootfs {
		mounts = append(mounts, managed.RootMount{Type: m.Type, Source: m.Source, Target: m.Target, Options: m.Options})
	}
	if err := managed.MountRoot(t.bundle, mounts); err != nil {
		return err
	}
	if err := t.stdio.open(t.service.call.Namespace, t.id); err != nil {
		return err
	}
	settings := managed.Options{ID: t.id, BundleDir: t.bundle, StandIn: standIn}
	// ctr and Docker may send the options of runc's shim.
	var given options.Options
	if strings.HasSuffix(r.Options.GetTypeUrl(), string(proto.MessageName(&given))) &&
		proto.Unmarshal(r.Options.Value, &given) == nil {
		settings.NoPivot, settings.NoNewKeyring = given.NoPivotRoot, given.NoNewKeyring
	}
	container, process, err := t.service.host.Create(bundle, settings, t.stdio.streams())
	if err != nil {
		return err
	}
	t.container, t.process, t.waiting = container, process, true
	return nil
}

// joinNamespaces looks at the namespaces that a spec names by another task's pid, as those of the
// sandbox and of `kubectl debug --target`. CRI keeps the first pid that it was told, which after a
// restart in place may be a stranger's. So that is replaced by the task's current one.
func (t *task) joinNamespaces(spec *specs.Spec) error {
	s := t.service
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range spec.Linux.Namespaces {
		namespace := &spec.Linux.Namespaces[i]
		pid, kind, ok := parseNamespacePath(namespace.Path)
		owner := s.taskKnownBy(pid)
		if !ok || owner == nil {
			continue
		}
		process := owner.currentProcess()
		if process.Ended() {
			return refusef("container %s has no process now, so its %s namespace cannot be joined", owner.label(), kind)
		}
		namespace.Path = namespacePath(process.Pid(), kind)
		t.joined = append(t.joined, process)
	}
	return nil
}

package shim

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/container"
	"podinit/policy"
	"podinit/stage1"
)

// absenceWarning is how long an app may lack its container before the log says that its name may be wrong.
const absenceWarning = time.Minute

// A podPolicy is a Pod's podinit/spec, compiled.
type podPolicy struct {
	pod      *manifest.Pod
	warnings manifest.Problems
}

// loadPolicy compiles a sandbox's annotation. It returns nil if there is none.
func loadPolicy(annotations map[string]string) (*podPolicy, error) {
	text, annotated := annotations[manifest.SpecAnnotation]
	if !annotated {
		return nil, nil
	}
	pod, warnings, err := container.LoadPod(text, annotations[podNameAnnotation])
	if err != nil {
		// The kubelet puts this in an event, which has one line.
		return nil, status.Error(codes.InvalidArgument, strings.ReplaceAll(strings.TrimSpace(err.Error()), "\n", "; "))
	}
	pod.Namespace = manifest.NameFromText(annotations[podNamespaceAnnotation])
	if uid := annotations[podUIDAnnotation]; uid != "" {
		pod.UID = uid
	}
	return &podPolicy{pod, warnings}, nil
}

// A supervisor applies a Pod's policy to the tasks of the containers that it names.
type supervisor struct {
	service *service
	pod     *manifest.Pod
	loop    *stage1.Offered
	apps    []*app
	network *podNetwork
	record  *podRecord
	starts  *pacer
	// staysFailed is the annotation's holdOnFailure: once the Pod has failed, it refuses every container.
	staysFailed bool
	closing     sync.Once

	// The rest belongs to the loop.

	// warnings wait for the first container's log.
	warnings manifest.Problems
	// created holds the names of the containers that the kubelet has asked for.
	created map[string]bool
	// hasCause says that something has stopped the Pod, whose apps have not merely all ended.
	hasCause bool
	// ending is nil until the policy has finished.
	ending *ending
}

func newSupervisor(sandbox *task, p *podPolicy) (*supervisor, error) {
	s := &supervisor{
		service:     sandbox.service,
		pod:         p.pod,
		starts:      newPacer(len(p.pod.Apps)),
		staysFailed: p.pod.HoldOnFailure,
		warnings:    p.warnings,
		created:     map[string]bool{},
	}
	s.pod.HoldOnFailure = false
	var err error
	if s.network, err = openPodNetwork(sandbox.process.Pid()); err != nil {
		return nil, err
	}
	s.pod.Network.PodIPs = s.network.addresses()
	config := stage1.OfferedConfig{
		Pod:       s.pod,
		Extras:    s.service.extras,
		InNetwork: s.network.within,
		AfterStep: s.afterStep,
	}
	for i, spec := range s.pod.Apps {
		s.apps = append(s.apps, &app{supervisor: s, index: i, spec: spec})
		config.Containers = append(config.Containers, s.apps[i])
	}
	// The Pod matters more than the commands that would show it.
	if s.record, err = claimRecord(s.pod, sandbox.id); err != nil {
		s.service.log.Warnf("pod %s will be missing from `podinit ps`: %v", s.pod.Name, err)
	}
	config.Dir = s.record.path()
	if s.loop, err = stage1.NewOffered(config); err != nil {
		s.network.close()
		s.record.release(false)
		return nil, err
	}
	s.loop.Begin()
	for _, warning := range s.warnings {
		s.loop.Warn(warning.String())
	}
	time.AfterFunc(absenceWarning, func() { s.loop.Do(s.warnOfAbsentApps) })
	return s, nil
}

// closeSupervisor ends the Pod's supervisor, if it has one, and stores its record. It can be repeated.
func (s *service) closeSupervisor() {
	_, supervisor := s.pod()
	if supervisor == nil {
		return
	}
	supervisor.closing.Do(func() {
		if err := supervisor.loop.Close("stopped by the kubelet"); err != nil {
			s.log.Warnf("store the result of pod %s: %v", supervisor.pod.Name, err)
		}
		supervisor.network.close()
		supervisor.record.release(true)
	})
}

// admit has create make a task's container, unless the Pod has ended and refuses it.
func (s *supervisor) admit(t *task, spec *specs.Spec, create func() error) error {
	var refusal error
	s.loop.Do(func() {
		refusal = s.judgeArrival(t.name)
		// After a success, a container that comes late ends as one, and never runs.
		if s.ending != nil && s.ending.stopsAll {
			t.podEnding.Store(s.ending)
		}
	})
	if refusal != nil {
		return refusal
	}
	t.terminationLog, t.grace = terminationLogOf(spec, t.name), graceOf(spec)
	i := slices.IndexFunc(s.apps, func(a *app) bool { return a.spec.Name == t.name })
	if i >= 0 {
		t.app = s.apps[i]
		t.stdio.keepTail()
	}
	if err := create(); err != nil {
		return err
	}
	s.loop.Do(func() {
		for _, warning := range s.warnings {
			t.stdio.say("warning: " + warning.String())
		}
		s.warnings = nil
		if t.app == nil {
			s.warnOfNearName(t)
		}
	})
	return nil
}

// judgeArrival decides on a container that the kubelet wants. After the policy's end, a second container of a
// name says that the kubelet restarts them, and so starts a new life. A first one has merely come too late.
func (s *supervisor) judgeArrival(name string) (refusal error) {
	again := s.created[name]
	s.created[name] = true
	isApp := slices.Contains(s.pod.AppNames(), name)
	switch end := s.ending; {
	case end == nil || !isApp && !end.stopsAll:
		return nil
	case end.failed && (s.staysFailed || !again):
		return refusef("%s", end.headline())
	case again:
		s.ending = nil
		s.loop.StartOver()
	}
	return nil
}

func (s *supervisor) warnOfNearName(t *task) {
	if near := document.Nearest(t.name, s.pod.AppNames()); near != "" && !s.created[near] {
		text := fmt.Sprintf("podinit/spec names %s, and not %s, which runs without supervision", near, t.name)
		t.stdio.say("warning: " + text)
		s.loop.Warn(text)
	}
}

// warnOfAbsentApps cannot tell a mistyped name from an image that is still being pulled.
func (s *supervisor) warnOfAbsentApps() {
	for _, a := range s.apps {
		if s.created[a.spec.Name] || s.ending != nil {
			continue
		}
		text := fmt.Sprintf("podinit/spec names %s, and the kubelet has not created such a container; "+
			"check the name, and its image", a.spec.Name)
		s.loop.Warn(text)
		sayTo(s.apps, "warning: "+text)
	}
}

// loseSandbox ends the apps of a Pod whose sandbox has died. No run can start without its namespaces.
func (s *supervisor) loseSandbox() {
	s.loop.Do(func() {
		for _, a := range s.apps {
			if a.task() != nil {
				s.loop.Step(policy.Withdraw{App: a.index})
			}
		}
	})
}

// afterStep passes the policy's actions on to the tasks. It runs on the loop.
func (s *supervisor) afterStep(actions []policy.Action) {
	for _, action := range actions {
		switch action := action.(type) {
		case policy.Note:
			s.log(action)
			if action.Type == policy.NotePodStopping {
				s.hasCause = action.Reason != ""
			}
		case policy.Signal:
			s.apps[action.Run.App].signalled = action.Run
		case policy.Start:
			s.apps[action.Run.App].run = action.Run
			s.service.quiet.Worked()
		case policy.Gone:
			s.apps[action.App].gone = &action
		case policy.Finish:
			s.ending = newEnding(s.loop.Policy(), s.hasCause)
		}
	}
	if len(actions) > 0 {
		s.endTasks()
	}
}

// log writes a note in the logs of the containers that it is about.
func (s *supervisor) log(note policy.Note) {
	if note.Routine {
		return
	}
	parents := s.pod.Parents()
	sayTo(slices.DeleteFunc(slices.Clone(s.apps), func(a *app) bool {
		if note.Group == "" {
			return note.App != "" && note.App != a.spec.Name
		}
		group := parents[a.spec.Name]
		for group != nil && group.Name != note.Group {
			group = parents[group.Name]
		}
		return group == nil
	}), note.String())
}

func sayTo(apps []*app, text string) {
	for _, a := range apps {
		if t := a.task(); t != nil {
			t.stdio.say(text)
		}
	}
}

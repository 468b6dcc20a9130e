package stage1

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"podinit/internal/control"
	"podinit/internal/filetree"
	"podinit/internal/link"
	"podinit/internal/record"
	"podinit/manifest"
	"podinit/oci"
	"podinit/policy"
	"podinit/reaper"
)

// A Container runs the processes of one app of an Offered pod. It has its own output, so a command gets none from the loop.
type Container interface {
	// Start runs the app's command.
	Start() (*reaper.Process, error)
	// Exec runs a probe or a hook. If output is nil the app is down, and the process writes to the app's log.
	// With sweep, what it leaves in its process group is killed when it ends.
	Exec(argv []string, output *os.File, sweep bool) (*reaper.Process, error)
	// KillAll kills the app's processes, and Drain is as for any app.
	KillAll()
	Drain(signal int)
	// OOM reports whether the kernel killed a process of the latest run for memory.
	OOM() bool
	// LastWords returns the latest run's termination message, and the end of its output.
	LastWords() (message, log string)
	Usage() (memoryBytes *int64, cpuSeconds *float64)
}

// OfferedConfig describes a pod whose containers another program brings, as the kubelet does to containerd's shim.
type OfferedConfig struct {
	Pod *manifest.Pod
	// Containers are in the order of the pod's apps.
	Containers []Container
	// Dir is the pod's directory. If it is empty, the pod has no socket and no record.
	Dir    string
	Extras *Extras
	// InNetwork calls its argument on a thread that is in the pod's network.
	InNetwork func(func()) error
	// AfterStep is given the actions of each step, on the loop, once they have been carried out. It must not block.
	AfterStep func([]policy.Action)
}

// Offered is the event loop of such a pod. It outlives the policy's end, since the kubelet may start the Pod over.
// Its socket only answers questions. All methods but Do and Close are for the loop: call them inside Do or AfterStep.
type Offered struct {
	loop      *loop
	dir       string
	afterStep func([]policy.Action)
	quit      chan struct{}
}

// NewOffered opens the pod's socket. The loop does not run until Begin.
func NewOffered(c OfferedConfig) (*Offered, error) {
	const logBytes, eventBytes = 64 << 10, 512 << 10
	config := &link.Config{
		Pod:        c.Pod,
		Dir:        c.Dir,
		LogBytes:   logBytes,
		EventBytes: eventBytes,
		Output:     link.Output{LogFormat: "raw", Quiet: true},
	}
	out := newReporter(config)
	out.muted.Store(true)
	extras := *c.Extras
	extras.inNetwork = c.InNetwork
	var apps offeredPod
	for _, container := range c.Containers {
		apps = append(apps, &offeredApp{Container: container})
	}
	l, err := newLoop(config, &extras, apps, out, newInbox())
	if err != nil {
		return nil, err
	}
	l.policy = policy.NewAbsent(c.Pod)
	// As without isolation, the socket's clients are in this process's pid namespace.
	l.control.unisolated = true
	out.recordWarnings()
	o := &Offered{loop: l, dir: c.Dir, afterStep: c.AfterStep, quit: make(chan struct{})}
	if c.Dir == "" {
		return o, nil
	}
	listener, err := control.Listen(c.Dir)
	if err != nil {
		return nil, err
	}
	server := &control.Server{Handle: o.answer, Authorize: l.control.authorize, MaxClients: control.MaxInitClients()}
	go server.Serve(listener)
	return o, nil
}

// answer takes only the requests that change nothing.
func (o *Offered) answer(e *control.Exchange) {
	switch e.Route() {
	case "GET /v1/status", "GET /v1/metrics", "GET /v1/why", "GET /v1/wait":
		o.loop.control.answer(e)
	default:
		e.Error(control.StatusConflict, "the pod belongs to the kubelet; use kubectl or crictl")
	}
}

// Begin starts the loop.
func (o *Offered) Begin() {
	l := o.loop
	l.began = time.Now()
	l.policy.SetClock(l.began)
	go func() {
		defer close(l.control.ended)
		o.Step(policy.Begin{})
		for {
			select {
			case call := <-l.control.calls:
				call()
			case event := <-l.events:
				o.Step(event)
			case <-l.timer.C:
				o.Step(policy.Tick{})
			case <-o.quit:
				return
			}
		}
	}()
}

// Do runs work, which must not block, on the loop.
func (o *Offered) Do(work func()) { o.loop.control.onLoop(work) }

// Policy returns the policy, to be asked but not stepped.
func (o *Offered) Policy() *policy.Pod { return o.loop.policy }

// Step gives the policy an event. It is not for AfterStep.
func (o *Offered) Step(event policy.Event) { o.afterStep(o.loop.step(event)) }

// StartOver gives a pod that has finished a new life. It is not for AfterStep.
func (o *Offered) StartOver() {
	l := o.loop
	l.policy, l.code, l.announced = l.policy.NextLife(), nil, false
	o.Step(policy.Begin{})
}

// Warn adds a warning to the pod's events. Any goroutine may call it.
func (o *Offered) Warn(message string) { o.loop.out.noteWarning(message) }

// Close ends the pod, whose containers are gone, and writes its record.
func (o *Offered) Close(why string) error {
	l := o.loop
	var last snapshot
	var report string
	o.Do(func() {
		o.Step(policy.Stop{Why: why})
		last, report = l.snapshot(), l.policy.Why()
	})
	close(o.quit)
	l.control.finishAnswers()
	l.out.stored.Flush()
	if o.dir == "" {
		return nil
	}
	return record.Write(o.dir, last.describe(), report)
}

// An offeredPod is the podRuntime of an Offered pod, whose manifest never changes.
type offeredPod []*offeredApp

func (p offeredPod) app(index int) appRuntime { return p[index] }
func (offeredPod) adopt()                     {}
func (offeredPod) collect([]podRuntime)       {}

func (offeredPod) revise(*manifest.Pod, *link.Change, []string) (podRuntime, error) {
	return nil, errors.ErrUnsupported
}

// An offeredApp is the appRuntime of a Container.
type offeredApp struct {
	Container
	mu sync.Mutex
	// drains counts the calls of Drain that have finished.
	drains int
	// killing is held through a kill, which so cannot reach the next run.
	killing sync.Mutex
}

func (a *offeredApp) newInstance() instance { return &offeredInstance{Container: a.Container} }
func (*offeredApp) AddEnv(...string)        {}
func (*offeredApp) Retire()                 {}

// These are for settings that such a pod cannot have, and for advice on a command that has put itself in the background.
func (*offeredApp) HasProcesses() bool                 { return false }
func (*offeredApp) ReadEnvFile(string) ([]byte, error) { return nil, errors.ErrUnsupported }
func (*offeredApp) Inherited(string) (string, bool)    { return "", false }

func (a *offeredApp) drainsSoFar() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.drains
}

func (a *offeredApp) Killer() func() {
	drains := a.drainsSoFar()
	return func() {
		a.killing.Lock()
		defer a.killing.Unlock()
		if a.drainsSoFar() == drains {
			a.KillAll()
		}
	}
}

func (a *offeredApp) Drain(signal int) {
	a.Container.Drain(signal)
	a.killing.Lock()
	defer a.killing.Unlock()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.drains++
}

// An offeredInstance is one run of a Container.
type offeredInstance struct {
	Container
	// log is the loop's own pipe for the app's output. It is nil until the run has a process.
	log *os.File
}

func (i *offeredInstance) spawn(
	kind spawnKind, cmd oci.Command, adopted func(*reaper.Process),
) (process *reaper.Process, err error) {
	switch kind {
	case spawnCommand:
		i.log = cmd.Stdout
		process, err = i.Start()
	case spawnExclusive:
		i.log = cmd.Stdout
		process, err = i.Exec(cmd.Argv, nil, cmd.Sweep)
	case spawnExec:
		process, err = i.Exec(cmd.Argv, cmd.Stdout, cmd.Sweep)
	}
	if err == nil {
		adopted(process)
	}
	return process, err
}

// Message also gives the loop the end of the run's output, which it is about to look for.
func (i *offeredInstance) Message() string {
	message, log := i.LastWords()
	if i.log != nil {
		_, _ = io.WriteString(i.log, log)
	}
	return message
}

// OpenRoot is for requests that the socket refuses.
func (*offeredInstance) OpenRoot(int) (root filetree.Root, _ *filetree.Owner, _ error) {
	return root, nil, errors.ErrUnsupported
}

// Retire has nothing to free.
func (*offeredInstance) Retire() {}

// Close has nothing to delete, since the container's files are containerd's.
func (*offeredInstance) Close() {}

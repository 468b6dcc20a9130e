package stage0

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"podinit/image"
	"podinit/internal/link"
	"podinit/internal/threads"
	"podinit/manifest"
	"podinit/oci"
	"podinit/oci/supervise"
	"podinit/stage0/config"
	"podinit/stage0/network"
	"podinit/stage0/pods"
	"podinit/stage1"
)

// A Request is what `podinit run` asks for, apart from the pod itself.
type Request struct {
	// Root is the state root, if one was given.
	Root *string
	// Name is the pod's, if one was given.
	Name string
	// Isolation is IsolationPod, IsolationNone or Auto. Engine is one of oci's, or Auto.
	Isolation, Engine string
	Network           NetworkChoice
	Publish           []manifest.Port
	// IsCommand is set if the pod is one command, and not from a manifest.
	IsCommand bool
	// Interactive passes stdin on to the main app, and TTY gives that app a terminal.
	Interactive, TTY bool
	// ManifestOnStdin is set if stdin has been used up.
	ManifestOnStdin       bool
	Detach, Remove, Quiet bool
	// LogFormat is empty for the default.
	LogFormat      string
	Result, Events string
	// TerminationLog is nil for the default.
	TerminationLog *string

	// Operator returns the operator's settings, and reads the file only the first time.
	Operator func() (config.Config, error)
	// NeedsIsolation, for a container's entrypoint, reports whether the manifest asks for more than plain processes.
	NeedsIsolation func() bool
	// Images has the mappings and the fetcher. The run sets its root and options.
	Images image.Resolver
	// Extras is nil in the core.
	Extras *stage1.Extras
	// WorkloadClaims lists the claims that the workloads of a root hold.
	WorkloadClaims func(root string) []pods.ClaimUse
	// Joiner returns what puts a lone pod on its namespace's network. It is nil in the core.
	Joiner func(root string, warn func(error)) network.Joiner
	// PrepareHost comes before anything else of an isolated pod. It is to call Host.Prepare, unless that has been done.
	PrepareHost func(root Root, detached bool) error
	Warn        func(error)
}

// A NeedsFullError means that the core cannot carry a request out. Nothing has been started or stored.
type NeedsFullError struct {
	// Need is a noun phrase for what the core lacks.
	Need string
}

func (e *NeedsFullError) Error() string { return e.Need + " needs the full podinit" }

// A Run carries out one Request, in steps: Begin, Check, Prepare, Start and End.
// The caller reads the manifest after Check, while the launcher gets ready in the background.
type Run struct {
	Root     Root
	Isolated bool
	// Options are complete after Prepare. Before it, they have what does not depend on the pod.
	Options Options

	request *Request
	// isRootNamed is set if the user chose Root.
	isRootNamed bool
	// name is the pod's key, as far as it is known.
	name string
	// launcher is nil without isolation, and after Release.
	launcher *Launcher
}

// Begin chooses the isolation and the state root, and readies the host.
func Begin(request *Request) (*Run, error) {
	r := &Run{request: request, name: request.Name, Isolated: request.isIsolated()}
	r.Root, r.isRootNamed = namedRoot(request.Root)
	// A container's entrypoint leaves its image as it is, and even a look in the default root would make that.
	usesFallback := !r.isRootNamed && !r.Isolated && isEntrypoint()
	if usesFallback {
		r.Root.Path = FallbackRoots(os.Geteuid())[0]
	} else if !r.isRootNamed {
		r.Root.Path = defaultRoot()
	}
	if r.Isolated {
		if err := request.PrepareHost(r.Root, request.Detach); err != nil {
			return nil, err
		}
		r.launcher = NewLauncher()
	} else if !request.IsCommand {
		threads.BeginToReserve()
	}
	r.Options = Options{
		Engine:         oci.Fast,
		LogFormat:      request.LogFormat,
		Colour:         os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb",
		Quiet:          request.Quiet || request.IsCommand,
		Detach:         request.Detach,
		Remove:         request.Remove || request.IsCommand && !request.Detach && request.Name == "",
		Result:         request.Result,
		Events:         request.Events,
		TerminationLog: request.terminationLog(),
		Publish:        request.Publish,
		Warn:           request.Warn,
	}
	if !usesFallback {
		r.Options.Root = r.Root.Path
	}
	return r, nil
}

// terminationLog passes over a default that cannot be written.
func (request *Request) terminationLog() string {
	if request.TerminationLog != nil {
		return *request.TerminationLog
	}
	const name = supervise.DefaultTerminationLog
	if os.Getpid() == 1 {
		// Like the one that the kubelet makes, it is open to apps of any user.
		if file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			_ = file.Chmod(0o666)
			_ = file.Close()
		}
	}
	if unix.Access(name, unix.W_OK) != nil {
		return ""
	}
	return name
}

// Check reports all that is wrong with the request, whatever the pod.
func (r *Run) Check() error {
	if r.Isolated {
		return r.Root.Check()
	}
	return errors.Join(r.Root.Check(), r.request.checkUnisolated())
}

// Prepare applies the operator's rules to the pod, and gives it its images. It starts nothing. In the core, it
// returns a *NeedsFullError or image.ErrNeedsFetch, before any warning, for a pod that the core cannot run.
func (r *Run) Prepare(pod *manifest.Pod) (err error) {
	r.name = pod.Identity().Key()
	if !r.request.IsCommand && isEntrypoint() {
		pod.UnderEngine(supervise.StopTimeout(os.Getenv("KUBERNETES_SERVICE_HOST") != ""))
	}
	if r.Options.Console, err = r.request.console(pod, r.Isolated); err != nil {
		return err
	}
	if r.Options.LogFormat == "" {
		r.Options.Journal = !r.request.Detach && !r.request.IsCommand && r.Options.Console.Mode == link.NoConsole
		r.Options.LogFormat = "prefix"
		if len(pod.Apps) == 1 {
			r.Options.LogFormat = "raw"
		}
	}
	operator, err := r.request.Operator()
	if err != nil {
		return err
	}
	if r.Isolated {
		return r.prepareIsolated(pod, &operator)
	}
	return r.prepareInProcess(pod, &operator)
}

func (r *Run) prepareIsolated(pod *manifest.Pod, operator *config.Config) (err error) {
	if err := r.Root.CheckClaimsLast(pod); err != nil {
		return err
	}
	r.request.Network = r.request.Network.For(pod, r.Root)
	// The rules are applied before any pull, and again to what the images have added.
	if err := admit(pod, operator, r.request.Network.Name, r.request.Engine, &r.Options); err != nil {
		return err
	}
	if r.Options.Shared {
		if r.request.Joiner == nil {
			return &NeedsFullError{"the namespace's network"}
		}
		r.Options.Join = r.request.Joiner(r.Root.Path, r.Options.Warn)
	}
	images := r.request.Images
	images.Root, images.Options = r.Root.Path, operator.Images
	images.Options.Warn = r.Options.Warn
	if r.Options.Leases, err = images.Resolve(pod); err != nil {
		return err
	}
	return operator.Admit(pod)
}

func (r *Run) prepareInProcess(pod *manifest.Pod, operator *config.Config) error {
	r.Options.Confinement, r.Options.Records = operator.Confinement, operator.Records
	plain, err := Unisolated(r.request.Images.Mappings)
	if err := errors.Join(err, operator.CheckUnisolated()); err != nil {
		return err
	}
	if err := pod.WithoutIsolation(*plain); err != nil {
		return err
	}
	// This process is to be the pod's PID 1.
	if need := link.NeedsFull(pod, oci.Fast); need != "" && r.request.Extras == nil {
		return &NeedsFullError{need}
	}
	return nil
}

// Start runs a prepared pod to its end and returns its exit code, or with Detach returns 0 once it is set up.
func (r *Run) Start(pod *manifest.Pod) (code int, err error) {
	if !r.Isolated {
		return r.startInProcess(pod)
	}
	r.name = cmp.Or(r.Options.Key, pods.Locate(r.Root.Path, pod.Identity()))
	r.Options.Key = r.name
	r.Options.Begun = func() { notifyWhenReady(r.Root.Path, r.name) }
	r.Options.WorkloadClaims = func() []pods.ClaimUse { return r.request.WorkloadClaims(r.Root.Path) }
	code, err = r.launcher.Run(pod, r.Options)
	if err != nil && os.Getpid() == 1 && r.request.Isolation == Auto && !errors.Is(err, oci.ErrCannotIsolate) {
		err = fmt.Errorf("%w; --isolation none runs the apps as plain processes", err)
	}
	return code, err
}

func (r *Run) startInProcess(pod *manifest.Pod) (code int, err error) {
	opts := r.Options
	console := opts.Console
	inProcess := InProcess{
		Extras:  r.request.Extras,
		Console: console,
		AnyName: r.request.IsCommand && r.request.Name == "",
	}
	// A command in podinit's place tells systemd for itself when it is ready.
	if !console.Mode.Direct() {
		inProcess.Begun = func(root string) { notifyWhenReady(root, pod.Identity().Key()) }
		inProcess.Ready = readyNotifier(pod.Name)
	}
	if !r.isRootNamed {
		inProcess.FallbackRoots = FallbackRoots(os.Geteuid())
	}
	threads.BoundRuntime()
	if err := threads.ReservePids(len(pod.Apps), console.Mode.Wrapped()); err != nil {
		return 0, err
	}
	return inProcess.Run(pod, opts)
}

// Release frees what Begin got ready and Start has not used. It may be called more than once.
func (r *Run) Release() {
	if r.launcher != nil {
		r.launcher.Close()
		r.launcher = nil
	}
}

// Fail tells the request's files why the run failed, but for those that isOthers says are in use.
func (r *Run) Fail(why error, isOthers func(file string) bool) {
	opts := r.Options
	for _, file := range []*string{&opts.Result, &opts.Events, &opts.TerminationLog} {
		if isOthers(*file) {
			*file = ""
		}
	}
	ReportFailure(r.name, opts, why)
}

// WritesFiles reports whether Fail has any file to write.
func (r *Run) WritesFiles() bool {
	return cmp.Or(r.Options.Result, r.Options.Events, r.Options.TerminationLog) != ""
}

// Package stage0 is the host's side of a pod: it makes the pod's directory and
// cgroup, starts its PID 1, passes signals on, and clears up afterwards.
package stage0

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/link"
	"podinit/internal/record"
	"podinit/manifest"
	"podinit/oci"
	"podinit/policy"
	"podinit/reaper"
	"podinit/stage0/network"
	"podinit/stage0/pods"
)

// Options say how to run a pod.
type Options struct {
	// Root is the directory that holds all state.
	Root   string
	Engine oci.Engine
	// LogFormat is prefix, raw or json.
	LogFormat     string
	Colour, Quiet bool
	// Detach returns once the pod is set up. Remove keeps no record of it.
	Detach, Remove bool
	// Each of these names a file, or is empty. "-" is stdout.
	Result, Events, TerminationLog string
	Confinement                    oci.Confinement
	Records                        pods.Limits
	Network                        network.Settings
	// Console is what one app gets of podinit's stdio.
	Console link.Console
	// Publish adds to the manifest's host ports.
	Publish []manifest.Port
	// Leases are locks on the pod's images, which PID 1 holds too.
	Leases []*os.File
	// ClaimHolder is the workload that the pod belongs to, as in "deployment/db". Its pods may share a claim.
	ClaimHolder string
	// WorkloadClaims, if set, lists the claims that workloads hold even while they have no pod.
	WorkloadClaims func() []pods.ClaimUse
	// Begun, if set, is called once the pod is set up and its socket answers.
	Begun func()
	// Warn reports an error that does not change the pod's result.
	Warn func(error)
}

// A Launcher runs one pod.
type Launcher struct {
	prealloc *oci.Prealloc
	signals  *signals
}

// NewLauncher begins, in the background, the slow steps that need no manifest
// and leave no trace.
func NewLauncher() *Launcher { return &Launcher{oci.NewPrealloc(), newSignals()} }

// Close frees what Run has not used.
func (l *Launcher) Close() {
	l.prealloc.Release()
	l.signals.release()
}

// Run runs a pod to its end and returns its exit code, or with Detach returns 0
// once it is set up. An error means that the pod could not be set up, or lost
// its PID 1; otherwise it has said why it ended.
func (launcher *Launcher) Run(pod *manifest.Pod, opts Options) (code int, err error) {
	l := &launch{Launcher: launcher, pod: pod, opts: opts}
	return l.run()
}

func (l *launch) run() (code int, err error) {
	pod, opts := l.pod, l.opts
	l.began = time.Now()
	// Opening a FIFO can block, so Ctrl-C must still kill.
	files, output, err := openOutputs(opts)
	defer files.close()
	if err != nil {
		return 0, err
	}
	// From here on, a signal that killed the launcher could leave things behind.
	l.signals.catch()
	cgroupName := fmt.Sprintf("%s-%08x", pod.Name, rand.Uint32())
	l.host, err = l.prealloc.Inspect(pod, opts.Engine, opts.Confinement, cgroupName)
	if err != nil {
		return 0, err
	}
	if l.dir, err = pods.Claim(opts.Root, pod.Name); err != nil {
		return 0, err
	}
	l.host.Dir, l.host.StateRoot = l.dir.Path, l.dir.Root
	err = errors.Join(l.record(), checkOutputs(opts))
	if err == nil {
		files.empty()
		code, err = l.start(output)
	}
	l.clearUp(code, err)
	files.close()
	if stop, early := errors.AsType[earlyStop](err); early && !opts.Detach {
		ReportFailure(pod.Name, opts, err)
		opts.Warn(err)
		return stop.code(), nil
	}
	return code, err
}

type launch struct {
	*Launcher
	pod   *manifest.Pod
	opts  Options
	began time.Time
	host  *oci.Host
	dir   *pods.Dir
	// owner is nil for a pod that has this process to itself.
	owner   *Owner
	initPid int
	// begun is set once PID 1 has set the pod up.
	begun bool
	// stuck is set if a process that cannot be killed keeps PID 1 from exiting.
	stuck bool
}

// interrupted is for slow steps that come before there is a PID 1 to tell of a stop.
func (l *launch) interrupted() error {
	if o := l.owner; o == nil {
		return l.signals.takeStop()
	} else if o.Dismissed != nil && o.Dismissed() {
		return errDismissed
	}
	return nil
}

func (l *launch) clearUp(code int, launchErr error) {
	// An owner reads a failed pod's last words, and then removes it.
	keep := l.begun && (!l.opts.Remove || l.owner != nil && code != 0)
	var err error
	if keep && launchErr != nil {
		status, why := record.Failure(l.pod.Name, "InternalError", launchErr, l.began)
		err = record.Write(l.dir.Path, status, why)
	}
	if l.stuck {
		err = errors.New("the pod's cgroup still holds a process")
	} else if !l.begun {
		err = l.dir.Withdraw()
	} else if !l.opts.Detach {
		err = errors.Join(err, l.dir.Clear(keep))
	}
	// A detached pod's PID 1 holds the lock from here on.
	l.dir.Release()
	// A detached pod leaves its directory and cgroup to a later launcher, even with Remove.
	if (keep || l.begun && l.opts.Detach) && l.owner == nil {
		pods.Prune(l.dir.Root, l.opts.Records)
	}
	if err != nil {
		l.opts.Warn(fmt.Errorf("%w; `podinit gc` will try again", err))
	}
}

// record marks the pod as alive. It comes first, since other commands wait for it.
func (l *launch) record() error {
	err := l.dir.Record(pods.State{
		Cgroup:       l.host.Cgroup,
		StartTime:    l.began.Unix(),
		Remove:       l.opts.Remove,
		GraceSeconds: l.pod.TerminationGracePeriodSeconds,
	})
	if err != nil {
		return fmt.Errorf("write the pod's state: %w", err)
	}
	return nil
}

func (l *launch) recordPorts(ports []manifest.Port) error {
	if len(ports) == 0 {
		return nil
	}
	err := l.dir.Update(func(s *pods.State) {
		for _, port := range ports {
			s.Ports = append(s.Ports, pods.PortName(port))
		}
		s.Published = pods.DescribePorts(ports)
	})
	if err != nil {
		return fmt.Errorf("write the pod's state: %w", err)
	}
	return nil
}

// holdClaims refuses a pod whose claims another is using, and keeps others from them.
func (l *launch) holdClaims() error {
	uses := pods.ClaimUses(l.pod, cmp.Or(l.opts.ClaimHolder, "pod/"+l.pod.Name))
	var workloads []pods.ClaimUse
	if len(uses) > 0 && l.opts.WorkloadClaims != nil {
		workloads = l.opts.WorkloadClaims()
	}
	return l.dir.HoldClaims(uses, workloads)
}

func (l *launch) start(output link.Output) (code int, err error) {
	if o := l.owner; o != nil && o.Stdout != nil {
		output.Stdout, output.Stderr = int(o.Stdout.Fd()), int(o.Stderr.Fd())
	}
	ports, err := pods.PublishedPorts(l.pod, l.opts.Publish)
	if err != nil {
		return 0, err
	}
	forwards, err := pods.BindPorts(l.dir.Root, ports)
	if err != nil {
		return 0, err
	}
	// Once PID 1 has its own, a copy here would only keep the ports past its end.
	letGo := sync.OnceFunc(func() { pods.ClosePorts(forwards) })
	defer letGo()
	if err := l.recordPorts(ports); err != nil {
		return 0, err
	}
	if err := l.holdClaims(); err != nil {
		return 0, err
	}
	for _, notice := range slices.Concat(l.host.KeepStoredClaims(l.pod), oci.ImageVolumeNotices(l.pod)) {
		l.opts.Warn(notice)
	}
	undoVolumes, err := l.host.CreateVolumes(l.pod, l.interrupted)
	if err != nil {
		return 0, err
	}
	defer func() {
		if !l.begun {
			undoVolumes()
		}
	}()
	err = l.host.OpenView(l.pod, l.prealloc)
	closeView := sync.OnceFunc(l.host.View.Close)
	defer closeView()
	if err != nil {
		return 0, err
	}
	attachment, err := network.Attach(
		network.Request{
			Settings:  l.opts.Network,
			Pod:       l.pod,
			Published: ports,
			Dir:       l.dir.Path,
			Prealloc:  l.prealloc,
			Warn:      l.opts.Warn,
		},
	)
	l.dir.Attachment = attachment
	defer attachment.HandOver()
	if err != nil {
		return 0, err
	}
	config := &link.Config{
		Pod: l.pod.Joined(
			attachment.Network,
		),
		Resolver:       attachment.Resolver,
		NetworkUpdates: attachment.Updates,
		Host:           l.host,
		Output:         output,
		LogBytes:       pods.LogBytes(l.opts.Records, len(l.pod.Apps)),
		Forwards:       forwards,
		Detach:         l.opts.Detach,
		Remove:         l.opts.Remove,
		Locks:          append([]int{int(l.dir.Lock.Fd())}, attachment.DeathPipes...),
	}
	config.Locks = append(config.Locks, l.host.View.Descriptors()...)
	for _, lease := range l.opts.Leases {
		config.Locks = append(config.Locks, int(lease.Fd()))
	}
	if l.pod.Rules().MetadataService {
		if config.MetadataKey, err = metadataKey(l.dir.Root); err != nil {
			return 0, fmt.Errorf("the metadata service's key: %w", err)
		}
	}
	pid, socket, err := l.startInit(config)
	if err != nil {
		return 0, err
	}
	defer func() { _ = socket.Close() }()
	l.initPid = pid
	letGo()
	closeView()
	attachment.HandOver()
	// If PID 1 has died, its exit status says more than this error would.
	_, _ = socket.Write(config.Encode())
	watchdog := l.signals.watchInit(pid, socket, l.dir.Root, l.pod)
	defer watchdog.close()
	news := nextNews(socket)
	l.begun = news == link.Begun
	if l.begun {
		l.dir.KeepPrevious()
	}
	if l.begun && l.opts.Begun != nil {
		l.opts.Begun()
	}
	if l.begun && l.opts.Detach {
		return 0, nil
	} else if l.begun {
		news = nextNews(socket)
	}
	if watchdog.killed.Load() {
		l.stuck = !watchdog.reap()
		return 0, errNoAnswer
	}
	l.stuck = news == link.Stuck
	return awaitInit(pid, news, socket)
}

// nextNews is 0 at the link's end.
func nextNews(socket io.Reader) link.InitStatus {
	var news [1]byte
	_, _ = socket.Read(news[:])
	return link.InitStatus(news[0])
}

var errLostInit = errors.New("and every app with it")

func awaitInit(pid int, last link.InitStatus, socket io.Reader) (code int, err error) {
	detail, _ := io.ReadAll(socket)
	if last == link.Stuck {
		return policy.CodeInternal, nil
	}
	status, err := reaper.WaitFor(pid)
	switch {
	case last == link.Failed:
		return 0, errors.New(string(detail))
	case last == link.Finished && err == nil:
		return status.Code, nil
	case err != nil:
		return 0, err
	case status.Signal != 0:
		return 0, fmt.Errorf("the pod's PID 1 was killed by %s, %w", manifest.SignalOf(status.Signal), errLostInit)
	default:
		return 0, fmt.Errorf("the pod's PID 1 crashed with exit code %d, %w", status.Code, errLostInit)
	}
}

func (l *launch) startInit(config *link.Config) (pid int, socket *os.File, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, nil, fmt.Errorf("make a socket pair: %w", err)
	}
	defer func() { _ = unix.Close(ends[1]) }()
	if l.owner != nil {
		// A controller waits on many links, and would otherwise need a thread for each.
		_ = unix.SetNonblock(ends[0], true)
	}
	socket = os.NewFile(uintptr(ends[0]), "link")
	cmd := oci.InitCommand{
		Argv: []string{"podinit", "pod", config.Pod.Name},
		// The runtime boots fastest with one, and PID 1 then chooses. A fixed number
		// also keeps the runtime from watching the CPU limit.
		Env:      []string{link.Variable + "=" + strconv.Itoa(ends[1]), "GOMAXPROCS=1"},
		Inherit:  append(config.Descriptors(), ends[1]),
		Prealloc: l.prealloc,
		Reap:     func(pid int) { _, _ = reaper.WaitFor(pid) },
	}
	for _, variable := range []string{"GODEBUG=" + os.Getenv("GODEBUG"), "GORACE=" + os.Getenv("GORACE")} {
		if !strings.HasSuffix(variable, "=") {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	cmd.FullFor = link.NeedsFull(config.Pod, config.Host.Engine)
	if pid, err = config.Host.StartInit(config.Pod, cmd); err != nil {
		_ = socket.Close()
	}
	return pid, socket, err
}

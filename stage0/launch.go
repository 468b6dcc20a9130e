// Package stage0 is the host's side of a pod: it makes the pod's directory and
// cgroup, starts its PID 1, passes signals on, and clears up afterwards.
package stage0

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"podinit/internal/link"
	"podinit/internal/record"
	"podinit/manifest"
	"podinit/oci"
	"podinit/stage0/network"
	"podinit/stage0/pods"
)

// Options say how to run a pod.
type Options struct {
	// Root is the directory that holds all state.
	Root string
	// Key names the pod's directory and cgroup. If it is empty, pods.Locate gives it.
	Key    string
	Engine oci.Engine
	// LogFormat is prefix, raw or json.
	LogFormat     string
	Colour, Quiet bool
	// Journal sends all output to systemd's journal under each app's name, if that is where stdout and stderr lead.
	Journal bool
	// Detach returns once the pod is set up. Remove keeps no record of it.
	Detach, Remove bool
	// Each of these names a file, or is empty. "-" is stdout.
	Result, Events, TerminationLog string
	Confinement                    oci.Confinement
	Records                        pods.Limits
	// Network is the one that the pod joins, unless it is on the host's. The zero value is a private one.
	Network network.Settings
	// Shared says that the pod is to be on its namespace's network, and Join puts it there. Network is then the way
	// out of that.
	Shared bool
	Join   network.Joiner
	// Console is what one app gets of podinit's stdio.
	Console link.Console
	// Publish adds to the manifest's host ports.
	Publish []manifest.Port
	// Leases are locks on the pod's images, which PID 1 holds too.
	Leases []*os.File
	// Saved, if set, is kept in the pod's record, for `start` and `resume`.
	Saved *pods.Saved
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

// run claims the pod's name, starts the pod, and clears up after it.
func (l *launch) run() (code int, err error) {
	if l.opts.Key == "" {
		l.opts.Key = pods.Locate(l.opts.Root, l.pod.Identity())
	}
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
	cgroupName := fmt.Sprintf("%s-%08x", opts.Key, rand.Uint32())
	l.host, err = l.prealloc.Inspect(pod, opts.Engine, opts.Confinement, cgroupName)
	if err != nil {
		return 0, err
	}
	l.dir, err = pods.Claim(opts.Root, opts.Key)
	if err != nil {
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
		ReportFailure(pod.Identity().Key(), opts, err)
		opts.Warn(err)
		return stop.code(), nil
	}
	return code, err
}

// A launch is one pod on its way from a manifest to its end.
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

// interrupted fails if the pod is no longer wanted. Slow steps call it while there is no PID 1 to tell of a stop.
func (l *launch) interrupted() error {
	if l.owner == nil {
		return l.signals.takeStop()
	}
	if l.owner.Dismissed != nil && l.owner.Dismissed() {
		return errDismissed
	}
	return nil
}

// clearUp removes what the pod had on the host, unless it runs on detached, and lets go of its directory.
func (l *launch) clearUp(code int, launchErr error) {
	// An owner reads a failed pod's last words, and then removes it.
	keep := l.begun && (!l.opts.Remove || l.owner != nil && code != 0)
	var err error
	if keep && launchErr != nil {
		status, why := record.Failure(l.pod.Identity().Key(), "InternalError", launchErr, l.began)
		err = record.Write(l.dir.Path, status, why)
	}
	switch {
	case l.stuck:
		err = errors.New("the pod's cgroup still holds a process")
	case !l.begun:
		err = l.dir.Withdraw()
	case !l.opts.Detach:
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

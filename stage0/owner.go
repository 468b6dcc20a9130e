package stage0

import (
	"errors"
	"os"

	"podinit/manifest"
	"podinit/oci"
	"podinit/reaper"
	"podinit/stage0/internal/pidfd"
	"podinit/stage0/pods"
)

// An Owner runs a pod for a process that outlives it and runs many, such as a controller.
// Unlike a Launcher it catches no signal and prunes no record.
type Owner struct {
	PreallocCache *oci.PreallocCache
	// Stdout and Stderr, if set, stand in for this process's.
	Stdout, Stderr *os.File
	// Signals go to the PID 1 of a pod that is not detached.
	Signals chan os.Signal
	// Dismissed, if set, reports that the pod is no longer wanted, which cuts a slow set-up short.
	Dismissed func() bool
	// Network, if set, is another pod's network namespace, which this one shares. The owner closes it.
	Network *os.File
}

var errDismissed = errors.New("the pod was dismissed")

// Run runs a pod and returns when it has ended, even if it is detached. Once the
// pod has begun, Run has it Shed its apps and volumes.
func (o Owner) Run(pod *manifest.Pod, opts Options) error {
	begun := opts.Begun
	opts.Begun = func() {
		// PID 1 has its own copy. One here would cost the size of the ConfigMaps for each replica.
		pod.Shed()
		begun()
	}
	launcher := &Launcher{prealloc: o.PreallocCache.New(o.Network), signals: signalsFrom(o.Signals)}
	l := &launch{Launcher: launcher, pod: pod, opts: opts, owner: &o}
	_, err := l.run()
	launcher.Close()
	if errors.Is(err, errDismissed) {
		return nil
	}
	if err != nil || !opts.Detach {
		return err
	}
	if err := clearWhenEnded(l.initPid, opts.Root, l.opts.Key); err != nil {
		opts.Warn(err)
	}
	return nil
}

// clearWhenEnded reaps a detached pod's PID 1, and then removes what the pod had on the host.
func clearWhenEnded(initPid int, root, name string) error {
	pidfd.AwaitExit(initPid)
	if _, err := reaper.WaitFor(initPid); err != nil {
		return err
	}
	ended := pods.Find(root, name)
	ended.AwaitEnd()
	return ended.Tidy()
}

package stage0

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci"
	"podinit/reaper"
	"podinit/stage0/pods"
)

var errDismissed = errors.New("the pod was dismissed")

// RunOwned is Launcher.Run for package controller alone. It catches no signal,
// prunes no record, and returns only when the pod has ended, even a detached one.
// Once the pod has begun, RunOwned has it Shed its apps and volumes.
func RunOwned(pod *manifest.Pod, opts Options, ties pods.Ownership) error {
	oci.GrowStack()
	launcher := &Launcher{prealloc: ties.PreallocCache.New(), signals: &signals{stops: ties.Signals, released: make(chan struct{})}}
	opts.owner = &owner{dismissed: ties.Dismissed}
	if ties.Stdout != nil {
		opts.owner.stdout, opts.owner.stderr = int(ties.Stdout.Fd()), int(ties.Stderr.Fd())
	}
	begun := opts.Begun
	opts.Begun = func() {
		// PID 1 has its own copy. One here would cost the size of the ConfigMaps for each replica.
		pod.Shed()
		begun()
	}
	_, err := launcher.Run(pod, opts)
	launcher.Close()
	if errors.Is(err, errDismissed) {
		return nil
	} else if err != nil || !opts.Detach {
		return err
	}
	awaitExit(opts.owner.pid)
	if _, err = reaper.WaitFor(opts.owner.pid); err == nil {
		ended := FindPod(opts.Root, pod.Name)
		ended.AwaitEnd()
		err = ended.Tidy()
	}
	if err != nil {
		opts.Warn(err)
	}
	return nil
}

// awaitExit waits for a child's exit in the runtime's poller, where wait4 would hold a
// thread for each pod. It does not reap the child, and returns at once if it cannot wait.
func awaitExit(pid int) {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return
	}
	_ = unix.SetNonblock(fd, true)
	pidfd := os.NewFile(uintptr(fd), "pidfd")
	defer func() { _ = pidfd.Close() }()
	raw, err := pidfd.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Read(func(uintptr) (exited bool) {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return ready != 0 || err != nil
	})
}

// StopOptions say how long the stop of a Pod may take.
type StopOptions = pods.StopOptions

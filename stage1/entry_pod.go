package stage1

import (
	"cmp"
	"errors"
	"os"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/link"
	"podinit/internal/remove"
	"podinit/internal/report"
	"podinit/internal/stack"
	"podinit/oci"
	"podinit/policy"
	"podinit/reaper"
)

// IsPodInit reports whether a launcher started this process as a pod's PID 1.
func IsPodInit() bool { return os.Getenv(link.Variable) != "" && os.Getpid() == 1 }

// RunPodInit runs the pod, and returns its exit code. extras is nil in the core. The caller must be
// locked to the main thread, which unlike others cannot be thrown away once it has changed namespaces.
func RunPodInit(extras *Extras) int {
	code := make(chan int)
	// Every switch to or from a goroutine that is locked to a thread is slow.
	go func() {
		stack.Grow()
		code <- runPod(extras)
	}()
	return <-code
}

// runPod sets the pod up, supervises it, and tells the launcher how that went.
func runPod(extras *Extras) int {
	launcher, err := openLauncher()
	if err != nil {
		report.Stderr().Error(err)
		return policy.CodeInternal
	}
	inbox := newInbox()
	inbox.listen()
	children, err := reaper.New()
	// This stops every thread, so it comes while there are few.
	earlyErr := errors.Join(err, refuseLimitChanges())
	config, err := launcher.readConfig()
	if err != nil {
		// The launcher has died, and nobody is waiting for this pod.
		return policy.CodeInternal
	}
	// Exec from a descriptor leaves its number as the name on older kernels.
	_ = os.WriteFile("/proc/self/comm", []byte("podinit"), 0)
	widenRuntime(len(config.Pod.Apps))
	config.Dir = oci.PodDir
	out := newReporter(config)
	l, pod, err := setUpPod(config, extras, children, out, inbox)
	if err = cmp.Or(err, earlyErr); err != nil {
		out.flush()
		launcher.tell(link.Failed, err.Error())
		return policy.CodeInternal
	}

	launcherGone := make(chan struct{})
	go launcher.relay(inbox.relayed, launcherGone)
	if config.Detach {
		out.sinks.Flush()
		abandonStdio()
	} else {
		inbox.launcherGone = launcherGone
	}
	code, status := l.supervise(config, func() {
		launcher.tell(link.Begun, "")
		if config.Detach {
			// The wait keeps the disk's work out of the way of the apps' starts.
			time.AfterFunc(10*time.Millisecond, func() { syncSaved(oci.PodDir) })
		}
	})
	if config.Detach || !launcher.tell(status, "") {
		// No launcher is left to clear up.
		pod.Dismantle()
		if config.Remove {
			_ = remove.Tree(oci.PodDir + "/" + api.RecordDir)
		}
	}
	return code
}

// setUpPod leaves the host's filesystem for the pod's, and prepares the network and the apps.
func setUpPod(
	config *link.Config, extras *Extras, children *reaper.Reaper, out *reporter, in *inbox,
) (*loop, *oci.Pod, error) {
	extras, err := extras.orCore(config.Pod, children)
	if err != nil {
		return nil, nil, err
	}
	pod, err := oci.Enter(config.Pod, config.Host, out.Reporter, extras.libcontainer())
	if err != nil {
		return nil, nil, err
	}
	network, err := startNetwork(config, pod, out.Warn)
	if err != nil {
		return nil, nil, err
	}
	l, err := newLoop(config, extras, containedPod{pod, children}, out, in)
	if err != nil {
		return nil, nil, err
	}
	l.control.network = network
	return l, pod, nil
}

// widenRuntime lets two goroutines run at once; more would only cost memory. One
// app starts sooner without the second, and a brief one never needs it.
func widenRuntime(apps int) {
	widen := func() { runtime.GOMAXPROCS(2) }
	if apps > 1 {
		widen()
	} else {
		time.AfterFunc(75*time.Millisecond, widen)
	}
}

// refuseLimitChanges keeps a root app from calling prlimit on PID 1, which takes
// no capability if all of the target's ids are the caller's.
func refuseLimitChanges() error {
	const unchanged, oddGroup = -1, 65533
	err := syscall.Setresgid(unchanged, unchanged, oddGroup)
	if errors.Is(err, unix.EINVAL) {
		// A user namespace with one id has no other group.
		return nil
	}
	return os.NewSyscallError("setresgid", err)
}

// abandonStdio replaces the launcher's stdio by /dev/null, since their reader waits for their end.
func abandonStdio() {
	if null, err := unix.Open("/dev/null", unix.O_RDWR|unix.O_CLOEXEC, 0); err == nil {
		for fd := range unix.Stderr + 1 {
			_ = unix.Dup3(null, fd, 0)
		}
		_ = unix.Close(null)
	}
}

package stage1

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/link"
	"podinit/internal/record"
	"podinit/internal/remove"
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
	go func() { code <- runPod(extras) }()
	return <-code
}

func runPod(extras *Extras) int {
	oci.GrowStack()
	launcher, err := openLauncher()
	if err != nil {
		return complain(err)
	}
	inbox := newInbox()
	inbox.listen()
	children, err := reaper.New()
	// This stops every thread, so it comes while there are few.
	guardErr := errors.Join(err, refuseLimitChanges())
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
	pod, err := oci.Enter(config.Pod, config.Host, out.Reporter, extras.libcontainer())
	if err == nil {
		err = guardErr
	}
	if err == nil {
		extras, err = extras.orCore(config.Pod, children)
	}
	var boxes []box
	for i := 0; err == nil && i < len(config.Pod.Apps); i++ {
		boxes = append(boxes, containedBox{pod.App(i), children})
	}
	if err == nil {
		err = extras.startMetadata(config, boxes)
	}
	var network *podNetwork
	if err == nil {
		network, err = startNetwork(config, pod)
	}
	var l *loop
	if err == nil {
		l, err = newLoop(config, extras, boxes, out, inbox)
	}
	if err != nil {
		out.flush()
		launcher.tell(link.Failed, err.Error())
		return policy.CodeInternal
	}
	l.control.network, l.detached = network, config.Detach
	if l.detached {
		l.out.sinks.Flush()
		abandonStdio()
	}
	go launcher.relay(l.inbox.relayed, l.inbox.launcherGone)
	code, status := l.live(config, func() { launcher.tell(link.Begun, "") })
	if l.detached || !launcher.tell(status, "") {
		pod.Dismantle()
		if config.Remove {
			_ = remove.Tree(oci.PodDir + "/" + api.RecordDir)
		}
	}
	return code
}

// live runs a pod that has been set up, and leaves its record.
func (l *loop) live(config *link.Config, begun func()) (code int, status link.InitStatus) {
	l.out.recordWarnings()
	recorded := !config.Remove && config.Dir != ""
	var listening sync.WaitGroup
	listening.Go(func() {
		if err := l.control.listen(config.Dir); err != nil {
			l.out.Warn(err)
		}
		if begun != nil {
			begun()
		}
		if recorded {
			record.Reserve(config.Dir, len(l.apps))
		}
	})
	l.run()
	listening.Wait()

	var last snapshot
	var why string
	var deadline time.Time
	l.control.onLoop(func() { last, why, deadline = l.snapshot(), l.policy.Why(), l.stopDeadline() })
	if recorded {
		if err := record.Write(config.Dir, last.describe(), why); err != nil {
			l.out.Warnf("store the pod's result: %v", err)
		}
	}
	l.out.stored.Flush()
	l.awaitOutput(deadline)
	code = *l.code
	if l.out.result != nil && l.out.result.Err() != nil {
		code = cmp.Or(code, policy.CodeInternal)
	}
	l.control.finishAnswers()
	if last.status.Reason == policy.ReasonUnkillable {
		return code, link.Stuck
	}
	return code, link.Finished
}

// widenRuntime lets two goroutines run at once; more would only cost memory. One
// app starts sooner without the second, and a brief one never needs it.
func widenRuntime(apps int) {
	widen := func() { runtime.GOMAXPROCS(2) }
	if apps > 1 {
		widen()
	} else {
		time.AfterFunc(25*time.Millisecond, widen)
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

// abandonStdio lets go of the launcher's, whose reader waits for their end.
func abandonStdio() {
	if null, err := unix.Open("/dev/null", unix.O_RDWR|unix.O_CLOEXEC, 0); err == nil {
		for fd := range unix.Stderr + 1 {
			_ = unix.Dup3(null, fd, 0)
		}
		_ = unix.Close(null)
	}
}

func complain(err error) int {
	_, _ = fmt.Fprintln(os.Stderr, "podinit:", err)
	return policy.CodeInternal
}

package stage1

import (
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"podinit/internal/link"
	"podinit/policy"
	"podinit/reaper"
)

// An inbox holds the signals that reach PID 1, until the loop takes them.
type inbox struct {
	// stops has its own channel, so that a storm of other signals cannot crowd one out.
	stops, others chan os.Signal
	// relayed has the launcher's signals, or all of them in a pod without isolation.
	relayed chan policy.Signalled
	// launcherGone is closed if the launcher dies. It is nil if the pod does not depend on one.
	launcherGone <-chan struct{}
}

func newInbox() *inbox {
	return &inbox{
		stops:   make(chan os.Signal, 4),
		others:  make(chan os.Signal, 16),
		relayed: make(chan policy.Signalled),
	}
}

func isStop(signal unix.Signal) bool { return signal == unix.SIGTERM || signal == unix.SIGINT }

func eventOf(signal os.Signal) policy.Signalled {
	number, _ := signal.(unix.Signal)
	return policy.Signalled{Signal: int(number)}
}

// listen takes the signals that a contained pod's PID 1 acts on, and keeps apps from crashing it with others.
func (in *inbox) listen() {
	reaper.Notify(in.stops, unix.SIGTERM, unix.SIGINT)
	reaper.Notify(in.others, link.ForwardedSignals()...)
	// The kernel shields PID 1 from an app's signals unless it handles them, and
	// the Go runtime handles these by crashing. A fault of PID 1's own still
	// kills it, though without a stack trace.
	var defaultAction [4]uint64
	for _, fatal := range []unix.Signal{
		unix.SIGILL, unix.SIGTRAP, unix.SIGABRT, unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGSTKFLT, unix.SIGSYS,
	} {
		const signalSetBytes = 8
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION,
			uintptr(fatal), uintptr(unsafe.Pointer(&defaultAction)), 0, signalSetBytes, 0, 0)
	}
}

// ignoresAsInit reports whether a process is PID 1 of a namespace, and neither
// catches that signal nor blocks it to read it.
func ignoresAsInit(pid, signal int) bool {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	isInit := false
	for line := range strings.Lines(string(status)) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), ":\t"); key {
		case "NSpid":
			isInit = strings.HasSuffix(value, "\t1")
		case "SigCgt", "SigBlk":
			if mask, _ := strconv.ParseUint(value, 16, 64); mask&(1<<(signal-1)) != 0 {
				return false
			}
		}
	}
	return isInit
}

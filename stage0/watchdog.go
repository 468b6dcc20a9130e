package stage0

import (
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/reaper"
	"podinit/stage0/pods"
)

const (
	// stopMargin is what PID 1 may need beyond the grace period: it waits 4.5 s
	// for an app that survives SIGKILL, and then 2 s for the reader of its output.
	stopMargin = 8 * time.Second
	// answerTimeout is how long an overdue PID 1 has to show that it still works.
	answerTimeout = 2 * time.Second
	// exitTimeout bounds the wait for a killed PID 1, which may be stuck in the kernel.
	exitTimeout = 5 * time.Second
)

var errNoAnswer = fmt.Errorf("the pod's PID 1 did not answer a stop, so it was killed, %w", errLostInit)

// A watchdog kills a PID 1 that has been told to stop and does not answer.
// One that answers is left alone, since it keeps its own deadlines.
type watchdog struct {
	pid   int
	pidfd int
	link  *os.File
	root  string
	pod   *manifest.Pod

	killed atomic.Bool
	closed chan struct{}
}

// watchInit relays signals to PID 1, under a watchdog. It must be called before
// PID 1 can be reaped, while the pid is still its own.
func (s *signals) watchInit(pid int, link *os.File, root string, pod *manifest.Pod) *watchdog {
	w := &watchdog{pid: pid, link: link, root: root, pod: pod, closed: make(chan struct{})}
	// Without a free descriptor, the watchdog can only stop waiting.
	w.pidfd, _ = unix.PidfdOpen(pid, 0)
	relayed := make(chan os.Signal, cap(s.stops))
	go w.watch(s.stops, relayed)
	go s.relay(relayed, link)
	return w
}

func (w *watchdog) signal(signal unix.Signal) { _ = unix.PidfdSendSignal(w.pidfd, signal, nil, 0) }

func (w *watchdog) close() { close(w.closed) }

// watch passes each stop signal on to relayed, and times the stop. It never
// waits for relayed, whose reader may be blocked on a PID 1 that does not read.
func (w *watchdog) watch(stops <-chan os.Signal, relayed chan<- os.Signal) {
	defer func() { _ = unix.Close(w.pidfd) }()
	var overdue <-chan time.Time
	interrupts := 0
	for {
		select {
		case <-w.closed:
			return
		case received := <-stops:
			select {
			case relayed <- received:
			default:
			}
			// A PID 1 that SIGSTOP has stopped can still end its apps in order.
			w.signal(unix.SIGCONT)
			if received == unix.SIGINT {
				interrupts++
			}
			if interrupts > 1 {
				overdue = time.After(0)
			} else if overdue == nil {
				overdue = time.After(w.pod.TerminationGracePeriodSeconds.Duration() + stopMargin)
			}
		case <-overdue:
			if !w.answers() {
				w.kill()
				return
			}
			overdue = time.After(answerTimeout)
		}
	}
}

// answers reports whether PID 1 replies on its socket in time, or has ended.
func (w *watchdog) answers() bool {
	replied := make(chan struct{})
	go func() {
		_, _ = pods.Find(w.root, pods.Locate(w.root, w.pod.Identity())).Status()
		close(replied)
	}()
	select {
	case <-replied:
		return true
	case <-w.closed:
		return true
	case <-time.After(answerTimeout):
		return false
	}
}

// kill also ends the launcher's wait on the link, which a PID 1 that cannot die would keep open.
func (w *watchdog) kill() {
	w.killed.Store(true)
	w.signal(unix.SIGKILL)
	if conn, err := w.link.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_RDWR) })
	}
}

// reap waits for a PID 1 that was killed, and reports whether it has gone.
func (w *watchdog) reap() bool {
	reaped := make(chan struct{})
	go func() {
		_, _ = reaper.WaitFor(w.pid)
		close(reaped)
	}()
	select {
	case <-reaped:
		return true
	case <-time.After(exitTimeout):
		return false
	}
}

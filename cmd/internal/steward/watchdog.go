package steward

import (
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"podinit/stage0/pods"
	"podinit/vm"
)

// feedWatchdog sends a heartbeat several times in each timeout, for as long as every pod's PID 1 answers.
func (s *steward) feedWatchdog() {
	for wasSilent := ""; ; time.Sleep(s.Watchdog / 6) {
		silent := s.silentPod(s.Watchdog / 3)
		if silent == "" {
			_ = unix.Kill(1, vm.HeartbeatSignal)
		}
		switch {
		case silent == wasSilent:
		case silent == "":
			s.boot.note("", "")
		default:
			s.boot.note(endedByWatchdog, silent)
			// A stalled console must not reset a machine whose pod answers again.
			go s.reporter.Warnf("the PID 1 of pod %s does not answer, so the watchdog is not fed", silent)
		}
		wasSilent = silent
	}
}

// silentPod names a pod whose PID 1 does not answer in time, or returns "".
func (s *steward) silentPod(timeout time.Duration) string {
	all, _ := pods.List(s.root)
	silent := make([]string, len(all)+1)
	var asking sync.WaitGroup
	for i, pod := range all {
		if pod.Live {
			asking.Go(func() {
				if _, err := pod.StatusWithin(timeout); errors.Is(err, os.ErrDeadlineExceeded) {
					silent[i] = pod.Name
				}
			})
		}
	}
	asking.Wait()
	return slices.Max(silent)
}

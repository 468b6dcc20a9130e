package steward

import (
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"podinit/stage0/pods"
	"podinit/vm"
)

// feedWatchdog sends a heartbeat several times in each timeout, for as long as every pod's PID 1 answers.
// It passes over a pod that has never answered, since a set-up may take any time, as when it fills a volume.
func (s *steward) feedWatchdog() {
	hasAnswered := map[podLife]bool{}
	for wasSilent := ""; ; time.Sleep(s.Watchdog / 6) {
		// A pod that is being set up must not hold up the heartbeat. The other limit leaves time to store the cause.
		answers := s.askPods(func(pod podLife) time.Duration {
			if hasAnswered[pod] {
				return s.Watchdog * 2 / 3
			}
			return s.Watchdog / 6
		})
		silent := ""
		for pod, answered := range answers {
			if !answered && hasAnswered[pod] {
				answers[pod], silent = true, max(silent, pod.name)
			}
		}
		hasAnswered = answers
		if silent == "" {
			_ = unix.Kill(1, vm.HeartbeatSignal)
		}
		switch silent {
		case wasSilent:
		case "":
			s.boot.note("", "")
		default:
			s.boot.note(endedByWatchdog, silent)
			// A stalled console must not reset a machine whose pod answers again.
			go s.reporter.Warnf("the PID 1 of pod %s does not answer, so the watchdog is not fed", silent)
		}
		wasSilent = silent
	}
}

// A podLife is one pod among all that have had its name.
type podLife struct {
	name string
	life int32
}

// askPods says of each live pod whether its PID 1 has answered in time. It leaves out one that does not listen.
func (s *steward) askPods(timeout func(podLife) time.Duration) map[podLife]bool {
	all, _ := pods.List(s.root)
	answers := map[podLife]bool{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, pod := range all {
		if !pod.Live {
			continue
		}
		asking.Go(func() {
			id := podLife{pod.Name, pod.Life()}
			if _, err := pod.StatusWithin(timeout(id)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
				mu.Lock()
				defer mu.Unlock()
				answers[id] = err == nil
			}
		})
	}
	asking.Wait()
	return answers
}

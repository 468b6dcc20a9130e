package fullcommands

import (
	"bytes"
	"errors"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"podinit/stage0/pods"
)

// An app with no probe is ready as soon as it runs, even if it is about to fail. A fixed wait would be too short on
// a busy machine and wasted on an idle one, so this file waits until the app's processes have come to rest.

const (
	// restTimeout bounds the wait for an app that never rests.
	restTimeout = time.Second
	// provenAge is the age from which an app is not watched. A status gives its start only in whole seconds.
	provenAge = restTimeout + time.Second
	// An app is at rest once none of its threads has been runnable at restingLooks looks in a row.
	restingLooks = 3
	lookInterval = 5 * time.Millisecond
	// crashLoopTimeout is how long an app may keep exiting as it starts, as one does until its database is up.
	crashLoopTimeout = 30 * time.Second
)

// awaitSettled is await, but it waits again whenever a pod turns out to have been ready only for a moment.
func awaitSettled(a awaited, deadline time.Time) verdict {
	v := a.await(deadline)
	limit, timeoutErr := time.Now().Add(crashLoopTimeout), errNotReady
	if !deadline.IsZero() && deadline.Before(limit) {
		limit, timeoutErr = deadline, os.ErrDeadlineExceeded
	}
	for v.err == nil && !stayReady(v.unproven) {
		if time.Now().After(limit) {
			return verdict{err: timeoutErr}
		}
		// The controller may have yet to hear of the exit.
		time.Sleep(lookInterval)
		v = a.await(limit)
		if errors.Is(v.err, os.ErrDeadlineExceeded) {
			v.err = timeoutErr
		}
	}
	return v
}

// stayReady reports whether the pods are still ready, with no restart, once their apps have started up.
func stayReady(all []*pods.Pod) bool {
	restarts := map[*pods.Pod]int{}
	for _, pod := range all {
		now := lookAt(pod)
		if !now.isReady {
			return false
		}
		if time.Since(now.start) < provenAge {
			restarts[pod] = now.restarts
		}
	}
	awaitRest(maps.Keys(restarts))
	for pod, before := range restarts {
		if now := lookAt(pod); !now.isReady || now.restarts != before {
			return false
		}
	}
	return true
}

// A look sums up the apps that a pod's readiness depends on.
type look struct {
	isReady  bool
	restarts int
	// start is that of the latest run that is still going.
	start time.Time
}

func lookAt(pod *pods.Pod) look {
	now, err := pod.Status()
	if err != nil {
		return look{}
	}
	l := look{isReady: now.Status.TargetReady("")}
	for _, app := range now.Status.Apps("") {
		if app.OnDemand {
			continue
		}
		l.restarts += app.RestartCount
		if running := app.State.Running; running != nil && running.StartedAt.After(l.start) {
			l.start = running.StartedAt
		}
	}
	return l
}

// awaitRest returns once each pod has been at rest, or after restTimeout.
func awaitRest(all iter.Seq[*pods.Pod]) {
	// looks counts, by the pid of each PID 1, the looks in a row that have found the pod idle.
	looks := map[int]int{}
	for pod := range all {
		looks[pod.InitPid()] = 0
	}
	for deadline := time.Now().Add(restTimeout); time.Now().Before(deadline); time.Sleep(lookInterval) {
		for pid := range looks {
			looks[pid]++
			if isBusy(strconv.Itoa(pid)) {
				looks[pid] = 0
			} else if looks[pid] == restingLooks {
				delete(looks, pid)
			}
		}
		if len(looks) == 0 {
			return
		}
	}
}

// isBusy reports whether a thread of the process, or of a descendant, is runnable or waits for a disk.
func isBusy(pid string) bool {
	dir := filepath.Join("/proc", pid, "task")
	threads, _ := os.ReadDir(dir)
	for _, thread := range threads {
		stat, _ := os.ReadFile(filepath.Join(dir, thread.Name(), "stat"))
		// The state follows the name, which is in brackets and may hold anything.
		state := stat[bytes.LastIndexByte(stat, ')')+1:]
		if bytes.HasPrefix(state, []byte(" R")) || bytes.HasPrefix(state, []byte(" D")) {
			return true
		}
		children, _ := os.ReadFile(filepath.Join(dir, thread.Name(), "children"))
		if slices.ContainsFunc(strings.Fields(string(children)), isBusy) {
			return true
		}
	}
	return false
}

package main

import (
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const jobPods, jobWork = 1000, "Job of 1000 pods"

// jobParallelism keeps every core busy, under each entrant.
func jobParallelism() int { return 2 * runtime.NumCPU() }

func workloadContests(l *lab) []contest {
	metered := func(name string, run func() time.Duration, target float64) entrant {
		var spent []time.Duration
		remark := l.remark()
		return entrant{name, func() time.Duration {
			before := childrensCPU()
			took := run()
			spent = append(spent, childrensCPU()-before)
			remark(fmt.Sprintf("Job, %s: %.1f ms of CPU for each pod", name, milliseconds(median(spent))/jobPods))
			return took
		}, target}
	}
	return []contest{{jobWork, []entrant{
		metered("podinit", l.indexedJob, 0),
		metered("crun", l.runtime(peer("crun"), true).runMany, 1.6),
		metered("crun, no seccomp", l.runtime(peer("crun"), false).runMany, 0),
		metered(floorName, func() time.Duration { return l.floorJob(jobPods, jobParallelism()) }, 0),
	}, longRuns}}
}

func childrensCPU() time.Duration {
	var usage unix.Rusage
	must(unix.Getrusage(unix.RUSAGE_CHILDREN, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// indexedJob times the whole command, so it includes clearing up after each pod, as `crun run` does.
func (l *lab) indexedJob() time.Duration {
	job, began := l.launch(
		l.write("job.json", fmt.Sprintf(`{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "many"},
		"spec": {"completions": %d, "parallelism": %d, "completionMode": "Indexed", "backoffLimit": 0,
			"template": {"spec": {"restartPolicy": "Never", "volumes": [{"name": "out", "hostPath": {"path": "out"}}],
			"containers": [%s]}}}}`,
			jobPods, jobParallelism(), app("a", `"command": ["/stamp", "once"]`))),
	)
	// The heap swings between collections, so each figure is the most of many.
	const stretch = jobPods / 4
	var peaks [4]int64
	for pod := range jobPods - 2*jobParallelism() {
		l.await("start", 1)
		if pod%10 == 0 {
			peaks[pod/stretch] = max(peaks[pod/stretch], statusField("/proc/"+strconv.Itoa(job.Process.Pid), "RssAnon"))
		}
	}
	l.await("start", 2*jobParallelism())
	finish(job, 0)
	took := now() - began
	l.remarks = append(
		l.remarks,
		fmt.Sprintf(
			"Job's controller: peak anonymous memory in each quarter of the run %.1f, %.1f, %.1f, %.1f MB; "+
				"target flat (last within 20%% of second), %s",
			megabytes(
				peaks[0],
			),
			megabytes(peaks[1]),
			megabytes(peaks[2]),
			megabytes(peaks[3]),
			verdict(peaks[3]*5 <= peaks[1]*6),
		),
	)
	return took
}

func (r *ociRuntime) runMany() time.Duration {
	turns := make(chan struct{}, jobPods)
	for range jobPods {
		turns <- struct{}{}
	}
	close(turns)
	var workers sync.WaitGroup
	began := now()
	for worker := range jobParallelism() {
		id := "job" + strconv.Itoa(worker)
		bundle := r.bundle(id, "", "once")
		workers.Go(func() {
			for range turns {
				r.runPeer(r.command("run", "--bundle", bundle, id))
			}
		})
	}
	// One at a time, since each wait has a deadline.
	for range jobPods {
		r.await("start", 1)
	}
	workers.Wait()
	return now() - began
}

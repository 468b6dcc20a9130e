package main

import (
	"os"
	"os/exec"
	"strconv"
	"time"
)

// floorName is the entrant that does only the kernel's part of the work: testdata/floor.c.
const floorName = "the floor"

// buildFloor also gives the floor the seccomp filter of an app of podinit's.
func (l *lab) buildFloor() {
	run(exec.Command("gcc", "-O2", "-static", "-o", l.path("floor"), "testdata/floor.c"))
	for _, name := range []string{"hosts", "hostname", "resolv.conf"} {
		l.write("skeleton/etc/"+name, "")
	}
	pod, _ := l.launch(l.manifest(`"apps": ` + list(holders(1))))
	defer l.stop(pod)
	l.await("start", 1)
	for _, pid := range childrenOf(childrenOf(pod.Process.Pid)[0]) {
		if name, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/comm"); string(name) == "stamp\n" {
			run(exec.Command(l.path("floor"), l.dir, "filter", strconv.Itoa(pid)))
		}
	}
}

// launchFloor returns the time just before the floor was started.
func (l *lab) launchFloor(args ...string) (floor *exec.Cmd, began time.Duration) {
	l.makeFloor()
	floor = exec.Command(l.path("floor"), append([]string{l.dir}, args...)...)
	floor.Stderr = os.Stderr
	began = now()
	must(floor.Start())
	return floor, began
}

func (l *lab) floorStart(apps int) time.Duration {
	floor, began := l.launchFloor("hold", strconv.Itoa(apps))
	defer l.stop(floor)
	return l.await("start", apps) - began
}

func (l *lab) floorRestart() time.Duration {
	floor, _ := l.launchFloor("restart", lifetime)
	defer l.stop(floor)
	died := l.await("death", 1)
	return l.await("start", 1) - died
}

func (l *lab) floorProbe() time.Duration {
	floor, _ := l.launchFloor("probe", strconv.Itoa(1+probeRepeats))
	defer l.stop(floor)
	first := l.await("start", 2)
	return (l.await("start", probeRepeats)-first)/probeRepeats - spinTime
}

// floorJob times the whole lives of pods, of which width run at once.
func (l *lab) floorJob(pods, width int) time.Duration {
	floor, began := l.launchFloor("job", strconv.Itoa(pods), strconv.Itoa(width))
	// One at a time, since each wait has a deadline.
	for range pods {
		l.await("start", 1)
	}
	finish(floor, 0)
	return now() - began
}

// remarkOnFloors says how far podinit is from each floor, and what the floor itself would gain on crun.
func (l *lab) remarkOnFloors(r *report) {
	for _, f := range r.Figures {
		if crun := r.find(f.Work, "crun"); f.By == floorName && crun != nil {
			l.remarkf("%s: podinit takes %.1f times as long as the floor, which is %.1fx faster than crun",
				f.Work, 1/f.Ratio, crun.Ratio/f.Ratio)
		}
	}
}

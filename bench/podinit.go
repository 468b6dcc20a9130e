package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Every app, under every entrant, has these limits.
const (
	memoryLimit = 64 << 20
	milliCPU    = 1000
	pidsLimit   = 128
)

// app is in JSON. Unlike the peers' containers, each run also gets a writable layer.
func app(name, fields string) string {
	return fmt.Sprintf(`{"name": %q, "rootfs": "rootfs", "volumeMounts": [{"name": "out", "mountPath": "/out"}],
		"resources": {"limits": {"memory": %d, "cpu": "%dm", "pids": %d}}, %s}`,
		name, memoryLimit, milliCPU, pidsLimit, fields)
}

func holders(count int) (apps []string) {
	for i := range count {
		apps = append(apps, app("a"+strconv.Itoa(i), `"command": ["/stamp", "hold"]`))
	}
	return apps
}

func (l *lab) manifest(members string) string {
	return l.write(
		"pod.json",
		`{"backoff": {"initialSeconds": 0}, "volumes": [{"name": "out", "hostPath": {"path": "out"}}], `+members+`}`,
	)
}

func list(items []string) string { return "[" + strings.Join(items, ", ") + "]" }

// launch returns the time just before podinit was started.
func (l *lab) launch(manifest string) (pod *exec.Cmd, began time.Duration) {
	pod = exec.Command(l.podinit, "run", "--rm", "-q", "--net", "private", "--root", l.path("podinit"), manifest)
	pod.Stderr = os.Stderr
	began = now()
	must(pod.Start())
	return pod, began
}

func (l *lab) stop(pod *exec.Cmd) {
	must(pod.Process.Signal(syscall.SIGTERM))
	_ = pod.Wait()
	l.forget()
}

func (l *lab) timeStart(manifest string, apps int) time.Duration {
	pod, began := l.launch(manifest)
	defer l.stop(pod)
	return l.await("start", apps) - began
}

func (l *lab) start(apps int) time.Duration {
	return l.timeStart(l.manifest(`"apps": `+list(holders(apps))), apps)
}

func (l *lab) startKubernetes(containers int) time.Duration {
	l.loadImages()
	return l.timeStart(l.kubernetesPod(containers), containers)
}

// lifetime is how long a crashing app lives, in milliseconds: long enough for
// the start to have settled.
const lifetime = "100"

const crasher = `"command": ["/stamp", "crash", "` + lifetime + `"], "onFailure": "restart"`

func (l *lab) timeRestart(members string, apps int) time.Duration {
	pod, _ := l.launch(l.manifest(members))
	defer l.stop(pod)
	died := l.await("death", 1)
	return l.await("start", apps) - died
}

func (l *lab) restart() time.Duration { return l.timeRestart(`"apps": [`+app("a", crasher)+`]`, 1) }

func (l *lab) restartGroup() time.Duration {
	members := list(append(holders(9), app("last", crasher)))
	return l.timeRestart(
		`"groups": [{"name": "g", "strategy": "one_for_all", "maxRestarts": 99, "members": `+members+`}]`,
		10,
	)
}

// probeRepeats is how many probes, or execs, follow each other in one sample.
const probeRepeats = 3

// spinTime is how long the command of each entrant's probe runs, which is then taken off. It is the shortest period
// that a probe may have, so that the next is always due, and no sample holds a wait for a timer.
const spinTime = time.Millisecond

// probe times whole probes, result included. Each starts when the last has been answered.
func (l *lab) probe() time.Duration {
	pod, _ := l.launch(l.manifest(`"apps": [` + app("a", `"command": ["/stamp", "hold"],
		"livenessProbe": {"exec": {"command": ["/stamp", "spin"]},
			"initialDelaySeconds": 0.1, "periodSeconds": 0.001}`) + `]`))
	defer l.stop(pod)
	first := l.await("start", 2)
	return (l.await("start", probeRepeats)-first)/probeRepeats - spinTime
}

// remarkOnIdle watches the PID 1 of ten apps that do nothing.
func (l *lab) remarkOnIdle() {
	const settle, watch = 2 * time.Second, 20 * time.Second
	pod, _ := l.launch(l.manifest(`"apps": ` + list(holders(10))))
	defer l.stop(pod)
	l.await("start", 10)
	init := initOf(pod.Process.Pid)
	switches := func() (total int64) {
		threads, _ := filepath.Glob(init + "/task/*")
		for _, thread := range threads {
			total += statusField(thread, "voluntary_ctxt_switches") + statusField(thread, "nonvoluntary_ctxt_switches")
		}
		return total
	}
	time.Sleep(settle)
	before := switches()
	rss, anonymous := residentMB(init)
	l.remarkf("PID 1 with 10 apps: RSS %.1f MB, of which %.1f anonymous", rss, anonymous)
	peak := megabytes(statusField(init, "VmHWM"))
	l.remarkf("its peak: %.1f MB; target at most 11, %s", peak, verdict(peak <= 11))
	rss, anonymous = residentMB("/proc/" + strconv.Itoa(pod.Process.Pid))
	l.remarkf("its launcher: RSS %.1f MB, of which %.1f anonymous", rss, anonymous)
	time.Sleep(watch)
	l.remarkf("PID 1 when idle: %d wake-ups in %s", switches()-before, watch)
}

func residentMB(procDir string) (all, anonymous float64) {
	return megabytes(statusField(procDir, "VmRSS")), megabytes(statusField(procDir, "RssAnon"))
}

func statusField(procDir, field string) int64 { return procField(procDir+"/status", field) }

func procField(file, field string) (value int64) {
	text, _ := os.ReadFile(file)
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	_, _ = fmt.Sscan(rest, &value)
	return value
}

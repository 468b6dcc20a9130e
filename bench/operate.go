package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

func (l *lab) command(args ...string) *exec.Cmd {
	return exec.Command(l.podinit, append([]string{"--root", l.path("podinit")}, args...)...)
}

// detach starts pods of one idle app.
func (l *lab) detach(count int) {
	manifest := l.manifest(`"apps": ` + list(holders(1)))
	for i := range count {
		l.detached = append(l.detached, "p"+strconv.Itoa(i))
		run(l.command("run", "-d", "--rm", "--net", "private", "--name", l.detached[i], manifest))
		l.await("start", 1)
	}
}

func (l *lab) removeDetached() {
	if len(l.detached) > 0 {
		run(l.command(append([]string{"stop"}, l.detached...)...))
	}
	l.detached = nil
	l.forget()
}

func (l *lab) exec() time.Duration {
	defer l.removeDetached()
	l.detach(1)
	time.Sleep(quietGap)
	began := now()
	for range probeRepeats {
		cmd := l.command("exec", "p0/a0", "--", "/stamp", "once")
		cmd.Stderr = os.Stderr
		must(cmd.Run())
	}
	return (now() - began) / probeRepeats
}

const (
	execWork, psWork, statusWork = "exec command", "ps of 100 pods", "status among 100 pods"
	applyPodWork, applyWork      = "apply of an unchanged pod", "apply of an unchanged Deployment"
)

// dailyContests time the commands that a user types most.
func dailyContests(l *lab) []contest {
	alone := func(name string, prepare func(), args ...string) contest {
		prepare = sync.OnceFunc(prepare)
		return contest{name, []entrant{{"podinit", func() time.Duration {
			prepare()
			began := now()
			run(l.command(args...))
			return now() - began
		}, 0}}, 1}
	}
	apply := func(work, name, text string) contest {
		args := []string{"apply", "--net", "private", "--name", name, l.write(name+".json", text)}
		return alone(work, func() {
			l.detached = append(l.detached, name)
			run(l.command(args...))
			run(l.command("wait", "--for", "ready", name))
		}, args...)
	}
	pod := `"volumes": [{"name": "out", "hostPath": {"path": "out"}}], %q: ` + list(holders(1))
	const deployment = `{"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": 3,
		"selector": {"matchLabels": {"app": "a"}}, "template": {"metadata": {"labels": {"app": "a"}}, "spec": {%s}}}}`
	return []contest{
		alone("ps of 10 pods", func() { l.weighDetached(10) }, "ps"),
		alone(psWork, func() { l.weighDetached(100) }, "ps"),
		alone(statusWork, func() { l.detach(100) }, "status", "p50"),
		apply(applyPodWork, "same-pod", "{"+fmt.Sprintf(pod, "apps")+"}"),
		apply(applyWork, "same-deployment", fmt.Sprintf(deployment, fmt.Sprintf(pod, "containers"))),
	}
}

// weighDetached starts that many pods, and notes their memory.
func (l *lab) weighDetached(pods int) {
	l.detach(pods)
	time.Sleep(time.Second)
	l.remarkf("%d detached pods: their PID 1s have a PSS of %.0f MB in all", pods, megabytes(initsPSS()))
}

func (l *lab) remarkOnDailyUse(r *report) {
	const mostMS = 20
	for _, work := range []string{execWork, psWork, statusWork, applyPodWork, applyWork} {
		if f := r.find(work, "podinit"); f != nil {
			l.remarkf("%s: %.1f ms; target under %d, %s", work, f.MedianMS, mostMS, verdict(f.MedianMS < mostMS))
		}
	}
}

func initsPSS() (total int64) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range processes {
		if command, _ := os.ReadFile(dir + "/cmdline"); strings.HasPrefix(string(command), "podinit\x00pod\x00") {
			total += procField(dir+"/smaps_rollup", "Pss")
		}
	}
	return total
}

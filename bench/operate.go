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

// listing times `ps` among that many pods, and first notes their memory.
func (l *lab) listing(pods int) func() time.Duration {
	prepare := sync.OnceFunc(func() {
		l.detach(pods)
		time.Sleep(time.Second)
		l.remarks = append(
			l.remarks,
			fmt.Sprintf("%d detached pods: their PID 1s have a PSS of %.0f MB in all", pods, megabytes(initsPSS())),
		)
	})
	return func() time.Duration {
		prepare()
		began := now()
		run(l.command("ps"))
		return now() - began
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

package main

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

// linearSlack is how much dearer a unit of work may get when there is ten times as much.
const linearSlack = 2

func scaleContests(l *lab) []contest {
	build := sync.OnceFunc(func() {
		run(exec.Command("gcc", "-O2", "-static", "-o", l.path("out/chatter"), "testdata/chatter.c"))
	})
	flood := func(lines, each int) []entrant {
		by := func(start func(chatter) *exec.Cmd) func() time.Duration {
			return func() time.Duration {
				build()
				c := chatter{lines, each, 0}
				return c.read(start(c), func(int) {})
			}
		}
		through := func(format string) func() time.Duration {
			return by(func(c chatter) *exec.Cmd { return l.chatterPod(c, format) })
		}
		return []entrant{
			{"podinit, raw", through("raw"), 0},
			{
				"a plain pipe",
				by(func(c chatter) *exec.Cmd { return exec.Command(l.path("out/chatter"), c.args()...) }),
				0.5,
			},
			{"a pipe, and tee to a file", by(l.chatterAndTee), 0},
			{"podinit, prefix", through("prefix"), 0},
			{"podinit, json", through("json"), 0},
		}
	}
	sizes := sync.OnceValue(l.growApps)
	rates := sync.OnceValue(func() []time.Duration { build(); return l.growLogRate() })
	return []contest{
		{"scale: start", growing(sizes, "10 apps", "100 apps", "1,000 apps"), ownSamples},
		{
			"scale: PID 1's CPU in a second of logs",
			growing(rates, "1,000 lines", "10,000 lines", "100,000 lines"),
			ownSamples,
		},
		{"scale: 20 MB of logs, a line a write", flood(200_000, 1), 10},
		{"scale: 100 MB of logs, 64 kB a write", flood(1_024_000, 640), 10},
	}
}

func growing(times func() []time.Duration, names ...string) (entrants []entrant) {
	for i, name := range names {
		entrants = append(entrants, entrant{name, func() time.Duration { return times()[i] }, 0})
	}
	return entrants
}

// remarkOnGrowth takes a figure for three amounts of work, each ten times the last.
func (l *lab) remarkOnGrowth(what, unit string, figures []float64) {
	growth := figures[2] / figures[1]
	l.remarks = append(
		l.remarks,
		fmt.Sprintf("%s: %.1f, %.1f, %.1f %s; the last step is %.1f times, target at most %d, %s",
			what, figures[0], figures[1], figures[2], unit, growth, 10*linearSlack, verdict(growth <= 10*linearSlack)),
	)
}

// growApps returns the times to start, and remarks on the rest of a pod's life.
func (l *lab) growApps() (starts []time.Duration) {
	var start, status, stop, cpu, memory []float64
	for _, apps := range []int{10, 100, 1000} {
		var samples [4][]time.Duration
		var anonymous int64
		for range 3 {
			pod, began := l.launch(l.manifest(`"name": "many", "apps": ` + list(holders(apps))))
			started := l.await("start", apps) - began
			asked := now()
			run(l.command("status", "many"))
			answered := now()
			anonymous = max(anonymous, statusField(initOf(pod.Process.Pid), "RssAnon"))
			stopping := now()
			l.stop(pod)
			cpu := pod.ProcessState.UserTime() + pod.ProcessState.SystemTime()
			for i, took := range []time.Duration{started, answered - asked, now() - stopping, cpu} {
				samples[i] = append(samples[i], took)
			}
			time.Sleep(quietGap)
		}
		for i, figures := range []*[]float64{&start, &status, &stop, &cpu} {
			*figures = append(*figures, milliseconds(median(samples[i])))
		}
		starts, memory = append(starts, median(samples[0])), append(memory, megabytes(anonymous))
	}
	const sizes = "10, 100, 1,000 apps, "
	l.remarkOnGrowth(sizes+"start", "ms", start)
	l.remarkOnGrowth(sizes+"status", "ms", status)
	l.remarkOnGrowth(sizes+"stop", "ms", stop)
	l.remarkOnGrowth(sizes+"CPU from launch to end", "ms", cpu)
	l.remarkOnGrowth(sizes+"PID 1's anonymous memory", "MB", memory)
	return starts
}

// initOf returns the /proc directory of a launcher's PID 1.
func initOf(launcher int) string {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range processes {
		if statusField(dir, "PPid") == int64(launcher) {
			return dir
		}
	}
	log.Fatal("the pod has no PID 1")
	return ""
}

func cpuTime(procDir string) (total time.Duration) {
	threads, _ := filepath.Glob(procDir + "/task/*/schedstat")
	for _, thread := range threads {
		var spent time.Duration
		text, _ := os.ReadFile(thread)
		_, _ = fmt.Sscan(string(text), &spent)
		total += spent
	}
	return total
}

// growLogRate returns PID 1's CPU time in the middle second of two.
func (l *lab) growLogRate() (spent []time.Duration) {
	var cpu, memory []float64
	for _, rate := range []int{1000, 10_000, 100_000} {
		c, marks := chatter{2 * rate, 1, rate}, []time.Duration{}
		pod := l.chatterPod(c, "prefix")
		c.read(pod, func(lines int) {
			if len(marks) < 2 && lines >= rate/2+len(marks)*rate {
				init := initOf(pod.Process.Pid)
				marks = append(marks, cpuTime(init))
				if len(marks) == 2 {
					memory = append(memory, megabytes(statusField(init, "RssAnon")))
				}
			}
		})
		spent, cpu = append(spent, marks[1]-marks[0]), append(cpu, milliseconds(marks[1]-marks[0]))
	}
	const rates = "1,000, 10,000, 100,000 lines a second, "
	l.remarkOnGrowth(rates+"PID 1's CPU in a second", "ms", cpu)
	l.remarkOnGrowth(rates+"PID 1's anonymous memory", "MB", memory)
	return spent
}

// A chatter is the arguments of testdata/chatter.c.
type chatter struct{ lines, each, rate int }

func (c chatter) args() []string {
	return []string{strconv.Itoa(c.lines), strconv.Itoa(c.each), strconv.Itoa(c.rate)}
}

// chatterPod has no CPU limit, as the plain pipe has none.
func (l *lab) chatterPod(c chatter, format string) *exec.Cmd {
	return l.command(
		"run",
		"--rm",
		"-q",
		"--net",
		"private",
		"--log-format",
		format,
		l.manifest(`"apps": [{"name": "a", "rootfs": "rootfs",
		"volumeMounts": [{"name": "out", "mountPath": "/out"}],
		"command": ["/out/chatter", "`+strings.Join(c.args(), `", "`)+`"]}]`),
	)
}

// chatterAndTee stores its lines too, as podinit does.
func (l *lab) chatterAndTee(c chatter) *exec.Cmd {
	return exec.Command(
		"sh",
		append([]string{"-c", `"$@" | tee "$0"; rm "$0"`, l.path("teed"), l.path("out/chatter")}, c.args()...)...)
}

// read runs a command, and returns the time from its first line to its last. None may be lost.
func (c chatter) read(cmd *exec.Cmd, progress func(lines int)) time.Duration {
	out, err := cmd.StdoutPipe()
	cmd.Stderr = os.Stderr
	must(err, cmd.Start())
	var first, last time.Duration
	lines := 0
	for buffer := make([]byte, 64<<10); ; {
		n, _ := out.Read(buffer)
		if n == 0 {
			break
		}
		last = now()
		if first == 0 {
			first = last
		}
		lines += bytes.Count(buffer[:n], []byte("\n"))
		progress(lines)
	}
	finish(cmd, 0)
	if lines != c.lines {
		log.Fatalf("%s: %d lines of %d came", cmd, lines, c.lines)
	}
	return last - first
}

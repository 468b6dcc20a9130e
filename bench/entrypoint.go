package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// An entrypoint is a command that is PID 1 of some services, each testdata/as_init.c.
type entrypoint struct {
	name     string
	services int
	argv     []string
	// target is as for an entrant, for the time to the first app.
	target float64
}

const services = 3

func entrypointContests(l *lab) []contest {
	program, fifo := l.path("as_init"), l.path("out/stamps")
	several := []entrypoint{
		{"podinit", services, []string{l.podinit, "run", "-q", "--isolation", "none", l.path("entry/pod.json")}, 0},
		{"supervisord", services, []string{"supervisord", "-c", l.path("entry/supervisord.conf")}, 20},
		{"s6", services, []string{"s6-svscan", l.path("entry/s6")}, 1},
	}
	single := []entrypoint{
		{"podinit run --", 1, []string{l.podinit, "run", "--", program, fifo}, 0},
		{"podinit as tini", 1, []string{l.path("entry/tini"), "--", program, fifo}, 0},
		{"tini", 1, []string{"tini", "--", program, fifo}, 0},
	}
	prepare := sync.OnceFunc(func() { l.writeEntrypoints(program, fifo) })
	firsts, remark := map[string][]time.Duration{}, -1
	starts := func(entries []entrypoint) (entrants []entrant) {
		for _, e := range entries {
			entrants = append(entrants, entrant{e.name, func() time.Duration {
				prepare()
				took := l.timeFirstApp(e, len(firsts[e.name]) == 0)
				firsts[e.name] = append(firsts[e.name], took)
				if e.name == "tini" {
					remark = l.remarkOnTini(remark, median(firsts[single[0].name])-median(firsts[e.name]))
				}
				return took
			}, e.target})
		}
		return entrants
	}
	ends := func(entries []entrypoint) (entrants []entrant) {
		for _, e := range entries {
			entrants = append(
				entrants,
				entrant{e.name, func() time.Duration { prepare(); return l.timeLastExit(e) }, 0},
			)
		}
		return entrants
	}
	return []contest{
		{"PID 1 of 3: first app", starts(several), 2},
		{"PID 1 of 3: last exit to own", ends(several), 6},
		{"PID 1 of 1: first app", starts(single), 1},
		{"PID 1 of 1: last exit to own", ends(single), 3},
	}
}

func (l *lab) writeEntrypoints(program, fifo string) {
	run(exec.Command("gcc", "-O2", "-static", "-o", program, "testdata/as_init.c"))
	var apps []string
	supervisord := "[supervisord]\nnodaemon=true\nsilent=true\nuser=root\n" +
		"logfile=/dev/null\nlogfile_maxbytes=0\npidfile=/dev/shm/pid\nchildlogdir=/dev/shm\n"
	for i := range services {
		name := "s" + strconv.Itoa(i)
		apps = append(
			apps,
			fmt.Sprintf(`{"name": %q, "command": [%q, %q], "restartPolicy": "Always"}`, name, program, fifo),
		)
		supervisord += fmt.Sprintf("[program:%s]\ncommand=%s %s\n", name, program, fifo)
		must(os.Chmod(l.write("entry/s6/"+name+"/run", "#!"+program+" "+fifo+"\n"), 0o755))
	}
	l.write("entry/pod.json", `{"apps": `+list(apps)+`}`)
	l.write("entry/supervisord.conf", supervisord)
	must(os.Symlink(l.podinit, l.path("entry/tini")))
}

// boot returns once all services have started, with the time that the first took.
func (l *lab) boot(e entrypoint) (outer *exec.Cmd, init int, first time.Duration) {
	outer = exec.Command(l.path("as_init"), append([]string{l.path("out/stamps")}, e.argv...)...)
	outer.Stderr = os.Stderr
	must(outer.Start())
	launched := l.await("launch", 1)
	first = l.await("start", 1) - launched
	l.await("start", e.services-1)
	return outer, childrenOf(outer.Process.Pid)[0], first
}

func childrenOf(parent int) (children []int) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range processes {
		if statusField(dir, "PPid") == int64(parent) {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			children = append(children, pid)
		}
	}
	return children
}

// settling lets a PID 1 finish its start.
const settling = 150 * time.Millisecond

func (l *lab) timeFirstApp(e entrypoint, weigh bool) time.Duration {
	outer, init, first := l.boot(e)
	if weigh {
		time.Sleep(time.Second)
		l.remarkOnMemory(e, init)
	}
	must(syscall.Kill(init, syscall.SIGKILL), outer.Wait())
	l.forget()
	return first
}

func (l *lab) timeLastExit(e entrypoint) time.Duration {
	outer, init, _ := l.boot(e)
	time.Sleep(settling)
	must(syscall.Kill(init, syscall.SIGTERM))
	last := l.await("death", e.services)
	took := l.await("gone", 1) - last
	must(outer.Wait())
	return took
}

// remarkOnMemory counts all but the services: keepers, and s6's supervisors.
func (l *lab) remarkOnMemory(e entrypoint, init int) {
	var total int64
	helpers := slices.DeleteFunc(childrenOf(init), func(pid int) bool {
		program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
		return program == l.path("as_init")
	})
	for _, pid := range append(helpers, init) {
		total += statusField("/proc/"+strconv.Itoa(pid), "VmRSS")
	}
	line := fmt.Sprintf(
		"%s as PID 1 of %d: RSS %.1f MB in %d processes",
		e.name,
		e.services,
		megabytes(total),
		len(helpers)+1,
	)
	if strings.HasPrefix(e.name, "podinit") {
		line += fmt.Sprintf(
			", peak of PID 1 %.1f; target at most 12, %s",
			megabytes(statusField("/proc/"+strconv.Itoa(init), "VmHWM")),
			verdict(megabytes(total) <= 12),
		)
	}
	l.remarks = append(l.remarks, line)
}

// remarkOnTini replaces the remark with that index, or for -1 adds one, and returns its index.
func (l *lab) remarkOnTini(index int, later time.Duration) int {
	if index < 0 {
		index, l.remarks = len(l.remarks), append(l.remarks, "")
	}
	l.remarks[index] = fmt.Sprintf(
		"run -- CMD: %.1f ms later than tini; target at most 4, %s; aim 2, %s",
		milliseconds(later),
		verdict(milliseconds(later) <= 4),
		verdict(milliseconds(later) <= 2),
	)
	return index
}

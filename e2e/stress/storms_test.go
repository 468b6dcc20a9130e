package stress

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/podtest"
)

func TestFaultOrphans(t *testing.T) {
	everywhere(t, func(t trial) {
		waves, restarts := load(100, 2), load(200, 20)
		// Each wave's 500 orphans wait on a FIFO, and end together as it closes.
		p := t.pod(fmt.Sprintf(`
backoff: {initialSeconds: 0}
apps:
- {<<: *app, name: storm, command: [sh, -c, 'for wave in $(seq %d); do mkfifo v/wave; exec 4<>v/wave 3<v/wave; rm v/wave;
    (exec 4>&-; for i in $(seq 500); do read x <&3 & done) || exit; seq %d >v/crash; exec 3<&- 4>&-; done; touch v/done; exec sleep 999']}
- {<<: *app, name: crasher, onFailure: restart, command: [sh, -c, 'read x <v/crash; (true &); echo last words; exit 42']}`, waves, restarts/waves), "-q", "--log-format=raw")
		t.newGate(p, "v/crash")
		p.Start().AwaitFile("v/done")
		calm := time.Now()
		p.Await("no orphan, dead or alive", func() bool { return len(others()) < 10 })
		p.AwaitEvent("started", "crasher", restarts+1)
		p.Await("no zombie", func() bool {
			return !slices.ContainsFunc(
				others(),
				func(pid int) bool { return strings.Contains(procFile(pid, "status"), "\nState:\tZ") },
			)
		})
		t.within("the last zombie", time.Since(calm), time.Second)
		requireExits(p, "crasher", restarts, "Error 42")
		p.Stop(143).Equal(p.Stdout(), strings.Repeat("last words\n", restarts))
	})
}

func TestFaultSignals(t *testing.T) {
	everywhere(t, func(t trial) {
		p := t.pod(`apps: [{<<: *app, name: a, command: [sh, -c, 'trap "" USR1; touch v/up; exec sleep 999']}]`).Start()
		p.AwaitFile("v/up")
		for supervisor, i := t.supervisor(p), 0; i < load(100_000, 10_000); i++ {
			p.Signal(syscall.SIGUSR1)
			p.Must(syscall.Kill(supervisor, syscall.SIGUSR1), syscall.Kill(supervisor, syscall.SIGCHLD))
		}
		sent := time.Now()
		t.within("the start of the stop", p.Stop(143).Events("podStopping")[0].Time.Sub(sent), 250*time.Millisecond)
		requireExits(p, "a", 1, "Stopped 143")
	})
}

func TestFaultOOM(t *testing.T) {
	everywhere(t, func(t trial) {
		runs, limit, reason := load(50, 5), "resources: {limits: {memory: 32Mi}},", "OOMKilled"
		if !t.isolated {
			limit = ""
		}
		// The container sees its memory cgroup only on cgroup v2.
		if !t.isolated && !onlyCgroupV2() {
			reason = "Error"
		}
		if inGuest() {
			runs = 5
		}
		p := t.pod(fmt.Sprintf(`
backoff: {initialSeconds: 0}
apps:
- {<<: *app, name: hog, %s onFailure: restart, maxRestarts: %d, command: [sh, -c, 'cat /proc/self/oom_score_adj; exec payload eat 200']}
- {<<: *app, name: bystander, command: [sleep, "999"]}`, limit, runs-1), "--log-format=raw")
		if !t.isolated {
			// The limit is the container's, with some room for podinit.
			t.capped(p, (32+16)<<20, 1000)
		}
		p.Start().AwaitEvent("gaveUp", "hog", 1)
		t.Log("the supervisor's oom_score_adj:", strings.TrimSpace(procFile(t.supervisor(p), "oom_score_adj")))
		requireExits(p, "hog", runs, reason+" 137")
		requireExits(p, "bystander", 0, "")
		p.Stop(137).Equal(p.Stdout(), strings.Repeat(read("/proc/self/oom_score_adj"), runs))
	})
}

type footprint struct{ descriptors, goroutines int }

// evict has the binary read from disk, as after a boot. One that has just been
// written is cached in large folios, which the kernel maps whole: 8 MiB more of RSS.
func evict(p *podtest.Pod, binary string) {
	file, err := os.Open(binary)
	p.Must(err)
	p.Must(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close())
}

func TestFaultSoak(t *testing.T) {
	binary := instrumented(t)
	everywhere(t, func(t trial) {
		restarts := load(10_000, 100)
		p := t.pod(`
backoff: {initialSeconds: 0}
apps:
- {<<: *app, name: a, onFailure: restart, command: [sh, -c, 'read n <v/go; echo $n; : >litter; sleep 999 & exit 3']}
- {<<: *app, name: gauge, onFailure: restart, command: [sh, -c, 'read x <v/gauge; exit 1']}`, "--log-format=raw").Use(binary)
		next, gauge := t.newGate(p, "v/go"), t.newGate(p, "v/gauge")
		evict(p, binary)
		p.Start()
		var want strings.Builder
		done, readings, peak, peakOwn := 0, 0, 0, 0
		supervisor := t.supervisor(p)
		restart := func(upTo int) {
			for ; done < upTo; done++ {
				next.open(done)
				fmt.Fprintln(&want, done)
				if done%100 == 99 || done == upTo-1 {
					p.Await("a hundred restarts", func() bool { return len(p.Stdout()) >= want.Len() })
					peak, peakOwn = max(
						peak,
						podtest.ProcessStatus(supervisor, "VmRSS"),
					), max(
						peakOwn,
						podtest.ProcessStatus(supervisor, "RssAnon"),
					)
				}
			}
			p.AwaitEvent("started", "a", done+1)
		}
		measure := func() (f footprint) {
			p.AwaitEvent("started", "gauge", readings+1)
			open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", supervisor))
			p.Must(err)
			f.descriptors = len(open)
			gauge.open("")
			readings++
			p.AwaitEvent("exited", "gauge", readings)
			const label = "goroutines:"
			p.Await("a reading", func() bool { return strings.Count(p.Stderr(), label) == readings })
			text := p.Stderr()
			_, err = fmt.Sscan(text[strings.LastIndex(text, label)+len(label):], &f.goroutines)
			p.Must(err)
			return f
		}
		restart(restarts / 10)
		early := measure()
		restart(restarts)
		// The last run's files may still be on their way out.
		var late footprint
		// Each app may have gained a spare for its next run.
		const apps, spareDescriptors = 2, 3
		p.Await(fmt.Sprintf("no more than %+v, and a layer and a spare for each app", early), func() bool {
			late = measure()
			layers, _ := os.ReadDir(p.Path("state/pods/" + p.Name + "/layers"))
			return late.descriptors <= early.descriptors+apps*spareDescriptors && late.goroutines <= early.goroutines &&
				len(layers) <= 2*apps
		})
		t.Logf(
			"early %+v, late %+v; peak RSS %d KiB, and %d KiB without the binary's pages",
			early,
			late,
			peak,
			peakOwn,
		)
		if fullPlan && peak > 20<<10 {
			t.Error("RSS has passed 20 MiB")
		}
		requireExits(p, "a", restarts, "Error 3")
		p.Stop(143).Equal(p.Stdout(), want.String())
	})
}

package stress

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"podinit/internal/podtest"
)

const (
	grace = 300 * time.Millisecond
	// victim has an app that has to be killed, one that leaves an orphan, and one that is always restarting.
	victim = `
terminationGracePeriodSeconds: 0.3
backoff: {initialSeconds: 0}
apps:
- {<<: *app, name: deaf, command: [sh, -c, 'trap "" TERM; echo up; touch v/up; exec sleep 999']}
- {<<: *app, name: parent, command: [sh, -c, '(setsid sleep 999 &); exec sleep 999']}
- {<<: *app, name: looper, onExit: restart, command: [sleep, "0.01"]}`
)

// lifeSpan measures a start, so that kills fall before, in and after one however busy the machine is.
func (t trial) lifeSpan() time.Duration {
	var starts []time.Duration
	for range load(9, 1) {
		p, began := t.pod(victim, "--grace=0"), time.Now()
		p.Start().AwaitFile("v/up")
		starts = append(starts, time.Since(began))
		p.Signal(syscall.SIGTERM)
		p.Wait()
	}
	slices.Sort(starts)
	return 2 * starts[len(starts)/2]
}

func (t trial) awaitEmptyCell() {
	t.Helper()
	await(t.T, "every process to end", func() bool { return len(others()) == 0 })
}

func TestFaultKillAttachedLauncher(t *testing.T) {
	inPod(t, func(t trial) {
		span, slowest, begun := t.lifeSpan(), time.Duration(0), 0
		for i := range load(200, 8) {
			p := t.pod(victim)
			if i%2 == 0 {
				p.Keep()
			}
			p.Start()
			t.pauseUpTo(span)
			killed := time.Now()
			p.Signal(syscall.SIGKILL)
			p.Wait()
			t.awaitEmptyCell()
			slowest = max(slowest, time.Since(killed))
			if starts := len(p.Events("started")); starts > 0 {
				begun++
				p.Equal(
					fmt.Sprint(len(p.Events("exited")), " exits, ", p.Status().Message),
					fmt.Sprint(starts, " exits, stopped because its launcher died"),
				)
			}
			if p.Exists("v/up") {
				p.Contains(p.Stdout(), "| up\n")
			}
			collect(p)
		}
		t.within(fmt.Sprintf("the slowest end, of %d pods that had begun", begun), slowest, grace+2*time.Second)
	})
}

func TestFaultKillDetachedLauncher(t *testing.T) {
	inPod(t, func(t trial) {
		span, lived, orphaned := t.lifeSpan()/2, 0, 0
		for range load(200, 8) {
			p := t.pod(victim, "-d", "--grace=0").Keep().Start()
			t.pauseUpTo(span)
			_ = p.Cmd.Process.Kill()
			returned := p.Wait() == 0
			// Until PID 1 has been sent the pod, there is none to live.
			await(t.T, "the pod to run, or nothing", func() bool { return p.Exists("v/up") || len(others()) == 0 })
			if returned || p.Read("events") != "" || p.Exists("v/up") {
				lived++
				if !returned {
					orphaned++
				}
				await(t.T, "a restart", func() bool { return p.Live("looper").RestartCount > 0 })
				p.Equal(fmt.Sprint(p.Live("deaf").State.Terminated.Reason, len(p.Events("podStopping"))), "0")
				p.Do(0, "stop", p.Name)
				p.Contains(p.Do(0, "logs", p.Name+"/deaf"), "up\n")
				p.Equal(fmt.Sprint(len(p.Events("exited"))), fmt.Sprint(len(p.Events("started"))))
			}
			t.awaitEmptyCell()
			collect(p)
		}
		t.Logf("%d pods lived, %d of them with a launcher that never returned", lived, orphaned)
	})
}

// Under none there is one process, and the keepers clear up after it.
func TestFaultKillPid1(t *testing.T) {
	everywhere(t, func(t trial) {
		span := t.lifeSpan()
		for i := range load(100, 8) {
			p, detached := t.pod(victim).Keep(), t.isolated && i%2 == 1
			if detached {
				p.Cmd.Args = append(p.Cmd.Args, "-d")
			}
			found := []int{p.Start().Cmd.Process.Pid}
			if t.isolated {
				await(t.T, "PID 1", func() bool { found = podinits("pod"); return len(found) > 0 })
			}
			t.pauseUpTo(span)
			p.Must(syscall.Kill(found[0], syscall.SIGKILL))
			code := p.Wait()
			t.awaitEmptyCell()
			switch {
			case !t.isolated && !p.Exists("v/up"):
			case !t.isolated || detached && code == 0:
				p.Contains(p.Do(0, "status", p.Name), "Lost")
			default:
				p.Equal(fmt.Sprint(code, " ", p.Status().Phase), "125 Failed")
				p.Contains(p.Read("termination-log"), "PID 1 was killed by SIGKILL")
			}
			if i%4 < 2 {
				p.Equal(t.runAgain(p, "echo again"), "again\n")
			}
			collect(p)
		}
	})
}

// runAgain runs a script as another pod of the same name, and returns all its output.
func (t trial) runAgain(p *podtest.Pod, script string) string {
	args, root := []string{"run", "-", "--name", p.Name, "--termination-log="}, "rootfs: fs,"
	if !t.isolated {
		args, root = append(args, "--isolation=none"), ""
	}
	cmd := p.Command(args...)
	cmd.Stdin = strings.NewReader(fmt.Sprintf("apps: [{name: a, %s command: [sh, -c, %q]}]", root, script))
	out, _ := cmd.CombinedOutput()
	return string(out)
}

func TestFaultPanic(t *testing.T) {
	binary := instrumented(t)
	everywhere(t, func(t trial) {
		for fuse, trace := range map[string]string{"panic": "panic: injected", "nil-pointer": "nil pointer dereference"} {
			p := t.pod(victim + "\n- {<<: *app, name: " + fuse + ", command: [sh, -c, 'until [ -e v/up ]; do sleep 0.01; done; exit 1']}").
				Use(binary).
				Start()
			switch {
			case !t.isolated:
				p.Equal(fmt.Sprint(p.Wait()), "2")
			case fuse == "panic":
				p.Ends(125).Contains(p.Status().Message, "PID 1 crashed with exit code 2")
			default:
				// PID 1 does not catch SIGSEGV, lest an app send it.
				trace = "PID 1 was killed by SIGSEGV"
				p.Ends(125).Contains(p.Status().Message, trace)
			}
			p.Contains(p.Stderr(), trace)
			t.awaitEmptyCell()
			collect(p)
		}
	})
}

func TestFaultUnkillableApp(t *testing.T) {
	everywhere(t, func(t trial) {
		// A process that v2 has frozen can still be killed.
		if ownCgroup("freezer") == "" {
			podtest.Missing(t.T, "the freezer of cgroup v1")
		}
		p := t.pod(`apps: [{<<: *app, name: stuck, command: [sleep, "777"]}, {<<: *app, name: other, command: [sleep, "999"]}]`, "--grace="+grace.String()).
			Start()
		p.Await(
			"the apps",
			func() bool { return len(slices.Concat(running("sleep", "777"), running("sleep", "999"))) == 2 },
		)
		thaw := t.freeze(running("sleep", "777")[0], ownCgroup("freezer")+"/stress-"+p.Name)
		asked := time.Now()
		p.Signal(syscall.SIGTERM)
		p.Await("the error", func() bool { return strings.Contains(p.Stderr(), "stuck could not be killed") })
		t.within("naming the app", time.Since(asked), grace+5*time.Second)
		await(t.T, "podinit to return", func() bool { return p.Cmd.Process.Signal(syscall.Signal(0)) != nil })
		thaw()
		p.Equal(fmt.Sprint(p.Wait(), " ", p.Status().Reason), "125 Unkillable")
		requireExits(p, "other", 1, "Stopped 143")
		t.awaitEmptyCell()
		collect(p)
	})
}

func (t trial) freeze(pid int, cgroup string) (thaw func()) {
	must(t.T, syscall.Mkdir(cgroup, 0o755))
	thaw = func() { write(t.T, cgroup+"/freezer.state", "THAWED") }
	t.Cleanup(func() {
		thaw()
		if len(running("sleep", "777")) > 0 {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		removeCgroup(t.T, cgroup)
	})
	write(t.T, cgroup+"/cgroup.procs", fmt.Sprint(pid))
	write(t.T, cgroup+"/freezer.state", "FROZEN")
	await(t.T, "the freeze", func() bool { return read(cgroup+"/freezer.state") == "FROZEN\n" })
	return thaw
}

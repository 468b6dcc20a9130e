//go:build stress

package stress

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/podtest"
)

func runInGuest(t *testing.T, test string) {
	t.Parallel()
	podtest.Need(t, "qemu-system-x86_64", "cpio", "apt-get")
	if runtime.GOARCH != "amd64" {
		podtest.Missing(t, "an x86-64 machine")
	}
	tree := t.TempDir()
	build := exec.Command(
		"go",
		"test",
		"-c",
		"-tags=stress",
		"-ldflags=-s",
		"-o",
		filepath.Join(tree, filepath.Base(guestBinary)),
		".",
	)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	for _, cmd := range []*exec.Cmd{build, exec.Command("cp", "-a", podtest.Binary(t), podtest.Rootfs(t), tree)} {
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, out)
		}
	}
	out, err := exec.Command(podtest.Project(t, "scripts/vm.sh"), tree, `
		mkdir /sys/fs/cgroup/shell && echo $$ >/sys/fs/cgroup/shell/cgroup.procs &&
		CI=true `+podtest.FilesVariable+`=/files `+guestBinary+` -test.v -test.parallel 1 -test.run '^`+test+`$'`).CombinedOutput()
	t.Logf("%s", out)
	if err != nil || !strings.Contains(string(out), "--- PASS: "+test+" ") {
		t.Fatal("it failed in the guest:", err)
	}
}

// The guest has cgroup v2, and lets PID 1 lower its OOM score.
func TestFaultOOMInGuest(t *testing.T) { runInGuest(t, "TestFaultOOM") }

func TestFaultClock(t *testing.T) {
	if !inGuest() {
		runInGuest(t, t.Name())
		return
	}
	everywhere(t, func(t trial) {
		const period = 2 * time.Second
		p := t.pod(`
activeDeadlineSeconds: 3600
backoff: {initialSeconds: 3600, maxSeconds: 3600}
apps:
- {<<: *app, name: probed, command: [sleep, "9999"], livenessProbe: {exec: {command: [sh, -c, 'echo >>v/probes']}, periodSeconds: 2, timeoutSeconds: 10}}
- {<<: *app, name: waiter, onFailure: restart, command: ["false"]}
- {<<: *app, name: deaf, command: [sh, -c, 'trap "" TERM; exec sleep 9999']}`, "--grace=5")
		// The freeze takes podinit and its apps together, as `podman pause` does.
		leaf := newCgroup(t.T, 1<<30, 1000)[0]
		p.Wrap(`echo $$ >` + leaf + `/cgroup.procs; exec "$@"`)
		p.Start().AwaitEvent("backoff", "waiter", 1)
		p.AwaitFile("v/probes")
		waiting := p.Count("started", "waiter")
		probesKeepPace := func(after string, fault func()) {
			fault()
			const periods = 5
			before := lines(p, "v/probes")
			time.Sleep(periods * period)
			probes := lines(p, "v/probes") - before
			// One may have been in flight, and one overdue.
			t.Logf("%d probes in the %d periods after %s", probes, periods, after)
			if probes < periods-1 || probes > periods+2 {
				t.Error("the probes did not keep their pace")
			}
			p.Equal(
				fmt.Sprint(p.Count("started", "waiter"), p.Count("exited", "probed"), len(p.Events("podStopping"))),
				fmt.Sprint(waiting, 0, 0),
			)
		}
		for _, hours := range []int{24, -24, -24, 24} {
			probesKeepPace(strconv.Itoa(hours)+" h", func() { t.moveClock(hours) })
		}
		probesKeepPace("a freeze of 60 s", func() {
			write(t.T, filepath.Dir(leaf)+"/cgroup.freeze", "1")
			time.Sleep(time.Second)
			before := lines(p, "v/probes")
			time.Sleep(59 * time.Second)
			p.Equal(fmt.Sprint(lines(p, "v/probes")), fmt.Sprint(before))
			write(t.T, filepath.Dir(leaf)+"/cgroup.freeze", "0")
		})
		asked := time.Now()
		p.Signal(unix.SIGTERM)
		p.AwaitEvent("podStopping", "", 1)
		t.moveClock(24)
		time.Sleep(time.Second)
		t.moveClock(-48)
		p.Wait()
		t.moveClock(24)
		t.within("a grace period of 5 s", time.Since(asked), 7*time.Second)
		if time.Since(asked) < 5*time.Second {
			t.Error("the grace period was cut short")
		}
		requireExits(p, "deaf", 1, "GracePeriodExpired 137")
		p.Equal(fmt.Sprint(p.Remains()), "[]")
	})
}

func (t trial) moveClock(hours int) {
	if !inGuest() {
		t.Fatal("this is not the guest")
	}
	must(
		t.T,
		unix.ClockSettime(
			unix.CLOCK_REALTIME,
			new(unix.NsecToTimespec(time.Now().Add(time.Duration(hours)*time.Hour).UnixNano())),
		),
	)
}

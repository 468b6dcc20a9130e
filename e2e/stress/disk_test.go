package stress

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"podinit/internal/podtest"
)

// smallDisk puts the state root on a 1 MiB tmpfs.
func smallDisk(p *podtest.Pod) (unmount func()) {
	p.Must(os.Mkdir(p.Path("state"), 0o700), syscall.Mount("small", p.Path("state"), "tmpfs", 0, "size=1m,mode=700"))
	return func() { p.Must(syscall.Unmount(p.Path("state"), syscall.MNT_DETACH)) }
}

// fill leaves that many pages free.
func fill(p *podtest.Pod, pages int) {
	ballast := p.Path("state/ballast")
	if os.WriteFile(ballast, make([]byte, 2<<20), 0o600) == nil {
		p.Fatalf("the disk did not fill")
	}
	info, err := os.Stat(ballast)
	p.Must(err)
	p.Must(os.Truncate(ballast, info.Size()-int64(pages*os.Getpagesize())))
}

func TestFaultFullDiskSupervision(t *testing.T) {
	everywhere(t, func(t trial) {
		restarts := load(100, 10)
		p := t.pod(`
backoff: {initialSeconds: 0}
apps: [{<<: *app, name: a, onFailure: restart, command: [sh, -c, 'read x <v/go; seq 3000; head -c 9999 /dev/zero >litter; exit 3']}]`).Keep()
		defer smallDisk(p)()
		next := t.newGate(p, "v/go")
		p.Start().Await("room for the result", func() bool {
			var draft syscall.Stat_t
			return syscall.Stat(p.Path("state/pods/"+p.Name+"/record/status.json.new"), &draft) == nil &&
				draft.Blocks > 0
		})
		var run strings.Builder
		for i := range 3000 {
			fmt.Fprintln(&run, i+1)
		}
		for i := range restarts {
			fill(p, 0)
			next.open("")
			p.AwaitEvent("started", "a", i+2)
		}
		p.Equal(fmt.Sprint(p.Live("a").RestartCount), fmt.Sprint(restarts))
		requireExits(p, "a", restarts, "Error 3")
		p.Signal(syscall.SIGTERM)
		p.Equal(fmt.Sprint(p.Wait(), p.Status().ExitCode), "143 143")
		p.Equal(p.Stdout(), strings.Repeat(run.String(), restarts))
		p.Contains(p.Stderr(), "the pod's record is incomplete: no space left on device")
		p.Contains(p.Do(0, "status", p.Name), "stopped by SIGTERM")
		collect(p)
	})
}

// Each pod of one name meets a disk with a few pages left, or none.
func TestFaultFullDiskRecords(t *testing.T) {
	everywhere(t, func(t trial) {
		p := t.pod("")
		defer smallDisk(p)()
		recorded := func() string {
			var pod struct{ Status podtest.Status }
			p.Must(json.Unmarshal([]byte(p.Do(0, "status", p.Name, "-o", "json")), &pod))
			return fmt.Sprint(pod.Status.Reason, " ", pod.Status.ExitCode)
		}
		t.runAgain(p, "exit 1")
		old, outcomes := recorded(), map[string]int{}
		for code := 2; code < load(102, 10); code++ {
			if t.dice.IntN(2) == 0 {
				// Its pages are then not there for the next pod to take.
				p.Do(0, "gc")
				old = ""
			}
			fill(p, t.dice.IntN(6))
			out := t.runAgain(p, fmt.Sprint("echo ran; exit ", code))
			want, outcome := fmt.Sprint("AppFailed ", code), "new"
			if !strings.Contains(out, "ran\n") {
				p.Contains(out, "no space left on device")
				want, outcome = old, "refused"
			} else if strings.Contains(out, "store the pod's result") && recorded() != want {
				want, outcome = "Lost 125", "lost, with a warning"
			}
			outcomes[outcome]++
			if want == "" {
				p.Equal(fmt.Sprint(p.Remains()), "[]")
			} else {
				p.Equal(recorded(), want)
			}
			old = want
		}
		t.Log(outcomes)
		collect(p)
	})
}

// An apply that meets a full disk is taken whole or not at all, as the next controller shows.
func TestFaultFullDiskWorkload(t *testing.T) {
	inPod(t, func(t trial) {
		p := t.pod("")
		defer smallDisk(p)()
		mustApply(p, deployment(0), "--wait", "--grace=1", "--max-backoff=0.1")
		current, taken := 0, 0
		for revision := 1; revision <= load(30, 3); revision++ {
			fill(p, t.dice.IntN(6))
			if out, err := apply(p, deployment(revision), "--grace=1", "--max-backoff=0.1"); err == nil {
				current, taken = revision, taken+1
			} else {
				p.Contains(out, "no space left on device")
			}
			t.killController(p, grace)
			p.Must(os.Remove(p.Path("state/ballast")))
			// Until its next try, the rollout rightly reports the full disk.
			t.awaitPodsOf(current)
			t.settle(p, current)
		}
		t.Log(taken, "revisions were taken")
		t.removeWorkload(p)
	})
}

// The workload's own files find room here, and only the record of what is applied does not.
func TestFaultFullDiskApply(t *testing.T) {
	inPod(t, func(t trial) {
		p := t.pod("")
		defer smallDisk(p)()
		records := p.Path("state/applications")
		onePage := fmt.Sprint("size=", os.Getpagesize())
		p.Must(os.Mkdir(records, 0o700), syscall.Mount("records", records, "tmpfs", 0, onePage))
		mustApply(p, deployment(0), "--wait", "--grace=1")
		mustApply(p, deployment(0), "--grace=1")
		history := p.Do(0, "rollout", "history", p.Name)
		out, err := apply(p, deployment(1), "--grace=1")
		if err == nil {
			p.Fatalf("apply has found room: %s", out)
		}
		p.Contains(out, "no space left on device")
		p.Equal(p.Do(0, "rollout", "history", p.Name), history)
		p.Do(0, "rm", "--force", p.Name)
	})
}

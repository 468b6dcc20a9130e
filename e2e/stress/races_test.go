package stress

import (
	"bytes"
	"sync"
	"testing"
)

// Commands that race on one name must not see a false Lost or "already running".
func TestFaultRaces(t *testing.T) { inPod(t, raceOnOneName) }

func raceOnOneName(t trial) {
	p := t.pod(`{name: o, apps: [{name: a, rootfs: fs, command: ["true"]}]}`)
	done := make(chan struct{})
	var rivals sync.WaitGroup
	repeat := func(mayFail bool, args ...string) {
		rivals.Go(func() {
			for {
				out, err := p.Command(args...).CombinedOutput()
				if err != nil && !mayFail || bytes.Contains(out, []byte("Lost")) ||
					bytes.Contains(out, []byte("left no result")) {
					t.Errorf("%q: %v\n%s", args, err, out)
					return
				}
				select {
				case <-done:
					return
				default:
				}
			}
		})
	}
	repeat(false, "gc")
	repeat(false, "ps")
	// These fail when gc has just removed the pod.
	repeat(true, "why", "o")
	repeat(true, "wait", "o", "-o", "json")
	for range load(1000, 40) {
		if out, err := p.Command("run", "-q", "pod.yaml").CombinedOutput(); err != nil {
			t.Errorf("run: %v\n%s", err, out)
		}
	}
	close(done)
	rivals.Wait()
	collect(p)
}

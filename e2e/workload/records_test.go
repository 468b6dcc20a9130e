package workload

import (
	"fmt"
	"os"
	"testing"

	"podinit/stage0/pods"
)

// No daemon clears up after a detached pod, so each launcher does after earlier ones.
func TestEndedDetachedPodsDoNotPileUp(t *testing.T) {
	t.Parallel()
	for flag, want := range map[string]string{"--rm": "1", "--rm=false": "3"} {
		t.Run(flag, func(t *testing.T) {
			s := newSubject(t, `apps: [{<<: *app, name: a, command: [sh, -c, "until rm /v/go; do sleep 0.05; done"]}]`)
			s.Write("config.yaml", "records: {maxEndedPods: 2}")
			for i := range 5 {
				name := fmt.Sprint(s.Name, "-", i)
				s.Do(0, "run", "-d", flag, "pod.yaml", "--config", "config.yaml", "--name", name)
				s.Write("v/go", "")
				// Unlike `podinit wait`, this tidies nothing.
				pods.Find(s.Path("state"), name).AwaitEnd()
			}
			left, err := os.ReadDir(s.Path("state/pods"))
			s.Must(err)
			s.Equal(fmt.Sprint(len(left)), want)
		})
	}
}

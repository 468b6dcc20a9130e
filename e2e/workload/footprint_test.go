package workload

import (
	"fmt"
	"strings"
	"testing"

	"podinit/internal/podtest"
)

// Each replica once cost a thread, and a copy of the ConfigMap.
func TestAControllerDoesNotGrowWithItsReplicas(t *testing.T) {
	t.Parallel()
	const replicas = 40
	pod := template("exec sleep 1000", "terminationGracePeriodSeconds: 0,", "")
	pod = strings.Replace(pod, "volumes: [", "volumes: [{name: c, configMap: {name: c}}, ", 1)
	pod = strings.Replace(pod, "volumeMounts: [", "volumeMounts: [{name: c, mountPath: /c}, ", 1)
	manifest := deployment("replicas: 1", pod) +
		"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {k: " + strings.Repeat("x", 1_000_000) + "}}"
	for _, mode := range []string{"detached", "attached"} {
		t.Run(mode, func(t *testing.T) {
			s := newSubject(t, manifest)
			var pid int
			if mode == "detached" {
				s.apply(0, manifest, "--wait")
				pid = s.Controller()
			} else {
				s.Start().Await("the rollout", func() bool { return strings.Contains(s.Stderr(), "is available") })
				pid = s.Cmd.Process.Pid
			}
			threads, kilobytes := podtest.ProcessStatus(pid, "Threads"), podtest.ProcessStatus(pid, "RssAnon")
			s.Do(0, "scale", s.Name, "--wait", fmt.Sprint(replicas))
			s.Await("the controller to be about as small as it was", func() bool {
				return podtest.ProcessStatus(pid, "Threads")-threads < replicas/2 &&
					podtest.ProcessStatus(pid, "RssAnon")-kilobytes < replicas*1000/2
			})
		})
	}
}

package workload

import (
	"strings"
	"syscall"
	"testing"
)

func TestAnAttachedWorkloadNamesThePodInEachLine(t *testing.T) {
	t.Parallel()
	for format, want := range map[string][]string{
		"prefix": {"POD | hi\n", "podinit: POD: main exited"},
		"raw":    {"hi\n", "podinit: main exited"},
		"json":   {`{"pod":"POD","time":"`, `{"pod":"POD","time":"`},
	} {
		t.Run(format, func(t *testing.T) {
			const script = `[ -e /v/ran ] || { touch /v/ran; exit 1; }; trap 'exit 3' TERM; echo hi; touch /ready; IDLE`
			s := newSubject(t, deployment("replicas: 1", template(script, "", readyByFile)), "--log-format", format)
			s.Start().Await("the rollout", func() bool { return strings.Contains(s.Stderr(), "is available") })
			pod, _ := s.firstPod()
			s.Signal(syscall.SIGINT)
			s.Ends(0)
			s.Contains(strings.ReplaceAll(s.Stdout(), pod, "POD"), want[0])
			s.Contains(strings.ReplaceAll(s.Stderr(), pod, "POD"), want[1])
			// In the prefix format, only the controller tells of a stop that it has asked for.
			if told := strings.Contains(s.Stderr(), "on request"); told != (format != "prefix") {
				t.Errorf("stderr is:\n%s", s.Stderr())
			}
		})
	}
}

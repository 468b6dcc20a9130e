package workload

import (
	"fmt"
	"strings"
	"testing"
)

func TestARolloutKeepsTheLogsOfThePodsBefore(t *testing.T) {
	s := newSubject(t, "")
	rollOut := func(version string) {
		s.apply(0, idlers("replicas: 1", version), "--wait")
	}
	rollOut("one")
	s.Contains(s.Do(125, "logs", "--previous", s.Name), "has no previous pod")
	first, _ := s.firstPod()
	s.apply(0, deployment("replicas: 1", template("trap exit TERM; echo no database; IDLE", "", readyByFile)))
	s.Await("the cause", func() bool { return strings.Contains(s.Do(0, "logs", s.Name), "no database") })
	s.Equal(s.Do(0, "logs", "--previous", s.Name), first+"/main | one\n")
	broken, _ := s.firstPod()
	s.Do(0, "rollout", "undo", "--wait", s.Name)
	s.Equal(s.Do(0, "logs", "--previous", s.Name+"/main"), broken+"/main | no database\n")

	// The pod that never became ready outlasts those that were replaced in good health.
	for i := range 11 {
		rollOut(fmt.Sprint("v", i))
	}
	s.Equal(s.Do(0, "logs", broken), "no database\n")
	s.Await("the oldest records to go", func() bool { return strings.Count(s.Do(0, "ps", "-q"), "\n") == 11 })
	s.Do(0, "stop", s.Name)
	s.Contains(s.Do(0, "logs", "--previous", s.Name), "| v9\n")
}

func TestAJobThatIsRunAgainKeepsTheLogsOfItsFailure(t *testing.T) {
	s := newSubject(t, job("backoffLimit: 0", template("cat /v/input", never, "")))
	s.Do(1, "run", "pod.yaml", "--name", s.Name)
	s.Write("v/input", "fine\n")
	s.Do(0, "run", "pod.yaml", "--name", s.Name)
	s.Contains(s.Do(0, "logs", "--previous", s.Name), "No such file")
	s.Equal(fmt.Sprint(strings.Count(s.Do(0, "logs", s.Name), "\n")), "1")
}

package workload

import (
	"maps"
	"strings"
	"testing"
)

// says runs a command, and checks its exit code and a part of what it prints.
func (s subject) says(code int, want string, args ...string) {
	s.Contains(s.Do(code, args...), want)
}

// soleWriter fails the test, by way of v/overlap, if two of its pods run at once.
const soleWriter = `mkdir /v/lock || touch /v/overlap; echo $HOSTNAME >>/v/started; ` +
	`trap 'sleep 0.2; rmdir /v/lock; exit 0' TERM; touch /ready; IDLE`

func TestRestartIsARevisionThatApplyKeeps(t *testing.T) {
	text := deployment("replicas: 1", template(soleWriter, "", readyByFile))
	s := newSubject(t, text)
	s.apply(0, text, "--wait")
	s.says(0, "restarted: revision 2", "rollout", "restart", s.Name, "--wait")
	s.says(0, "restarted: revision 3", "rollout", "restart", "deployment", s.Name, "--wait")
	restarted := s.inits()
	s.KillController()
	if outcome := s.apply(0, text, "--wait"); !strings.Contains(outcome, "unchanged") {
		t.Errorf("an apply after a restart gave %q", outcome)
	}
	if now := s.inits(); len(now) != 1 || !maps.Equal(now, restarted) || s.lines("v/started") != 3 {
		t.Errorf("the pods went from %v to %v, and these started: %s", restarted, now, s.Read("v/started"))
	}
	if s.Exists("v/overlap") {
		t.Error("two writers ran at once")
	}
	s.says(0, "rolled back to revision 2", "rollout", "undo", s.Name, "--wait")
}

func TestPauseHoldsUntilResume(t *testing.T) {
	first := deployment("replicas: 1", template(soleWriter, "", readyByFile))
	second := deployment("replicas: 1", template("true; "+soleWriter, "", readyByFile))
	s := newSubject(t, first)
	s.apply(0, first, "--wait")
	s.says(125, "is not paused", "rollout", "resume", s.Name)
	s.says(0, "paused", "rollout", "pause", s.Name)
	s.says(125, "is already paused", "rollout", "pause", s.Name)
	s.says(125, "first run `podinit rollout resume", "rollout", "restart", s.Name)
	s.KillController()
	s.apply(0, second)
	s.says(1, "is paused", "rollout", "status", s.Name)
	if status := s.deployment(); status.UpdatedReplicas != 0 || status.ReadyReplicas != 1 {
		t.Fatalf("a paused Deployment rolled out: %+v", status)
	}
	s.says(0, "revision 2: 1 of 1 updated", "rollout", "resume", s.Name, "--wait")

	s.Do(0, "rollout", "pause", s.Name)
	s.apply(0, strings.Replace(second, "replicas: 1", "paused: false", 1))
	s.says(125, "is not paused", "rollout", "resume", s.Name)
}

func TestAJobHasNoRolloutToRestartOrPause(t *testing.T) {
	text := job("suspend: true", template("true", never, ""))
	s := newSubject(t, text)
	s.apply(0, text)
	s.says(125, "has no rollouts", "rollout", "restart", s.Name)
	s.says(125, "only a Deployment can", "rollout", "pause", s.Name)
}

package application

import (
	"strings"
	"testing"
)

// unprobed is a Deployment whose container is ready as soon as it runs the script.
func unprobed(name, script string) string {
	probe := "readinessProbe: {exec: {command: [test, -e, /ready]}, periodSeconds: 0.05},"
	spec := strings.Replace(podSpec(name, script, "", ""), probe, "", 1)
	return workload("apps/v1", "Deployment", name, selecting(name), spec)
}

func TestAWaitNamesAnAppWithNoProbeThatKeepsExiting(t *testing.T) {
	l := newLab(t)
	l.put("good.yaml", unprobed("good", "IDLE"))
	l.put("bad.yaml", unprobed("bad", "echo no config; exit 3"))
	l.put("alone.yaml", unprobed("alone", "echo no config; exit 3"))
	alone := l.Command("apply", "--image", "*=./fs", "--wait", "alone.yaml")
	l.Must(alone.Start())
	out := l.apply(1, "good.yaml", "bad.yaml", "--wait")
	l.Contains(out, "deployment good is available", "no config", "1 of 2 did not get ready: deployment/bad\n")
	if err := alone.Wait(); alone.ProcessState.ExitCode() != 1 {
		t.Errorf("the wait for it alone: %v", err)
	}
}

func TestAWaitOutlastsAFewExits(t *testing.T) {
	l := newLab(t)
	l.put("late.yaml", unprobed("late", "[ $(wc -l </v/late) -ge 3 ] || exit 1; IDLE"))
	l.apply(0, "late.yaml", "--wait")
	l.Equal(l.Read("v/late"), "start \nstart \nstart \n")
}

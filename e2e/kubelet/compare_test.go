package kubelet_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"podinit/e2e/kubelet"
)

// facts is an outcome laid flat, with keys such as "phase" and "main.state.exitCode".
type facts map[string]string

func factsOf(o kubelet.Outcome) facts {
	f := facts{"phase": o.Phase, "reason": o.Reason, "message": o.Message, "qosClass": o.QOSClass}
	for _, c := range o.Containers {
		f["containers"] += c.Name + " "
		f[c.Name+".restartCount"] = strconv.Itoa(c.RestartCount)
		f[c.Name+".stdout"], f[c.Name+".stderr"] = c.Stdout, c.Stderr
		f.addState(c.Name+".state", c.State)
		f.addState(c.Name+".lastState", c.LastState)
	}
	return f
}

func (f facts) addState(key string, s kubelet.State) {
	switch {
	case s.Running != nil:
		f[key] = "running"
	case s.Waiting != nil:
		f[key], f[key+".reason"], f[key+".message"] = "waiting", s.Waiting.Reason, s.Waiting.Message
	case s.Terminated != nil:
		f[key], f[key+".reason"], f[key+".message"] = "terminated", s.Terminated.Reason, s.Terminated.Message
		f[key+".exitCode"] = strconv.Itoa(s.Terminated.ExitCode)
	}
}

var startError = regexp.MustCompile(`^failed to create containerd task: .* exec: "([^"]+)"`)

// agree is equality, except that each runtime has its own words for a command
// that it cannot run. podinit's must name the same command.
func agree(recorded, got string) bool {
	if match := startError.FindStringSubmatch(recorded); match != nil {
		return strings.Contains(got, match[1])
	}
	return recorded == got
}

// anyWording stands for a kept message, whose words other tests hold.
const anyWording = "<any wording>"

// compare lists each fact on which podinit is not as recorded, or as kept.
func compare(recorded, outcome kubelet.Outcome, kept facts) (problems []string) {
	want, got := factsOf(recorded), factsOf(outcome)
	all := maps.Clone(want)
	maps.Copy(all, got)
	maps.Copy(all, kept)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		keptValue, isKept := kept[key]
		switch same := agree(want[key], got[key]); {
		case isKept && same:
			problems = append(problems, key+" no longer differs: take it out of differences_test.go and docs/reference/kubelet.md")
		case isKept && got[key] != keptValue && keptValue != anyWording:
			problems = append(problems, describe(key, "   kept", keptValue, got[key]))
		case !isKept && !same:
			problems = append(problems, describe(key, "kubelet", want[key], got[key]))
		}
	}
	return problems
}

// describe shows the lines that only one side has, or both values if they differ only in order.
func describe(key, source, want, got string) string {
	if onlyWant, onlyGot := without(want, got), without(got, want); onlyWant+onlyGot != "" {
		want, got = onlyWant, onlyGot
	}
	return fmt.Sprintf("%s\n%s: %q\npodinit: %q", key, source, want, got)
}

func without(text, other string) string {
	lines, others := slices.Collect(strings.Lines(text)), slices.Collect(strings.Lines(other))
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return slices.Contains(others, line) }), "")
}

func TestCompareNoticesDifferences(t *testing.T) {
	recorded := readRecord(t, "init-fails")
	changed := readRecord(t, "init-fails")
	changed.Containers[1].State.Terminated.ExitCode = 99
	const key = "bad.state.exitCode"
	for _, test := range []struct {
		name     string
		outcome  kubelet.Outcome
		kept     facts
		problems int
	}{
		{"the same", recorded, nil, 0},
		{"different", changed, nil, 1},
		{"different as kept", changed, facts{key: "99"}, 0},
		{"different in another way", changed, facts{key: "98"}, 1},
		{"kept but the same", recorded, facts{key: "99"}, 1},
		{"kept but no such fact", recorded, facts{"typo": ""}, 1},
	} {
		if problems := compare(recorded, test.outcome, test.kept); len(problems) != test.problems {
			t.Errorf("%s: got %q, want %d problems", test.name, problems, test.problems)
		}
	}
}

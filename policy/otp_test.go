package policy_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"podinit/manifest"
	"podinit/policy"
	"podinit/policy/simulate"
)

const otpScenarios = 1000

// TestAgainstOTP plays the same random trees and exits on the real OTP
// supervisor and on the policy, and compares all that they do, in order.
func TestAgainstOTP(t *testing.T) {
	if _, err := exec.LookPath("escript"); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal("escript is missing; install erlang-base")
		}
		t.Skip("escript is missing; install erlang-base to compare with OTP")
	}
	var scenarios []*scenario
	var input []string
	for seed := range uint64(otpScenarios) {
		scenarios = append(scenarios, newScenario(seed))
		input = append(input, scenarios[seed].otp.String())
	}
	oracle := exec.CommandContext(t.Context(), "escript", "testdata/otp_oracle.escript")
	oracle.Stdin, oracle.Stderr = strings.NewReader(strings.Join(input, "---\n")), t.Output()
	output, err := oracle.Output()
	if err != nil {
		t.Fatal(err)
	}
	answers := strings.Split(string(output), "---\n")
	if len(answers) != len(scenarios) {
		t.Fatalf("OTP answered %d scenarios of %d", len(answers), len(scenarios))
	}

	seen := map[string]int{}
	for seed, s := range scenarios {
		want, got := otpFacts(answers[seed]), s.podinitFacts(t)
		if !slices.Equal(got, want) {
			t.Fatalf("seed %d:\n%s\nOTP:     %q\npodinit: %q", seed, &s.otp, want, got)
		}
		for _, fact := range want {
			seen[strings.Fields(fact)[0]]++
		}
	}
	t.Logf("facts compared: %v", seen)
	for _, kind := range []string{"start", "startfail", "exit", "stop", "kill", "giveup"} {
		if seen[kind] < otpScenarios/4 {
			t.Errorf("only %d facts of kind %s were compared", seen[kind], kind)
		}
	}
}

// otpFacts keeps what both sides can show. OTP's empty supervisor lives on
// where a pod ends, which shows in none of these.
func otpFacts(answer string) []string {
	return slices.DeleteFunc(strings.Split(strings.TrimSpace(answer), "\n"), func(line string) bool {
		return slices.Contains([]string{">", "up", "down", "skip"}, strings.Fields(line)[0])
	})
}

// A scenario is one tree and its events, written for both sides.
type scenario struct {
	random  *rand.Rand
	workers []string
	groups  int

	otp        strings.Builder
	manifest   string
	directives [][2]string
}

func (s *scenario) pick(choices ...string) string { return choices[s.random.IntN(len(choices))] }

func (s *scenario) direct(name, format string, args ...any) {
	s.directives = append(s.directives, [2]string{name, fmt.Sprintf(format, args...)})
}

func newScenario(seed uint64) *scenario {
	s := &scenario{random: rand.New(rand.NewPCG(seed, 0))}
	// No stop runs into the pod's deadline, which OTP does not have.
	s.manifest = "{terminationGracePeriodSeconds: 1000, groups: [" + s.supervisor("-", 0, false) + "]}"

	// The oracle replaces a count of failing starts where the simulator adds one, so a worker gets one only.
	sabotaged := map[string]bool{}
	at := 0
	for range 1 + s.random.IntN(16) {
		worker := s.pick(s.workers...)
		// Far enough apart for the slowest restart to end.
		at += 1000
		if s.random.IntN(6) == 0 && !sabotaged[worker] {
			sabotaged[worker] = true
			count := 1 + s.random.IntN(3)
			fmt.Fprintln(&s.otp, "failstart", worker, count)
			s.direct("fail-start", "%s=%d@%d", worker, count, at)
			continue
		}
		code := min(1, s.random.IntN(3))
		fmt.Fprintln(&s.otp, "exit", worker, []string{"normal", "abnormal"}[code])
		s.direct("exit", "%s=%d@%d", worker, code, at)
	}
	if s.random.IntN(2) == 0 {
		fmt.Fprintln(&s.otp, "stop")
		s.direct("signal", "TERM@%d", at+1000)
	}
	return s
}

// standing draws a child's restart type, for OTP and for the manifest.
func (s *scenario) standing(mayBeSignificant bool) (otp, native string) {
	restart := s.pick("permanent", "permanent", "transient", "transient", "temporary")
	significant := mayBeSignificant && restart != "permanent" && s.random.IntN(2) == 0
	return fmt.Sprintf("restart=%s significant=%t", restart,
		significant), fmt.Sprintf("restartPolicy: %s, significant: %t", restart, significant)
}

func (s *scenario) supervisor(parent string, depth int, mayBeSignificant bool) string {
	name := fmt.Sprint("s", s.groups)
	s.groups++
	strategy, intensity := s.pick("one_for_one", "one_for_all", "rest_for_one"), s.random.IntN(4)
	shutdown := s.pick("never", "never", "any_significant", "all_significant")
	otp, native := "", ""
	if depth > 0 {
		otp, native = s.standing(mayBeSignificant)
	} else {
		intensity *= 3
	}
	// OTP runs on the real clock, so the period outlasts the scenario on both sides.
	fmt.Fprintf(&s.otp, "sup %s %s strategy=%s intensity=%d period=99999 auto_shutdown=%s %s\n", name, parent,
		strategy, intensity, shutdown, otp)
	var members []string
	for range 1 + s.random.IntN(4) {
		if depth < 3 && s.random.IntN(3+depth) == 0 {
			members = append(members, s.supervisor(name, depth+1, shutdown != "never"))
		} else {
			members = append(members, s.worker(name, shutdown != "never"))
		}
	}
	return flowMap("name: "+name, "strategy: "+strategy, fmt.Sprint("max_restarts: ", intensity), "max_time: 99999",
		"auto_shutdown: "+shutdown, native, "members: ["+strings.Join(members, ", ")+"]")
}

func (s *scenario) worker(parent string, mayBeSignificant bool) string {
	name := fmt.Sprint("w", len(s.workers))
	s.workers = append(s.workers, name)
	otp, native := s.standing(mayBeSignificant)
	switch s.random.IntN(20) {
	case 0:
		otp, native = otp+" shutdown=brutal_kill", native+", terminationGracePeriodSeconds: 0"
	case 1:
		otp, native = otp+" shutdown=1 stubborn=true", native+", terminationGracePeriodSeconds: 0.001"
		s.direct("ignore-stop", "%s", name)
	case 2:
		if s.random.IntN(4) == 0 {
			otp += " failstart=1"
			s.direct("fail-start", "%s=1", name)
		}
	}
	fmt.Fprintln(&s.otp, "worker", name, parent, otp)
	return flowMap("name: "+name, "command: [x]", native)
}

// podinitFacts runs the scenario, and tells it in the oracle's words.
func (s *scenario) podinitFacts(t *testing.T) []string {
	script := simulate.NewScript(load(t, s.manifest))
	for _, d := range s.directives {
		if err := script.Add(d[0], d[1]); err != nil {
			t.Fatal(err)
		}
	}
	result, err := script.Run()
	if err != nil {
		t.Fatal(err)
	}
	var facts []string
	up, asked := map[string]bool{}, map[string]bool{}
	for _, line := range result.Timeline {
		switch app := line.App; {
		case line.Type == "started":
			facts, up[app], asked[app] = append(facts, "start "+app), true, false
		case line.Type == "stopping":
			asked[app] = true
		case line.Type == "gaveUp" && line.Reason == "GroupGaveUp":
			facts = append(facts, "giveup "+line.Group)
		case line.Type == "exited":
			facts, up[app] = append(facts, exitFact(line.Note, asked[app])), false
		}
	}
	running := slices.DeleteFunc(slices.Clone(s.workers), func(w string) bool { return !up[w] })
	return append(facts, strings.Join(append([]string{"running"}, running...), " "))
}

func exitFact(exit policy.Note, asked bool) string {
	switch {
	case exit.Reason == "StartError":
		return "startfail " + exit.App
	case *exit.ExitCode == 128+manifest.Signal("SIGKILL").Number():
		return "kill " + exit.App
	case asked:
		return "stop " + exit.App
	case *exit.ExitCode == 0:
		return "exit " + exit.App + " normal"
	default:
		return "exit " + exit.App + " abnormal"
	}
}

// Package simulate runs the real policy on a fake clock, against pretend apps.
// They start and stop at once and their probes and hooks pass, unless a Script
// says otherwise.
package simulate

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"podinit/manifest"
	"podinit/policy"
)

const (
	forever = time.Duration(math.MaxInt64)
	// latest keeps sums of a few times within a time.Duration.
	latest = 1e9 * time.Second

	sigint, sigkill, sigterm = 2, 9, 15
)

// A Script says what happens to one pod, and for how long.
type Script struct {
	// Load reads the manifest of an `apply`.
	Load func(file string) (*manifest.Pod, error)

	pod *manifest.Pod
	// apps are the pod's, and then those that changes add. behaviours are in their order.
	apps []*manifest.App
	// takesOffers is set if any app is offered or withdrawn.
	takesOffers bool
	behaviours  []behaviours
	cues        []cue
	until       *time.Duration
	// wrapped, if set, is the app that gets every signal.
	wrapped *int
	// lastMention is the latest time that the script names.
	lastMention time.Duration
}

// behaviours are the ways in which an app differs from a well-behaved one.
type behaviours struct {
	eachRun      *death
	onStop       death
	failingProbe [manifest.Liveness + 1][]span
	failingHook  [manifest.PostStop + 1][]span
	failingStart []startFailure
}

// A death is how a process ends, and when.
type death struct {
	code, signal int
	oom          bool
	when         time.Duration
}

// A span includes its start and not its end.
type span struct{ from, to time.Duration }

func covers(spans []span, t time.Duration) bool {
	return slices.ContainsFunc(spans, func(s span) bool { return s.from <= t && t < s.to })
}

// A startFailure has the next count starts within its span fail.
type startFailure struct {
	span
	count int
}

// A cue is something that happens once, at a set time.
type cue struct {
	at time.Duration
	// event is one for the policy, such as a signal to the pod. If it is nil, app dies.
	event policy.Event
	app   int
	death death
}

// A Directive is one kind of line in a script, and a flag of `podinit simulate`.
type Directive struct{ Name, Form, Meaning string }

// Directives lists all that a script can say.
func Directives() []Directive {
	return []Directive{
		{"exit", "APP=CODE@SECONDS", "the app exits at that time"},
		{"exit-each", "APP=CODE@SECONDS", "every run exits that long after its start"},
		{"fail-start", "APP[=COUNT][@FROM[-TO]]", "its command cannot be run, COUNT times or always"},
		{"fail-probe", "APP=KIND[@FROM[-TO]]", "its startup, readiness or liveness probe fails"},
		{"fail-hook", "APP=KIND[@FROM[-TO]]", "its preStart, postStart, preStop or postStop hook fails"},
		{"on-stop", "APP=CODE@SECONDS", "it exits that long after its stop signal (default: 0@0)"},
		{"ignore-stop", "APP", "it ignores its stop signal"},
		{"signal", "SIGNAL@SECONDS", "podinit gets a signal, such as TERM"},
		{"wrap", "APP", "it gets every signal itself, as the command of `run -- COMMAND` does"},
		{"freeze", "FROM-TO", "the apps are frozen, if the pod is at rest at FROM"},
		{"apply", "FILE@SECONDS", "the pod is changed in place to that manifest"},
		{"offer", "APP@SECONDS", "it is absent until then, as under the containerd shim"},
		{"withdraw", "APP@SECONDS", "it is stopped, and is absent until it is offered"},
		{"until", "SECONDS", "time runs out (default: 600 after the last time named)"},
	}
}

// readers has what reads each directive. It is apart from Directives, which is all that the core links of this package.
func readers() map[string]func(s *Script, value string) error {
	return map[string]func(*Script, string) error{
		"exit":        (*Script).readExit,
		"exit-each":   (*Script).readExitEach,
		"fail-start":  (*Script).readFailStart,
		"fail-probe":  (*Script).readFailProbe,
		"fail-hook":   (*Script).readFailHook,
		"on-stop":     (*Script).readOnStop,
		"ignore-stop": (*Script).readIgnoreStop,
		"signal":      (*Script).readSignal,
		"wrap":        (*Script).readWrap,
		"freeze":      (*Script).readFreeze,
		"apply":       (*Script).readApply,
		"offer":       (*Script).readOffer,
		"withdraw":    (*Script).readWithdraw,
		"until":       (*Script).readUntil,
	}
}

// NewScript returns a script in which nothing goes wrong.
func NewScript(pod *manifest.Pod) *Script {
	s := &Script{pod: pod, apps: slices.Clone(pod.Apps), behaviours: make([]behaviours, len(pod.Apps))}
	if pod.ActiveDeadlineSeconds != nil {
		s.lastMention = pod.ActiveDeadlineSeconds.Duration()
	}
	return s
}

// Add reads one directive.
func (s *Script) Add(name, value string) error {
	for _, d := range Directives() {
		if d.Name != name {
			continue
		}
		err := readers()[name](s, value)
		if errors.Is(err, errForm) {
			err = fmt.Errorf("write it as %s", d.Form)
		}
		if err != nil {
			return fmt.Errorf("--%s %q: %w", name, value, err)
		}
		return nil
	}
	return fmt.Errorf("there is no directive %q", name)
}

var errForm = errors.New("wrong form")

func (s *Script) readExit(value string) error {
	app, end, err := s.readAppDeath(value)
	if err == nil {
		s.cues = append(s.cues, cue{at: end.when, app: app, death: end})
	}
	return err
}

func (s *Script) readExitEach(value string) error {
	app, end, err := s.readAppDeath(value)
	if err == nil {
		s.behaviours[app].eachRun = &end
	}
	return err
}

func (s *Script) readOnStop(value string) error {
	app, end, err := s.readAppDeath(value)
	if err == nil {
		s.behaviours[app].onStop = end
	}
	return err
}

func (s *Script) readIgnoreStop(value string) error {
	app, err := s.readApp(value)
	if err == nil {
		s.behaviours[app].onStop.when = forever
	}
	return err
}

func (s *Script) readFailStart(value string) error {
	app, count, during, err := s.readFailure(value)
	if err != nil {
		return err
	}
	failure := startFailure{during, math.MaxInt}
	if strings.Contains(value, "=") {
		failure.count, err = strconv.Atoi(count)
		if err != nil || failure.count < 1 {
			return fmt.Errorf("%q is not a count; write 1 or more", count)
		}
	}
	s.behaviours[app].failingStart = append(s.behaviours[app].failingStart, failure)
	return nil
}

func (s *Script) readFailProbe(value string) error {
	app, name, during, err := s.readFailure(value)
	if err != nil {
		return err
	}
	kind, err := readKind(name, manifest.Startup, manifest.Readiness, manifest.Liveness)
	if err != nil {
		return err
	}
	if s.apps[app].Probe(kind) == nil {
		return fmt.Errorf("%s has no %s probe", s.apps[app].Name, kind)
	}
	s.behaviours[app].failingProbe[kind] = append(s.behaviours[app].failingProbe[kind], during)
	return nil
}

func (s *Script) readFailHook(value string) error {
	app, name, during, err := s.readFailure(value)
	if err != nil {
		return err
	}
	kind, err := readKind(name, manifest.PreStart, manifest.PostStart, manifest.PreStop, manifest.PostStop)
	if err != nil {
		return err
	}
	if s.apps[app].Hook(kind) == nil {
		return fmt.Errorf("%s has no %s hook", s.apps[app].Name, kind)
	}
	s.behaviours[app].failingHook[kind] = append(s.behaviours[app].failingHook[kind], during)
	return nil
}

func (s *Script) readSignal(value string) error {
	name, when, found := strings.Cut(value, "@")
	if !found {
		return errForm
	}
	known := []string{"TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "WINCH"}
	if !slices.Contains(known, strings.TrimPrefix(strings.ToUpper(name), "SIG")) {
		return fmt.Errorf("%q is not one of %s", name, strings.Join(known, ", "))
	}
	at, err := s.readTime(when)
	if err == nil {
		s.cues = append(s.cues, cue{at: at, event: policy.Signalled{Signal: signalNumber(name)}})
	}
	return err
}

func (s *Script) readWrap(value string) error {
	app, err := s.readApp(value)
	if err == nil && len(s.pod.Apps) > 1 {
		err = errors.New("a wrapped command is the only app of its pod")
	}
	if err == nil {
		s.wrapped = &app
	}
	return err
}

func (s *Script) readFreeze(value string) error {
	if !strings.Contains(value, "-") {
		return errForm
	}
	during, err := s.readSpan(value)
	if err == nil {
		s.cues = append(s.cues, cue{at: during.from, event: policy.FreezeAsked{}})
		s.cues = append(s.cues, cue{at: during.to, event: policy.Thawed{}})
	}
	return err
}

func (s *Script) readUntil(value string) error {
	until, err := s.readTime(value)
	if err == nil {
		s.until = &until
	}
	return err
}

package policy_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	_ "time/tzdata" // The schedules' zones must not depend on the machine.

	"github.com/cockroachdb/datadriven"
	"go.yaml.in/yaml/v4"

	"podinit/manifest"
	"podinit/manifest/diff"
	"podinit/manifest/loader"
	"podinit/policy"
	"podinit/policy/simulate"
)

// TestTranscripts plays the files in testdata/transcripts. They have these commands:
//
//	pod       reads a manifest, whose apps need no command
//	next NAME reads one for `--apply NAME@SECONDS`, or for the event `change NAME`
//	simulate  runs it under the flags of `podinit simulate`
//	step      feeds it events by hand, as `SECONDS EVENT [APP[#RUN]] [WORD...]`,
//	          to show races; `status`, `why`, `report` and `deadline` print those.
//	          `attach APP wrapped|supervised|anySignal` calls Pod.Attach.
//	          `SECONDS ask VERB[=GRACE] [SIGNAL] [TARGET]` is a request
//	play      is step in a world that answers every action well and at once, and
//	          prints only notes and replies. `SECONDS mute APP` keeps that app's
//	          answers back, and `SECONDS unmute APP` delivers them. With the argument
//	          `absent`, apps need an `offer`, and `SECONDS live` begins the next life
//
// `go test ./policy -run Transcripts -rewrite` records new output.
func TestTranscripts(t *testing.T) {
	datadriven.Walk(t, "testdata/transcripts", func(t *testing.T, path string) {
		var pod *manifest.Pod
		later := map[string]*manifest.Pod{}
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			switch d.Cmd {
			case "pod":
				pod = load(t, withCommands(t, d.Input))
				return ""
			case "next":
				later[d.CmdArgs[0].Key] = load(t, withCommands(t, d.Input))
				return ""
			case "simulate":
				return simulateByFlags(t, pod, later, strings.Fields(d.Input))
			case "step", "play":
				h := newHand(t, pod, later)
				if d.HasArg("absent") {
					return h.feed(policy.NewAbsent(pod), d.Input, d.Cmd == "play")
				}
				return h.feed(policy.New(pod), d.Input, d.Cmd == "play")
			}
			t.Fatalf("%s: unknown command %q", d.Pos, d.Cmd)
			return ""
		})
	})
}

func load(t testing.TB, text string) *manifest.Pod {
	t.Helper()
	pod, err := tryLoad(text)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return pod
}

func tryLoad(text string) (*manifest.Pod, error) {
	source := manifest.Source{File: "p", Dir: "/", Text: []byte(text)}
	pod, _, err := loader.Load([]manifest.Source{source}, manifest.Options{SkipFiles: true}, nil)
	return pod, err
}

func withCommands(t *testing.T, text string) string {
	var root yaml.Node
	if err := yaml.Unmarshal([]byte(text), &root); err != nil {
		t.Fatal(err)
	}
	var visit func(n *yaml.Node, depth int)
	visit = func(n *yaml.Node, depth int) {
		has := func(key string) bool {
			return slices.ContainsFunc(n.Content, func(c *yaml.Node) bool { return c.Value == key })
		}
		if n.Kind == yaml.MappingNode && depth > 1 && has("name") && !has("members") {
			n.Content = append(n.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: "command"},
				&yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Value: "app"}}})
		}
		for _, child := range n.Content {
			visit(child, depth+1)
		}
	}
	visit(&root, 0)
	out, err := yaml.Marshal(&root)
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

func simulateByFlags(t *testing.T, pod *manifest.Pod, later map[string]*manifest.Pod, words []string) string {
	script := simulate.NewScript(pod)
	script.Load = func(name string) (*manifest.Pod, error) { return later[name], nil }
	for pair := range slices.Chunk(words, 2) {
		if err := script.Add(strings.TrimPrefix(pair[0], "--"), pair[1]); err != nil {
			t.Fatal(err)
		}
	}
	result, err := script.Run()
	if err != nil {
		return "error: " + err.Error()
	}
	return result.String() + strings.Join(result.Missed, "\n")
}

// A hand feeds events to a pod and writes down the answers.
type hand struct {
	t     *testing.T
	spec  *manifest.Pod
	later map[string]*manifest.Pod
	// apps holds each app by its number, and attempts its latest run.
	apps     map[int]*manifest.App
	attempts map[int]int
	requests int
	out      strings.Builder
}

func newHand(t *testing.T, spec *manifest.Pod, later map[string]*manifest.Pod) *hand {
	return &hand{t: t, spec: spec, later: later, apps: maps.Collect(slices.All(spec.Apps)), attempts: map[int]int{}}
}

func (h *hand) feed(pod *policy.Pod, input string, prompt bool) string {
	cast := &cast{hand: h, pod: pod, muted: map[int]bool{}}
	for line := range strings.SplitSeq(input, "\n") {
		switch words := strings.Fields(line); words[0] {
		case "report":
			h.out.WriteString(pod.Report())
		case "attach":
			as := slices.Index([]string{"", "wrapped", "supervised", "anySignal"}, words[2])
			pod.Attach(h.run(words[1]).App, policy.Attachment(as))
		case "deadline":
			at, set := pod.StopDeadline()
			fmt.Fprintf(&h.out, "stop deadline: %v, set=%t\n", time.Duration(at), set)
		case "why":
			h.out.WriteString(pod.Why())
		case "status":
			h.writeStatus(pod.Status())
		default:
			at, err := time.ParseDuration(words[0] + "s")
			if err != nil {
				h.t.Fatal(err)
			}
			fmt.Fprintln(&h.out, line)
			name, args := words[1], append(words[2:], "", "", "", "")
			if name == "live" {
				pod, name = pod.NextLife(), "begin"
				cast.pod = pod
			}
			if prompt {
				cast.play(policy.Instant(at), name, args)
				continue
			}
			for _, action := range pod.Step(policy.Instant(at), h.event(name, args)) {
				fmt.Fprintln(&h.out, "   ", h.describe(action))
			}
		}
	}
	return h.out.String()
}

func (h *hand) event(name string, args []string) policy.Event {
	text := func(from int) string {
		unquoted, err := strconv.Unquote(`"` + strings.TrimSpace(strings.Join(args[from:], " ")) + `"`)
		if err != nil {
			h.t.Fatal(err)
		}
		return unquoted
	}
	switch name {
	case "begin":
		return policy.Begin{}
	case "offer":
		return policy.Offer{App: h.run(args[0]).App}
	case "withdraw":
		e := policy.Withdraw{App: h.run(args[0]).App}
		if args[1] == "now" {
			e.Grace = new(time.Duration(0))
		}
		return e
	case "change":
		h.requests++
		next := h.later[args[0]]
		return policy.Change{ID: h.requests, Pod: next, Changed: diff.Compare(h.spec, next).Apps}
	case "clock":
		now, err := time.Parse(time.RFC3339, args[0])
		if err != nil {
			h.t.Fatal(err)
		}
		return policy.ClockSet{Now: now}
	case "tick":
		return policy.Tick{}
	case "term":
		return policy.Stop{Signal: 15}
	case "int":
		return policy.Stop{Signal: 2}
	case "signal":
		return policy.Signalled{Signal: manifest.Signal("SIG" + args[0]).Number(), FromEngine: args[1] == "outside"}
	case "freeze":
		return policy.FreezeAsked{}
	case "thawed":
		return policy.Thawed{}
	case "exec":
		return policy.ExecAsked{App: h.run(args[0]).App}
	case "execEnded":
		return policy.ExecEnded{Run: h.run(args[0]), Exclusive: args[1] == "exclusive"}
	case "stop":
		return policy.Stop{Why: text(0)}
	case "ask":
		h.requests++
		if args[0] == "signal" {
			return policy.Request{ID: h.requests, Verb: policy.VerbSignal, Signal: h.number(args[1]), Target: args[2]}
		}
		if verb, grace, timed := strings.Cut(args[0], "="); timed {
			return policy.Request{
				ID: h.requests, Verb: policy.Verb(verb), Target: args[1],
				Grace: new(time.Duration(h.number(grace)) * time.Second),
			}
		}
		return policy.Request{ID: h.requests, Verb: policy.Verb(args[0]), Target: args[1], By: text(2)}
	case "started":
		return policy.Started{Run: h.run(args[0])}
	case "unstartable":
		return policy.StartFailed{Run: h.run(args[0]), Code: 127, Message: text(1)}
	case "exited":
		code := h.number(args[1])
		return policy.Exited{
			Run: h.run(args[0]), Code: code, Signal: max(0, code-128), OOM: args[2] == "oom",
			NoStopHandler: args[2] == "noHandler",
		}
	case "cleaned":
		message, log, _ := strings.Cut(text(1), "log=")
		return policy.Cleaned{Run: h.run(args[0]), Message: strings.TrimSpace(message), Log: log}
	case "probed":
		kind := slices.Index([]string{"startup", "readiness", "liveness"}, args[1])
		outcome := slices.Index([]string{"pass", "fail", "unknown"}, args[2])
		return policy.ProbeDone{
			Run: h.run(args[0]), Kind: manifest.ProbeKind(kind), Outcome: policy.Outcome(outcome),
			Message: text(3), AppExiting: args[3] == "exiting",
		}
	case "hooked":
		kind := slices.Index([]string{"preStart", "postStart", "preStop", "postStop"}, args[1])
		return policy.HookDone{
			Run: h.run(args[0]), Kind: manifest.HookKind(kind), Code: h.number(args[2]),
			Message: text(3), AppExiting: args[3] == "exiting",
		}
	}
	h.t.Fatalf("unknown event %q", name)
	return nil
}

func (h *hand) number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		h.t.Fatal(err)
	}
	return n
}

func (h *hand) run(text string) policy.Run {
	name, attempt, _ := strings.Cut(text, "#")
	app := -1
	for number, spec := range h.apps {
		if spec.Name == name {
			app = max(app, number)
		}
	}
	return policy.Run{App: app, Attempt: h.number(cmp.Or(attempt, strconv.Itoa(h.attempts[app])))}
}

func (h *hand) name(run policy.Run) string {
	h.attempts[run.App] = run.Attempt
	return h.apps[run.App].Name + "#" + strconv.Itoa(run.Attempt)
}

func (h *hand) describe(action policy.Action) string {
	switch a := action.(type) {
	case policy.Note:
		return "(" + a.String() + ")"
	case policy.Start:
		return "Start " + h.name(a.Run)
	case policy.Signal:
		return "Signal " + h.name(a.Run) + " " + string(manifest.SignalOf(a.Signal))
	case policy.Kill:
		return "Kill " + h.name(a.Run)
	case policy.Probe:
		return "Probe " + h.name(a.Run) + " " + a.Kind.String()
	case policy.Hook:
		return "Hook " + h.name(a.Run) + " " + a.Kind.String()
	case policy.Clean:
		text := "Clean " + h.name(a.Run)
		if a.Signal != 0 {
			text += " with " + string(manifest.SignalOf(a.Signal))
		}
		if a.Again {
			text += ", again later"
		}
		return text
	case policy.Reply:
		return fmt.Sprintf("Reply %d: %s", a.ID, cmp.Or(a.Refusal, "ok"))
	case policy.Adopt:
		h.spec = a.Pod
		for i, number := range a.Numbers {
			h.apps[number] = a.Pod.Apps[i]
		}
		return fmt.Sprint("Adopt ", a.Numbers)
	case policy.Gone:
		if a.Exit == nil {
			return "Gone " + h.apps[a.App].Name + ", without a run"
		}
		return fmt.Sprintf("Gone %s, code=%d stopped=%t", h.apps[a.App].Name, a.Exit.Code, a.Stopped)
	case policy.Finish:
		return "Finish " + strconv.Itoa(a.Code)
	case policy.AllowExec:
		return fmt.Sprintf("AllowExec %s exclusive=%t", h.name(a.Run), a.Exclusive)
	default:
		return strings.TrimPrefix(fmt.Sprintf("%T", action), "policy.")
	}
}

func (h *hand) writeStatus(s policy.Status) {
	fmt.Fprintf(&h.out, "status: %s, initialized=%t", strings.TrimSpace(string(s.Phase)+" "+s.Reason), s.Initialized)
	switch {
	case s.Held:
		h.out.WriteString(", held")
	case s.Stopping:
		h.out.WriteString(", stopping")
	}
	h.out.WriteByte('\n')
	for i, app := range s.Apps {
		var state string
		switch {
		case app.Waiting != nil:
			state = strings.TrimSpace("waiting " + app.Waiting.Reason + " " + app.Waiting.Message)
			if until := app.Waiting.Until; until != nil {
				state += " until " + time.Duration(*until).String()
			}
		case app.Ended != nil:
			state = fmt.Sprintf("terminated %d %s", app.Ended.Code, app.Ended.Reason)
		default:
			state = fmt.Sprintf("running started=%t ready=%t", app.Started, app.Ready)
		}
		if app.Previous != nil {
			state += fmt.Sprintf(", last %d %s", app.Previous.Code, app.Previous.Reason)
		}
		fmt.Fprintf(&h.out, "    %s: %s, restarts=%d\n", h.spec.Apps[i].Name, state, app.Restarts)
	}
	for i, g := range s.Groups {
		fmt.Fprintln(&h.out, "   ",
			strings.TrimSpace(fmt.Sprintf("group %s: running=%t restarts=%d %s", h.spec.Groups[i].Name, g.Running,
				g.Restarts, g.Reason)))
	}
}

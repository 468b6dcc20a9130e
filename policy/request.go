package policy

import (
	"slices"
	"strconv"
	"time"

	"podinit/internal/printable"
	"podinit/manifest"
)

// Verb is what a Request asks for.
type Verb string

// The verbs.
const (
	VerbStart   Verb = "start"
	VerbStop    Verb = "stop"
	VerbRestart Verb = "restart"
	VerbSignal  Verb = "signal"
)

const (
	// maxPending bounds the requests that wait for their Reply.
	maxPending = 64
	// maxSignal is SIGRTMAX.
	maxSignal = 64
)

// Request is an operator's command. It gets exactly one Reply.
type Request struct {
	ID   int
	Verb Verb
	// Target is an app or a group; "" is the whole pod.
	Target string
	// Signal is for VerbSignal.
	Signal int
	// Grace, if set, replaces the manifest's grace periods in a stop or a restart.
	// A stop that is under way can only be shortened.
	Grace *time.Duration
	// By, if set, names who asked, as in "uid 1000". It goes into the notes.
	By string
}

// Reply answers a Request, at the latest just before Finish.
type Reply struct {
	ID int
	// Refusal is "" on success, else a sentence for the user.
	Refusal string
}

func (Request) event() {}
func (Reply) action()  {}

func (e Request) stopsPod() bool { return e.Verb == VerbStop && e.Target == "" }

// A stage is what a request waits for. The first two are a change's, which then awaits its start.
// A restart goes through the next three.
type stage int

const (
	awaitingEarlierRequests stage = iota // other requests to have made their apps due
	awaitingAdoption                     // its apps to be down, and the groups at rest
	awaitingStop                         // its apps to be down
	awaitingOtherStops                   // a moment when nothing about them is being stopped
	awaitingStart                        // its apps to have started
	awaitingFinish
)

// A request is a Request that has yet to be answered.
type request struct {
	Request
	// target is nil for the pod.
	target member
	apps   []*app
	stage  stage
	// wanted holds those of apps that it has yet to see started.
	wanted map[*app]bool
	// refusal is its answer once it has done what it can.
	refusal  string
	answered bool
	// change is nil unless it is for a Change.
	change *change
}

// receive answers a request at once if it can, and otherwise queues it.
func (p *Pod) receive(e Request) {
	r := &request{Request: e, target: p.members[e.Target], apps: p.apps, stage: awaitingStop}
	if r.target != nil {
		r.apps = r.target.leaves()
	}
	switch refusal := p.refusalOf(r); {
	case refusal != "":
		p.reply(r, refusal)
	case e.stopsPod():
		p.acceptPodStop(r)
	case e.Verb == VerbSignal:
		p.reply(r, p.signal(r))
	case p.mode == held:
		// Only a stop gets here, and everything is down.
		p.reply(r, "")
	case len(p.requests) >= maxPending:
		p.reply(r, tooMany())
	default:
		p.accept(r)
	}
}

func tooMany() string {
	return strconv.Itoa(maxPending) + " requests are waiting already; try again when one has been answered"
}

// refusalOf says why a request makes no sense now.
func (p *Pod) refusalOf(r *request) string {
	a, isApp := r.target.(*app)
	switch {
	case !slices.Contains([]Verb{VerbStart, VerbStop, VerbRestart, VerbSignal}, r.Verb):
		return strconv.Quote(string(r.Verb)) + " is not one of start, stop, restart and signal"
	case r.Target != "" && r.target == nil, isApp && a.spec.IsRunner:
		return "pod " + p.spec.Name + " has no app or group " + strconv.Quote(r.Target)
	case r.Verb == VerbSignal && (r.Signal < 1 || r.Signal > maxSignal):
		return strconv.Itoa(r.Signal) + " is not a signal"
	case r.stopsPod(), r.Verb == VerbStop && p.mode == held, r.Verb == VerbSignal && p.mode == supervising:
		return ""
	case p.refusalOfState() != "":
		return p.refusalOfState()
	case isApp && a.isFinishedInit() && r.Verb != VerbSignal:
		return "init app " + a.name() + " has finished; restart the pod to run it again"
	case r.Verb != VerbStop && r.Verb != VerbSignal:
		if i := slices.IndexFunc(r.apps, (*app).isMissing); i >= 0 {
			return r.apps[i].name() + " is absent, and starts only when it is offered"
		}
	}
	return ""
}

// refusalOfState says why the pod takes no request now.
func (p *Pod) refusalOfState() string {
	switch {
	case p.mode == unbegun:
		return "pod " + p.spec.Name + " has not begun yet"
	case p.mode == stopping:
		return p.sayStopping()
	case p.mode == held:
		return "pod " + p.spec.Name + " has failed and is held for inspection; stop it and run it again"
	case p.isBetweenManifests():
		return "pod " + p.spec.Name + " is being changed; try again when that is done"
	}
	return ""
}

func (p *Pod) sayStopping() string {
	return join(": ", "pod "+p.spec.Name+" is stopping", p.ending.cause.text)
}

func (a *app) isFinishedInit() bool {
	return a.spec.Role == manifest.Init && a.passed && a.pod.mode != restartingAll
}

// answerLate answers an event that comes after Finish.
func (p *Pod) answerLate(e Event) []Action {
	refusal := "pod " + p.spec.Name + " has ended"
	switch e := e.(type) {
	case Request:
		if e.stopsPod() {
			refusal = ""
		}
		return []Action{Reply{e.ID, refusal}}
	case Change:
		return []Action{Reply{e.ID, refusal}}
	case Offer:
		return []Action{Gone{App: e.App}}
	default:
		return nil
	}
}

// acceptPodStop stops the pod even if too many requests wait, since that is
// the way out of any state.
func (p *Pod) acceptPodStop(r *request) {
	if !p.ending.requested {
		p.noteRequest(r, "is to stop")
	}
	r.stage = awaitingFinish
	p.requests = append(p.requests, r)
	p.stopOnRequest(Stop{Why: "stopped on request"}, r.Grace)
	p.serveRequests()
	if len(p.requests) > maxPending {
		waiting := strconv.Itoa(maxPending) + " requests are waiting for that already"
		p.reply(r, "pod "+p.spec.Name+" is stopping, but "+waiting)
	}
}

func (p *Pod) signal(r *request) (refusal string) {
	targets := slices.DeleteFunc(slices.Clone(r.apps), func(a *app) bool {
		return a.phase != running || (r.target == nil && a.spec.Role != manifest.Main)
	})
	if len(targets) == 0 {
		switch r.target.(type) {
		case *app:
			return r.Target + " is not running"
		case *group:
			return "no app of group " + r.Target + " is running"
		default:
			return "no main app of pod " + p.spec.Name + " is running"
		}
	}
	p.noteRequest(r, "gets "+string(manifest.SignalOf(r.Signal)))
	for _, a := range targets {
		p.do(Signal{a.id, r.Signal})
	}
	return ""
}

// accept takes on a start, stop or restart, unless it is plain that the start
// cannot happen; then nothing is touched.
func (p *Pod) accept(r *request) {
	if r.Verb != VerbStop {
		r.wanted = make(map[*app]bool, len(r.apps))
		for _, a := range r.apps {
			r.wanted[a] = true
		}
		if refusal := p.blockedReason(r, r.Verb == VerbRestart); refusal != "" {
			p.reply(r, refusal)
			return
		}
	}
	p.noteRequest(r, "is to "+string(r.Verb))
	p.requests = append(p.requests, r)
	if r.Verb == VerbStart {
		r.stage = awaitingOtherStops
		return
	}
	p.keepDown(r)
}

func (p *Pod) noteRequest(r *request, what string) {
	text := what + " " + r.origin()
	n := Note{Type: noteRequested, Reason: string(r.Verb), Message: text, Text: text}
	switch r.target.(type) {
	case *app:
		n.App = r.Target
	case *group:
		n.Group = r.Target
	}
	p.do(n)
}

func (r *request) origin() string { return join(" of ", "on request", r.By) }

func (p *Pod) reply(r *request, refusal string) {
	if r.answered {
		return
	}
	r.answered = true
	if r.change != nil {
		refusal = r.change.verdict(refusal)
	}
	p.do(Reply{r.ID, printable.Line(refusal)})
	// Their groups may have been keeping their turn for them.
	for _, a := range r.apps {
		if r.wanted[a] && a.stoppedByRequest {
			a.parent.wake()
		}
	}
}

// serveRequests takes each request as far as it can go, and reports whether any
// moved on. Stops go first, so that restarts that overlap share one new run.
func (p *Pod) serveRequests() (moved bool) {
	for _, r := range p.requests {
		if !r.answered && r.stage == awaitingStop {
			moved = p.serveStop(r) || moved
		}
	}
	for _, r := range p.requests {
		switch {
		case r.answered:
		case r.stage == awaitingOtherStops || r.stage == awaitingStart:
			moved = p.serveStart(r) || moved
		case r.stage < awaitingStop:
			moved = p.serveChange(r) || moved
		}
	}
	p.requests = slices.DeleteFunc(p.requests, func(r *request) bool { return r.answered })
	return moved
}

// answerTheRest settles what is still pending as the pod finishes.
func (p *Pod) answerTheRest() {
	for _, r := range p.requests {
		if r.stopsPod() {
			p.reply(r, "")
		} else {
			p.reply(r, join(": ", "pod "+p.spec.Name+" has ended", p.ending.cause.text))
		}
	}
	p.requests = nil
}

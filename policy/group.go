package policy

import (
	"slices"
	"time"

	"podinit/manifest"
)

type groupPhase int

const (
	groupDown groupPhase = iota
	groupStarting
	groupUp
	groupClosing
)

// A group is an OTP supervisor. Like one, it stops members one at a time and
// deals with one departure at a time. Unlike one, it does not ignore departures
// while a start is pending, since that start may wait, by `after`, for the very
// member that left.
type group struct {
	membership
	pod     *Pod
	spec    *manifest.Group
	members []member

	phase groupPhase
	// toStop is emptied from its end before anything else happens.
	toStop  []member
	mailbox []member
	// next is the first member that may still be due to start.
	next  int
	awake bool
	// lastDeparture is what a closing group will tell its parent; nil if that asked.
	lastDeparture *departure

	budget      budget
	backoff     backoff
	restartedAt Instant
	restarts    int
	ended       *cause
	// lost is set while the group has given up and nothing is to start it again.
	lost bool
	// suspended: a request put it down, so its next start is no fresh start.
	suspended bool
	// removed: a change has taken it out of the pod.
	removed bool
	// Its last restart was of the member restarted, for this chain of causes.
	restarted    member
	restartedFor []string
}

func newGroup(p *Pod, spec *manifest.Group) *group {
	return &group{pod: p, spec: spec, budget: budget{limit: spec.MaxRestarts, window: spec.WithinSeconds}}
}

func (g *group) name() string      { return g.spec.Name }
func (g *group) isDown() bool      { return g.phase == groupDown }
func (g *group) temporary() bool   { return g.spec.RestartPolicy == manifest.Never }
func (g *group) significant() bool { return g.spec.Significant }

func (g *group) leaves() (apps []*app) {
	for _, m := range g.members {
		apps = append(apps, m.leaves()...)
	}
	return apps
}

func (g *group) retire() {
	for _, m := range g.members {
		m.retire()
	}
}

func (g *group) revive() {
	g.lost, g.suspended = false, false
	for _, m := range g.members {
		m.revive()
	}
}

func (g *group) wake() {
	if g != nil && !g.awake {
		g.awake = true
		g.pod.woken = append(g.pod.woken, g)
	}
}

// start starts the group afresh: an unspent budget, and every member due. A suspended
// group keeps its budget and back-off, and this is no member's first start. One
// that is partly up only goes on with its members.
func (g *group) start(notBefore Instant) {
	g.awaitsTurn = false
	if !g.isDown() {
		g.wake()
		return
	}
	g.phase, g.toStop, g.mailbox, g.next, g.lastDeparture, g.ended = groupStarting, nil, nil, 0, nil, nil
	if !g.suspended {
		g.budget.reset()
		g.backoff, g.restartedAt = backoff{settings: g.spec.Backoff}, max(g.pod.now, notBefore)
	}
	for i, m := range g.members {
		*m.place() = membership{
			parent:    g,
			position:  i,
			due:       true,
			proven:    g.suspended && m.place().proven,
			notBefore: notBefore,
		}
	}
	g.suspended = false
	g.wake()
}

func (g *group) stop() {
	if g.phase != groupClosing {
		g.close(nil)
	}
}

func (g *group) close(lastDeparture *departure) {
	g.phase, g.lastDeparture, g.toStop = groupClosing, lastDeparture, slices.Clone(g.members)
	g.wake()
}

// advance does all that the group can do without waiting. While the whole pod
// stops or starts over, the pod gives the orders instead.
func (g *group) advance() {
	for g.pod.mode == supervising && g.phase != groupDown {
		switch {
		case len(g.toStop) > 0:
			if !g.stopLast() {
				return
			}
		case g.phase == groupClosing:
			g.closed()
		case len(g.mailbox) > 0:
			m := g.mailbox[0]
			g.mailbox = g.mailbox[1:]
			if d := m.place().departure; d != nil {
				m.place().departure = nil
				g.answer(m, d)
			}
		default:
			g.startNext()
			return
		}
	}
}

// stopLast reports whether the last member of toStop is down and dealt with.
func (g *group) stopLast() bool {
	m := g.toStop[len(g.toStop)-1]
	if !m.isDown() {
		m.stop()
		if !m.isDown() {
			return false
		}
	}
	g.toStop = g.toStop[:len(g.toStop)-1]
	s := m.place()
	if s.departure != nil && s.departure.failedToStart {
		// A sibling's restart must not turn into a retry of a first start.
		return true
	}
	// As in OTP, a member that left as it was about to be stopped costs the group nothing.
	s.departure = nil
	switch {
	case g.phase == groupClosing || s.dropped:
	case m.temporary() && s.proven && !s.due:
		s.dropped = true
		m.retire()
	default:
		s.due = true
		m.revive()
	}
	return true
}

func (g *group) startNext() {
	if g.awaitsTurn {
		return
	}
	for ; g.next < len(g.members); g.next++ {
		if a, isApp := g.members[g.next].(*app); isApp && a.staysDone() {
			a.due = false
		}
		if m := g.members[g.next]; m.place().due {
			if m.isDown() || m.place().awaitsTurn {
				m.start(m.place().notBefore)
			}
			return
		}
	}
	if g.phase == groupStarting {
		g.phase = groupUp
		g.reportStarted()
	}
}

// answer deals with a member's departure: the group restarts it, gives up, shuts down or goes on without it.
func (g *group) answer(m member, d *departure) {
	s := m.place()
	s.due = false
	switch {
	case d.failedToStart:
		g.giveUp(d.cause, reasonGroupStartFailed, "could not start "+m.name())
	case d.restart && g.budget.spent(g.pod.now):
		g.giveUp(d.cause, reasonGroupGaveUp, "gave up after "+g.budget.String())
	case d.restart:
		g.restarted, g.restartedFor = m, d.cause.chain
		g.restart(m, d.notBefore)
	case m.significant() && g.shutsDown():
		text := "shuts down, as " + m.name() + " has ended"
		g.pod.do(Note{
			Type:    noteShutdown,
			Group:   g.name(),
			Reason:  reasonAutoShutdown,
			Message: text,
			Text:    text,
			Routine: true,
		})
		g.leave(d.cause.then(reasonAutoShutdown, "group "+g.name()+" shut down, as "+m.name()+" ended"))
	default:
		s.dropped = m.temporary()
		m.retire()
	}
}

func (g *group) shutsDown() bool {
	return g.spec.AutoShutdown == manifest.AnySignificant || !slices.ContainsFunc(g.members, func(m member) bool {
		s := m.place()
		return m.significant() &&
			(!m.isDown() || s.due || s.departure != nil || slices.ContainsFunc(m.leaves(), (*app).isStoppedByRequest))
	})
}

// restart charges the group's budget, and restarts the members that its strategy names.
func (g *group) restart(m member, notBefore Instant) {
	p, s := g.pod, m.place()
	g.budget.charge(p.now)
	g.restarts++
	notBefore = max(notBefore, p.now.add(g.backoff.delay(time.Duration(p.now-g.restartedAt))))
	g.restartedAt, s.due = notBefore, true

	what := "restarts " + m.name()
	switch g.spec.Strategy {
	case manifest.OneForAll:
		what, g.next = "restarts all its members for "+m.name(), 0
		g.toStop = slices.Clone(g.members)
	case manifest.RestForOne:
		what, g.next = what+" and the members after it", min(g.next, s.position)
		g.toStop = slices.Clone(g.members[s.position:])
	}
	for _, sibling := range g.toStop {
		sibling.place().notBefore = max(sibling.place().notBefore, notBefore)
	}
	p.noteRestart(Note{Group: g.name(), Reason: string(g.spec.Strategy)}, what, p.now, notBefore)
	if g.spec.Strategy == manifest.OneForOne {
		m.revive()
		m.start(notBefore)
	}
}

func (g *group) giveUp(why cause, reason, text string) {
	g.pod.do(Note{Type: noteGaveUp, Group: g.name(), Reason: reason, Message: text, Text: text})
	why.failed = true
	g.leave(why.then(reason, "group "+g.name()+" "+text))
}

// leave ends the group by its own choice. A root takes the pod with it.
func (g *group) leave(why cause) {
	g.ended = &why
	if g.parent == nil {
		g.pod.stop(why)
		return
	}
	// OTP counts giving up as a normal exit, so only a permanent group comes
	// back from it; a failed start is abnormal.
	d := &departure{cause: why, restart: g.spec.RestartPolicy == manifest.Always}
	if why.reason == reasonGroupStartFailed {
		d.restart, d.failedToStart = true, !g.proven
	}
	g.close(d)
}

func (g *group) closed() {
	g.phase = groupDown
	g.parent.wake()
	d := g.lastDeparture
	if d == nil {
		return
	}
	g.reportDeparture(g, *d)
	if !d.restart && d.cause.reason == reasonGroupGaveUp {
		g.lost = true
		g.pod.applyExitPolicy(d.cause)
	}
}

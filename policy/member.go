package policy

// A member is an app or a group, as the group above it sees it.
type member interface {
	place() *membership
	name() string
	temporary() bool
	significant() bool

	// start begins to start a member that is down or awaits its turn. It calls
	// reportStarted or reportDeparture when it knows how that went.
	start(notBefore Instant)
	// stop begins to stop it. It wakes its parent once it is down.
	stop()
	isDown() bool

	// retire and revive tell its apps whether they will run again.
	retire()
	revive()

	// leaves lists its apps, in start order.
	leaves() []*app
	// makeDue makes what is down of it due, on request, and reports whether it
	// now needs a start.
	makeDue() bool
	cutBackoff()
}

// A membership is a member's place in its group. Without a parent it is unused.
type membership struct {
	parent   *group
	position int

	// due: the group is to start it. proven: it has started since the group did.
	// dropped: it is temporary, and has had its one run.
	due, proven, dropped bool
	// awaitsTurn: it is a group that is partly up, and starts the rest when told to.
	awaitsTurn bool
	notBefore  Instant
	// departure waits for the group to deal with it.
	departure *departure
}

// A departure is a member's end, when its group did not ask for it.
type departure struct {
	cause cause
	// restart says that the member's own policy and budgets call for one.
	restart   bool
	notBefore Instant
	// failedToStart says that its first start failed, which is never retried.
	failedToStart bool
}

func (s *membership) place() *membership { return s }

func (s *membership) reportStarted() {
	if s.parent != nil {
		s.due, s.proven = false, true
		s.parent.wake()
	}
}

func (s *membership) reportDeparture(m member, d departure) {
	s.departure, s.due, s.proven = &d, d.restart, !d.failedToStart
	s.parent.mailbox = append(s.parent.mailbox, m)
	s.parent.wake()
}

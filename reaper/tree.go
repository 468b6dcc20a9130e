package reaper

import "golang.org/x/sys/unix"

// Exiting reports whether the process has begun to end, or has ended.
func (p *Process) Exiting() bool {
	e, live := Find(p.pid)
	select {
	case <-p.done:
		return true
	default:
		return e.Exiting || !live
	}
}

// KillTree kills a session leader, its descendants, and whatever else is in its
// session. Only a process that has left both is missed.
func (p *Process) KillTree() {
	// While the leader is stopped it forks no more, and its children stay its own.
	p.Signal(int(unix.SIGSTOP))
	defer p.killWithGroup()
	// Past this, what still forks is left to the app's own limits.
	const rounds = 8
	killed := map[int]bool{p.pid: true}
	for round, more := 0, true; more && round < rounds; round++ {
		more = p.killSession(killed)
	}
}

// killSession kills the trees of the process's session, and reports whether it found a process
// that was not yet in killed.
func (p *Process) killSession(killed map[int]bool) (found bool) {
	census := TakeCensus()
	// Otherwise the session in the census may be a stranger's.
	if !p.holdsPid() {
		return false
	}
	for _, e := range census.Trees(func(root Entry) bool { return root.Session == p.pid }) {
		if !killed[e.Pid] {
			killed[e.Pid], found = true, true
			e.Signal(unix.SIGKILL)
		}
	}
	return found
}

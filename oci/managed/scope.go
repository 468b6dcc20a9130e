package managed

import (
	"path"
	"strings"
	"sync"

	"podinit/oci/internal/cgroup"
)

// An oomLedger knows whose the OOM kills in a Pod's slice were. systemd removes a scope as soon as it is empty,
// which is often before its counter can be read. The slice's own count stays, and includes its scopes'. So
// what no other run accounts for belongs to the run whose scope has gone.
type oomLedger struct {
	mu sync.Mutex
	// slice is nil until the first run.
	slice cgroup.Group
	// settled counts the kills from before the first run, and those of the runs that are no longer open.
	settled int
	open    map[*scopeRun]bool
}

// A scopeRun is one run of a container in a scope of its own. Its methods may be called on nil.
type scopeRun struct {
	ledger *oomLedger
	scope  cgroup.Group
	kills  int
}

// begin returns nil unless the scope is in a slice that the kubelet has made for this Pod, on cgroup v2.
// In any other, the kills could be strangers'.
func (l *oomLedger) begin(scope cgroup.Group) *scopeRun {
	if !scope.OnlyV2() {
		return nil
	}
	parent := path.Dir(scope[0].Path)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.slice == nil && strings.Contains(path.Base(parent), "-pod") {
		l.slice = cgroup.Group{{Path: parent, V2: true}}
		l.settled, l.open = l.slice.OOMKills(), map[*scopeRun]bool{}
	}
	if l.slice == nil || l.slice[0].Path != parent {
		return nil
	}
	r := &scopeRun{ledger: l, scope: scope}
	l.open[r] = true
	return r
}

// oomKills counts the run's processes that the kernel has killed for memory.
func (r *scopeRun) oomKills() int {
	if r == nil {
		return 0
	}
	l := r.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.open[r] {
		return r.kills
	}
	// The slice is read first, so that a kill which comes meanwhile is not taken for this run's.
	unexplained := l.slice.OOMKills() - l.settled
	for run := range l.open {
		run.kills = max(run.kills, run.scope.OOMKills())
		unexplained -= run.kills
	}
	if len(cgroup.FromPaths(r.scope.Paths())) == 0 {
		r.kills += max(0, unexplained)
		l.settle(r)
	}
	return r.kills
}

// end must come before the next run's scope is made, which has the same path.
func (r *scopeRun) end() {
	if r == nil {
		return
	}
	r.oomKills()
	r.ledger.mu.Lock()
	defer r.ledger.mu.Unlock()
	r.ledger.settle(r)
}

func (l *oomLedger) settle(r *scopeRun) {
	if l.open[r] {
		l.settled += r.kills
		delete(l.open, r)
	}
}

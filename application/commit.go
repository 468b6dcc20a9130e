package application

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"podinit/manifest"
)

// Commit carries the plan out, and says what became of each object. A member that fails does not hold up the others;
// its outcome is Failed, and the error says why.
func (p *Plan) Commit() (results []Result, err error) {
	if err := p.storeObjects(); err != nil {
		return nil, err
	}
	early, late := p.removals()
	removed, removeErr := removeAll(early)
	outcomes, applyErr := commitMembers(p.stages())
	// What replaces a pruned member may not have come up.
	if applyErr == nil {
		more, err := removeAll(late)
		removed, removeErr = append(removed, more...), errors.Join(removeErr, err)
	}
	err = errors.Join(applyErr, removeErr)
	for _, n := range p.namespaces {
		results = append(results, n.objectResults()...)
		for _, m := range n.members {
			result := m.entry.result(n.Namespace, outcomes[m])
			if result.Outcome != Failed {
				result.Reasons = m.effect.reasons
			}
			results = append(results, result)
		}
		results = append(results, slices.DeleteFunc(slices.Clone(removed), func(r Result) bool {
			return r.Namespace != n.Namespace
		})...)
		storeErr := p.store(n, func(r *record) {
			n.recordIn(r, false)
			if applyErr == nil {
				p.dropPruned(n, r)
			}
		})
		if applyErr == nil && storeErr == nil {
			results = append(results, n.prunedObjectResults()...)
		}
		err = errors.Join(err, storeErr)
	}
	return results, err
}

// storeObjects gives each namespace its objects. The members are recorded too, before they are made or changed. So
// a prune finds them even if this command is killed, and a full disk refuses the command before it has changed any.
func (p *Plan) storeObjects() error {
	for _, n := range p.namespaces {
		if err := p.store(n, func(r *record) { n.recordIn(r, true) }); err != nil {
			return err
		}
	}
	return nil
}

// store edits a namespace's record.
func (p *Plan) store(n *namespacePlan, edit func(*record)) error {
	return updateNamespace(p.request.Workload, n.Namespace, edit)
}

// recordIn puts the files' entries in a record. Before the members are committed, those that it has keep their
// origins, by which a prune knows a lone pod.
func (n *namespacePlan) recordIn(r *record, isBefore bool) {
	for _, e := range n.objects {
		if isBefore {
			r.put(e)
		}
	}
	for _, m := range n.members {
		if m.isUser {
			continue
		}
		next := *m.entry
		if before := r.find(m.entry); before != nil {
			// A claim that it has had is still the application's, for `down --volumes`.
			next.Member.Claims = union(before.Member.Claims, next.Member.Claims)
			if isBefore && m.effect.outcome != Created {
				next.Origin = before.Origin
			}
		}
		r.put(&next)
	}
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func (n *namespacePlan) prunedObjectResults() (results []Result) {
	for _, e := range n.pruned {
		if e.Member == nil {
			results = append(results, e.result(n.Namespace, prunedOutcome(e)))
		}
	}
	return results
}

// dropPruned takes out of a record what has been pruned.
func (p *Plan) dropPruned(n *namespacePlan, r *record) {
	for _, e := range n.pruned {
		if e.Member == nil || p.findPruned(n.Namespace, e) == nil {
			r.drop(e)
		}
	}
}

// removals returns the members to prune. Those that have a port or a claim go early, since another member may be
// about to take it over. The rest go on serving until the others are there.
func (p *Plan) removals() (early, late []*removal) {
	for _, n := range p.namespaces {
		for _, e := range n.pruned {
			switch r := p.findPruned(n.Namespace, e); {
			case r == nil:
			case len(e.Member.Claims) > 0 || len(heldPorts(p.request.root(), r.result.Identity())) > 0:
				early = append(early, r)
			default:
				late = append(late, r)
			}
		}
	}
	return early, late
}

// findPruned returns the removal of the pod or workload that an entry was made for, or nil if that is gone.
func (p *Plan) findPruned(namespace string, e *entry) *removal {
	return findRecorded(p.request.root(), namespace, e, p.request.Workload.Warn)
}

// commitMembers creates and changes the members, all of a stage at once.
func commitMembers(stages [][]*member) (outcomes map[*member]string, errs error) {
	outcomes = map[*member]string{}
	var mutex sync.Mutex
	for _, stage := range stages {
		errs = errors.Join(errs, errors.Join(inParallel(stage, func(m *member) error {
			outcome, err := m.change.commit()
			if _, hasPlace := errors.AsType[manifest.Problems](err); err != nil && !hasPlace {
				err = fmt.Errorf("%s: %w", m, err)
			}
			if err != nil {
				outcome = Failed
			}
			mutex.Lock()
			defer mutex.Unlock()
			outcomes[m] = outcome
			return err
		})...))
	}
	return outcomes, errs
}

// stages sorts the members so that each comes after those that it depends on, and after those that give up a port
// that it takes.
func (p *Plan) stages() (stages [][]*member) {
	left := p.members()
	held := map[*member][]manifest.Published{}
	for _, m := range left {
		held[m] = heldPorts(p.request.root(), m.identity())
	}
	waitsFor := func(m, other *member) bool {
		takes := func(port manifest.Published) bool { return overlapsAny(port, held[other]) }
		return m != other && (m.dependsOn(other) || slices.ContainsFunc(m.wantedPorts(), takes))
	}
	return inStages(left, waitsFor)
}

func (m *member) dependsOn(other *member) bool {
	w := m.change.pod().Workload()
	isOther := func(d manifest.Dependency) bool { return d.Name == other.entry.Name }
	return w != nil && m.namespace == other.namespace && slices.ContainsFunc(w.DependsOn, isOther)
}

// inStages sorts items so that each is in a later stage than those that it waits for. The members of a cycle share
// the last stage.
func inStages[T any](left []T, waitsFor func(item, other T) bool) (stages [][]T) {
	for len(left) > 0 {
		var free, blocked []T
		for _, item := range left {
			if slices.ContainsFunc(left, func(other T) bool { return waitsFor(item, other) }) {
				blocked = append(blocked, item)
			} else {
				free = append(free, item)
			}
		}
		if len(free) == 0 {
			return append(stages, blocked)
		}
		stages, left = append(stages, free), blocked
	}
	return stages
}

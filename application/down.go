package application

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"

	"podinit/controller"
	"podinit/manifest"
	"podinit/stage0/pods"
)

// A DownRequest is what `down` asks for.
type DownRequest struct {
	Applications []*manifest.Application
	Scope        Scope
	// Volumes deletes the applications' claims too.
	Volumes bool
	// Workload has the root, and takes the warnings.
	Workload controller.Request
}

// A teardown is what Down removes from one namespace.
type teardown struct {
	namespace string
	// entries are those of the files, and those that the scope has made earlier. others are the rest of the record.
	entries, others []*entry
	removals        []*removal
}

// Down stops and removes what the applications hold, and what an earlier apply of the same scope made.
func Down(r *DownRequest) (results []Result, err error) {
	root := r.Workload.Root.Path
	var teardowns []*teardown
	var removals []*removal
	for i, app := range withRecorded(root, slices.Clone(r.Applications)) {
		t, err := r.newTeardown(app, i < len(r.Applications))
		if err != nil {
			return nil, err
		}
		if len(t.entries) > 0 {
			teardowns, removals = append(teardowns, t), append(removals, t.removals...)
		}
	}
	// The objects stay while anything that uses them does, so that the command can be repeated.
	if results, err = removeAll(removals); err != nil {
		return results, err
	}
	for _, t := range teardowns {
		forgotten, forgetErr := t.forget(r.Workload)
		claims, claimsErr := t.settleClaims(root, r.Volumes)
		results, err = slices.Concat(results, forgotten, claims), errors.Join(err, forgetErr, claimsErr)
	}
	return results, err
}

func (r *DownRequest) newTeardown(app *manifest.Application, isUsed bool) (*teardown, error) {
	root, t := r.Workload.Root.Path, &teardown{namespace: app.Namespace}
	applied, err := readRecord(root, app.Namespace)
	if err != nil && isUsed {
		return nil, err
	} else if err != nil {
		r.Workload.Warn(err)
		return t, nil
	}
	t.entries = objectEntries(app, &r.Scope)
	for _, w := range app.Workloads {
		t.entries = append(t.entries, workloadEntry(w, &r.Scope))
	}
	for _, pod := range app.Pods {
		t.entries = append(t.entries, podEntry(pod, &r.Scope))
	}
	for _, name := range app.Inactive {
		t.entries = append(t.entries, &entry{Name: name, Member: &memberEntry{}})
	}
	for _, e := range t.entries {
		if e.Member != nil {
			t.add(findNamed(root, app.Namespace, e, r.Workload.Warn))
		}
	}
	for _, e := range applied.Entries {
		if slices.ContainsFunc(t.entries, e.sameAs) || r.Scope.covers(e.Origin, app.Namespace, isUsed) {
			t.entries = append(t.entries, e)
			t.add(findRecorded(root, app.Namespace, e, r.Workload.Warn))
		} else {
			t.others = append(t.others, e)
		}
	}
	return t, nil
}

func (t *teardown) add(r *removal) {
	if r != nil && !slices.ContainsFunc(t.removals, func(other *removal) bool { return other.result.Name == r.result.Name }) {
		t.removals = append(t.removals, r)
	}
}

// forget takes the entries out of the namespace's record, and lists the objects that it had.
func (t *teardown) forget(shared controller.Request) (results []Result, err error) {
	err = updateNamespace(shared, t.namespace, func(r *record) {
		for _, e := range t.entries {
			if r.find(e) != nil && e.Member == nil && e.Kind != claimKind {
				results = append(results, e.result(t.namespace, Removed))
			}
			r.drop(e)
		}
	})
	if err != nil {
		return nil, err
	}
	return results, nil
}

// settleClaims deletes the claims that exist and are the teardown's alone, or says that they are kept.
func (t *teardown) settleClaims(root string, deletes bool) (results []Result, errs error) {
	claims, errs := pods.ListClaims(root)
	users := sync.OnceValues(func() ([]pods.ClaimUser, error) { return controller.ClaimUsers(root) })
	for _, claim := range claims {
		isOf := func(e *entry) bool { return e.hasClaim(claim.Name) }
		if claim.Namespace != t.namespace || !slices.ContainsFunc(t.entries, isOf) {
			continue
		}
		result := Result{Kind: claimKind, Name: claim.Name, Namespace: t.namespace, Outcome: Removed}
		switch other := slices.IndexFunc(t.others, isOf); {
		case !deletes:
			result.Outcome = Kept + ", with its data; `podinit down --volumes` deletes it"
		case other >= 0:
			result.Outcome = Kept + ", since other files have it too, as " + t.others[other].result(t.namespace, "").String()
		default:
			workloads, err := users()
			if err == nil {
				err = claim.Remove(workloads)
			}
			if err != nil {
				result.Outcome, errs = Failed, errors.Join(errs, err)
			}
		}
		results = append(results, result)
	}
	return results, errs
}

// hasClaim reports whether the entry declares a claim, or is for a member that mounts it.
func (e *entry) hasClaim(name string) bool {
	if e.Member == nil {
		return e.Kind == claimKind && e.Name == name
	}
	// A project lists its own claims, and any other that it mounts is external.
	if e.Origin.Project != "" {
		return false
	}
	return slices.Contains(e.Member.Claims, name) || slices.ContainsFunc(e.Member.ClaimPrefixes, func(prefix string) bool {
		digits, found := strings.CutPrefix(name, prefix)
		_, err := strconv.ParseUint(digits, 10, 31)
		return found && err == nil
	})
}

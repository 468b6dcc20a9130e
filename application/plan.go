package application

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"podinit/image"
	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/kubernetes"
	"podinit/oci"
)

// A Plan is an apply that has passed its checks. It holds the images in the store until it is closed.
type Plan struct {
	request    *Request
	namespaces []*namespacePlan
	leases     []*os.File
	findings   document.Findings
	// flagErrors are those that no file is to blame for.
	flagErrors []error
}

// A namespacePlan is the part of a plan that concerns one namespace.
type namespacePlan struct {
	*manifest.Application
	// record is as it was when the plan was made.
	record *record
	// objects are the entries of all in the files that stands for no pod.
	objects []*entry
	// members are the pods and workloads of the files, and then those that only use their objects.
	members []*member
	// pruned are the entries to remove.
	pruned []*entry
}

// NewPlan checks a request against the host, the operator's rules and what runs, and finds its images. The error has
// every reason to refuse it, each with its position if a file is the cause.
func NewPlan(r *Request) (*Plan, error) {
	p := &Plan{request: r}
	if err := p.readNamespaces(); err != nil {
		return nil, err
	}
	p.assignPublications()
	for _, m := range p.members() {
		if r.Foreground {
			p.checkForeground(m)
		}
		if !m.isRefused {
			p.blame(m, m.change.check())
		}
	}
	for _, n := range p.namespaces {
		p.checkNetworking(n)
	}
	// A slip in any file is found before the first download.
	if p.err() == nil {
		p.findImages()
	}
	for _, n := range p.namespaces {
		p.addUsers(n)
	}
	p.previewMembers()
	p.checkPorts()
	p.checkClaims()
	if err := p.err(); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close lets go of the images.
func (p *Plan) Close() {
	for _, lease := range p.leases {
		// The controllers and pods have leases of their own.
		_ = lease.Close()
	}
	p.leases = nil
}

func (p *Plan) members() (all []*member) {
	for _, n := range p.namespaces {
		all = append(all, n.members...)
	}
	return all
}

func (p *Plan) err() error {
	if len(p.flagErrors) == 0 {
		return p.findings.Err()
	}
	return errors.Join(append(slices.Clone(p.flagErrors), p.findings.Err())...)
}

// refuse records an error that no file is to blame for, once however many members it concerns.
func (p *Plan) refuse(err error) {
	if !slices.ContainsFunc(p.flagErrors, func(other error) bool { return other.Error() == err.Error() }) {
		p.flagErrors = append(p.flagErrors, err)
	}
}

// blame records an error, if there is one, at the member's place, unless it has a place of its own.
func (p *Plan) blame(m *member, err error) { p.blameAt(m, m.change.at(), err) }

func (p *Plan) blameAt(m *member, at document.Place, err error) {
	for _, one := range Flatten(err) {
		m.isRefused = true
		problems, hasPlace := errors.AsType[manifest.Problems](one)
		switch {
		case hasPlace:
			p.findings.Add(&document.Findings{Errors: problems})
		case len(p.members()) == 1 && !at.Written():
			p.refuse(one)
		default:
			for line := range strings.Lines(one.Error()) {
				p.findings.Errorf(at, "%s: %s", m, strings.TrimSuffix(line, "\n"))
			}
		}
	}
}

// Flatten returns the errors that errors.Join has joined.
func Flatten(err error) (all []error) {
	if err == nil {
		return nil
	}
	joined, isJoined := err.(interface{ Unwrap() []error })
	if !isJoined {
		return []error{err}
	}
	for _, one := range joined.Unwrap() {
		all = append(all, Flatten(one)...)
	}
	return all
}

// readNamespaces sets the applications beside the records of their namespaces, and of any other that is to be pruned.
func (p *Plan) readNamespaces() error {
	r := p.request
	applications := slices.Clone(r.Applications)
	if r.Prune {
		applications = withRecorded(r.root(), applications)
	}
	for i, app := range applications {
		record, err := readRecord(r.root(), app.Namespace)
		isUsed := i < len(r.Applications)
		if err != nil && isUsed {
			return err
		} else if err != nil {
			r.Workload.Warn(err)
			continue
		}
		n := &namespacePlan{Application: app, record: record, objects: objectEntries(app, &r.Scope)}
		for _, w := range app.Workloads {
			n.members = append(n.members, newWorkloadMember(r, w, record))
		}
		for _, pod := range app.Pods {
			n.members = append(n.members, newPodMember(r, pod))
		}
		if r.Prune {
			n.pruned = slices.DeleteFunc(slices.Clone(record.Entries), func(e *entry) bool {
				return n.holds(e) || !r.Scope.covers(e.Origin, app.Namespace, isUsed)
			})
		}
		if isUsed || len(n.pruned) > 0 {
			p.namespaces = append(p.namespaces, n)
		}
	}
	return nil
}

// withRecorded adds an empty application for each other namespace that has a record.
func withRecorded(root string, applications []*manifest.Application) []*manifest.Application {
	for _, namespace := range recordedNamespaces(root) {
		if !slices.ContainsFunc(applications, func(app *manifest.Application) bool { return app.Namespace == namespace }) {
			applications = append(applications, &manifest.Application{Namespace: namespace})
		}
	}
	return applications
}

// holds reports whether the files still have what an entry is for.
func (n *namespacePlan) holds(e *entry) bool {
	return slices.ContainsFunc(n.objects, e.sameAs) ||
		slices.ContainsFunc(n.members, func(m *member) bool { return m.entry.sameAs(e) }) ||
		e.Member != nil && slices.Contains(n.Inactive, e.Name)
}

// objectEntries lists all of an application that stands for no pod.
func objectEntries(app *manifest.Application, scope *Scope) []*entry {
	all := &record{}
	named := func(kind, name string) *entry {
		e := &entry{Kind: kind, Name: name, Origin: scope.origin("")}
		if known := all.find(e); known != nil {
			return known
		}
		all.put(e)
		return e
	}
	for _, o := range app.Objects {
		e := named(o.Kind, o.Name)
		e.Source, e.Origin = &o.Source, scope.origin(o.Source.File)
	}
	for _, service := range app.Services {
		named("Service", service.Name).Service = service
	}
	for _, policy := range app.Policies {
		named("NetworkPolicy", policy.Name).Policy = policy
	}
	for _, network := range app.Networks {
		named(networkKind, network.Name).Network = &network
	}
	for _, claim := range app.Claims {
		named(claimKind, claim)
	}
	return all.Entries
}

// addUsers adds the pods and workloads that the files do not hold, but that use an object of theirs.
func (p *Plan) addUsers(n *namespacePlan) {
	change := &kubernetes.Rebinding{Applied: n.Objects}
	for _, e := range n.pruned {
		if e.Kind == "Service" && e.Member == nil {
			change.Removed = append(change.Removed, e.Name)
		}
	}
	if len(change.Applied)+len(change.Removed) == 0 {
		return
	}
	isSpokenFor := func(name string) bool {
		like := &entry{Name: name, Member: &memberEntry{}}
		return n.holds(like) || slices.ContainsFunc(n.pruned, like.sameAs)
	}
	users := slices.Concat(
		p.workloadUsers(n.Namespace, change, isSpokenFor),
		p.podUsers(n.Namespace, change, isSpokenFor),
	)
	n.members = append(n.members, users...)
}

// blameUser records why a pod or workload that is not in the files cannot take their objects.
func (p *Plan) blameUser(user Result, err error) {
	problems, hasPlace := errors.AsType[manifest.Problems](err)
	if !hasPlace {
		p.refuse(fmt.Errorf("%s: %w", user, err))
	}
	for _, problem := range problems {
		problem.Message = fmt.Sprintf("%s would break: %s", user, problem.Message)
		p.findings.Errors = append(p.findings.Errors, problem)
	}
}

// previewMembers finds out what would become of each member, and leaves out the users that would stay as they are.
func (p *Plan) previewMembers() {
	ready := slices.DeleteFunc(p.members(), func(m *member) bool { return m.isRefused || !m.hasImages })
	for i, err := range inParallel(ready, func(m *member) (err error) {
		if m.effect, err = m.change.preview(); err != nil {
			return err
		}
		return p.checkHost(m)
	}) {
		p.blame(ready[i], err)
	}
	for _, n := range p.namespaces {
		n.members = slices.DeleteFunc(n.members, func(m *member) bool {
			return m.isUser && m.effect != nil && m.effect.outcome == Unchanged
		})
	}
}

// checkHost refuses a member that would have new pods, if this host cannot give them all that they ask for.
func (p *Plan) checkHost(m *member) error {
	if m.isUser || m.effect.outcome != Created && m.effect.outcome != Restarted {
		return nil
	}
	engine := oci.Fast
	if p.request.Workload.Engine == string(oci.Libcontainer) {
		engine = oci.Libcontainer
	}
	return oci.CheckHost(m.change.pod(), engine, m.change.operator().Confinement)
}

// Results say what Commit would do.
func (p *Plan) Results() (results []Result) {
	for _, n := range p.namespaces {
		results = append(results, n.objectResults()...)
		for _, m := range n.members {
			result := m.entry.result(n.Namespace, m.effect.outcome)
			result.Reasons = m.effect.reasons
			results = append(results, result)
		}
		for _, e := range n.pruned {
			if e.Member == nil || p.findPruned(n.Namespace, e) != nil {
				results = append(results, e.result(n.Namespace, prunedOutcome(e)))
			}
		}
	}
	return results
}

func prunedOutcome(e *entry) string {
	if e.Kind == claimKind {
		return Kept + ", with its data; `podinit volume rm` deletes it"
	}
	return Removed
}

// objectResults says what becomes of the objects that stand for no pod.
func (n *namespacePlan) objectResults() (results []Result) {
	for _, e := range n.objects {
		outcome := Configured
		if before := n.record.find(e); before == nil {
			outcome = Created
		} else if sameContent(e, before) {
			outcome = Unchanged
		}
		results = append(results, e.result(n.Namespace, outcome))
	}
	for _, ignored := range n.Ignored {
		kind, name, _ := strings.Cut(ignored, "/")
		results = append(results, Result{Kind: kind, Name: name, Namespace: n.Namespace, Outcome: Ignored})
	}
	return results
}

// sameContent reports whether two entries say the same, however their files are laid out.
func sameContent(a, b *entry) bool {
	if a.Source != nil && b.Source != nil {
		return kubernetes.SameObject(a.object(), b.object())
	}
	first, second := *a, *b
	first.Origin = second.Origin
	return bytes.Equal(asJSON(first), asJSON(second))
}

// Warnings tell of the flags that shaped the last revision of a member, and that this apply lacks.
func (p *Plan) Warnings() (warnings []string) {
	for _, n := range p.namespaces {
		for _, m := range n.members {
			var dropped []string
			for _, name := range m.effect.droppedEnv {
				dropped = append(dropped, "-e "+name)
			}
			for _, name := range n.droppedMappings(m) {
				dropped = append(dropped, "--image for "+name)
			}
			if dropped != nil {
				warnings = append(warnings, fmt.Sprintf("%s: this apply drops %s, which the last one gave",
					m, strings.Join(dropped, " and ")))
			}
		}
	}
	return warnings
}

// droppedMappings names the member's images that --image stood in for at the last apply, and no longer does.
func (n *namespacePlan) droppedMappings(m *member) (names []string) {
	before := n.record.find(m.entry)
	if before == nil || m.isUser || m.effect.outcome != Restarted && m.effect.outcome != Configured {
		return nil
	}
	for _, name := range before.Member.Mapped {
		isUsed := slices.ContainsFunc(m.change.pod().Apps, func(app *manifest.App) bool { return image.Same(app.Image, name) })
		if isUsed && !slices.Contains(m.entry.Member.Mapped, name) {
			names = append(names, name)
		}
	}
	return names
}

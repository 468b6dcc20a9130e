package application

import (
	"slices"

	"podinit/controller"
	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/kubernetes"
	"podinit/stage0/config"
)

// A workloadChange applies a workload through its controller.
type workloadChange struct {
	request  controller.Request
	entry    *memberEntry
	settings *config.Config
	// lastDigest is the Digest of the last apply.
	lastDigest string
	// isFinished is set for a Job that has run its course.
	isFinished bool
}

func newWorkloadMember(r *Request, w *manifest.Workload, last *record) *member {
	e := workloadEntry(w, &r.Scope)
	c := &workloadChange{request: r.Workload, entry: e.Member}
	c.request.Sample, c.request.Sources = w.Sample(), w.Template.Files
	if before := last.find(e); before != nil && isAsApplied(findWorkload(r.root(), w.Identity()), before) {
		c.lastDigest = before.Member.Digest
	}
	return &member{namespace: w.Identity().Namespace, entry: e, change: c}
}

func workloadEntry(w *manifest.Workload, scope *Scope) *entry {
	e := &entry{
		Kind:   w.Kind,
		Name:   w.Name,
		Origin: scope.origin(w.At().File()),
		Member: &memberEntry{Claims: claimsOf(w.Sample())},
	}
	if w.StatefulSet != nil {
		for _, claim := range w.StatefulSet.Claims {
			e.Member.ClaimPrefixes = append(e.Member.ClaimPrefixes, claim.Name+"-"+w.Name+"-")
		}
	}
	return e
}

// findWorkload returns nil if there is none of that name in that namespace.
func findWorkload(root string, id manifest.Identity) *controller.Workload {
	key, err := controller.Locate(root, id)
	if err != nil {
		return nil
	}
	return controller.Find(root, key)
}

// isAsApplied reports whether a workload is the one that an entry was made for, and not a later one of its name.
func isAsApplied(w *controller.Workload, e *entry) bool {
	if w == nil || w.Err() != nil {
		return w != nil
	}
	return w.Manifest().Kind == e.Kind && (e.Member.UID == "" || e.Member.UID == w.UID())
}

// workloadUsers returns the members for the workloads that a change to a namespace's objects may concern.
func (p *Plan) workloadUsers(
	namespace string, objects *kubernetes.Rebinding, isSpokenFor func(name string) bool,
) (users []*member) {
	all, _ := controller.List(p.request.root())
	for _, w := range all {
		id := w.Identity()
		if w.Err() != nil || id.Namespace != namespace || isSpokenFor(id.Name) {
			continue
		}
		e := &entry{Kind: w.Manifest().Kind, Name: id.Name, Member: &memberEntry{}}
		request, err := w.Rebound(p.request.Workload.Root, objects)
		if err != nil {
			p.blameUser(e.result(namespace, ""), err)
		} else if request != nil {
			request.Warn = p.request.Workload.Warn
			c := &workloadChange{request: *request, entry: e.Member}
			users = append(users, &member{namespace: namespace, entry: e, change: c, isUser: true, hasImages: true})
		}
	}
	return users
}

func (c *workloadChange) pod() *manifest.Pod       { return c.request.Sample }
func (c *workloadChange) at() document.Place       { return c.request.Sample.Workload().At() }
func (c *workloadChange) operator() *config.Config { return c.settings }

func (c *workloadChange) publish(port manifest.Port) {
	c.request.Publish = append(c.request.Publish, port)
}

func (c *workloadChange) check() (err error) {
	c.settings, err = c.request.Check()
	return err
}

func (c *workloadChange) useImages(images map[string]*manifest.Image) error {
	return c.request.UseImages(images)
}

func (c *workloadChange) preview() (*effect, error) {
	preview, err := c.request.Preview(c.lastDigest)
	if err != nil {
		return nil, err
	}
	c.entry.Digest, c.isFinished = preview.OwnDigest, preview.Finished
	if preview.Creates {
		c.request.UID = manifest.NewUID()
		c.entry.UID = c.request.UID
	} else {
		c.noteUID()
	}
	e := &effect{
		outcome:    Unchanged,
		reasons:    slices.Concat(preview.Restarts, preview.Configures),
		droppedEnv: preview.DroppedEnv,
		ports:      preview.Ports,
		claims:     preview.Claims,
	}
	e.reasons = withoutRepeats(e.reasons)
	switch {
	case preview.Creates:
		e.outcome = Created
	case preview.Restarts != nil:
		e.outcome = Restarted
	case preview.Configures != nil:
		e.outcome = Configured
	}
	return e, nil
}

func withoutRepeats(all []string) (unique []string) {
	for _, text := range all {
		if !slices.Contains(unique, text) {
			unique = append(unique, text)
		}
	}
	return unique
}

func (c *workloadChange) commit() (outcome string, err error) {
	outcome = controller.UnchangedAndEnded
	if !c.isFinished {
		outcome, err = controller.Apply(c.request)
	}
	// Another command may have made or replaced the workload since the preview.
	c.noteUID()
	return outcome, err
}

// noteUID gives the entry the UID of the workload that has its name, if there is one.
func (c *workloadChange) noteUID() {
	if w := findWorkload(c.request.Root.Path, c.pod().Workload().Identity()); w != nil && w.Err() == nil {
		c.entry.UID = w.UID()
	}
}

package application

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"podinit/controller"
	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/kubernetes"
	"podinit/manifest/workloads"
	"podinit/stage0"
	"podinit/stage0/config"
	"podinit/stage0/pods"
)

// A podChange applies a lone pod.
type podChange struct {
	request  *Request
	compiled *manifest.Pod
	saved    pods.Saved
	settings config.Config
	// existing is the pod of that name, which may have ended or never have been. last is what it was started from.
	existing *pods.Pod
	last     *pods.Saved
	outcome  string
}

func newPodMember(r *Request, pod *manifest.LonePod) *member {
	c := &podChange{request: r, compiled: pod.Pod, saved: r.Pod}
	c.saved.Files = pod.Sources
	return &member{namespace: pod.Identity().Namespace, entry: podEntry(pod, &r.Scope), change: c}
}

func podEntry(pod *manifest.LonePod, scope *Scope) *entry {
	return &entry{
		Kind:   podKind,
		Name:   pod.Name,
		Origin: scope.origin(pod.Sources[0].File),
		Member: &memberEntry{Claims: claimsOf(pod.Pod)},
	}
}

func findPod(root string, id manifest.Identity) *pods.Pod {
	return pods.Find(root, pods.Locate(root, id))
}

// podUsers returns the members for the lone pods that a change to a namespace's objects may concern.
func (p *Plan) podUsers(
	namespace string, objects *kubernetes.Rebinding, isSpokenFor func(name string) bool,
) (users []*member) {
	all, _ := pods.ListIn(p.request.root(), namespace)
	for _, pod := range all {
		id := pod.Identity()
		saved, err := pod.LastSaved()
		if !pod.Live || err != nil || isSpokenFor(id.Name) {
			continue
		}
		if saved.Files = objects.ApplyToPod(saved.Files, saved.Workload); saved.Files == nil {
			continue
		}
		e := &entry{Kind: podKind, Name: id.Name, Member: &memberEntry{}}
		c := &podChange{request: p.request, saved: *saved}
		if c.compiled, err = p.request.CompilePod(id, saved); err == nil {
			err = errors.Join(c.check(), c.compiled.UseImages(saved.Images))
		}
		if err != nil {
			p.blameUser(e.result(namespace, ""), err)
		} else {
			users = append(users, &member{namespace: namespace, entry: e, change: c, isUser: true, hasImages: true})
		}
	}
	return users
}

func (c *podChange) pod() *manifest.Pod         { return c.compiled }
func (c *podChange) at() document.Place         { return c.compiled.At() }
func (c *podChange) operator() *config.Config   { return &c.settings }
func (c *podChange) publish(port manifest.Port) { c.saved.Publish = append(c.saved.Publish, port) }

func (c *podChange) check() (err error) {
	root, id := c.request.root(), c.compiled.Identity()
	if w := findWorkload(root, id); w != nil && w.IsWanted() {
		return fmt.Errorf("%s has that name; to replace it, first run `podinit rm --force %s`", w.Manifest(), id.Key())
	}
	c.existing = findPod(root, id)
	// One that ran in the foreground, with --rm or under an earlier release has kept nothing.
	c.last, _ = c.existing.LastSaved()
	if c.last != nil && (c.existing.Live || c.existing.Interrupted()) {
		c.keepFlags()
	}
	if c.settings, err = savedOperator(&c.saved); err != nil {
		return err
	}
	_, admitErr := stage0.Admit(c.compiled, &c.settings, c.saved.Network, c.saved.Engine)
	_, portsErr := pods.PublishedPorts(c.compiled, c.saved.Publish)
	return errors.Join(admitErr, portsErr, c.request.Workload.Root.CheckClaimsLast(c.compiled))
}

// keepFlags takes over from the pod's last start the flags that stay unless they are given.
func (c *podChange) keepFlags() {
	next, last := &c.saved, c.last
	if len(next.Publish) == 0 {
		next.Publish = last.Publish
	}
	if !c.request.Workload.NetworkGiven && last.NetworkByFlag {
		next.Network, next.NetworkByFlag = last.Network, true
	}
	if next.Config == "" {
		next.Config, next.ConfigText = last.Config, last.ConfigText
	}
	next.Engine = cmp.Or(next.Engine, last.Engine)
}

// savedOperator returns the settings of --config as they were, or else the default file's as they are.
func savedOperator(saved *pods.Saved) (config.Config, error) {
	if saved.Config == "" {
		return config.Load("")
	}
	return config.Parse(saved.Config, saved.ConfigText)
}

func (c *podChange) useImages(images map[string]*manifest.Image) error {
	if err := c.compiled.UseImages(images); err != nil {
		return err
	}
	c.saved.Images = map[string]*manifest.Image{}
	for name := range c.compiled.UsedImages() {
		c.saved.Images[name] = images[name]
	}
	return c.settings.Admit(c.compiled)
}

func (c *podChange) preview() (*effect, error) {
	published, err := pods.PublishedPorts(c.compiled, c.saved.Publish)
	if err != nil {
		return nil, err
	}
	e := &effect{outcome: Created, ports: asPublished(published), claims: pods.ClaimUses(c.compiled, "pod/"+c.compiled.Name)}
	switch {
	case c.existing.Live:
		if err := c.previewLive(e); err != nil {
			return nil, err
		}
	case c.last != nil && c.hasSucceeded():
		if e.reasons = c.differences(); e.reasons == nil {
			e = &effect{outcome: Unchanged}
		}
	}
	c.outcome = e.outcome
	return e, nil
}

// hasSucceeded reports whether the pod has run its course. Like a Job, it is then not run again unless it has changed.
func (c *podChange) hasSucceeded() bool {
	end, err := c.existing.Status()
	return err == nil && !c.existing.Interrupted() && !end.Status.StopRequested &&
		end.Status.ExitCode != nil && *end.Status.ExitCode == 0
}

// differences names the fields and flags in which the pod differs from its last start.
func (c *podChange) differences() []string {
	id := c.compiled.Identity()
	now, nowErr := c.request.CompilePod(id, &c.saved)
	before, beforeErr := c.request.CompilePod(id, c.last)
	if cmp.Or(nowErr, beforeErr) != nil || cmp.Or(now.UseImages(c.saved.Images), before.UseImages(c.last.Images)) != nil {
		return []string{"its last manifest can no longer be read"}
	}
	now.UID = before.UID
	flags := func(saved *pods.Saved) pods.Saved {
		return pods.Saved{Publish: saved.Publish, Network: saved.Network, Engine: cmp.Or(saved.Engine, stage0.Auto)}
	}
	return slices.Concat(workloads.ChangedFields("", now, before), workloads.ChangedFlags(flags(&c.saved), flags(c.last)))
}

func (c *podChange) commit() (outcome string, err error) {
	switch {
	case c.existing.Live:
		return c.commitLive()
	case c.outcome == Unchanged:
		return controller.UnchangedAndEnded, nil
	default:
		return Created, c.request.StartPod(c.compiled.Identity(), &c.saved)
	}
}

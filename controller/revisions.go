package controller

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"podinit/manifest"
	"podinit/manifest/workloads"
	"podinit/policy/workload"
)

// A template is a revision that has been compiled, and can make pods.
type template struct {
	*workloads.Revision
	storage manifest.Storage
	// files is filesOf the revision.
	files string
	// leases keep its images in the store. err says why one of them could not be leased.
	leases []*os.File
	err    error
}

func (c *controller) revisions() []*Revision { return c.desired.Revisions }
func (c *controller) current() *Revision     { return c.desired.current() }

func (c *controller) revision(hash string) *Revision {
	return c.revisions()[slices.IndexFunc(c.revisions(), func(r *Revision) bool { return r.Hash == hash })]
}

func (c *controller) sample(hash string) *manifest.Pod { return c.templates[hash].Sample }

// spec returns the workload's spec as it was when the revision was last applied.
func (c *controller) spec(hash string) manifest.Spec { return c.sample(hash).Workload().Spec }

// isExclusive reports whether a pod of the revision must end before its replacement starts.
func (c *controller) isExclusive(hash string) bool {
	t := c.templates[hash]
	return t != nil && workload.IsExclusive(c.desired.Workload, t.storage)
}

// prepare compiles a template and leases its images. A lease that fails is the template's err, and no
// error here.
func (c *controller) prepare(source *manifest.Template) (*template, error) {
	revision, err := workloads.Compile(source)
	if err != nil {
		return nil, err
	}
	t := &template{Revision: revision, storage: revision.Sample.WrittenStorage(), files: filesOf(revision)}
	for name, image := range source.Images {
		if image.ID == "" {
			continue
		}
		if lease, err := c.lease(image.ID); err != nil {
			t.err = fmt.Errorf("image %s: %w; apply the workload again", name, err)
		} else {
			t.leases = append(t.leases, lease)
		}
	}
	return t, nil
}

// lease keeps a stored image from being removed until the file is closed.
func (c *controller) lease(id string) (*os.File, error) {
	images, err := c.images()
	if err != nil {
		return nil, err
	}
	held, err := images.Find(id)
	if err != nil {
		return nil, err
	}
	return held.Lease, nil
}

func (t *template) release() { closeAll(t.leases) }

// admit holds a revision to the operator's rules, before anything is changed for it.
func (c *controller) admit(t *template, settings Settings) error {
	opts, err := settings.admit(t.Sample)
	if err = errors.Join(err, t.err); err == nil {
		c.limits = opts.Records
	}
	return err
}

// revised gives the next desired state, in which that revision is the one that is wanted.
func (d *desired) revised(wanted Revision) *desired {
	next := *d
	wanted.Number = 1
	if len(d.Revisions) > 0 && d.current().Hash == wanted.Hash {
		wanted.Number, wanted.Created = d.current().Number, d.current().Created
	} else if len(d.Revisions) > 0 {
		wanted.Number = d.current().Number + 1
	}
	others := slices.DeleteFunc(slices.Clone(d.Revisions), func(r *Revision) bool { return r.Hash == wanted.Hash })
	next.Revisions = append(others, &wanted)
	return &next
}

// newRevision describes a template for the history. revised gives it its number.
func newRevision(hash string, w *manifest.Workload, t *template) Revision {
	r := Revision{
		Hash:    hash,
		Created: time.Now().UTC().Truncate(time.Second),
		Cause:   w.Annotations["kubernetes.io/change-cause"],
	}
	for _, app := range t.Sample.Apps {
		if image := cmp.Or(app.Image, app.Rootfs); !slices.Contains(r.Images, image) {
			r.Images = append(r.Images, image)
		}
	}
	return r
}

// trimRevisions drops the oldest past the limit, but none that has pods or may get some.
func (c *controller) trimRevisions() {
	excess := len(c.revisions()) - 1 - c.traits().historyLimit
	// Until the progress is stored, an earlier one may still name the revision.
	if excess <= 0 || c.pending != nil {
		return
	}
	next, dropped := *c.desired, []string{}
	next.Revisions = slices.DeleteFunc(slices.Clone(c.revisions()), func(r *Revision) bool {
		if !slices.Contains(c.revisions()[:excess], r) || c.kind.needs(r.Hash) ||
			slices.ContainsFunc(c.live, func(p *pod) bool { return p.Revision == r.Hash }) {
			return false
		}
		dropped = append(dropped, r.Hash)
		return true
	})
	if len(dropped) == 0 || c.storeDesired(&next, nil) != nil {
		return
	}
	c.desired = &next
	for _, hash := range dropped {
		c.templates[hash].release()
		delete(c.templates, hash)
		_ = os.Remove(c.path(templatesDir, hash))
	}
}

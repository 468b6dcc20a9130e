package controller

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"podinit/manifest"
	"podinit/policy/workload"
	"podinit/stage0/pods"
)

// Change is what `run` and `apply` ask for.
type Change struct {
	Workload *manifest.Workload `json:"workload"`
	Template *manifest.Template `json:"template"`
	Settings Settings           `json:"settings"`
}

// A template is a revision's, ready for use.
type template struct {
	*manifest.Template
	sample  *manifest.Pod
	storage manifest.Storage
	leases  []*os.File
	// fault is why its images could not be leased again.
	fault error
}

func (c *controller) revisions() []*Revision { return c.desired.Revisions }
func (c *controller) current() *Revision     { return c.desired.current() }

func (c *controller) revision(hash string) *Revision {
	return c.revisions()[slices.IndexFunc(c.revisions(), func(r *Revision) bool { return r.Hash == hash })]
}

func (c *controller) sample(hash string) *manifest.Pod { return c.templates[hash].sample }

// spec is the workload's as it was when the revision was last applied.
func (c *controller) spec(hash string) manifest.Spec { return c.sample(hash).Workload().Spec }

// isExclusive reports whether a pod of the revision must end before its replacement starts.
func (c *controller) isExclusive(hash string) bool {
	t := c.templates[hash]
	return t != nil && workload.IsExclusive(c.desired.Workload, t.storage)
}

func (c *controller) prepare(source *manifest.Template) (*template, error) {
	sample, err := source.Sample()
	if err != nil {
		return nil, err
	}
	t := &template{Template: source, sample: sample, storage: sample.WrittenStorage()}
	for name, image := range source.Images {
		if image.ID == "" {
			continue
		}
		if lease, err := c.host.Lease(image.ID); err != nil {
			t.fault = fmt.Errorf("image %s: %w; apply the workload again", name, err)
		} else {
			t.leases = append(t.leases, lease)
		}
	}
	return t, nil
}

func (t *template) release() {
	for _, lease := range t.leases {
		_ = lease.Close()
	}
}

// admit holds a revision to the operator's rules, before anything is changed for it.
func (c *controller) admit(t *template, settings Settings) error {
	opts, err := c.host.Prepare(t.sample, settings)
	if err = errors.Join(err, t.fault); err == nil {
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
	next.Revisions = append(
		slices.DeleteFunc(slices.Clone(d.Revisions), func(r *Revision) bool { return r.Hash == wanted.Hash }),
		&wanted,
	)
	return &next
}

func revisionOf(change *Change, t *template) (Revision, error) {
	hash, err := t.Hash()
	r := Revision{
		Hash:    hash,
		Created: time.Now().UTC().Truncate(time.Second),
		Cause:   change.Workload.Annotations["kubernetes.io/change-cause"],
	}
	for _, app := range t.sample.Apps {
		if image := cmp.Or(app.Image, app.Rootfs); !slices.Contains(r.Images, image) {
			r.Images = append(r.Images, image)
		}
	}
	return r, err
}

// create leaves an ended workload of the same name alone until nothing else can be refused.
func (c *controller) create(change *Change, ended *Workload) (listener *net.UnixListener, err error) {
	namesake := pods.Find(c.root, c.name)
	if namesake.Live {
		return nil, fmt.Errorf(
			"a pod named %s is already running; stop it, or give this workload another name with --name",
			c.name,
		)
	}
	// Or else it could never be applied again.
	if err := change.checkSize(); err != nil {
		return nil, err
	}
	t, err := c.prepare(change.Template)
	if err != nil {
		return nil, err
	}
	first, err := revisionOf(change, t)
	if err = errors.Join(err, c.admit(t, change.Settings), c.checkClaims(change.Workload, t)); err != nil {
		return nil, err
	}
	c.desired = (&desired{
		Version: formatVersion, UID: manifest.NewUID(), Created: time.Now(), Generation: 1, Workload: change.Workload, Settings: change.Settings,
	}).revised(first)
	c.templates[first.Hash] = t
	if err = c.emptyOutputs(); err == nil {
		err = c.begin(nil, os.O_TRUNC)
	}
	if err == nil {
		err = c.kind.configure(c.desired)
	}
	if err != nil {
		return nil, err
	}
	if namesake.Exists() {
		err = namesake.Remove()
	}
	if ended != nil {
		c.inheritRecords(ended)
	}
	if err = errors.Join(
		err,
		c.empty(),
		os.Mkdir(c.path(templatesDir), 0o700),
		os.Mkdir(c.path(resultsDir), 0o700),
	); err == nil {
		listener, err = c.listen()
	}
	if err == nil {
		err = c.storeDesired(c.desired, t)
	}
	if err != nil {
		c.kind.close()
		return nil, err
	}
	c.note("created", "", "revision 1")
	return listener, nil
}

func (c *controller) begin(saved []byte, eventsMode int) (err error) {
	if c.voice, err = newVoice(c.host, c.path(eventsFile), c.desired.Settings, eventsMode); err != nil {
		return err
	}
	c.holdOutputs()
	c.kind, err = newKind(c, c.desired.Workload, saved)
	return err
}

func (c *controller) storeDesired(next *desired, fresh *template) error {
	durable := next.Settings.orLess(mustBeThere)
	if fresh != nil {
		if err := keep(
			c.path(templatesDir, next.current().Hash),
			storedTemplate{formatVersion, fresh.Template},
			durable,
		); err != nil {
			return err
		}
	}
	return keep(c.path(desiredFile), next, durable)
}

// desire makes next the desired state, or leaves all as it was.
func (c *controller) desire(next *desired, fresh *template) (err error) {
	old, hash := c.desired, next.current().Hash
	replaced := c.templates[hash]
	if err := c.checkNewClaims(old, next, cmp.Or(fresh, replaced)); err != nil {
		return err
	}
	next.Generation++
	if fresh != nil {
		c.templates[hash] = fresh
	}
	c.desired = next
	if err = c.configure(old, next); err == nil {
		if err = c.storeDesired(next, fresh); err == nil {
			if fresh != nil && replaced != nil {
				// A pod that is being launched may be using them.
				fresh.release()
				fresh.leases = replaced.leases
			}
			return nil
		}
	}
	c.desired, c.templates[hash] = old, replaced
	if replaced == nil {
		delete(c.templates, hash)
	}
	return errors.Join(err, c.configure(next, old))
}

func (c *controller) apply(change *Change, uid string) (outcome string, err error) {
	if change == nil || change.Workload == nil || change.Template == nil {
		return "", errors.New("the request has no workload")
	} else if uid != c.desired.UID {
		return "", ErrReplaced
	}
	t, err := c.prepare(change.Template)
	if err != nil {
		return "", err
	}
	wanted, err := revisionOf(change, t)
	old := c.desired
	if current := old.current().Hash; wanted.Hash != current && t.SameAs(c.templates[current].Template) {
		wanted.Hash = current
	}
	next := old.revised(wanted)
	next.Workload, next.Settings = change.Workload, change.Settings
	held := c.templates[wanted.Hash]
	if err = errors.Join(err, c.admit(t, next.Settings)); err == nil && held != nil && held.fault != nil {
		// Its images are back, and no launch has used its leases.
		held.release()
		held.leases, held.fault, t.leases = t.leases, nil, nil
	}
	if k, isDeployment := c.kind.(*deployment); isDeployment && err == nil {
		k.retrySetup()
	}
	if err != nil || string(asJSON(next)) == string(asJSON(old)) {
		t.release()
		return "unchanged", err
	}
	if err = c.desire(next, t); err != nil {
		t.release()
		return "", err
	}
	outcome = "configured"
	if next.current().Number != old.current().Number {
		outcome += ": revision " + strconv.Itoa(next.current().Number)
	}
	c.announce("applied", "was "+outcome)
	return outcome, nil
}

func (c *controller) scale(replicas int) (outcome string, err error) {
	next, w := *c.desired, *c.desired.Workload
	if w.Deployment == nil {
		return "", fmt.Errorf("%s has no replicas; change its manifest, and apply that", &w)
	} else if replicas < 0 || replicas > manifest.MaxPods {
		return "", fmt.Errorf("replicas must be from 0 to %d on one machine", manifest.MaxPods)
	}
	spec := *w.Deployment
	next.Workload, w.Deployment, spec.Replicas = &w, &spec, replicas
	if err = c.desire(&next, nil); err != nil {
		return "", err
	}
	outcome = "scaled to " + strconv.Itoa(replicas)
	c.announce("scaled", "was "+outcome)
	return outcome, nil
}

// undo makes an earlier revision the newest. Number 0 is the one before the current.
func (c *controller) undo(number int) (outcome string, err error) {
	w, all := c.desired.Workload, c.revisions()
	i := slices.IndexFunc(all, func(r *Revision) bool { return r.Number == number })
	if number == 0 {
		i = len(all) - 2
	}
	switch {
	case w.Job != nil || w.Kind == "ReplicaSet":
		return "", fmt.Errorf("%s has no rollouts", w)
	case w.Deployment != nil && w.Deployment.Paused:
		return "", fmt.Errorf("%s is paused; first apply it without `paused`", w)
	case i < 0 && number == 0:
		return "", fmt.Errorf("%s has no earlier revision", w)
	case i < 0:
		numbers := make([]string, len(all))
		for i, r := range all {
			numbers[i] = strconv.Itoa(r.Number)
		}
		return "", fmt.Errorf("%s has no revision %d; it has %s", w, number, strings.Join(numbers, ", "))
	case i == len(all)-1:
		return "unchanged", nil
	}
	if err = c.admit(c.templates[all[i].Hash], c.desired.Settings); err == nil {
		err = c.desire(c.desired.revised(*all[i]), nil)
	}
	if err != nil {
		return "", err
	}
	outcome = fmt.Sprintf("rolled back to revision %d, which is now %d", all[i].Number, c.current().Number)
	c.announce("applied", "was "+outcome)
	return outcome, nil
}

// defaultHistory is for a kind whose spec has no limit of its own.
const defaultHistory = 10

// trimRevisions drops the oldest past the limit, but none that has pods or may get some.
func (c *controller) trimRevisions() {
	excess := len(c.revisions()) - 1 - defaultHistory
	if spec := c.desired.Workload.Deployment; spec != nil {
		excess = len(c.revisions()) - 1 - spec.RevisionHistoryLimit
	}
	// Until the progress is stored, an earlier one may still name the revision.
	if excess <= 0 || c.pending != nil {
		return
	}
	next, dropped := *c.desired, []string{}
	needy, _ := c.kind.(interface{ needs(hash string) bool })
	next.Revisions = slices.DeleteFunc(slices.Clone(c.revisions()), func(r *Revision) bool {
		if !slices.Contains(c.revisions()[:excess], r) || needy != nil && needy.needs(r.Hash) ||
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

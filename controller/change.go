package controller

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"podinit/internal/atomicfile"
	"podinit/manifest"
)

// Change is what `run` and `apply` ask for.
type Change struct {
	Workload *manifest.Workload `json:"workload"`
	Template *manifest.Template `json:"template"`
	Settings Settings           `json:"settings"`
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
	if current := old.current().Hash; wanted.Hash != current && makeSamePods(t.Template, c.templates[current].Template) {
		wanted.Hash = current
	}
	next := old.revised(wanted)
	next.Workload, next.Settings = change.Workload, change.Settings
	held := c.templates[wanted.Hash]
	if err = errors.Join(err, c.admit(t, next.Settings)); err == nil && held != nil && held.err != nil {
		// Its images are back, and no launch has used its leases.
		held.release()
		held.leases, held.err, t.leases = t.leases, nil, nil
	}
	if err == nil {
		c.kind.accepted()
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
	next := *c.desired
	if c.traits().replicas == nil {
		return "", fmt.Errorf("%s has no replicas; change its manifest, and apply that", next.Workload)
	}
	if replicas < 0 || replicas > manifest.MaxPods {
		return "", fmt.Errorf("replicas must be from 0 to %d on one machine", manifest.MaxPods)
	}
	next.Workload = withReplicas(next.Workload, replicas)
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
	case !c.traits().hasRollouts:
		return "", fmt.Errorf("%s has no rollouts", w)
	case c.traits().isPaused:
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

func (c *controller) storeDesired(next *desired, fresh *template) error {
	durable := next.Settings.durability(atomicfile.Synced)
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

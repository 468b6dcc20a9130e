package controller

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"podinit/internal/atomicfile"
	"podinit/manifest"
	"podinit/stage0"
)

// Change is what `run` and `apply` ask for.
type Change struct {
	Workload *manifest.Workload `json:"workload"`
	Template *manifest.Template `json:"template"`
	Settings Settings           `json:"settings"`
}

// errTemplateFixed means that an apply would change the template of a workload that runs to completion.
var errTemplateFixed = errors.New("the workload's template cannot change")

// apply makes a change to the workload that has that uid, and says what became of it.
func (c *controller) apply(change *Change, uid string) (outcome string, err error) {
	if change.Workload == nil || change.Template == nil {
		return "", errors.New("the request has no workload")
	}
	if uid != c.desired.UID {
		return "", ErrReplaced
	}
	// No manifest has the time of a restart, and to drop it would restart the pods again.
	change.Template.RestartedAt = c.templates[c.current().Hash].Template.RestartedAt
	if movesPods(change.Workload, c.desired.Settings, change.Settings) {
		change.Template.RestartedAt = time.Now().UTC().Format(time.RFC3339Nano)
	}
	t, err := c.prepare(change.Template)
	if err != nil {
		return "", err
	}
	old := c.desired
	changed, err := c.applyTemplate(change, t)
	if !changed {
		t.release()
		return "unchanged", err
	}
	outcome = "configured"
	if number := c.current().Number; number != old.current().Number {
		outcome += ": revision " + strconv.Itoa(number)
	}
	c.announce("applied", "was "+outcome)
	return outcome, nil
}

// movesPods reports whether new settings roll a workload's pods onto the namespace's network, or off it.
func movesPods(w *manifest.Workload, before, after Settings) bool {
	return traitsOf(w).hasRollouts && stage0.IsShared(before.Network) != stage0.IsShared(after.Network)
}

// applyTemplate makes a change whose template is compiled. The controller keeps t only if something has changed.
func (c *controller) applyTemplate(change *Change, t *template) (changed bool, err error) {
	hash := c.hashFor(t)
	if c.traits().runsToCompletion && hash != c.current().Hash {
		return false, errTemplateFixed
	}
	if err := c.admit(t, change.Settings); err != nil {
		return false, err
	}
	if held := c.templates[hash]; held != nil && held.err != nil {
		// Its images are back, and no launch has used its leases.
		held.release()
		held.leases, held.err = t.leases, nil
		t.leases = nil
	}
	c.kind.accepted()
	next := c.desired.revised(newRevision(hash, change.Workload, t))
	next.Workload, next.Settings = change.Workload, change.Settings
	next.keepPause(t)
	if bytes.Equal(asJSON(next), asJSON(c.desired)) {
		return false, nil
	}
	err = c.desire(next, t)
	return err == nil, err
}

// scale sets the replicas, and says what became of the workload.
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
		return "", errPaused(w)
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

// desire makes next the desired state, or leaves all as it was. fresh, if not nil, is its current
// template.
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
	err = c.configure(old, next)
	if err == nil {
		err = c.storeDesired(next, fresh)
	}
	if err != nil {
		c.desired, c.templates[hash] = old, replaced
		if replaced == nil {
			delete(c.templates, hash)
		}
		return errors.Join(err, c.configure(next, old))
	}
	if fresh != nil && replaced != nil {
		// A pod that is being launched may be using the earlier leases.
		fresh.release()
		fresh.leases = replaced.leases
	}
	return nil
}

// storeDesired writes the desired state, after the template that it adds, if any.
func (c *controller) storeDesired(next *desired, fresh *template) error {
	durable := next.Settings.durability(atomicfile.Synced)
	if fresh != nil {
		stored := storedTemplate{Version: formatVersion, Template: fresh.Template}
		if err := keep(c.path(templatesDir, next.current().Hash), stored, durable); err != nil {
			return err
		}
	}
	return keep(c.path(desiredFile), next, durable)
}

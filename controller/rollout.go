package controller

import (
	"fmt"
	"time"

	"podinit/manifest"
)

// This file carries out `rollout restart`, `pause` and `resume`.

func errPaused(w *manifest.Workload) error {
	return fmt.Errorf("%s is paused; first run `podinit rollout resume %s`", w, w.Name)
}

// restart makes a new revision that differs from the current one only in the time of its restart.
func (c *controller) restart(at time.Time) (outcome string, err error) {
	switch {
	case !c.traits().hasRollouts:
		return "", fmt.Errorf("%s has no rollouts", c.desired.Workload)
	case c.traits().isPaused:
		return "", errPaused(c.desired.Workload)
	}
	source := *c.templates[c.current().Hash].Template
	source.RestartedAt = at.UTC().Format(time.RFC3339Nano)
	t, err := c.prepare(&source)
	if err != nil {
		return "", err
	}
	changed, err := c.applyTemplate(&Change{Workload: c.desired.Workload, Settings: c.desired.Settings}, t)
	outcome = fmt.Sprintf("restarted: revision %d", c.current().Number)
	if !changed {
		t.release()
		return outcome, err
	}
	c.announce("applied", "was "+outcome)
	return outcome, nil
}

// setPaused pauses or resumes a Deployment's rollouts.
func (c *controller) setPaused(paused bool) (outcome string, err error) {
	next := *c.desired
	switch w := next.Workload; {
	case w.Kind != "Deployment":
		return "", fmt.Errorf("%s cannot be paused or resumed; only a Deployment can", w)
	case paused && c.traits().isPaused:
		return "", fmt.Errorf("%s is already paused", w)
	case !paused && !c.traits().isPaused:
		return "", fmt.Errorf("%s is not paused", w)
	}
	next.Workload, next.PausedByCommand = withPaused(next.Workload, paused), paused
	if err := c.desire(&next, nil); err != nil {
		return "", err
	}
	outcome = "resumed"
	if paused {
		outcome = "paused"
	}
	c.announce("applied", "was "+outcome)
	return outcome, nil
}

// keepPause carries a `rollout pause` over an apply of t. As under kubectl, a manifest that states `paused` decides.
func (d *desired) keepPause(t *template) {
	d.PausedByCommand = d.PausedByCommand && !t.States("paused")
	if d.PausedByCommand {
		d.Workload = withPaused(d.Workload, true)
	}
}

// withPaused returns a copy of a Deployment that is paused, or is not.
func withPaused(w *manifest.Workload, paused bool) *manifest.Workload {
	changed, spec := *w, *w.Deployment
	spec.Paused = paused
	changed.Deployment = &spec
	return &changed
}

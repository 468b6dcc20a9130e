package simulate

import (
	"errors"
	"slices"
	"strings"

	"podinit/manifest"
	"podinit/manifest/diff"
	"podinit/policy"
)

// This file has the directives by which apps come and go.

// readApply reads FILE@SECONDS. Later directives may name the file's apps.
func (s *Script) readApply(value string) error {
	at := strings.LastIndexByte(value, '@')
	if at < 0 {
		return errForm
	}
	when, err := s.readTime(value[at+1:])
	if err != nil {
		return err
	}
	if s.Load == nil || s.takesOffers {
		return errors.New("a pod whose apps are offered cannot be changed")
	}
	pod, err := s.Load(value[:at])
	if err != nil {
		return err
	}
	pod.TakeUID(s.pod.UID)
	for _, app := range pod.Apps {
		if s.indexOf(app.Name) < 0 {
			s.apps, s.behaviours = append(s.apps, app), append(s.behaviours, behaviours{})
		}
	}
	s.cues = append(s.cues, cue{at: when, event: policy.Change{Pod: pod}})
	return nil
}

func (s *Script) indexOf(name string) int {
	return slices.IndexFunc(s.apps, func(app *manifest.App) bool { return app.Name == name })
}

func (s *Script) readOffer(value string) error {
	return s.readPresence(value, func(app int) policy.Event { return policy.Offer{App: app} })
}

func (s *Script) readWithdraw(value string) error {
	return s.readPresence(value, func(app int) policy.Event { return policy.Withdraw{App: app} })
}

// readPresence reads APP@SECONDS.
func (s *Script) readPresence(value string, event func(app int) policy.Event) error {
	name, when, found := strings.Cut(value, "@")
	if !found {
		return errForm
	}
	if slices.ContainsFunc(s.cues, cue.isChange) {
		return errors.New("the apps of a pod that is changed cannot be offered or withdrawn")
	}
	app, err := s.readApp(name)
	if err != nil {
		return err
	}
	at, err := s.readTime(when)
	if err == nil {
		s.cues, s.takesOffers = append(s.cues, cue{at: at, app: app, event: event(app)}), true
	}
	return err
}

func (c cue) isChange() bool {
	_, is := c.event.(policy.Change)
	return is
}

// offerAtStart offers each app that the script does not have come later.
func (sim *simulation) offerAtStart() {
	for app := range sim.apps {
		first := slices.IndexFunc(sim.cuesLeft, func(c cue) bool {
			return c.event == policy.Offer{App: app} || c.event == policy.Withdraw{App: app}
		})
		if first < 0 || sim.cuesLeft[first].event != (policy.Offer{App: app}) {
			sim.answer(policy.Offer{App: app})
		}
	}
}

// change does what `podinit apply` would, unless that is to replace the pod.
func (sim *simulation) change(c cue, e policy.Change) {
	d := diff.Compare(sim.inForce, e.Pod)
	if len(d.Shared) > 0 {
		sim.miss(c, "it would replace the pod, since all its apps share "+diff.Summary(d.Shared))
		return
	}
	e.Changed = d.Apps
	sim.step(e)
}

func (sim *simulation) adopt(adopted policy.Adopt) {
	sim.inForce = adopted.Pod
	for i, number := range adopted.Numbers {
		spec := adopted.Pod.Apps[i]
		if sim.processes[number] == nil {
			scripted := &sim.behaviours[sim.indexOf(spec.Name)]
			sim.processes[number] = &process{behaviours: scripted, failingStart: slices.Clone(scripted.failingStart)}
		}
		sim.processes[number].spec = spec
	}
	sim.numbers = adopted.Numbers
}

// processOf returns that of an app of the script, or nil while the pod has no such app.
func (sim *simulation) processOf(app int) *process {
	for _, number := range sim.numbers {
		if p := sim.processes[number]; p.spec.Name == sim.apps[app].Name {
			return p
		}
	}
	return nil
}

func (sim *simulation) reply(r policy.Reply) {
	if r.Refusal == "" {
		sim.remark("", "has been changed")
	} else {
		sim.remark("", "has not been changed: "+r.Refusal)
	}
}

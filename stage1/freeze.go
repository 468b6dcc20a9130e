package stage1

import (
	"errors"
	"maps"
	"os"

	"golang.org/x/sys/unix"

	"podinit/policy"
)

// A freezer keeps the policy from noticing that the apps are frozen. It belongs to the loop.
type freezer struct {
	// frozen lasts from before the first app is frozen until the last is thawed.
	frozen bool
	// wake, while it is set, is closed to end the freeze.
	wake chan struct{}
	// guests counts the commands of `exec`, which would be frozen with their app.
	guests int
	// due are the probes that wait for the thaw.
	due []policy.Probe
	// probing has each probe in flight, and whether a freeze has overlapped it.
	probing map[policy.Probe]bool
}

func (f *freezer) thaw() {
	if f.wake != nil {
		close(f.wake)
		f.wake = nil
	}
}

// holdsBack puts off a probe of a frozen pod. All else that touches an app ends the freeze.
func (f *freezer) holdsBack(action policy.Action) bool {
	switch a := action.(type) {
	case policy.Note, policy.Reply:
	case policy.Probe:
		if f.frozen {
			f.due = append(f.due, a)
			return true
		} else if f.probing == nil {
			f.probing = map[policy.Probe]bool{}
		}
		f.probing[a] = false
	case policy.Clean:
		maps.DeleteFunc(f.probing, func(p policy.Probe, _ bool) bool { return p.Run == a.Run })
		f.thaw()
	default:
		f.thaw()
	}
	return false
}

// repeatsProbe drops a failure that a freeze may have caused, and asks again.
func (l *loop) repeatsProbe(event policy.Event) bool {
	done, isProbe := event.(policy.ProbeDone)
	if !isProbe {
		return false
	}
	probe := policy.Probe{Run: done.Run, Kind: done.Kind}
	overlapped := l.freezer.probing[probe]
	delete(l.freezer.probing, probe)
	if !overlapped || done.Outcome == policy.Pass {
		return false
	}
	l.do(probe)
	return true
}

// stayThawed holds off freezes until release.
func (c *controlServer) stayThawed() (release func()) {
	c.onLoop(func() {
		c.freezer.guests++
		c.freezer.thaw()
	})
	return func() { c.onLoop(func() { c.freezer.guests-- }) }
}

// beginFreeze gives nil unless the pod is ready, which one that starts or stops is not.
func (l *loop) beginFreeze() chan struct{} {
	f := &l.freezer
	if f.frozen || f.guests > 0 || l.code != nil || !l.stopDeadline().IsZero() ||
		!l.snapshot().describe().Status.Ready() {
		return nil
	}
	for probe := range f.probing {
		f.probing[probe] = true
	}
	f.frozen, f.wake = true, make(chan struct{})
	return f.wake
}

func (l *loop) endFreeze() {
	due := l.freezer.due
	l.freezer.frozen, l.freezer.wake, l.freezer.due = false, nil, nil
	for _, probe := range due {
		if r := l.apps[probe.Run.App].current; r != nil && r.id == probe.Run && r.up {
			l.do(probe)
		}
	}
}

// A freezable box is one under pod isolation.
type freezable interface{ Freeze(frozen bool) error }

func (l *loop) setFrozen(frozen bool) (err error) {
	for _, a := range l.apps {
		box, isolated := a.box.(freezable)
		if !isolated {
			return errors.New("it needs pod isolation")
		}
		err = errors.Join(err, box.Freeze(frozen))
	}
	if !errors.Is(err, errors.ErrUnsupported) || os.Getpid() != 1 {
		return err
	}
	// This reaches all else in the pod's own pid namespace, in one step that no fork can outrun.
	if frozen {
		return unix.Kill(-1, unix.SIGSTOP)
	}
	return unix.Kill(-1, unix.SIGCONT)
}

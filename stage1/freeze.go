package stage1

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"podinit/policy"
)

// beginFreeze asks the policy for a freeze. It returns nil if that is refused, and otherwise
// a channel that is closed if the freeze must end early. endFreeze must then follow.
func (l *loop) beginFreeze() chan struct{} {
	if !slices.Contains(l.step(policy.FreezeAsked{}), policy.Action(policy.Freeze{})) {
		return nil
	}
	return l.thaw
}

// endFreeze tells the policy that the apps run again.
func (l *loop) endFreeze() { l.step(policy.Thawed{}) }

// setFrozen freezes or thaws every app, by its cgroup or else with a signal. It may block.
func (l *loop) setFrozen(frozen bool) (err error) {
	for _, a := range l.roster.Load().apps {
		contained, isContained := a.runtime.(containedApp)
		if !isContained {
			return errors.New("it needs pod isolation")
		}
		err = errors.Join(err, contained.Freeze(frozen))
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

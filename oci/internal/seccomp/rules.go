package seccomp

import (
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

const (
	argumentCount = 6
	maxErrno      = 4095
)

// verdict is what a filter returns: an action and 16 bits of data.
type verdict uint32

// leniency orders verdicts as the kernel does between stacked filters.
func (v verdict) leniency() int32 { return int32(v & unix.SECCOMP_RET_ACTION_FULL) }

// A condition compares one argument of a syscall with a value.
type condition = specs.LinuxSeccompArg

// rule gives its verdict when all of its conditions hold.
type rule struct {
	verdict    verdict
	conditions []condition
}

// entry is one element of a profile's list of syscalls.
type entry struct {
	syscalls []*syscallRow
	rules    []rule // alternatives; none if the entry repeats the default
}

// ruleSet is a checked profile with its names resolved.
type ruleSet struct {
	entries  []entry
	fallback verdict
	// hidesNewer gives ENOSYS for syscalls newer than any that the profile
	// names, so that a libc falls back to older ones instead of failing.
	hidesNewer bool
}

// parseRules checks a profile, and looks its syscalls up in the family's table.
func parseRules(family family, profile *specs.LinuxSeccomp) (*ruleSet, error) {
	for _, arch := range profile.Architectures {
		if !isKnownArch(arch) {
			return nil, fmt.Errorf("unknown architecture %q", arch)
		}
	}
	action := profile.DefaultAction
	if action == specs.ActNotify {
		return nil, fmt.Errorf("defaultAction: cannot be %s", action)
	}
	fallback, err := parseVerdict(action, profile.DefaultErrnoRet)
	if err != nil {
		return nil, fmt.Errorf("defaultAction: %w", err)
	}
	set := &ruleSet{
		entries:    make([]entry, len(profile.Syscalls)),
		fallback:   fallback,
		hidesNewer: action != specs.ActAllow && action != specs.ActLog && action != specs.ActTrace,
	}
	for i := range profile.Syscalls {
		if set.entries[i], err = parseEntry(family, &profile.Syscalls[i], fallback); err != nil {
			return nil, fmt.Errorf("syscalls[%d]: %w", i, err)
		}
	}
	return set, nil
}

// parseEntry turns one element of a profile into rules. One that repeats the default action gets none.
func parseEntry(family family, call *specs.LinuxSyscall, fallback verdict) (entry, error) {
	verdict, err := parseVerdict(call.Action, call.ErrnoRet)
	if err != nil {
		return entry{}, err
	}
	repeats, err := checkConditions(call.Args)
	if err != nil {
		return entry{}, err
	}
	if slices.Contains(call.Names, "") {
		return entry{}, errors.New("empty syscall name")
	}
	parsed := entry{syscalls: family.lookup(call.Names)}
	switch {
	case verdict == fallback:
	case repeats:
		// libseccomp allows one condition per argument, so runc makes each a rule.
		for i := range call.Args {
			parsed.rules = append(parsed.rules, rule{verdict, call.Args[i : i+1]})
		}
	default:
		parsed.rules = []rule{{verdict, call.Args}}
	}
	return parsed, nil
}

// checkConditions also reports whether two of them test the same argument.
func checkConditions(conditions []condition) (repeats bool, err error) {
	var seen [argumentCount]bool
	for _, c := range conditions {
		if c.Index >= argumentCount {
			return false, fmt.Errorf("argument index %d is not from 0 to %d", c.Index, argumentCount-1)
		}
		switch c.Op {
		case specs.OpEqualTo, specs.OpNotEqual, specs.OpLessThan, specs.OpLessEqual,
			specs.OpGreaterThan, specs.OpGreaterEqual, specs.OpMaskedEqual:
		default:
			return false, fmt.Errorf("unknown operator %q", c.Op)
		}
		repeats = repeats || seen[c.Index]
		seen[c.Index] = true
	}
	return repeats, nil
}

func parseVerdict(action specs.LinuxSeccompAction, errnoRet *uint) (verdict, error) {
	switch action {
	case specs.ActKill, specs.ActKillThread:
		return unix.SECCOMP_RET_KILL_THREAD, nil
	case specs.ActKillProcess:
		return unix.SECCOMP_RET_KILL_PROCESS, nil
	case specs.ActTrap:
		return unix.SECCOMP_RET_TRAP, nil
	case specs.ActErrno:
		return withData(unix.SECCOMP_RET_ERRNO, errnoRet, maxErrno)
	case specs.ActTrace:
		return withData(unix.SECCOMP_RET_TRACE, errnoRet, unix.SECCOMP_RET_DATA)
	case specs.ActLog:
		return unix.SECCOMP_RET_LOG, nil
	case specs.ActAllow:
		return unix.SECCOMP_RET_ALLOW, nil
	case specs.ActNotify:
		return 0, fmt.Errorf("%s %w", action, ErrNeedsLibcontainer)
	}
	return 0, fmt.Errorf("unknown action %q", action)
}

func withData(action verdict, data *uint, limit uint) (verdict, error) {
	switch {
	case data == nil:
		return action | verdict(unix.EPERM), nil
	case *data > limit:
		return 0, fmt.Errorf("errno %d is above %d", *data, limit)
	}
	return action | verdict(*data), nil
}

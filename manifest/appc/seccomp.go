package appc

import (
	"encoding/json"
	"slices"
	"strings"

	"podinit/manifest"

	docker "github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/internal/document"
)

// readSyscallSet compiles a seccomp isolator to a profile in Docker's format.
func (r *reader) readSyscallSet(security *document.Node, retain bool, value document.Place, scope isolatorScope) {
	set, ok := r.members(value, "SyscallSet")
	if !ok {
		return
	}
	everything, defaults := "@appc.io/empty", "blacklist"
	if retain {
		everything, defaults = "@appc.io/all", "whitelist"
	}
	named, unbounded, withDefaults := map[string]bool{}, false, false
	for _, item := range set.Items() {
		switch name := r.Literal(item); {
		case name == everything && scope == imageScope:
			r.Warnf(item, "%s "+onlyManifestGrants, name)
			withDefaults = true
		case name == everything:
			unbounded = true
		case name == "@docker/default-"+defaults || name == "@rkt/default-"+defaults:
			withDefaults = true
		case name == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_") != "":
			r.Errorf(item, "%q is not a system call, %s or @docker/default-%s", name, everything, defaults)
		default:
			named[name] = true
		}
	}
	choice, refusal := security.Child("seccompProfile", document.Map, value), r.refusal(value.Field("errno"))
	var profile *docker.Seccomp
	switch {
	case retain && unbounded:
		choice.With("type", document.String, string(manifest.Unconfined))
		return
	case retain:
		profile = retainingProfile(named, refusal, withDefaults, scope == imageScope,
			func(name string) { r.Warnf(set, "%s "+onlyManifestGrants, name) })
	default:
		profile = removingProfile(named, refusal, unbounded)
	}
	text, err := json.Marshal(profile)
	if err != nil {
		r.Errorf(value, "%v", err)
	}
	choice.With("type", document.String, string(manifest.Inline)).With("profile", document.String, string(text))
}

// refusal is what a blocked call gets: the errno, or without one SIGSYS.
func (r *reader) refusal(errno document.Place) specs.LinuxSyscall {
	const lastErrno = 133
	name := r.TextOrEmpty(errno)
	if name == "" {
		return specs.LinuxSyscall{Action: specs.ActKillProcess}
	}
	aliases := map[string]unix.Errno{
		"ENOTSUP":     unix.ENOTSUP,
		"EOPNOTSUPP":  unix.EOPNOTSUPP,
		"EWOULDBLOCK": unix.EWOULDBLOCK,
		"EDEADLOCK":   unix.EDEADLOCK,
	}
	for number := unix.Errno(1); number <= lastErrno; number++ {
		if unix.ErrnoName(number) == name || aliases[name] == number {
			return specs.LinuxSyscall{Action: specs.ActErrno, ErrnoRet: new(uint(number))}
		}
	}
	r.Errorf(errno, "%q is not an errno's name, such as EPERM", name)
	return specs.LinuxSyscall{}
}

// keepCalls narrows the profile's rules to the calls that pass the test.
func keepCalls(profile *docker.Seccomp, keep func(name string) bool) {
	profile.Syscalls = slices.DeleteFunc(profile.Syscalls, func(rule *docker.Syscall) bool {
		rule.Names = slices.DeleteFunc(rule.Names, func(name string) bool { return !keep(name) })
		return len(rule.Names) == 0
	})
}

func addRule(profile *docker.Seccomp, rule specs.LinuxSyscall, named map[string]bool) {
	for name := range named {
		rule.Names = append(rule.Names, name)
	}
	slices.Sort(rule.Names)
	if len(rule.Names) > 0 {
		profile.Syscalls = append(profile.Syscalls, &docker.Syscall{LinuxSyscall: rule})
	}
}

// removingProfile blocks the calls on top of the default profile, so that naming one does not free all the others.
func removingProfile(named map[string]bool, refusal specs.LinuxSyscall, onlyThose bool) *docker.Seccomp {
	profile := docker.DefaultProfile()
	if onlyThose {
		profile.DefaultAction, profile.DefaultErrnoRet = specs.ActAllow, nil
	}
	keepCalls(profile, func(name string) bool { return !onlyThose && !named[name] })
	addRule(profile, refusal, named)
	return profile
}

// retainingProfile allows the calls; withinDefault allows them only as far as the default profile does.
func retainingProfile(
	named map[string]bool,
	refusal specs.LinuxSyscall,
	withDefaults, withinDefault bool,
	withheld func(name string),
) *docker.Seccomp {
	// No program can start or end without these.
	for _, name := range []string{"execve", "exit", "exit_group", "rt_sigreturn"} {
		named[name] = true
	}
	profile := docker.DefaultProfile()
	profile.DefaultAction, profile.DefaultErrnoRet = refusal.Action, refusal.ErrnoRet
	if !withinDefault {
		keepCalls(profile, func(name string) bool { return withDefaults && !named[name] })
		addRule(profile, specs.LinuxSyscall{Action: specs.ActAllow}, named)
		return profile
	}
	keepCalls(profile, func(name string) bool { return withDefaults || named[name] })
	for name := range named {
		if !slices.ContainsFunc(profile.Syscalls, func(rule *docker.Syscall) bool {
			return rule.Action == specs.ActAllow && (rule.Includes == nil || len(rule.Includes.Caps) == 0) &&
				slices.Contains(rule.Names, name)
		}) {
			withheld(name)
		}
	}
	return profile
}

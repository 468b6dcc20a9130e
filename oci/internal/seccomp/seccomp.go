// Package seccomp compiles an OCI seccomp profile to a classic BPF program with
// the verdicts that runc gets from libseccomp.
//
// The kernel translates and JIT-compiles the program again at every spawn, so it
// is built to be short. It uses only the instructions that the kernel's verdict
// cache can emulate, so syscalls that are always allowed never run it.
package seccomp

import (
	"errors"
	"fmt"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// ErrNeedsLibcontainer marks a valid profile that only the libcontainer engine can enforce.
var ErrNeedsLibcontainer = errors.New("needs the libcontainer engine")

// Filter holds the arguments of seccomp(SECCOMP_SET_MODE_FILTER).
type Filter struct {
	Program []unix.SockFilter
	Flags   uint
}

// Compile translates profile for the ABIs that this machine's kernel can report.
// A nil or empty profile asks for no confinement and gives a nil Filter.
//
// When several rules match one call, the first without conditions decides, as in
// libseccomp. If all have conditions, the strictest action does.
func Compile(profile *specs.LinuxSeccomp) (*Filter, error) {
	if profile == nil || (profile.DefaultAction == "" && len(profile.Syscalls) == 0) {
		return nil, nil
	}
	filter, err := compileFor(nativeFamily(), profile)
	if err != nil {
		return nil, fmt.Errorf("seccomp profile: %w", err)
	}
	return filter, nil
}

// compileFor is Compile for any family.
func compileFor(family family, profile *specs.LinuxSeccomp) (*Filter, error) {
	flags, err := parseFlags(profile.Flags)
	if err != nil {
		return nil, err
	}
	rules, err := parseRules(family, profile)
	if err != nil {
		return nil, err
	}
	if profile.ListenerPath != "" {
		return nil, fmt.Errorf("listenerPath %w", ErrNeedsLibcontainer)
	}
	program := generate(family, rules, profile.Architectures)
	if len(program) > unix.BPF_MAXINSNS {
		const message = "compiles to %d instructions, and the kernel takes at most %d"
		return nil, fmt.Errorf(message, len(program), unix.BPF_MAXINSNS)
	}
	return &Filter{Program: program, Flags: flags}, nil
}

// parseFlags turns a profile's flags into those of seccomp(2).
func parseFlags(names []specs.LinuxSeccompFlag) (uint, error) {
	// An empty list differs from an absent one: it keeps the kernel's
	// speculative store bypass mitigation.
	if names == nil {
		return unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, nil
	}
	var flags uint
	for _, name := range names {
		switch name {
		case specs.LinuxSeccompFlagLog:
			flags |= unix.SECCOMP_FILTER_FLAG_LOG
		case specs.LinuxSeccompFlagSpecAllow:
			flags |= unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
		case "SECCOMP_FILTER_FLAG_TSYNC":
			// The process that loads the filter has one thread.
		case specs.LinuxSeccompFlagWaitKillableRecv:
			// The kernel takes this flag only together with a listener.
			return 0, fmt.Errorf("%s %w", name, ErrNeedsLibcontainer)
		default:
			return 0, fmt.Errorf("unknown flag %q", name)
		}
	}
	return flags, nil
}

package lifecycle

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/internal/ociversion"
	"podinit/oci/internal/runspec"
	"podinit/oci/internal/spawn"
	"podinit/oci/internal/task"
)

// completeProcess checks a process, and gives a copy in which no engine has to guess.
func (r *Runtime) completeProcess(given *specs.Process, spec *specs.Spec) (*specs.Process, error) {
	p := *given
	switch {
	case len(p.Args) == 0 || p.Args[0] == "":
		return nil, errors.New("process.args is empty")
	case !path.IsAbs(p.Cwd):
		return nil, fmt.Errorf("process.cwd: %q is not an absolute path", p.Cwd)
	case p.CommandLine != "":
		return nil, errors.New("process.commandLine is for Windows; use process.args")
	case p.User.UID == noID || p.User.GID == noID:
		return nil, fmt.Errorf("process.user: %d is no id", noID)
	case strings.Contains(strings.Join(slices.Concat(p.Args, p.Env), "")+p.Cwd, "\x00"):
		return nil, errors.New("process: args, env and cwd cannot hold a NUL character")
	}
	if p.User.Username != "" {
		r.Reporter.Warnf("process.user.username is for Windows, and has no effect")
	}
	p.User.Umask = cmp.Or(p.User.Umask, new(uint32(0o022)))
	p.User.AdditionalGids = append([]uint32{}, p.User.AdditionalGids...)
	held := ^task.Capabilities(0)
	if !runspec.Namespaces(spec.Linux.Namespaces).Has(specs.UserNamespace) {
		held = task.HeldCapabilities()
	}
	asked := cmp.Or(p.Capabilities, &specs.LinuxCapabilities{})
	if ociversion.UnknownCapabilityIsAnError(spec.Version) {
		names := slices.Concat(asked.Bounding, asked.Permitted, asked.Effective, asked.Inheritable, asked.Ambient)
		for _, name := range names {
			if task.CapabilitiesOf([]string{name}) == 0 {
				return nil, fmt.Errorf("process.capabilities: unknown capability %q", name)
			}
		}
	}
	p.Capabilities = r.grantable(asked, held)
	var envErr, limitsErr error
	p.Env, envErr = uniqueEnv(p.Env)
	p.Rlimits, limitsErr = completeRlimits(p.Rlimits)
	return &p, errors.Join(envErr, limitsErr, task.CheckLabels(&p))
}

// noID is the id that the syscalls take to mean no change.
const noID = 1<<32 - 1

// grantable leaves out, with a warning as the specification asks, what the kernel would refuse.
func (r *Runtime) grantable(asked *specs.LinuxCapabilities, held task.Capabilities) *specs.LinuxCapabilities {
	var refused []string
	keep := func(names []string, possible task.Capabilities) (kept task.Capabilities) {
		for _, name := range names {
			if one := task.CapabilitiesOf([]string{name}); one&possible != 0 && strings.HasPrefix(name, "CAP_") {
				kept |= one
			} else if !slices.Contains(refused, name) {
				refused = append(refused, name)
			}
		}
		return kept
	}
	bounding, permitted := keep(asked.Bounding, held), keep(asked.Permitted, held)
	effective, inheritable := keep(asked.Effective, permitted), keep(asked.Inheritable, bounding)
	ambient := keep(asked.Ambient, permitted&inheritable)
	if len(refused) > 0 {
		r.Reporter.Warnf("process.capabilities: cannot grant %s in each set asked for", strings.Join(refused, ", "))
	}
	return &specs.LinuxCapabilities{
		Bounding:    bounding.Names(),
		Permitted:   permitted.Names(),
		Effective:   effective.Names(),
		Inheritable: inheritable.Names(),
		Ambient:     ambient.Names(),
	}
}

// uniqueEnv keeps the last value of each variable.
func uniqueEnv(env []string) (unique []string, err error) {
	seen := make(map[string]bool, len(env))
	for _, variable := range slices.Backward(env) {
		name, _, found := strings.Cut(variable, "=")
		if !found || name == "" {
			return nil, fmt.Errorf("process.env: %q is not NAME=VALUE", variable)
		}
		if !seen[name] {
			seen[name] = true
			unique = append(unique, variable)
		}
	}
	slices.Reverse(unique)
	return unique, nil
}

// completeRlimits checks the limits, and adds the original value of the one that runc's cgroup
// managers raise in this process when they load eBPF.
func completeRlimits(limits []specs.POSIXRlimit) ([]specs.POSIXRlimit, error) {
	seen := map[int]bool{}
	for _, limit := range limits {
		switch number := task.RlimitNumber(limit); {
		case number < 0 || !strings.HasPrefix(limit.Type, "RLIMIT_"):
			return nil, fmt.Errorf("process.rlimits: unknown type %q", limit.Type)
		case seen[number]:
			return nil, fmt.Errorf("process.rlimits: %s is given twice", limit.Type)
		default:
			seen[number] = true
		}
	}
	// Without the right to raise it, nothing has. Nor could libcontainer then set it for another user's process.
	if seen[unix.RLIMIT_MEMLOCK] || !task.HeldCapabilities().MayExceedLimits() {
		return limits, nil
	}
	inherited := spawn.InheritedLimit(unix.RLIMIT_MEMLOCK)
	original := specs.POSIXRlimit{Type: "RLIMIT_MEMLOCK", Soft: inherited.Cur, Hard: inherited.Max}
	return append(slices.Clip(limits), original), nil
}

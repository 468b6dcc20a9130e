package lifecycle

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runc/libcontainer/configs/validate"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"podinit/oci"
	"podinit/oci/internal/cgroup"
	"podinit/oci/internal/kernel"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/seccomp"
	"podinit/oci/internal/spawn"
	"podinit/oci/internal/task"
)

// A Bundle is a directory with a config.json.
type Bundle struct {
	Spec *specs.Spec
	dir  string
	text []byte
}

// EnterBundle makes dir the working directory, as the config's relative paths need, and reads it.
func EnterBundle(dir string) (b *Bundle, err error) {
	b = &Bundle{}
	if b.dir, err = filepath.Abs(dir); err == nil {
		err = unix.Chdir(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("bundle %s: %w", dir, err)
	}
	if b.Spec, b.text, err = readSpec(filepath.Join(b.dir, configFile)); err != nil {
		return nil, err
	}
	return b, nil
}

func readSpec(name string) (spec *specs.Spec, text []byte, err error) {
	if text, err = ReadJSON(name); err != nil {
		return nil, nil, err
	}
	spec = &specs.Spec{}
	if err := DecodeJSON(name, text, spec); err != nil {
		return nil, nil, err
	}
	switch {
	case !strings.HasPrefix(spec.Version, "1."):
		err = fmt.Errorf("ociVersion is %q, and podinit reads 1.0.0 to %s", spec.Version, specs.Version)
	case spec.Root == nil || spec.Root.Path == "":
		err = errors.New("root.path is missing")
	case spec.Process == nil:
		err = errors.New("process is missing")
	default:
		spec.Linux = cmp.Or(spec.Linux, &specs.Linux{})
		return spec, text, nil
	}
	return nil, nil, fmt.Errorf("%s: %w", name, err)
}

// ReadJSON reads a file for DecodeJSON, or for "-" stdin.
func ReadJSON(name string) (text []byte, err error) {
	const maxBytes = 16 << 20
	file := os.Stdin
	if name != "-" {
		if file, err = os.Open(name); err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
	}
	if text, err = io.ReadAll(io.LimitReader(file, maxBytes+1)); len(text) > maxBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", name, maxBytes>>20)
	}
	return text, err
}

// DecodeJSON reads a part of the runtime specification, and says on which line a fault is.
func DecodeJSON[T any](name string, text []byte, into *T) error {
	err := json.Unmarshal(text, into)
	if err == nil {
		return nil
	}
	var offset int64
	if fault, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = fault.Offset
	} else if fault, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset, err = fault.Offset, fmt.Errorf(
			"%s: want %s, not %s",
			cmp.Or(fault.Field, "the document"),
			fault.Type,
			fault.Value,
		)
	}
	return fmt.Errorf("%s:%d: %w", name, 1+bytes.Count(text[:offset], []byte("\n")), err)
}

// A creation is a checked bundle, in the form that its engine takes.
type creation struct {
	config  *configs.Config
	process *specs.Process
	// program is the bundle's own process, which a stand-in's differs from.
	program *specs.Process
	options *CreateOptions
	spec    *specs.Spec
	engine  oci.Engine
	// filter and group are for the fast engine.
	filter      *seccomp.Filter
	group       cgroup.Group
	cgroupPaths map[string]string
}

// prepare checks all that it can and chooses the engine. It changes nothing.
func (r *Runtime) prepare(id string, bundle *Bundle, options *CreateOptions) (b *creation, err error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	if err := kernel.Need("podinit-oci", "5.3", kernel.PidfdCalls()); err != nil {
		return nil, err
	}
	b = &creation{options: options, spec: bundle.Spec}
	if err := b.convert(r, id); err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Join(bundle.dir, configFile), err)
	}
	if _, err := os.Lstat(filepath.Join(r.Root, id)); err == nil {
		return nil, fmt.Errorf("a container with id %s already exists", id)
	}
	return b, b.locateCgroup()
}

func (b *creation) convert(r *Runtime, id string) (err error) {
	spec := *b.spec
	if err := errors.Join(refuseUnsupported(&spec), checkHooks(spec.Hooks)); err != nil {
		return err
	}
	if spec.Process, err = completeProcess(spec.Process, &spec); err != nil {
		return err
	}
	b.process, b.program = spec.Process, new(*spec.Process)
	if standIn := b.options.StandIn; standIn != nil {
		b.process.Args, b.process.Env = standIn.Argv, standIn.Env
		b.options.Extra = slices.Concat(b.options.Extra, standIn.Files)
		spec.Mounts = withScratch(spec.Mounts, standIn.Scratch)
	}
	// libcontainer's conversion of a profile is slow, and the fast engine has no use for it.
	linux := *spec.Linux
	spec.Linux, linux.Seccomp = &linux, nil
	b.config, err = specconv.CreateLibcontainerConfig(&specconv.CreateOpts{
		Spec:             &spec,
		CgroupName:       id,
		UseSystemdCgroup: r.SystemdCgroup,
		RootlessEUID:     os.Geteuid() != 0,
		RootlessCgroups:  r.RootlessCgroups,
		NoPivotRoot:      b.options.NoPivot,
		NoNewKeyring:     b.options.NoNewKeyring,
	})
	if err != nil {
		return err
	}
	if b.config.Rootfs, err = filepath.EvalSymlinks(b.config.Rootfs); err != nil {
		return fmt.Errorf("root.path: %w", err)
	}
	tidyMounts(b.config.Mounts)
	// libcontainer would run these two at the wrong time, or stop at a failure.
	delete(b.config.Hooks, configs.Poststart)
	delete(b.config.Hooks, configs.Poststop)
	if err := validate.Validate(b.config); err != nil {
		return err
	}
	return b.chooseEngine(r.Engine)
}

// withScratch adds a tmpfs that any user can write. Unlike /dev/shm, no other container shares it.
func withScratch(mounts []specs.Mount, dir string) []specs.Mount {
	hasOwnDev := false
	for _, m := range mounts {
		switch path.Join("/", m.Destination) {
		case dir:
			return mounts
		case "/dev":
			hasOwnDev = m.Type == "tmpfs" && !slices.Contains(m.Options, "bind") && !slices.Contains(m.Options, "rbind")
		}
	}
	if !hasOwnDev {
		return mounts
	}
	return append(slices.Clip(mounts), mount.FSSpec(dir, "tmpfs", "nosuid,nodev,noexec,mode=1777,size=65536k"))
}

func tidyMounts(mounts []*configs.Mount) {
	for _, m := range mounts {
		if !strings.Contains(m.Destination, "..") {
			m.Destination = path.Join("/", m.Destination)
		}
		if m.IsBind() && m.Data != "" {
			logrus.Warnf(
				"mount %s: a bind mount takes no options of a filesystem, so %q has no effect",
				m.Destination,
				m.Data,
			)
			m.Data = ""
		}
	}
}

// completeProcess checks a process, and gives a copy in which no engine has to guess.
func completeProcess(given *specs.Process, spec *specs.Spec) (*specs.Process, error) {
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
		logrus.Warn("process.user.username is for Windows, and has no effect")
	}
	p.User.Umask = cmp.Or(p.User.Umask, new(uint32(0o022)))
	p.User.AdditionalGids = append([]uint32{}, p.User.AdditionalGids...)
	held := ^task.Capabilities(0)
	if !hasNamespace(spec, specs.UserNamespace) {
		held = task.HeldCapabilities()
	}
	asked := cmp.Or(p.Capabilities, &specs.LinuxCapabilities{})
	// Later versions of the specification ask for a warning.
	if slices.Contains([]string{"1.0.0", "1.0.1", "1.0.2"}, spec.Version) {
		for _, name := range slices.Concat(asked.Bounding, asked.Permitted, asked.Effective, asked.Inheritable, asked.Ambient) {
			if task.CapabilitiesOf([]string{name}) == 0 {
				return nil, fmt.Errorf("process.capabilities: unknown capability %q", name)
			}
		}
	}
	p.Capabilities = grantable(asked, held)
	var envErr, limitsErr error
	p.Env, envErr = uniqueEnv(p.Env)
	p.Rlimits, limitsErr = completeRlimits(p.Rlimits)
	return &p, errors.Join(envErr, limitsErr)
}

const noID = 1<<32 - 1

func hasNamespace(spec *specs.Spec, kind specs.LinuxNamespaceType) bool {
	return slices.ContainsFunc(spec.Linux.Namespaces, func(n specs.LinuxNamespace) bool { return n.Type == kind })
}

// grantable leaves out, with a warning as the specification asks, what the kernel would refuse.
func grantable(asked *specs.LinuxCapabilities, held task.Capabilities) *specs.LinuxCapabilities {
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
		logrus.Warnf("process.capabilities: cannot grant %s in each set asked for", strings.Join(refused, ", "))
	}
	return &specs.LinuxCapabilities{
		Bounding: bounding.Names(), Permitted: permitted.Names(), Effective: effective.Names(),
		Inheritable: inheritable.Names(), Ambient: ambient.Names(),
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
			seen[name], unique = true, append(unique, variable)
		}
	}
	slices.Reverse(unique)
	return unique, nil
}

// completeRlimits adds the original value of the limit that loading eBPF raises in this process.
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
	if seen[unix.RLIMIT_MEMLOCK] {
		return limits, nil
	}
	inherited := spawn.InheritedLimit(unix.RLIMIT_MEMLOCK)
	return append(
		slices.Clip(limits),
		specs.POSIXRlimit{Type: "RLIMIT_MEMLOCK", Soft: inherited.Cur, Hard: inherited.Max},
	), nil
}

// refuseUnsupported names what neither engine would enforce.
func refuseUnsupported(spec *specs.Spec) error {
	rest := *spec
	rest.Version, rest.Process, rest.Root, rest.Hostname, rest.Domainname = "", nil, nil, "", ""
	rest.Mounts, rest.Hooks, rest.Annotations, rest.Linux = nil, nil, nil, nil
	if field := firstSetField(rest); field != "" {
		return fmt.Errorf("%s is not supported: podinit runs Linux containers", field)
	}
	linux := spec.Linux
	if len(linux.UIDMappings)+len(linux.GIDMappings) > 0 && !hasNamespace(spec, specs.UserNamespace) {
		return errors.New("linux.uidMappings and gidMappings need a user namespace in linux.namespaces")
	}
	warnOfIdleResources(linux.Resources)
	return nil
}

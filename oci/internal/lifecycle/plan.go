package lifecycle

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/oci/internal/cgroup"
	"podinit/oci/internal/kernel"
	"podinit/oci/internal/runspec"
	"podinit/oci/internal/seccomp"
)

// A Plan says how a bundle will become a container: by which engine, and who will write its limits.
type Plan struct {
	id      string
	bundle  *Bundle
	noPivot bool
	engine  runspec.Engine
	// obstacle is what keeps the bundle from the fast engine, if anything does.
	obstacle string

	// The rest are for the fast engine.
	filter *seccomp.Filter
	group  cgroup.Group
	limits *specs.LinuxResources
	// rareLimits, unless empty, says why the Library has to write the limits.
	rareLimits string
	// unit is nil unless systemd makes the cgroup.
	unit *Unit
	// keepsCgroup says that the cgroup is there from an earlier run, with its limits.
	keepsCgroup bool
}

// Plan chooses how to make a container. It changes and logs nothing, so that
// after a [NeedsLibraryError] the full program can begin afresh.
func (r *Runtime) Plan(id string, bundle *Bundle, noPivot bool) (*Plan, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	if err := kernel.Need("podinit-oci", "5.3", kernel.PidfdCalls()); err != nil {
		return nil, err
	}
	p := &Plan{id: id, bundle: bundle, noPivot: noPivot}
	obstacle, err := bundleObstacle(bundle)
	if err != nil {
		return nil, bundle.explain(err)
	}
	if err := r.chooseEngine(p, cmp.Or(r.callerObstacle(noPivot), kernelObstacle(), obstacle)); err != nil {
		return nil, err
	}
	if _, err := os.Lstat(filepath.Join(r.Root, id)); err == nil {
		return nil, alreadyExists(id)
	}
	if p.engine == runspec.Fast {
		if err := r.planCgroup(p); err != nil {
			return nil, err
		}
	}
	// This is the slowest step, so it follows all that may call for a hand-over.
	p.filter, err = seccomp.Compile(bundle.Spec.Linux.Seccomp)
	if errors.Is(err, seccomp.ErrNeedsLibcontainer) {
		return p, r.chooseEngine(p, "a listener in linux.seccomp")
	} else if err != nil {
		return nil, bundle.explain(err)
	}
	return p, nil
}

// RequireEngine returns a NeedsLibraryError if this program lacks the engine that the caller
// needs, whatever the bundle. It spares a hand-over the time to read that twice.
func (r *Runtime) RequireEngine(noPivot bool) error {
	if r.SystemdCgroup {
		return r.RequireLibrary("--systemd-cgroup")
	}
	return r.chooseEngine(&Plan{}, r.callerObstacle(noPivot))
}

// NeedsWorkingDir reports whether the bundle must have been entered before Create. libcontainer takes it from there.
func (p *Plan) NeedsWorkingDir() bool { return p.engine == runspec.Libcontainer }

// reason says why the bundle goes to libcontainer.
func (p *Plan) reason() string { return cmp.Or(p.obstacle, "--engine") }

// chooseEngine gives the fast engine only what it is known to enforce in full.
func (r *Runtime) chooseEngine(p *Plan, obstacle string) error {
	p.obstacle = obstacle
	switch {
	case obstacle != "" && r.Engine == runspec.Fast:
		return fmt.Errorf("the fast engine cannot do %s; leave out --engine", obstacle)
	case obstacle != "" || r.Engine == runspec.Libcontainer:
		p.engine = runspec.Libcontainer
		return r.RequireLibrary("the libcontainer engine, for " + p.reason() + ",")
	default:
		p.engine = runspec.Fast
		return nil
	}
}

// bundleObstacle refuses a bundle that neither engine takes, and names what in it the fast one cannot enforce.
func bundleObstacle(bundle *Bundle) (string, error) {
	spec := bundle.Spec
	if err := errors.Join(refuseUnsupported(spec), checkHooks(spec.Hooks)); err != nil {
		return "", err
	}
	config, err := runspec.Parse(spec, bundle.dir)
	if err != nil {
		return "", err
	}
	return runspec.Obstacle(spec, config), nil
}

// callerObstacle names what the caller is or asks for that the fast engine cannot work with, or returns "".
func (r *Runtime) callerObstacle(noPivot bool) string {
	switch {
	case os.Geteuid() != 0 || r.RootlessCgroups:
		return "a rootless container"
	case noPivot:
		return "--no-pivot"
	default:
		return ""
	}
}

func kernelObstacle() string {
	if name := kernel.FirstMissing(kernel.FastBundleCalls()); name != "" {
		return "a kernel without " + name
	}
	return ""
}

// planCgroup finds the cgroup of a container of the fast engine, and sees whether package cgroup can limit it.
func (r *Runtime) planCgroup(p *Plan) (err error) {
	linux := p.bundle.Spec.Linux
	p.limits = runspec.Resources(linux)
	if r.SystemdCgroup {
		return r.planUnit(p)
	}
	if p.group, err = cgroup.At(runspec.CgroupName(linux, p.id)); err != nil {
		return err
	}
	if field := p.group.Unsupported(p.limits); field != "" {
		p.rareLimits = "this bundle's linux.resources." + field
	} else if len(cgroup.FromPaths(p.group.Paths())) > 0 {
		// It may have limits and a device filter, which have to be replaced.
		p.rareLimits = "a cgroup that exists already"
	}
	if p.rareLimits != "" {
		return r.RequireLibrary(p.rareLimits)
	}
	return nil
}

// refuseUnsupported names what neither engine would enforce.
func refuseUnsupported(spec *specs.Spec) error {
	rest := *spec
	rest.Version, rest.Process, rest.Root, rest.Hostname, rest.Domainname = "", nil, nil, "", ""
	rest.Mounts, rest.Hooks, rest.Annotations, rest.Linux = nil, nil, nil, nil
	if field := runspec.FirstSetField(&rest); field != "" {
		return fmt.Errorf("%s is not supported: podinit runs Linux containers", field)
	}
	linux := spec.Linux
	hasMappings := len(linux.UIDMappings)+len(linux.GIDMappings) > 0
	if hasMappings && !runspec.Namespaces(linux.Namespaces).Has(specs.UserNamespace) {
		return errors.New("linux.uidMappings and gidMappings need a user namespace in linux.namespaces")
	}
	return nil
}

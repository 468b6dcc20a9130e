package lifecycle

import (
	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/oci/internal/runspec"
)

// Library is what a Runtime takes from runc's libraries, which only the full program links.
type Library interface {
	// Prepare converts and checks a bundle for the libcontainer engine. It changes nothing.
	Prepare(c *Creation) (*Prepared, error)
	// Exec and Destroy are for a container that libcontainer made.
	Exec(h Handle, process *specs.Process, streams Streams) (pid int, err error)
	Destroy(h Handle)

	// PrepareLimits checks limits that package cgroup cannot write. set writes them, once the cgroup exists.
	PrepareLimits(h Handle, limits *specs.LinuxResources) (set func() error, err error)
	// PrepareUnit checks a cgroup that systemd is to make for the fast engine. It changes nothing.
	PrepareUnit(h Handle, spec *specs.Spec, limits *specs.LinuxResources) (*Unit, error)
	// Update changes limits, in the cgroup and in spec.
	Update(h Handle, spec *specs.Spec, change *specs.LinuxResources) error
	// RemoveUnit has systemd remove the cgroup that it made.
	RemoveUnit(h Handle, spec *specs.Spec) error
}

// A Handle names a container to the Library.
type Handle struct {
	ID string
	// StateDir is where libcontainer keeps its own state.
	StateDir string
	// Cgroup gives the directory for each controller, and for "" the unified one.
	Cgroup          map[string]string
	SystemdCgroup   bool
	RootlessCgroups bool
}

// Prepared is a bundle that libcontainer has accepted.
type Prepared struct {
	// Cgroup is where the container's cgroup will be.
	Cgroup map[string]string
	// Create makes the container. It returns the process, which waits for Start, and the cgroups that it got.
	Create func() (pid int, cgroup map[string]string, err error)
}

// A Unit is a scope that systemd has yet to make.
type Unit struct {
	// Cgroup is where it will be.
	Cgroup map[string]string
	// Start makes it around a process. owner, unless nil, is the user to whom it is delegated.
	Start func(pid int, owner *int) error
	// SetLimits tells systemd the limits, which would else undo them at its next reload, and writes them.
	SetLimits func() error
}

// A NeedsLibraryError comes from a Runtime that has no Library, before it has changed or
// logged anything. The caller can then hand the whole command to the full program.
type NeedsLibraryError struct {
	// Need is what asks for the library, as the subject of a sentence.
	Need string
}

func (e *NeedsLibraryError) Error() string { return e.Need + " needs the full podinit" }

// RequireLibrary returns a NeedsLibraryError if r has no Library.
func (r *Runtime) RequireLibrary(need string) error {
	if r.Library == nil {
		return &NeedsLibraryError{need}
	}
	return nil
}

// RequireEngine returns a NeedsLibraryError if this program lacks the engine that made the container.
func (c *Container) RequireEngine() error {
	if c.record.Engine == runspec.Libcontainer {
		return c.runtime.RequireLibrary("a new process in a container of the libcontainer engine")
	}
	return nil
}

// Handle names the container to the Library.
func (c *Container) Handle() Handle {
	return Handle{
		ID:              c.record.ID,
		StateDir:        c.path(libcontainerDir),
		Cgroup:          c.record.Cgroup,
		SystemdCgroup:   c.record.SystemdCgroup,
		RootlessCgroups: c.record.RootlessCgroups,
	}
}

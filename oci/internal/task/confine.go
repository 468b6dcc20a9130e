// Package task is what a new process gets: its command, environment, terminal,
// ids, capabilities and limits. Pods, bundles and unisolated apps all share it.
package task

import (
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/oci/internal/mount"
	"podinit/oci/internal/seccomp"
	"podinit/oci/internal/spawn"
)

// A Confinement turns a child, already in a container's cgroup and namespaces,
// into one of its processes. Pods and bundles both start all of theirs by it.
type Confinement struct {
	Process *specs.Process
	Filter  *seccomp.Filter
	// Stdio is a terminal, to be made the controlling one, if Terminal is set.
	Stdio    [3]int
	Terminal bool
	// Extra become descriptors 3, 4 and so on.
	Extra       []int
	KeepKeyring bool
}

// Settle adds the steps that give the child what the process starts with.
func (c *Confinement) Settle(plan *spawn.Plan) {
	enterWorkingDir(plan, c.Process.Cwd)
	c.StartSession(plan)
	SetRlimits(plan, c.Process.Rlimits)
	// Keyrings are not namespaced, so leave the launcher's behind.
	if !c.KeepKeyring {
		plan.Try(unix.SYS_KEYCTL, unix.KEYCTL_JOIN_SESSION_KEYRING, 0)
	}
	plan.Call("set the umask", unix.SYS_UMASK, uintptr(*c.Process.User.Umask))
}

// StartSession is the part of Settle that gives the child its descriptors.
func (c *Confinement) StartSession(plan *spawn.Plan) {
	plan.Call("start a session", unix.SYS_SETSID)
	for target, fd := range c.Stdio {
		plan.Call("set up stdio", unix.SYS_DUP3, plan.FD(fd), uintptr(target), 0)
	}
	if c.Terminal {
		plan.Call("take the terminal", unix.SYS_IOCTL, 0, unix.TIOCSCTTY)
	}
	plan.Place(c.Extra)
}

// Restrict adds the steps that take away all that the process is not granted.
func (c *Confinement) Restrict(plan *spawn.Plan) {
	granted := c.Process.Capabilities
	dropBounding(plan, CapabilitiesOf(granted.Bounding))
	if c.Process.User.UID != 0 {
		plan.Call("keep capabilities", unix.SYS_PRCTL, unix.PR_SET_KEEPCAPS, 1)
	}
	BecomeUser(plan, &c.Process.User)
	// Loading a filter takes either no_new_privs or CAP_SYS_ADMIN. The later it
	// comes, the fewer of these steps a custom profile has to allow.
	var borrowed Capabilities
	if c.Filter != nil && !c.Process.NoNewPrivileges {
		borrowed = 1 << unix.CAP_SYS_ADMIN
	}
	SetCapabilities(plan, granted, borrowed)
	raiseAmbient(plan, CapabilitiesOf(granted.Ambient))
	if c.Process.NoNewPrivileges {
		plan.Call("set no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	}
	loadFilter(plan, c.Filter)
	if borrowed != 0 {
		SetCapabilities(plan, granted, 0)
	}
}

// SetOOMScore leaves the score alone if it is nil. It closes proc in the child, and must come before Settle.
func SetOOMScore(plan *spawn.Plan, proc mount.Handle, score *int) {
	if score != nil {
		WriteFile(plan, "set oom_score_adj", int(proc), "self/oom_score_adj", strconv.Itoa(*score))
	}
	// Closing on exec is too late: the command's path could lead through it.
	plan.Try(unix.SYS_CLOSE, uintptr(proc))
}

// enterWorkingDir resolves the path in the child, since only by then are all the
// masks on: a directory opened earlier could lie beneath one. Magic links such
// as /proc/self/fd/3 are refused, as they can lead out of the root.
func enterWorkingDir(plan *spawn.Plan, name string) {
	label := "workingDir " + name
	how := []unix.OpenHow{{Flags: unix.O_PATH | unix.O_DIRECTORY, Resolve: unix.RESOLVE_NO_MAGICLINKS}}
	// With stdin closed, the directory opens as descriptor 0. The path is absolute.
	plan.Try(unix.SYS_CLOSE, 0)
	plan.Call(label, unix.SYS_OPENAT2, 0, plan.String(name), spawn.Slice(plan, how), unix.SizeofOpenHow)
	plan.Call(label, unix.SYS_FCHDIR, 0)
}

func loadFilter(plan *spawn.Plan, filter *seccomp.Filter) {
	if filter == nil {
		return
	}
	// A sock_fprog, on a little-endian machine.
	program := plan.Words(uintptr(len(filter.Program)), spawn.Slice(plan, filter.Program))
	plan.Call("load the seccomp filter", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, uintptr(filter.Flags), program)
}

package task

import (
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/oci/internal/spawn"
)

// BecomeUser adds the steps that take on the ids of who, with the child closed
// to that user's other processes throughout. The caller must have refused an
// id of 2^32-1, which these syscalls take to mean no change.
func BecomeUser(plan *spawn.Plan, who *specs.User) {
	// They are nil only in a user namespace with one id, which may not set any.
	if who.AdditionalGids != nil {
		groups := who.AdditionalGids
		plan.Call("set groups", unix.SYS_SETGROUPS, uintptr(len(groups)), spawn.Slice(plan, groups))
	}
	// A new effective id resets the dumpable flag to fs.suid_dumpable, and a new
	// saved id does not. So the old saved ids keep others out until it is cleared.
	const unchanged = uintptr(^uint32(0))
	uid, gid := uintptr(who.UID), uintptr(who.GID)
	plan.Call("set the group id", unix.SYS_SETRESGID, gid, gid, unchanged)
	plan.Call("set the user id", unix.SYS_SETRESUID, uid, uid, unchanged)
	plan.Call("stay non-dumpable", unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0)
	plan.Call("set the group id", unix.SYS_SETRESGID, gid, gid, gid)
	plan.Call("set the user id", unix.SYS_SETRESUID, uid, uid, uid)
}

// SetCapabilities leaves the child those granted, and those borrowed for a later step.
func SetCapabilities(plan *spawn.Plan, granted *specs.LinuxCapabilities, borrowed Capabilities) {
	permitted, effective := CapabilitiesOf(granted.Permitted)|borrowed, CapabilitiesOf(granted.Effective)|borrowed
	inheritable := CapabilitiesOf(granted.Inheritable)
	plan.Call("set capabilities", unix.SYS_CAPSET,
		spawn.Slice(plan, []unix.CapUserHeader{{Version: unix.LINUX_CAPABILITY_VERSION_3}}),
		spawn.Slice(plan, []unix.CapUserData{
			{Permitted: uint32(permitted), Effective: uint32(effective), Inheritable: uint32(inheritable)},
			{
				Permitted:   uint32(permitted >> 32),
				Effective:   uint32(effective >> 32),
				Inheritable: uint32(inheritable >> 32),
			},
		}))
}

func raiseAmbient(plan *spawn.Plan, ambient Capabilities) {
	for bit := range uintptr(64) {
		if ambient&(1<<bit) != 0 {
			plan.Call("raise ambient capabilities", unix.SYS_PRCTL, unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, bit)
		}
	}
}

func dropBounding(plan *spawn.Plan, keep Capabilities) {
	for bit := range uintptr(64) {
		switch {
		case keep&(1<<bit) != 0:
		case bit <= oldestKernelLastCapability:
			plan.Call("drop capabilities", unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, bit)
		default:
			plan.Try(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, bit)
		}
	}
}

const oldestKernelLastCapability = unix.CAP_CHECKPOINT_RESTORE

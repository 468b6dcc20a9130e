package task

import (
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/oci/internal/spawn"
)

// EnterUsers adds the steps that move the child to a user namespace, given by its descriptor or by the pidfd
// of a member. Nobody can raise a hard limit in there, so it first makes room for those that are to be set.
func EnterUsers(plan *spawn.Plan, namespace int, limits []specs.POSIXRlimit) {
	for _, limit := range limits {
		resource := RlimitNumber(limit)
		if limit.Hard > spawn.InheritedLimit(resource).Max {
			SetRlimit(plan, resource, unix.Rlimit{Cur: limit.Hard, Max: limit.Hard})
		}
	}
	plan.Call("become non-dumpable", unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0)
	plan.Call("enter the user namespace", unix.SYS_SETNS, plan.FD(namespace), unix.CLONE_NEWUSER)
}

// BecomeRoot follows EnterUsers. Until then the child has the host's ids, and so owns the host's files and cgroups.
func BecomeRoot(plan *spawn.Plan) { BecomeUser(plan, &specs.User{AdditionalGids: []uint32{}}) }

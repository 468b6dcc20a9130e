package oci

import (
	"fmt"

	"github.com/moby/sys/user"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci/internal/mount"
	"podinit/oci/internal/spawn"
	"podinit/oci/internal/task"
	"podinit/oci/internal/users"
)

// This file is PID 1's part of hostUsers: false. PID 1 stays the host's root, and each process of an app enters
// the user namespace just before it is confined. What outlives the pod, such as an image or a claim, is mounted
// with its ids mapped, so nothing on disk depends on the pod's range. What the pod makes for itself has that range.

// idsOf returns the ids that the pod's apps can have.
func idsOf(pod *manifest.Pod) idMaps {
	if !pod.HasOwnUsers() {
		return readIDMaps()
	}
	ranges := []user.IDMap{{Count: idsPerPod}}
	return idMaps{users: ranges, groups: ranges, isPods: true}
}

// openUsers finds the pod's user namespace, if it has one.
func (p *Pod) openUsers() error {
	if p.host.Users.FirstID == 0 {
		return nil
	}
	unix.CloseOnExec(p.host.Users.Lock)
	network, err := unix.Open("/proc/self/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer func() { _ = unix.Close(network) }()
		p.users = &users.Namespace{IDs: p.host.Users.maps()}
		p.users.FD, err = unix.IoctlRetInt(network, unix.NS_GET_USERNS)
	}
	if err != nil {
		return fmt.Errorf("open the pod's user namespace: %w", err)
	}
	return nil
}

// enterUsers adds the steps that make a child the root of the pod's user namespace, if there is one.
func (p *Pod) enterUsers(plan *spawn.Plan, limits []specs.POSIXRlimit) {
	if p.users != nil {
		task.EnterUsers(plan, p.users.FD, limits)
		task.BecomeRoot(plan)
	}
}

// mapIDs has a detached tree show its owners as the pod's ids.
func (p *Pod) mapIDs(tree mount.Handle) error {
	if p.users == nil {
		return nil
	}
	if err := tree.MapIDs(p.users.FD, true); err != nil {
		return fmt.Errorf("hostUsers: false: %w", err)
	}
	return nil
}

// shiftIDs moves the owners in a tree that PID 1 has just made to the pod's range.
func (p *Pod) shiftIDs(root mount.Handle, name string) error {
	if p.users == nil {
		return nil
	}
	top, err := root.Resolve(name)
	if err != nil {
		return err
	}
	defer top.Close()
	return top.ShiftIDs(p.users.IDs)
}

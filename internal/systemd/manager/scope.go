package manager

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"time"

	"podinit/internal/systemd"

	sd "github.com/coreos/go-systemd/v22/dbus"
	"golang.org/x/sys/unix"
)

// A placement is a request, and the means to meet it.
type placement struct {
	systemd.DelegateRequest
	limitsLeft func(destination string) Limits
}

// Delegate answers systemd.Delegate. limitsLeft returns the limits that this process,
// and so the launcher, would escape by a move to a cgroup.
func Delegate(request systemd.DelegateRequest, limitsLeft func(destination string) Limits) error {
	p := placement{request, limitsLeft}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	m, connectErr := connect(ctx, p.Launcher)
	if connectErr == nil {
		defer m.Close()
	}
	if unit := unitOf(p.Launcher.Pid); isDelegated(unit) || m != nil && m.delegates(ctx, unit) {
		if alone, err := vacate(unit, p.Launcher.Pid); err == nil {
			return useUnit(ctx, m, unit, alone, p)
		}
	}
	if connectErr != nil {
		return connectErr
	}
	if p.Detached {
		return m.startScope(ctx, scope{name: m.privateScopeName(), slice: p.Slice, placement: p})
	}
	return m.leaveCaller(ctx, p)
}

// A scope is a transient unit for the launcher and its pods.
type scope struct {
	placement
	name, slice string
	limits      Limits
	// order relates the scope's stopper to the unit that the launcher leaves.
	order []sd.Property
}

func (m *manager) privateScopeName() string {
	return fmt.Sprintf("podinit-%d-%08x.scope", m.launcher.Pid, rand.Uint32())
}

// leaveCaller moves the launcher to a scope that is in the caller's slice, and has the
// caller's limits. An anchor stays behind, so that the caller's end is the pod's.
func (m *manager) leaveCaller(ctx context.Context, p placement) error {
	own := cgroupOf(m.launcher.Pid)
	slice, caller := m.locate(own)
	s := scope{placement: p, slice: cmp.Or(p.Slice, slice)}
	if caller != "" {
		// The caller's place in a shutdown is then the pod's.
		s.order = []sd.Property{sd.PropBefore(caller)}
	}
	s.limits = p.limitsLeft(m.sliceCgroup(s.slice))
	if !m.canEnforce(s.limits) {
		return systemd.ErrWouldEscape
	}
	if err := dropAnchor(m.launcher.Pid); err != nil {
		return fmt.Errorf("leave a process in the caller's unit: %w", err)
	}
	if !m.areDefault(s.limits) {
		s.name = sharedScopeName(own, s)
		if m.shareScope(ctx, s) == nil {
			return nil
		}
	}
	s.name = m.privateScopeName()
	return m.startScope(ctx, s)
}

// sharedScopeName is the same for all the pods of one caller, so that they have
// one copy of its limits between them.
func sharedScopeName(caller string, s scope) string {
	// A cgroup's inode number is not used again until the machine restarts.
	var stat unix.Stat_t
	_ = unix.Stat(cgroupDir(caller), &stat)
	settings := fnv.New32a()
	_, _ = fmt.Fprint(settings, s.slice, s.Cgroup, s.limits)
	return fmt.Sprintf("podinit-caller%d-%08x.scope", stat.Ino, settings.Sum32())
}

// shareScope starts the scope, or joins it if another pod has. One that is
// just starting or ending allows neither, so it tries for a while.
func (m *manager) shareScope(ctx context.Context, s scope) error {
	const timeout, interval = 5 * time.Second, 10 * time.Millisecond
	leaf := ""
	if isUnified() {
		leaf = leafName
	}
	for deadline := time.Now().Add(timeout); ; time.Sleep(interval) {
		err := m.startScope(ctx, s)
		if !isUnitExists(err) {
			return err
		}
		err = m.AttachProcessesToUnit(ctx, s.name, leaf, []uint32{uint32(m.launcher.Pid)})
		if err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// startScope moves the launcher to a new scope, and gives that a stopper.
func (m *manager) startScope(ctx context.Context, s scope) error {
	properties := append(limitProperties(s.limits),
		sd.PropDescription("podinit"),
		sd.PropPids(uint32(m.launcher.Pid)),
		property("Delegate", true),
		property("CollectMode", "inactive-or-failed"),
	)
	if s.slice != "" {
		properties = append(properties, sd.PropSlice(s.slice))
	}
	if s.Cgroup != "" {
		// The scope holds pasta, which must outlive the pods that are outside it.
		properties = append(properties, sd.PropBefore(cgroupStopperName(s.Cgroup)))
	}
	done := make(chan string, 1)
	if _, err := m.StartTransientUnitContext(ctx, s.name, "fail", properties, done); err != nil {
		return fmt.Errorf("ask systemd for a scope: %w", err)
	}
	select {
	case result := <-done:
		if result != "done" {
			return fmt.Errorf("systemd could not start %s: %s", s.name, result)
		}
	case <-ctx.Done():
		return fmt.Errorf("systemd did not start %s in %v", s.name, callTimeout)
	}
	if isUnified() {
		if err := moveToLeaf(unitOf(m.launcher.Pid), m.launcher.Pid); err != nil {
			return err
		}
	}
	return m.orderStop(ctx, s.name, s.placement, s.order)
}

// WeighScope answers systemd.WeighScope.
func WeighScope(request systemd.WeighRequest) error {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	m, err := connect(ctx, request.Launcher)
	if err != nil {
		return err
	}
	defer m.Close()
	const untilReboot = true
	return m.SetUnitPropertiesContext(ctx, request.Scope, untilReboot, property("CPUWeight", request.Weight))
}

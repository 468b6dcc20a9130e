package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/oci/internal/runspec"
)

// CreateAll makes a bundle's cgroup with its ancestors, ready for a process and for the limits in r.
func (g Group) CreateAll(r *specs.LinuxResources) error {
	if g.OnlyV2() {
		return g[0].createDelegated(needsDomain(r))
	}
	for _, d := range g {
		if err := d.createAll(); err != nil {
			return fmt.Errorf("make cgroup %s: %w", d.Path, err)
		}
	}
	return nil
}

// createDelegated makes a v2 cgroup from the root down, and gives it each controller that its ancestors can pass on.
func (d Dir) createDelegated(needsDomain bool) error {
	below, isInside := strings.CutPrefix(d.Path, Root+"/")
	if !isInside {
		return fmt.Errorf("the cgroup %s is not below %s", d.Path, Root)
	}
	step := Dir{Path: Root, V2: true}
	available, err := step.read(controllers)
	if err != nil {
		return err
	}
	for name := range strings.SplitSeq(below, "/") {
		step.enableAll(strings.Fields(available))
		step.Path += "/" + name
		if err := (Group{step}).Create(); err != nil {
			return err
		}
		if err := step.admitProcesses(needsDomain); err != nil {
			return err
		}
	}
	return nil
}

// enableAll turns on what it can for d's children. A limit whose controller is missing fails later.
func (d Dir) enableAll(names []string) {
	if d.write(subtreeControl, "+"+strings.Join(names, " +")) == nil {
		return
	}
	for _, name := range names {
		_ = d.write(subtreeControl, "+"+name)
	}
}

// admitProcesses deals with a cgroup in a threaded subtree, which arises below one that has both
// processes and controllers. There it takes a process only in threaded mode, and then few limits.
func (d Dir) admitProcesses(needsDomain bool) error {
	text, _ := d.read("cgroup.type")
	switch kind := strings.TrimSpace(text); {
	case kind == "" || kind == "domain":
	case needsDomain:
		return fmt.Errorf("the cgroup %s is of type %q, and so cannot have these limits", d.Path, kind)
	case kind == "domain invalid":
		_ = d.write("cgroup.type", "threaded")
	}
	return nil
}

// needsDomain reports whether r has a limit that runc refuses to set in a threaded subtree.
func needsDomain(r *specs.LinuxResources) bool {
	memory, cpu := runspec.Value(r.Memory), runspec.Value(r.CPU)
	hasCPU := len(cpuV2(&cpu)) > 0 || cpu.Idle != nil || cpu.Burst != nil
	return len(memoryV2(&memory)) > 0 || hasCPU || hasBlockIO(r) || len(r.HugepageLimits) > 0
}

// createAll makes a cgroup and its ancestors on a v1 or hybrid host.
func (d Dir) createAll() error {
	parent := d
	parent.Path = filepath.Dir(d.Path)
	err := unix.Mkdir(d.Path, 0o755)
	if errors.Is(err, unix.ENOENT) {
		if err := parent.createAll(); err != nil {
			return err
		}
		err = unix.Mkdir(d.Path, 0o755)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if !slices.Contains(d.Controllers, "cpuset") {
		return nil
	}
	for _, name := range []string{"cpus", "mems"} {
		if _, err := d.inherit(d.cpusetFile(name)); err != nil {
			return err
		}
	}
	return nil
}

// cpusetFile names a file of the cpuset controller, whose v1 hierarchy may be mounted with noprefix.
func (d Dir) cpusetFile(name string) string {
	if !d.V2 && unix.Access(d.Path+"/"+name, unix.F_OK) == nil {
		return name
	}
	return "cpuset." + name
}

// inherit fills a file of an empty v1 cpuset, which admits no process, from its ancestors.
func (d Dir) inherit(file string) (string, error) {
	value, err := d.read(file)
	if err != nil || strings.TrimSpace(value) != "" {
		return value, err
	}
	value, err = Dir{Path: filepath.Dir(d.Path)}.inherit(file)
	if err != nil {
		return "", err
	}
	return value, d.write(file, value)
}

// RemoveOnceIdle is Remove for a cgroup whose last process has just ended. The kernel
// may count that for a moment longer, and on v1 gives no notice when it stops.
func (g Group) RemoveOnceIdle() error {
	err := g.Remove()
	for delay := time.Millisecond; errors.Is(err, unix.EBUSY) && delay < time.Second; delay *= 2 {
		time.Sleep(delay)
		err = g.Remove()
	}
	return err
}

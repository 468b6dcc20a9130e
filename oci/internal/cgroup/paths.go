package cgroup

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Root is where a host mounts its cgroups.
const Root = "/sys/fs/cgroup"

// HostHasOnlyV2 reports whether the unified hierarchy is mounted at Root itself.
func HostHasOnlyV2() bool {
	var stat unix.Statfs_t
	return unix.Statfs(Root, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC
}

// At names a bundle's cgroup in every hierarchy, as runc does. An absolute name
// starts at the hierarchy's root. A relative one starts at this process's
// cgroup, or on v2, where that can have no children with limits, at its parent.
func At(name string) (Group, error) {
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	memberships, readErr := ownMemberships()
	if err = errors.Join(err, readErr); err != nil {
		return nil, fmt.Errorf("find the cgroup hierarchies: %w", err)
	}
	var g Group
	onlyV2 := HostHasOnlyV2()
	for _, m := range memberships {
		if onlyV2 && !m.V2 {
			continue
		}
		d, own := m.Dir, m.name
		if onlyV2 {
			own = filepath.Dir(own)
		}
		top := d.locate(mounts, own)
		switch {
		case top == "":
			continue
		case filepath.IsAbs(name):
			d.Path = top
		}
		d.Path = filepath.Join(d.Path, name)
		if !onlyV2 {
			d.Mount = filepath.Base(top)
		}
		g = append(g, d)
	}
	if !g.OnlyV2() && !g.Has(devices) {
		return nil, errors.New("neither cgroup v2 nor the v1 devices controller is mounted under /sys/fs/cgroup")
	}
	return g, nil
}

// InEach names the cgroup that has these paths, which are as Paths gives them. It need not exist.
func InEach(paths map[string]string) (Group, error) {
	g, err := At("/")
	for i, d := range g {
		g[i].Path = paths[append(slices.Clip(d.Controllers), "")[0]]
	}
	return slices.DeleteFunc(g, func(d Dir) bool { return d.Path == "" }), err
}

// Paths gives g in the form that the opencontainers managers take.
func (g Group) Paths() map[string]string {
	paths := map[string]string{}
	for _, d := range g {
		if d.V2 {
			paths[""] = d.Path
		}
		for _, controller := range d.Controllers {
			paths[controller] = d.Path
		}
	}
	return paths
}

// FromPaths is the reverse of Paths. It leaves out directories that do not exist.
func FromPaths(paths map[string]string) (g Group) {
	for _, controller := range slices.Sorted(maps.Keys(paths)) {
		name := paths[controller]
		if same := g.find(func(d Dir) bool { return d.Path == name }); same != nil {
			same.Controllers = append(same.Controllers, controller)
		} else if unix.Access(name, unix.F_OK) != nil {
			continue
		} else if controller == "" {
			g = append(g, Dir{Path: name, V2: true})
		} else {
			g = append(g, Dir{Path: name, Mount: controller, Controllers: []string{controller}})
		}
	}
	return g
}

// Pids lists the processes in g and below it.
func (g Group) Pids() []int {
	if len(g) == 0 {
		return nil
	}
	return g.tracker().pids()
}

// Beside is where a process can join pid in g. A v2 cgroup that has given its
// controllers to children takes none itself, so then it is the child that holds pid.
func (g Group) Beside(pid int) Group {
	if !g.OnlyV2() {
		return g
	}
	for d, queue := g[0], []Dir(nil); ; d, queue = queue[0], queue[1:] {
		enabled, _ := d.read(subtreeControl)
		if strings.TrimSpace(enabled) == "" {
			if d.Path == g[0].Path || slices.Contains(d.pids(), pid) {
				return Group{d}
			}
		} else {
			queue = append(queue, d.children()...)
		}
		if len(queue) == 0 {
			return g
		}
	}
}

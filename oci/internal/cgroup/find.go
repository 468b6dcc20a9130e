package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"github.com/moby/sys/userns"
	"golang.org/x/sys/unix"
)

// The controllers that podinit uses.
const (
	Memory  = "memory"
	CPU     = "cpu"
	Pids    = "pids"
	devices = "devices"
)

// A membership is this process's cgroup in one hierarchy. Its Dir has no path until it is located.
type membership struct {
	Dir
	// name is the cgroup's path from the hierarchy's root.
	name string
}

func ownMemberships() (all []membership, err error) {
	text, err := Dir{Path: "/proc/self"}.read("cgroup")
	if err != nil {
		return nil, fmt.Errorf("find podinit's own cgroup: %w", err)
	}
	for line := range strings.Lines(text) {
		parts := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(parts) != 3 {
			continue
		}
		m := membership{Dir: Dir{Mount: parts[1], V2: parts[1] == ""}, name: parts[2]}
		if !m.V2 {
			m.Controllers = strings.Split(m.Mount, ",")
		}
		all = append(all, m)
	}
	return all, nil
}

// Parent finds where this process can make a pod's cgroup: under its own, or
// on v2, where only a cgroup without processes can have children with limits,
// under the nearest such ancestor. If that would escape any limits, the parent is
// a stand-in below that ancestor, and they are returned for CreateUnder. The CPU
// controller changes how siblings are scheduled, so on v2 it is turned on only if needCPU.
//
// A chosen cgroup takes the place of this process's own, and is made if need be.
// In a user namespace, hierarchies that are not delegated are left out, which
// may be all.
func Parent(mounts []*mountinfo.Info, chosen string, needCPU bool) (Group, Limits, error) {
	memberships, err := ownMemberships()
	if err != nil {
		return nil, nil, err
	}
	var g Group
	var v2Root string
	for _, m := range memberships {
		d := m.Dir
		wanted := d.V2 || slices.ContainsFunc(d.Controllers, func(c string) bool {
			return c == Memory || c == CPU || c == Pids || c == devices
		})
		if root := d.locate(mounts, cmp.Or(chosen, m.name)); wanted && root != "" {
			g = append(g, d)
			if d.V2 {
				v2Root = root
			}
		}
	}
	switch unified := g.unified(); {
	case len(g) == 0 && !userns.RunningInUserNS():
		return nil, nil, errors.New("no cgroup filesystem is mounted; mount one: mount -t cgroup2 none " + Root)
	case len(g) > 1 && unified != nil:
		unified.Mount = "unified"
	}
	for i := 0; chosen != "" && i < len(g); i++ {
		if err := os.MkdirAll(g[i].Path, 0o755); err != nil {
			return nil, nil, fmt.Errorf("the operator's cgroupParent: %w", err)
		}
	}
	var own string
	if g.OnlyV2() && chosen == "" {
		own = g[0].Path
		g[0].climb(v2Root)
	}
	if userns.RunningInUserNS() && chosen == "" {
		g = slices.DeleteFunc(g, func(d Dir) bool { return !d.writable() })
	}
	if !g.OnlyV2() {
		return g, nil, nil
	}
	g[0].enable(v2Root, needCPU)
	if own == "" {
		return g, nil, nil
	}
	limits := g[0].standInFor(own)
	return g, limits, nil
}

// writable reports whether this user can make cgroups in d and move processes there.
func (d Dir) writable() bool {
	return unix.Access(d.Path, unix.W_OK) == nil && (!d.V2 || unix.Access(d.Path+"/cgroup.procs", unix.W_OK) == nil)
}

// mayWriteAbove is false at the top of what systemd or root has delegated.
func (d Dir) mayWriteAbove(root string) bool {
	for _, mark := range []string{"user.delegate", "trusted.delegate"} {
		if _, err := unix.Getxattr(d.Path, mark, nil); err == nil {
			return false
		}
	}
	return d.Path != root && Dir{Path: filepath.Dir(d.Path), V2: true}.writable()
}

// locate sets d.Path to where the cgroup is mounted, and returns the mount point.
func (d *Dir) locate(mounts []*mountinfo.Info, cgroup string) string {
	for _, m := range slices.Backward(mounts) {
		matches := d.V2 && m.FSType == "cgroup2" ||
			!d.V2 && m.FSType == "cgroup" && slices.Contains(strings.Split(m.VFSOptions, ","), d.Controllers[0])
		if !matches || !strings.HasPrefix(m.Mountpoint, Root) {
			continue
		}
		if inner, err := filepath.Rel(m.Root, cgroup); err == nil && filepath.IsLocal(inner) {
			d.Path = filepath.Join(m.Mountpoint, inner)
			return m.Mountpoint
		}
	}
	return ""
}

// climb moves d up to the nearest cgroup that holds no process, as far as it may write.
func (d *Dir) climb(root string) {
	for d.mayWriteAbove(root) {
		if procs, err := d.read("cgroup.procs"); err == nil && procs == "" {
			return
		}
		d.Path = filepath.Dir(d.Path)
	}
}

// enable turns on for d's children what controllers it can. The caller
// refuses a limit whose controller is still missing.
func (d *Dir) enable(root string, needCPU bool) {
	for _, controller := range []string{Memory, Pids, CPU} {
		if d.delegates(controller) || (controller != CPU || needCPU) && d.enableOne(root, controller) {
			d.Controllers = append(d.Controllers, controller)
		}
	}
}

// The files that list the controllers of a v2 cgroup, and those of its children.
const (
	controllers    = "cgroup.controllers"
	subtreeControl = "cgroup.subtree_control"
)

func (d Dir) delegates(controller string) bool { return d.lists(subtreeControl, controller) }

func (d Dir) lists(file, controller string) bool {
	names, _ := d.read(file)
	return slices.Contains(strings.Fields(names), controller)
}

// enableOne turns a controller on for d's children, and first for its ancestors' if need be.
func (d Dir) enableOne(root, controller string) bool {
	if d.delegates(controller) {
		return true
	}
	// A thread-aware controller could be turned on in a cgroup with processes,
	// but would leave its children unable to hold any.
	kind, _ := d.read("cgroup.type")
	if procs, _ := d.read("cgroup.procs"); kind != "" && procs != "" {
		return false
	}
	if d.mayWriteAbove(root) && !(Dir{Path: filepath.Dir(d.Path)}).enableOne(root, controller) {
		return false
	}
	return d.write(subtreeControl, "+"+controller) == nil
}

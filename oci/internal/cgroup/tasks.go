package cgroup

import (
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// mostTasks is the largest pids limit that the kernel takes.
const mostTasks = 4 << 20

// KernelTasks is the most tasks that the kernel allows on the whole machine.
func KernelTasks() int64 {
	most := int64(mostTasks)
	for _, setting := range []string{"pid_max", "threads-max"} {
		if n, ok := (Dir{Path: "/proc/sys/kernel"}).readNumber(setting); ok {
			most = min(most, n)
		}
	}
	return most
}

// readNumber reports false for a file that is missing, or says "max".
func (d Dir) readNumber(file string) (int64, bool) {
	text, _ := d.read(file)
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	return n, err == nil
}

// LimitTasks makes a child of g that has a pids limit, and returns it. On
// cgroup v1 the child is made in the pids hierarchy alone, which is quicker,
// and in the others it is g itself.
func (g Group) LimitTasks(name string, limit int64) (Group, error) {
	child := slices.Clone(g)
	d := child.with(Pids)
	d.Path += "/" + name
	made := Group{*d}
	if err := errors.Join(made.Create(), made.Delegate()); err != nil {
		return nil, err
	}
	return child, d.write(pidsMax, decimal(limit))
}

// FreePids returns how many more tasks the pids limits of g and its ancestors allow. g must have the
// controller. planned are the limits that g is yet to be given.
func (g Group) FreePids(planned Limits) (free int64, limited bool) {
	count := func(d Dir, limit int64) {
		used, _ := d.readNumber("pids.current")
		if !limited || limit-used < free {
			free, limited = limit-used, true
		}
	}
	d := *g.with(Pids)
	if limit, err := strconv.ParseInt(planned[pidsMax], 10, 64); err == nil {
		count(d, limit)
	}
	for ; strings.HasPrefix(d.Path, Root); d.Path = filepath.Dir(d.Path) {
		if limit, set := d.readNumber(pidsMax); set {
			count(d, limit)
		}
	}
	return free, limited
}

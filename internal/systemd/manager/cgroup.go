package manager

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const cgroupRoot = "/sys/fs/cgroup"

func isUnified() bool { return unix.Access(cgroupRoot+"/cgroup.controllers", unix.F_OK) == nil }

// cgroupOf returns a process's cgroup, in the hierarchy by which systemd tracks units.
func cgroupOf(pid int) string {
	prefix := ":name=systemd:"
	if isUnified() {
		prefix = "\n0::"
	}
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cgroup")
	_, own, _ := strings.Cut("\n"+string(text), prefix)
	own, _, _ = strings.Cut(own, "\n")
	return path.Clean("/" + own)
}

// unitOf returns the cgroup of the innermost unit that holds a process.
func unitOf(pid int) string {
	unit := cgroupOf(pid)
	for unit != "/" && !slices.Contains([]string{".scope", ".service", ".slice"}, path.Ext(unit)) {
		unit = path.Dir(unit)
	}
	return unit
}

// cgroupDir is a cgroup's directory in the unified hierarchy, or in systemd's own if there is none.
func cgroupDir(cgroup string) string {
	switch {
	case isUnified():
		return path.Join(cgroupRoot, cgroup)
	case unix.Access(cgroupRoot+"/unified/cgroup.procs", unix.F_OK) == nil:
		return path.Join(cgroupRoot, "unified", cgroup)
	default:
		return path.Join(cgroupRoot, "systemd", cgroup)
	}
}

// isDelegated reports whether a unit's cgroups are its processes' to manage. It reads the mark
// that systemd 251 and later leave.
func isDelegated(unit string) bool {
	dir := cgroupDir(unit)
	marked := slices.ContainsFunc([]string{"user.delegate", "trusted.delegate"}, func(mark string) bool {
		_, err := unix.Getxattr(dir, mark, nil)
		return err == nil
	})
	return marked && unix.Access(dir, unix.W_OK) == nil
}

// vacate moves the launcher down to a leaf, since on cgroup v2 only a cgroup with no
// process can have children with limits. It reports whether the launcher was the only one
// in the unit's own cgroup. This process does not count, as it ends before any pod starts.
func vacate(unit string, launcher int) (alone bool, err error) {
	dir := cgroupDir(unit)
	procs, err := os.ReadFile(dir + "/cgroup.procs")
	self := strconv.Itoa(os.Getpid())
	pids := slices.DeleteFunc(strings.Fields(string(procs)), func(pid string) bool { return pid == self })
	alone = slices.Equal(pids, []string{strconv.Itoa(launcher)})
	switch {
	case !isUnified():
		return alone, nil
	case err != nil || len(pids) == 0:
		return false, err
	case !alone:
		return false, fmt.Errorf("%s holds other processes", dir)
	}
	return true, moveToLeaf(unit, launcher)
}

// leafName is the cgroup, in a delegated unit, of every process that is not a pod's.
const leafName = "/launcher"

func moveToLeaf(unit string, pid int) error {
	leaf := cgroupDir(unit) + leafName
	if err := os.Mkdir(leaf, 0o755); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	return os.WriteFile(leaf+"/cgroup.procs", []byte(strconv.Itoa(pid)), 0)
}

// locate names the slice and the unit, among this manager's, that hold a cgroup.
// Either is empty if there is none.
func (m *manager) locate(cgroup string) (slice, unit string) {
	below, found := strings.CutPrefix(cgroup, strings.TrimSuffix(m.cgroup, "/")+"/")
	if !found {
		return "", ""
	}
	for name := range strings.SplitSeq(below, "/") {
		// systemd puts an underscore before a name that could be taken for one of the kernel's files.
		name = strings.TrimPrefix(name, "_")
		switch path.Ext(name) {
		case ".slice":
			slice = name
		case ".service", ".scope", ".socket", ".mount", ".swap":
			return slice, name
		default:
			return slice, ""
		}
	}
	return slice, ""
}

// sliceCgroup is where a slice is. Each dash in its name stands for a level: a-b.slice is in a.slice.
func (m *manager) sliceCgroup(slice string) string {
	cgroup := path.Join("/", m.cgroup)
	if slice == "" || slice == "-.slice" {
		return cgroup
	}
	for i, c := range slice {
		if c == '-' {
			cgroup = path.Join(cgroup, slice[:i]+".slice")
		}
	}
	return path.Join(cgroup, slice)
}

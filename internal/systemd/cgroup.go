package systemd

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

// ownCgroup is this process's, in the hierarchy by which systemd tracks units.
func ownCgroup() string {
	prefix := ":name=systemd:"
	if isUnified() {
		prefix = "\n0::"
	}
	text, _ := os.ReadFile("/proc/self/cgroup")
	_, own, _ := strings.Cut("\n"+string(text), prefix)
	own, _, _ = strings.Cut(own, "\n")
	return path.Clean("/" + own)
}

// ownUnit is the cgroup of the innermost unit that holds this process.
func ownUnit() string {
	unit := ownCgroup()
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

// isDelegated reads the mark that systemd 251 and later leave.
func isDelegated(unit string) bool {
	dir := cgroupDir(unit)
	marked := slices.ContainsFunc([]string{"user.delegate", "trusted.delegate"}, func(mark string) bool {
		_, err := unix.Getxattr(dir, mark, nil)
		return err == nil
	})
	return marked && unix.Access(dir, unix.W_OK) == nil
}

// vacate moves this process down to a leaf, since on cgroup v2 only a cgroup
// with no process can have children with limits. It reports whether this
// process was the only one in the unit's own cgroup.
func vacate(unit string) (alone bool, err error) {
	dir := cgroupDir(unit)
	procs, err := os.ReadFile(dir + "/cgroup.procs")
	pids := strings.Fields(string(procs))
	alone = slices.Equal(pids, []string{strconv.Itoa(os.Getpid())})
	switch {
	case !isUnified():
		return alone, nil
	case err != nil || len(pids) == 0:
		return false, err
	case !alone:
		return false, fmt.Errorf("%s holds other processes", dir)
	}
	return true, enterLeaf(unit)
}

// leafName is the cgroup, in a delegated unit, of every process that is not a pod's.
const leafName = "/launcher"

func enterLeaf(unit string) error {
	leaf := cgroupDir(unit) + leafName
	if err := os.Mkdir(leaf, 0o755); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	return os.WriteFile(leaf+"/cgroup.procs", []byte("0"), 0)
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

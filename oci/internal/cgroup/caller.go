package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Limits maps files of cgroup v2, such as memory.max, to the limits that they hold.
type Limits map[string]string

const (
	pidsMax = "pids.max"
	cpuMax  = "cpu.max"
	cpuset  = "cpuset.cpus"
	// unlimitedV1 is below what cgroup v1 shows for no memory limit, whatever the page size.
	unlimitedV1 = 1 << 62
)

// LimitsLeft returns the limits that this process would escape by a move to the
// cgroup at destination. It expects the hierarchies where systemd mounts them.
func LimitsLeft(destination string) Limits {
	limits := Limits{}
	memberships, _ := ownMemberships()
	for _, m := range memberships {
		limits.collect(filepath.Join(Root, m.Mount, m.name), filepath.Join(Root, m.Mount, destination))
	}
	return limits
}

// collect adds the limits of the cgroup at from, and of each of its ancestors
// that does not also hold the one at to. The tightest of each kind is kept.
func (l Limits) collect(from, to string) {
	for dir := from; dir != "/" && !strings.HasPrefix(to+"/", dir+"/"); dir = filepath.Dir(dir) {
		d := Dir{Path: dir}
		for _, file := range []string{"memory.max", "memory.high", "memory.swap.max", pidsMax} {
			if limit, set := d.readNumber(file); set {
				l.tighten(file, limit)
			}
		}
		if limit, set := d.readNumber("memory.limit_in_bytes"); set && limit < unlimitedV1 {
			l.tighten("memory.max", limit)
		}
		if quota, period := d.cpuQuota(); quota > 0 && period > 0 {
			l.tightenCPU(quota, period)
		}
		if cpus, _ := d.read(cpuset); strings.TrimSpace(cpus) != "" && l[cpuset] == "" {
			// Cgroup v1 has no such file, and systemd does not manage its cpusets.
			if effective, err := d.read(cpuset + ".effective"); err == nil {
				l[cpuset] = strings.TrimSpace(effective)
			}
		}
	}
}

func (l Limits) tighten(file string, limit int64) {
	if old, err := strconv.ParseInt(l[file], 10, 64); err != nil || limit < old {
		l[file] = decimal(limit)
	}
}

func (l Limits) tightenCPU(quota, period int64) {
	oldQuota, oldPeriod := parseCPUMax(l[cpuMax])
	if oldQuota == 0 || float64(quota)/float64(period) < float64(oldQuota)/float64(oldPeriod) {
		l[cpuMax] = decimal(quota) + " " + decimal(period)
	}
}

// cpuQuota returns no positive quota if d has no CPU limit.
func (d Dir) cpuQuota() (quota, period int64) {
	if text, err := d.read(cpuMax); err == nil {
		return parseCPUMax(text)
	}
	quota, _ = d.readNumber("cpu.cfs_quota_us")
	period, _ = d.readNumber("cpu.cfs_period_us")
	return quota, period
}

func parseCPUMax(text string) (quota, period int64) {
	_, _ = fmt.Sscan(text, &quota, &period)
	return quota, period
}

// standInPrefix begins the name of a cgroup that holds the pods of one caller,
// and has the limits of that caller's own cgroup, which cannot hold them.
const standInPrefix = "podinit.caller-"

// standInFor moves d down to the stand-in of the caller's cgroup, if the pod
// would otherwise escape a limit. It returns the limits that the stand-in needs.
func (d *Dir) standInFor(caller string) Limits {
	limits := Limits{}
	limits.collect(caller, d.Path)
	if len(limits) == 0 {
		return nil
	}
	// A cgroup's inode number is not used again until the machine restarts.
	var stat unix.Stat_t
	_ = unix.Stat(caller, &stat)
	d.Path += "/" + standInPrefix + decimal(stat.Ino)
	return limits
}

// CreateUnder is Create for a pod's cgroup. It first makes the stand-in that is
// its parent, if there are limits for one.
func (g Group) CreateUnder(limits Limits) error {
	if len(limits) == 0 {
		return g.Create()
	}
	standIn := g[0]
	standIn.Path = filepath.Dir(standIn.Path)
	for {
		if err := (Group{standIn}).Create(); err != nil {
			return err
		}
		// The last pod of this caller may have just removed the stand-in.
		err := g.Create()
		if err == nil {
			break
		}
		if !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	for file, limit := range limits {
		if err := standIn.write(file, limit); err != nil {
			return fmt.Errorf("apply the limits of podinit's own cgroup: %w", err)
		}
	}
	return Group{standIn}.Delegate()
}

// RemoveStandIn removes the stand-in that held g, unless it holds another pod.
func (g Group) RemoveStandIn() {
	for _, d := range g {
		if parent := filepath.Dir(d.Path); strings.HasPrefix(filepath.Base(parent), standInPrefix) {
			_ = unix.Rmdir(parent)
		}
	}
}

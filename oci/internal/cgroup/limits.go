package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/oci/internal/runspec"
)

const (
	// DefaultPeriod is the kernel's CPU period, in microseconds.
	DefaultPeriod = 100_000
	// MinShares and MaxShares are the kernel's bounds on CPU shares.
	MinShares, MaxShares = 2, 262144
	// OOMGroup is the v2 setting that makes an OOM kill take the whole cgroup.
	OOMGroup = "memory.oom.group"
)

// Unsupported names a part of r that Set does not write in g, or returns "". Set has what
// pods, podman and containerd's CRI ask for by default. The rest is left to runc's managers,
// as is any value that they would refuse.
func (g Group) Unsupported(r *specs.LinuxResources) string {
	rest := *r
	rest.Devices, rest.Memory, rest.CPU, rest.Pids, rest.HugepageLimits = nil, nil, nil, nil, nil
	if !hasBlockIO(r) {
		rest.BlockIO = nil
	}
	if g.OnlyV2() && isPlainUnified(r.Unified) {
		rest.Unified = nil
	}
	_, plainDevices := parseDeviceRules(r.Devices)
	switch {
	case !plainDevices:
		return "devices"
	case !isPlainMemory(runspec.Value(r.Memory)):
		return "memory"
	case !isPlainCPU(runspec.Value(r.CPU)):
		return "cpu"
	case slices.ContainsFunc(r.HugepageLimits, hasOddPageSize):
		return "hugepageLimits"
	default:
		return runspec.FirstSetField(&rest)
	}
}

// The next three take a zero for a field that is left out, as Docker sends it.

func hasBlockIO(r *specs.LinuxResources) bool {
	io := runspec.Value(r.BlockIO)
	if runspec.Value(io.Weight) == 0 {
		io.Weight = nil
	}
	return runspec.FirstSetField(&io) != ""
}

func isPlainMemory(m specs.LinuxMemory) bool {
	limit, swap := runspec.Value(m.Limit), runspec.Value(m.Swap)
	validSwap := swap == 0 || swap == -1 || limit > 0 && swap >= limit
	if limit < 0 || !validSwap || runspec.Value(m.Reservation) < 0 || runspec.Value(m.DisableOOMKiller) {
		return false
	}
	m.Limit, m.Swap, m.Reservation, m.DisableOOMKiller = nil, nil, nil, nil
	if runspec.Value(m.Swappiness) == math.MaxUint64 {
		m.Swappiness = nil
	}
	return runspec.FirstSetField(&m) == ""
}

func isPlainCPU(c specs.LinuxCPU) bool {
	if shares := runspec.Value(c.Shares); shares != 0 && (shares < MinShares || shares > MaxShares) {
		return false
	}
	c.Shares, c.Quota, c.Period, c.Cpus, c.Mems = nil, nil, nil, "", ""
	return runspec.FirstSetField(&c) == ""
}

func hasOddPageSize(limit specs.LinuxHugepageLimit) bool {
	return strings.Contains(limit.Pagesize, "/")
}

// isPlainUnified reports whether each key is the name of a controller's file, and each value one line.
func isPlainUnified(unified map[string]string) bool {
	for file, value := range unified {
		if strings.Contains(file, "/") || !strings.Contains(file, ".") || value == "" || strings.Contains(value, "\n") {
			return false
		}
	}
	return true
}

// Set writes the limits of a bundle to a new cgroup. Nothing in r may be Unsupported.
func (g Group) Set(r *specs.LinuxResources) error { return g.set(r, false) }

// SetForPod is Set for a pod or an app. On cgroup v1 it goes on where v2 would: if the kernel
// does not account for swap, and if a CPU quota is above an ancestor's, which then binds instead.
func (g Group) SetForPod(r *specs.LinuxResources) error { return g.set(r, true) }

func (g Group) set(r *specs.LinuxResources, forPod bool) error {
	for _, s := range g.settings(r) {
		err := g.apply(s)
		switch {
		case err == nil:
		case (s.optional || forPod && s.file == v1Swap) && errors.Is(err, fs.ErrNotExist):
		case forPod && s.file == v1Quota && errors.Is(err, unix.EINVAL):
		default:
			return err
		}
	}
	return g.setDevices(r.Devices)
}

const (
	v1Swap  = "memory.memsw.limit_in_bytes"
	v1Quota = "cpu.cfs_quota_us"
)

// A setting is one write to a file of a cgroup. The file's name begins with its controller's.
type setting struct {
	file, value string
	// optional is for a file that a kernel may lack, at no loss.
	optional bool
}

func (g Group) apply(s setting) error {
	controller, name, _ := strings.Cut(s.file, ".")
	d := g.with(controller)
	if g.OnlyV2() {
		d = &g[0]
	}
	if d != nil {
		if controller == "cpuset" {
			s.file = d.cpusetFile(name)
		}
		err := d.write(s.file, s.value)
		if !d.V2 || !errors.Is(err, fs.ErrNotExist) || controller == "cgroup" || d.lists(controllers, controller) {
			return err
		}
	}
	return fmt.Errorf("the %s cgroup controller is not available", controller)
}

// settings lists the writes for all of r but its devices, in an order that a new cgroup takes.
func (g Group) settings(r *specs.LinuxResources) (all []setting) {
	memory, cpu := runspec.Value(r.Memory), runspec.Value(r.CPU)
	pageSuffix := ".limit_in_bytes"
	if g.OnlyV2() {
		all = append(memoryV2(&memory), cpuV2(&cpu)...)
		pageSuffix = ".max"
	} else {
		all = append(memoryV1(&memory), cpuV1(&cpu)...)
	}
	if cpu.Cpus != "" {
		all = append(all, setting{file: "cpuset.cpus", value: cpu.Cpus})
	}
	if cpu.Mems != "" {
		all = append(all, setting{file: "cpuset.mems", value: cpu.Mems})
	}
	if limit := runspec.Value(r.Pids).Limit; limit != nil {
		// As in runc, a limit of 0 leaves room for the first process.
		all = append(all, setting{file: pidsMax, value: decimalOrMax(cmp.Or(*limit, 1))})
	}
	for _, pages := range r.HugepageLimits {
		prefix, limit := "hugetlb."+pages.Pagesize, decimal(pages.Limit)
		all = append(all,
			setting{file: prefix + pageSuffix, value: limit},
			setting{file: prefix + ".rsvd" + pageSuffix, value: limit, optional: true})
	}
	for _, file := range slices.Sorted(maps.Keys(r.Unified)) {
		all = append(all, setting{file: file, value: r.Unified[file]})
	}
	return all
}

func memoryV1(m *specs.LinuxMemory) (all []setting) {
	if limit := runspec.Value(m.Limit); limit != 0 {
		all = append(all, setting{file: "memory.limit_in_bytes", value: decimal(limit)})
	}
	if swap := runspec.Value(m.Swap); swap != 0 {
		all = append(all, setting{file: v1Swap, value: decimal(swap)})
	}
	if reservation := runspec.Value(m.Reservation); reservation != 0 {
		all = append(all, setting{file: "memory.soft_limit_in_bytes", value: decimal(reservation)})
	}
	return all
}

func memoryV2(m *specs.LinuxMemory) (all []setting) {
	limit := runspec.Value(m.Limit)
	if limit != 0 {
		all = append(all, setting{file: "memory.max", value: decimal(limit)})
	}
	// The spec counts memory and swap together, and v2 swap alone. A kernel without swap needs no limit on it.
	if swap := runspec.Value(m.Swap); swap != 0 {
		all = append(all, setting{file: "memory.swap.max", value: decimalOrMax(swap - limit), optional: swap <= limit})
	}
	if reservation := runspec.Value(m.Reservation); reservation != 0 {
		all = append(all, setting{file: "memory.low", value: decimal(reservation)})
	}
	return all
}

func cpuV1(c *specs.LinuxCPU) (all []setting) {
	if shares := runspec.Value(c.Shares); shares != 0 {
		all = append(all, setting{file: "cpu.shares", value: decimal(shares)})
	}
	if period := runspec.Value(c.Period); period != 0 && period != DefaultPeriod {
		all = append(all, setting{file: "cpu.cfs_period_us", value: decimal(period)})
	}
	if quota := runspec.Value(c.Quota); quota != 0 {
		all = append(all, setting{file: v1Quota, value: decimal(quota)})
	}
	return all
}

func cpuV2(c *specs.LinuxCPU) (all []setting) {
	if shares := runspec.Value(c.Shares); shares != 0 {
		all = append(all, setting{file: "cpu.weight", value: decimal(weightOf(shares))})
	}
	if quota, period := runspec.Value(c.Quota), runspec.Value(c.Period); quota != 0 || period != 0 {
		value := decimalOrMax(cmp.Or(quota, -1)) + " " + decimal(cmp.Or(period, DefaultPeriod))
		all = append(all, setting{file: cpuMax, value: value})
	}
	return all
}

// weightOf converts v1's shares to v2's weight, on the curve that runc and crun use. It is a
// parabola between the logarithms, which maps the least, the default and the most to their like.
func weightOf(shares uint64) uint64 {
	const minWeight, maxWeight = 1, 10000
	switch {
	case shares <= MinShares:
		return minWeight
	case shares >= MaxShares:
		return maxWeight
	}
	x := math.Log2(float64(shares))
	return uint64(math.Ceil(math.Pow(10, (x*x+125*x)/612-7.0/34)))
}

func decimal[T int64 | uint64](n T) string {
	if n < 0 {
		return strconv.FormatInt(int64(n), 10)
	}
	return strconv.FormatUint(uint64(n), 10)
}

// decimalOrMax writes a negative limit as the kernel's word for none.
func decimalOrMax(limit int64) string {
	if limit < 0 {
		return "max"
	}
	return decimal(limit)
}

// Requests returns the part of r that is weighed against a cgroup's siblings, and so
// has to be set on its ancestors too.
func Requests(r *specs.LinuxResources) *specs.LinuxResources {
	return &specs.LinuxResources{
		Memory: &specs.LinuxMemory{Reservation: runspec.Value(r.Memory).Reservation},
		CPU:    &specs.LinuxCPU{Shares: runspec.Value(r.CPU).Shares},
	}
}

// ForbidSwap keeps a cgroup that has no memory limit out of swap, if it is of v2 and the kernel accounts for swap.
func (g Group) ForbidSwap() {
	if g.OnlyV2() {
		_ = g[0].write("memory.swap.max", "0")
	}
}

// IgnoresReservation reports whether the kernel took a v1 soft limit that was just
// set, and dropped it, as recent ones do.
func (g Group) IgnoresReservation() bool {
	if g.OnlyV2() {
		return false
	}
	limit, _ := g.with(Memory).readNumber("memory.soft_limit_in_bytes")
	return limit > unlimitedV1
}

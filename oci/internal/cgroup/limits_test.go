package cgroup

import (
	"maps"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fs"
	"github.com/opencontainers/cgroups/fs2"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	"pgregory.net/rapid"
)

// convert returns resources as runc's managers take them.
func convert(r *specs.LinuxResources) (*cgroups.Cgroup, error) {
	return specconv.CreateCgroupConfig(&specconv.CreateOpts{Spec: &specs.Spec{Linux: &specs.Linux{Resources: r}}}, nil)
}

func optional[T any](t *rapid.T, label string, values ...T) *T {
	if !rapid.Bool().Draw(t, "has "+label) {
		return nil
	}
	return new(rapid.SampledFrom(values).Draw(t, label))
}

// drawResources gives mostly those that Set takes, and some that runc refuses.
func drawResources(t *rapid.T) *specs.LinuxResources {
	r := &specs.LinuxResources{
		Memory: &specs.LinuxMemory{
			Limit:            optional[int64](t, "memory", 2000, 1000, 0, -1),
			Swap:             optional[int64](t, "swap", 2000, 3000, -1, 0, 1000),
			Reservation:      optional[int64](t, "reservation", 500, 0),
			Swappiness:       optional[uint64](t, "swappiness", math.MaxUint64),
			DisableOOMKiller: optional(t, "disableOOMKiller", false),
		},
		CPU: &specs.LinuxCPU{
			Shares: optional[uint64](t, "shares", 0, 2, 100, 1024, MaxShares),
			Quota:  optional[int64](t, "quota", 0, -1, 50_000),
			Period: optional[uint64](t, "period", 0, DefaultPeriod, 200_000),
			Cpus:   rapid.SampledFrom([]string{"", "0-1"}).Draw(t, "cpus"),
			Mems:   rapid.SampledFrom([]string{"", "0"}).Draw(t, "mems"),
		},
		Pids:    &specs.LinuxPids{Limit: optional[int64](t, "pids", -1, 0, 77)},
		BlockIO: optional(t, "blockIO", specs.LinuxBlockIO{}, specs.LinuxBlockIO{Weight: new(uint16(0))}),
	}
	if limit := optional[uint64](t, "hugepages", 0, 1<<30, math.MaxUint64); limit != nil {
		r.HugepageLimits = []specs.LinuxHugepageLimit{{Pagesize: "2MB", Limit: *limit}}
	}
	if rapid.IntRange(0, 3).Draw(t, "unified") == 3 {
		r.Unified = map[string]string{OOMGroup: "1", "memory.swap.max": "0"}
	}
	return r
}

// writtenByRunc has runc's manager set r in a plain directory, and returns what it wrote there.
func writtenByRunc(t *rapid.T, dir string, v2 bool, r *specs.LinuxResources) map[string]string {
	const unlimited = "9223372036854771712"
	// The managers read these two.
	seeds := map[string]string{controllers: "cpu cpuset memory pids hugetlb", "memory.limit_in_bytes": unlimited}
	for name, text := range seeds {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	config, err := convert(r)
	if err != nil {
		t.Fatal(err)
	}
	config.SkipDevices = true
	var manager cgroups.Manager
	if v2 {
		manager, err = fs2.NewManager(config, dir)
	} else {
		paths := map[string]string{Memory: dir, CPU: dir, "cpuset": dir, Pids: dir, "hugetlb": dir, "blkio": dir}
		manager, err = fs.NewManager(config, paths)
	}
	if err == nil {
		err = manager.Set(config.Resources)
	}
	if err != nil {
		t.Fatalf("runc refuses what Set takes: %v", err)
	}
	written := map[string]string{}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		name := filepath.Join(dir, entry.Name())
		text, _ := os.ReadFile(name)
		if string(text) != seeds[entry.Name()] {
			written[entry.Name()] = string(text)
		}
		_ = os.Remove(name)
	}
	// A new cgroup has this already.
	if written["cpu.cfs_period_us"] == "100000" {
		delete(written, "cpu.cfs_period_us")
	}
	// The manager takes a directory that has no cpuset.cpus for a hierarchy mounted with noprefix.
	for _, name := range []string{"cpus", "mems"} {
		if value, found := written[name]; found {
			written["cpuset."+name] = value
			delete(written, name)
		}
	}
	return written
}

func TestSetWritesWhatRuncDoes(t *testing.T) {
	cgroups.TestMode = true
	defer func() { cgroups.TestMode = false }()
	for name, g := range map[string]Group{"v1": {{Mount: Memory}}, "v2": {{V2: true}}} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			rapid.Check(t, func(t *rapid.T) {
				r := drawResources(t)
				if g.Unsupported(r) != "" {
					t.Skip("it is left to runc")
				}
				ours := map[string]string{}
				for _, s := range g.settings(r) {
					ours[s.file] = s.value
				}
				if theirs := writtenByRunc(t, dir, g.OnlyV2(), r); !maps.Equal(ours, theirs) {
					t.Fatalf("Set writes\n%v, and runc\n%v", ours, theirs)
				}
			})
		})
	}
}

func TestEachWeightIsRuncs(t *testing.T) {
	for shares := uint64(1); shares <= MaxShares+1; shares++ {
		if ours, theirs := weightOf(shares), cgroups.ConvertCPUSharesToCgroupV2Value(shares); ours != theirs {
			t.Fatalf("%d shares weigh %d, and under runc %d", shares, ours, theirs)
		}
	}
}

func TestWhatSetWouldMissIsUnsupported(t *testing.T) {
	v2 := Group{{V2: true}}
	for name, r := range map[string]specs.LinuxResources{
		"memory: swappiness":    {Memory: &specs.LinuxMemory{Swappiness: new(uint64(0))}},
		"memory: no OOM killer": {Memory: &specs.LinuxMemory{DisableOOMKiller: new(true)}},
		"memory: swap alone":    {Memory: &specs.LinuxMemory{Swap: new(int64(1))}},
		"cpu: burst":            {CPU: &specs.LinuxCPU{Burst: new(uint64(1))}},
		"cpu: too few shares":   {CPU: &specs.LinuxCPU{Shares: new(uint64(1))}},
		"blockIO: weight":       {BlockIO: &specs.LinuxBlockIO{Weight: new(uint16(10))}},
		"blockIO: throttle": {
			BlockIO: &specs.LinuxBlockIO{ThrottleReadBpsDevice: []specs.LinuxThrottleDevice{{}}},
		},
		"network: class":         {Network: &specs.LinuxNetwork{ClassID: new(uint32(1))}},
		"rdma: any":              {Rdma: map[string]specs.LinuxRdma{"a": {}}},
		"unified: a path":        {Unified: map[string]string{"../memory.max": "1"}},
		"unified: lines":         {Unified: map[string]string{"io.max": "a\nb"}},
		"hugepageLimits: a path": {HugepageLimits: []specs.LinuxHugepageLimit{{Pagesize: "/../x"}}},
		"devices: one denied":    {Devices: []specs.LinuxDeviceCgroup{{Type: "c", Access: "r"}}},
		"devices: no access":     {Devices: []specs.LinuxDeviceCgroup{{Allow: true, Type: "c"}}},
		"devices: no such type":  {Devices: []specs.LinuxDeviceCgroup{{Allow: true, Type: "p", Access: "r"}}},
	} {
		if want, _, _ := strings.Cut(name, ":"); v2.Unsupported(&r) != want {
			t.Errorf("%s: got %q", name, v2.Unsupported(&r))
		}
	}
	unified := &specs.LinuxResources{Unified: map[string]string{OOMGroup: "1"}}
	if v1 := (Group{{Mount: Memory}}); v1.Unsupported(unified) != "unified" || v2.Unsupported(unified) != "" {
		t.Error("unified is for cgroup v2, and only for that")
	}
}

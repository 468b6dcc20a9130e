package cgroup

import (
	"cmp"
	"strconv"
	"strings"
)

// memory returns the directory that has g's files of that controller, or nil. A bundle's
// cgroup on v2 lists no controllers.
func (g Group) memory() *Dir {
	if g.OnlyV2() {
		return &g[0]
	}
	return g.with(Memory)
}

// OOMKills counts the processes of g that the kernel has killed for memory.
func (g Group) OOMKills() int {
	d := g.memory()
	if d == nil {
		return 0
	}
	file := "memory.oom_control"
	if d.V2 {
		file = "memory.events"
	}
	text, _ := d.read(file)
	count, _ := strconv.Atoi(field(text, "oom_kill"))
	return count
}

// Usage returns the memory charged to g and the CPU time that it has had. Each is
// nil if no hierarchy counts it.
func (g Group) Usage() (memoryBytes *int64, cpuSeconds *float64) {
	if micro := g.unified().counter("cpu.stat", "usage_usec"); micro != nil {
		cpuSeconds = new(float64(*micro) / 1e6)
	} else if nano := g.with("cpuacct").counter("cpuacct.usage", ""); nano != nil {
		cpuSeconds = new(float64(*nano) / 1e9)
	}
	memory := g.memory()
	memoryBytes = cmp.Or(memory.counter("memory.current", ""), memory.counter("memory.usage_in_bytes", ""))
	return memoryBytes, cpuSeconds
}

// counter reads a file that holds one number, or with a key that line of it. It returns nil
// if there is no such number, and if d is nil.
func (d *Dir) counter(file, key string) *int64 {
	if d == nil {
		return nil
	}
	text, _ := d.read(file)
	if key != "" {
		text = field(text, key)
	}
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return nil
	}
	return &n
}

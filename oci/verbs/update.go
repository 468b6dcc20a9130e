package verbs

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/oci/internal/lifecycle"
)

// update changes the limits that flags or a JSON file give.
func (c *call) update() error {
	change := &specs.LinuxResources{
		Memory:  &specs.LinuxMemory{},
		CPU:     &specs.LinuxCPU{},
		BlockIO: &specs.LinuxBlockIO{},
		Pids:    &specs.LinuxPids{},
	}
	file := c.text("resources r", "", "take linux.resources from this JSON `file`, or with - from stdin")
	c.resourceFlags(change)
	container, err := c.container()
	if err != nil {
		return err
	}
	if err := c.requireLibrary(); err != nil {
		return err
	}
	if *file == "" {
		return container.Update(change)
	}
	text, err := lifecycle.ReadJSON(*file)
	if err == nil {
		err = lifecycle.DecodeJSON(*file, text, change)
	}
	if err != nil {
		return err
	}
	return container.Update(change)
}

// resourceFlags defines a flag for each limit, which sets it in r.
func (c *call) resourceFlags(r *specs.LinuxResources) {
	signed := func(word string) (int64, error) { return strconv.ParseInt(word, 10, 64) }
	unsigned := func(word string) (uint64, error) { return strconv.ParseUint(word, 10, 64) }
	c.each("memory", "the memory limit, a `size` such as 64m, or -1", into(&r.Memory.Limit, parseSize))
	c.each("memory-swap", "the limit on memory and swap together, a `size`", into(&r.Memory.Swap, parseSize))
	c.each("memory-reservation", "the soft memory limit, a `size`", into(&r.Memory.Reservation, parseSize))
	c.each("cpu-share", "the CPU `shares`", into(&r.CPU.Shares, unsigned))
	c.each("cpu-period", "the CPU period, in `microseconds`", into(&r.CPU.Period, unsigned))
	c.each("cpu-quota", "the CPU time in each period, in `microseconds`", into(&r.CPU.Quota, signed))
	c.each("cpu-burst", "the CPU burst, in `microseconds`", into(&r.CPU.Burst, unsigned))
	c.each("cpu-rt-period", "the real-time period, in `microseconds`", into(&r.CPU.RealtimePeriod, unsigned))
	c.each("cpu-rt-runtime", "the real-time time in each period, in `microseconds`",
		into(&r.CPU.RealtimeRuntime, signed))
	c.each("cpu-idle", "`1` to run only when the CPU is idle", into(&r.CPU.Idle, signed))
	c.each("pids-limit", "the most `tasks`, or -1", into(&r.Pids.Limit, signed))
	c.each("blkio-weight", "the block I/O `weight`", into(&r.BlockIO.Weight, func(word string) (uint16, error) {
		weight, err := strconv.ParseUint(word, 10, 16)
		return uint16(weight), err
	}))
	c.flags.StringVar(&r.CPU.Cpus, "cpuset-cpus", "", "the `CPUs` to use")
	c.flags.StringVar(&r.CPU.Mems, "cpuset-mems", "", "the memory `nodes` to use")
}

func into[T any](field **T, parse func(string) (T, error)) func(string) error {
	return func(word string) error {
		value, err := parse(word)
		*field = &value
		return err
	}
}

// parseSize reads 64m, 64M, 64MB and 64MiB alike, as powers of 1024.
func parseSize(word string) (int64, error) {
	if word == "-1" {
		return -1, nil
	}
	number, power := strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(word), "b"), "i"), 0
	for i, unit := range []string{"k", "m", "g", "t", "p"} {
		if rest, found := strings.CutSuffix(number, unit); found && power == 0 {
			number, power = rest, i+1
		}
	}
	size, err := strconv.ParseFloat(number, 64)
	size *= math.Pow(1024, float64(power))
	if err == nil && size >= 0 && size < math.MaxInt64 {
		return int64(size), nil
	}
	return 0, errors.New("it is not a size such as 64m, or -1")
}

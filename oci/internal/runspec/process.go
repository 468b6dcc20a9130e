package runspec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// ParseCPUs reads a list of CPUs such as "0-3,7".
func ParseCPUs(list string) (*unix.CPUSet, error) {
	set := &unix.CPUSet{}
	const count = uint64(unsafe.Sizeof(*set)) * 8
	for item := range strings.SplitSeq(list, ",") {
		item = strings.TrimSpace(item)
		if item == "" {
			continue
		}
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 32)
		last, lastErr := strconv.ParseUint(to, 10, 32)
		if cmp.Or(firstErr, lastErr) != nil || first > last || last >= count {
			return nil, fmt.Errorf("process.execCPUAffinity: %q is no CPU or range of CPUs below %d", item, count)
		}
		for cpu := first; cpu <= last; cpu++ {
			set.Set(int(cpu))
		}
	}
	if set.Count() == 0 {
		return nil, fmt.Errorf("process.execCPUAffinity: %q names no CPU", list)
	}
	return set, nil
}

// SchedulerAttributes converts process.scheduler for sched_setattr.
func SchedulerAttributes(s *specs.Scheduler) (*unix.SchedAttr, error) {
	// Both lists are in the kernel's order.
	policies := []specs.LinuxSchedulerPolicy{
		specs.SchedOther, specs.SchedFIFO, specs.SchedRR, specs.SchedBatch,
		specs.SchedISO, specs.SchedIdle, specs.SchedDeadline,
	}
	flags := []specs.LinuxSchedulerFlag{
		specs.SchedFlagResetOnFork, specs.SchedFlagReclaim, specs.SchedFlagDLOverrun, specs.SchedFlagKeepPolicy,
		specs.SchedFlagKeepParams, specs.SchedFlagUtilClampMin, specs.SchedFlagUtilClampMax,
	}
	policy := slices.Index(policies, s.Policy)
	if policy < 0 {
		return nil, fmt.Errorf("process.scheduler: invalid scheduler policy %q", s.Policy)
	}
	attributes := &unix.SchedAttr{
		Size:     unix.SizeofSchedAttr,
		Policy:   uint32(policy),
		Nice:     s.Nice,
		Priority: uint32(s.Priority),
		Runtime:  s.Runtime,
		Deadline: s.Deadline,
		Period:   s.Period,
	}
	for _, flag := range s.Flags {
		bit := slices.Index(flags, flag)
		if bit < 0 {
			return nil, fmt.Errorf("process.scheduler: invalid scheduler flag %q", flag)
		}
		attributes.Flags |= 1 << bit
	}
	return attributes, nil
}

// checkScheduler refuses settings that the policy has no use for, some of which the kernel would ignore.
func checkScheduler(s *specs.Scheduler) error {
	takesNice := s.Policy == specs.SchedOther || s.Policy == specs.SchedBatch
	switch {
	case s.Policy == "":
		return errors.New("process.scheduler: a policy is required")
	case takesNice && (s.Nice < -20 || s.Nice > 19):
		return fmt.Errorf("process.scheduler.nice: %d is not from -20 to 19", s.Nice)
	case s.Priority != 0 && s.Policy != specs.SchedFIFO && s.Policy != specs.SchedRR:
		return errors.New("process.scheduler.priority is only for SCHED_FIFO and SCHED_RR")
	case s.Policy != specs.SchedDeadline && s.Runtime|s.Deadline|s.Period != 0:
		return errors.New("process.scheduler: runtime, deadline and period are only for SCHED_DEADLINE")
	default:
		return nil
	}
}

// IOPriority converts process.ioPriority for ioprio_set.
func IOPriority(p *specs.LinuxIOPriority) (int, error) {
	const classShift, lowest = 13, 7
	classes := []specs.IOPriorityClass{specs.IOPRIO_CLASS_RT, specs.IOPRIO_CLASS_BE, specs.IOPRIO_CLASS_IDLE}
	class := 1 + slices.Index(classes, p.Class)
	if class == 0 || p.Priority < 0 || p.Priority > lowest {
		return 0, fmt.Errorf("process.ioPriority: no such class and priority: %s %d", p.Class, p.Priority)
	}
	return class<<classShift | p.Priority, nil
}

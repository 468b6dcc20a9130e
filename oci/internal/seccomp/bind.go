package seccomp

import (
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// boundRules is a rule set as one ABI numbers it.
type boundRules struct {
	rules []rule
	// uses holds a syscall's number above an index into rules, so that sorting
	// plain integers groups them by syscall and keeps the profile's order.
	uses []uint64
	// newest is the highest number that the profile names, whatever its action.
	newest uint32
	group  []rule // what bySyscall yields
}

func newBoundRules(s *ruleSet) *boundRules {
	names := 0
	for _, e := range s.entries {
		names += len(e.syscalls)
	}
	const roomForMultiplexed = 64
	return &boundRules{
		rules: make([]rule, 0, len(s.entries)+roomForMultiplexed),
		uses:  make([]uint64, 0, names+roomForMultiplexed),
	}
}

// bind numbers the rules for one ABI. It starts afresh in the same memory: in a new process, page faults
// are much of what compiling costs.
func (b *boundRules) bind(s *ruleSet, abi abi) {
	b.rules, b.uses, b.newest = b.rules[:0], b.uses[:0], 0
	for _, e := range s.entries {
		b.add(abi, e)
	}
	slices.Sort(b.uses)
}

// add gives an entry's rules to each of its syscalls that the ABI has.
func (b *boundRules) add(abi abi, e entry) {
	firstRule := len(b.rules)
	b.rules = append(b.rules, e.rules...)
	for _, row := range e.syscalls {
		number := row.numbers[abi.column]
		multiplexed := row.x86Route != direct && abi.arch == specs.ArchX86
		if multiplexed {
			b.addMultiplexed(row.x86Route, e.rules)
		}
		if number == none {
			continue
		}
		for i := range e.rules {
			b.use(number, firstRule+i)
		}
		// libseccomp gives runc no number for a multiplexed call, even one that has its own.
		if !multiplexed {
			b.newest = max(b.newest, number)
		}
	}
}

func (b *boundRules) addMultiplexed(route route, rules []rule) {
	for _, r := range rules {
		b.use(route.multiplexer(), len(b.rules))
		b.rules = append(b.rules, r.multiplexed(route.selector()))
	}
}

func (b *boundRules) use(number uint32, rule int) {
	b.uses = append(b.uses, uint64(number)<<32|uint64(rule))
}

// bySyscall yields each number that has rules, lowest first. It reuses the slice.
func (b *boundRules) bySyscall(yield func(number uint32, rules []rule) bool) {
	b.group = b.group[:0]
	for i, use := range b.uses {
		b.group = append(b.group, b.rules[uint32(use)])
		if i+1 < len(b.uses) && b.uses[i+1]>>32 == use>>32 {
			continue
		}
		if !yield(uint32(use>>32), b.group) {
			return
		}
		b.group = b.group[:0]
	}
}

package seccomp

import (
	"math"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

const (
	// foreignABI is libseccomp's verdict on an ABI that the profile does not list.
	foreignABI    = unix.SECCOMP_RET_KILL_THREAD
	noSuchSyscall = unix.SECCOMP_RET_ERRNO | verdict(unix.ENOSYS)
)

// generator writes the code that finds a call's rules from its ABI and number.
type generator struct {
	*assembler
	set   *ruleSet
	bound *boundRules
}

// An archEntry is where the code for one audit architecture starts.
type archEntry struct {
	auditArch uint32
	start     label
}

// generate covers the family's native ABI and those of its others that are listed.
func generate(family family, set *ruleSet, listed []specs.Arch) []unix.SockFilter {
	g := generator{newAssembler(), set, newBoundRules(set)}
	native := family.abis[0]
	var x32Numbers spans
	var byArch []archEntry
	for _, abi := range family.abis[1:] {
		switch {
		case !slices.Contains(listed, abi.arch):
		case abi.arch == specs.ArchX32:
			x32Numbers, _ = g.byNumber(abi)
		default:
			numbers, _ := g.byNumber(abi)
			byArch = append(byArch, archEntry{abi.auditArch, g.search(numberOffset, numbers)})
		}
	}
	numbers, hidesNewer := g.byNumber(native)
	if native.arch == specs.ArchX86_64 {
		numbers = g.joinX32(numbers, x32Numbers, hidesNewer)
	}
	byArch = append(byArch, archEntry{native.auditArch, g.search(numberOffset, numbers)})

	next := g.give(foreignABI)
	for _, arch := range byArch {
		next = g.branch(opJumpIfEqual, arch.auditArch, arch.start, next)
	}
	return g.finish(g.load(archOffset, next))
}

// byNumber writes the argument checks of an ABI and maps its syscall numbers to them.
func (g generator) byNumber(abi abi) (numbers spans, hidesNewer bool) {
	bound := g.bound
	bound.bind(g.set, abi)
	decider := decider{g.assembler, math.MaxUint32}
	if abi.wide {
		decider.limit = math.MaxUint64
	}
	// runc takes a newest syscall of 0 to mean that the profile names none.
	hidesNewer = g.set.hidesNewer && bound.newest > 0
	fallback := g.give(g.set.fallback)
	numbers = append(make(spans, 0, 128), span{0, fallback})
	for number, rules := range bound.bySyscall {
		if hidesNewer && number > bound.newest {
			break
		}
		numbers.from(number, decider.decide(rules, fallback))
		numbers.from(number+1, fallback)
	}
	if hidesNewer {
		numbers.from(bound.newest+1, g.give(noSuchSyscall))
	}
	return numbers, hidesNewer
}

// joinX32 adds x32's numbers, nil if it is not listed, to those of x86_64. Above
// both, runc's ENOSYS check tells the two apart by the x32 bit alone, and
// libseccomp counts everything as x32 but -1, with which a tracer skips a call.
func (g generator) joinX32(numbers, x32Numbers spans, hidesNewer bool) spans {
	const negative = 1 << 31
	beyondNative := numbers[len(numbers)-1].target
	if x32Numbers == nil {
		numbers.from(x32, g.give(foreignABI))
		if hidesNewer {
			numbers.from(negative, beyondNative)
			numbers.from(negative|x32, g.give(foreignABI))
		}
		numbers.from(math.MaxUint32, g.give(g.set.fallback))
		return numbers
	}
	for _, s := range x32Numbers {
		numbers.from(max(s.first, x32), s.target)
	}
	numbers.from(negative, beyondNative)
	numbers.from(negative|x32, x32Numbers[len(x32Numbers)-1].target)
	return numbers
}

package seccomp

import (
	"math"
	"math/rand/v2"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// dice makes the parts of a profile from a seed.
type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 0))} }

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

// value favours words that collide with each other or sit at an edge.
func (d dice) value() uint64 {
	word := func() uint64 {
		return pick(d, 0, 0, 1, 2, 3, 1<<31-1, 1<<31, math.MaxUint32-1, math.MaxUint32, uint64(d.Uint32()))
	}
	return pick(d, 0, word())<<32 | word()
}

func (d dice) condition(argument int) condition {
	return condition{Index: uint(argument), Value: d.value(), ValueTwo: d.value(), Op: pick(d,
		specs.OpEqualTo, specs.OpNotEqual, specs.OpLessThan, specs.OpLessEqual,
		specs.OpGreaterThan, specs.OpGreaterEqual, specs.OpMaskedEqual)}
}

// entry has an action but no names or conditions yet.
func (d dice) entry() specs.LinuxSyscall {
	return specs.LinuxSyscall{
		Action: pick(d, specs.ActAllow, specs.ActAllow, specs.ActErrno, specs.ActErrno, specs.ActKill,
			specs.ActKillThread, specs.ActKillProcess, specs.ActTrap, specs.ActTrace, specs.ActLog),
		ErrnoRet: pick(d, nil, nil, new(uint(0)), new(uint(1)), new(uint(38)), new(uint(4000))),
	}
}

// profile has a default and some of the family's ABIs, but no rules yet.
func (d dice) profile(f family) *specs.LinuxSeccomp {
	fallback := d.entry()
	profile := &specs.LinuxSeccomp{DefaultAction: fallback.Action, DefaultErrnoRet: fallback.ErrnoRet}
	for _, arch := range append(f.arches(), specs.ArchPPC64LE) {
		if d.IntN(3) > 0 {
			profile.Architectures = append(profile.Architectures, arch)
		}
	}
	return profile
}

// boundaries returns the values at which a condition could change its mind.
func boundaries(c condition) []uint64 {
	var values []uint64
	centre := c.Value
	if c.Op == specs.OpMaskedEqual {
		centre = c.ValueTwo & c.Value
		lowestBit := func(mask uint64) uint64 { return mask & -mask }
		values = append(values, c.ValueTwo, centre|^c.Value, centre^c.Value, centre^lowestBit(c.Value),
			centre^lowestBit(c.Value&^math.MaxUint32))
	}
	for _, high := range []uint64{0, 1 << 32, math.MaxUint64 &^ math.MaxUint32} {
		values = append(values, centre+high-1, centre+high, centre+high+1)
	}
	return append(values, 0, centre&math.MaxUint32, centre|math.MaxUint32, centre&^math.MaxUint32, math.MaxUint64)
}

// boundaryArguments returns, for each entry, each boundary of each condition,
// with the other arguments at values that satisfy the entry, and then at random.
func boundaryArguments(d dice, entries []specs.LinuxSyscall) [][argumentCount]uint64 {
	all := [][argumentCount]uint64{{}}
	for _, e := range entries {
		var satisfying [argumentCount]uint64
		for _, c := range e.Args {
			for _, value := range boundaries(c) {
				if holds(c, value, math.MaxUint64) && (holds(c, value, math.MaxUint32) || !holds(c, satisfying[c.Index],
					math.MaxUint64)) {
					satisfying[c.Index] = value
				}
			}
		}
		for _, c := range e.Args {
			for _, value := range boundaries(c) {
				near, far := satisfying, [argumentCount]uint64{
					d.value(), d.value(), d.value(), d.value(), d.value(), d.value(),
				}
				near[c.Index], far[c.Index] = value, value
				all = append(all, near, far)
			}
		}
	}
	return all
}

// holds evaluates a condition on the bits that an ABI's arguments have.
func holds(c condition, argument, bits uint64) bool {
	argument, value := argument&bits, c.Value&bits
	switch c.Op {
	case specs.OpEqualTo:
		return argument == value
	case specs.OpNotEqual:
		return argument != value
	case specs.OpLessThan:
		return argument < value
	case specs.OpLessEqual:
		return argument <= value
	case specs.OpGreaterThan:
		return argument > value
	case specs.OpGreaterEqual:
		return argument >= value
	}
	return argument&value == c.ValueTwo&value
}

func equals(argument uint, value uint64) condition {
	return condition{Index: argument, Op: specs.OpEqualTo, Value: value}
}

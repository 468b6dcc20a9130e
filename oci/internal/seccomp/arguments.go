package seccomp

import (
	"cmp"
	"math"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"podinit/internal/order"
)

// Offsets in struct seccomp_data. Every ABI here is little-endian.
const (
	numberOffset = 0
	archOffset   = 4
)

func lowWordOffset(argument uint) uint32  { return 16 + 8*uint32(argument) }
func highWordOffset(argument uint) uint32 { return lowWordOffset(argument) + 4 }

// choice leads to its target when an argument is from first to last.
type choice struct {
	first, last uint64
	target      label
}

// decider writes the code that judges one syscall by its arguments.
type decider struct {
	*assembler
	// limit is the largest argument. On a 32-bit ABI libseccomp drops the high
	// word of both the argument and the value that it is compared with.
	limit uint64
}

// decide may reorder rules.
func (d decider) decide(rules []rule, fallback label) label {
	for _, r := range rules {
		if len(r.conditions) == 0 {
			return d.give(r.verdict)
		}
	}
	order.By(rules, func(a, b rule) int { return cmp.Compare(a.verdict.leniency(), b.verdict.leniency()) })
	next := fallback
	for len(rules) > 0 {
		if run := trailingComparisons(rules); len(run) > 0 {
			next, rules = d.firstOf(run, next), rules[:len(rules)-len(run)]
		} else {
			next, rules = d.allOf(rules[len(rules)-1], next), rules[:len(rules)-1]
		}
	}
	return next
}

// trailingComparisons returns the last rules that each do nothing but compare one
// and the same argument. A single search settles them all.
func trailingComparisons(rules []rule) []rule {
	argument := rules[len(rules)-1].conditions[0].Index
	for i, r := range slices.Backward(rules) {
		if c := r.conditions[0]; len(r.conditions) > 1 || c.Index != argument || c.Op == specs.OpMaskedEqual {
			return rules[i+1:]
		}
	}
	return rules
}

func (d decider) firstOf(comparisons []rule, otherwise label) label {
	choices := make([]choice, 0, len(comparisons))
	for _, r := range comparisons {
		choices = d.appendChoices(choices, r.conditions[0], d.give(r.verdict))
	}
	return d.choose(comparisons[0].conditions[0].Index, choices, otherwise)
}

func (d decider) allOf(r rule, otherwise label) label {
	next := d.give(r.verdict)
	for _, c := range slices.Backward(r.conditions) {
		if c.Op != specs.OpMaskedEqual {
			next = d.choose(c.Index, d.appendChoices(nil, c, next), otherwise)
			continue
		}
		// libseccomp ignores bits of the wanted value outside the mask.
		mask := c.Value & d.limit
		want := c.ValueTwo & mask
		next = d.maskedEqual(lowWordOffset(c.Index), uint32(mask), uint32(want), next, otherwise)
		next = d.maskedEqual(highWordOffset(c.Index), uint32(mask>>32), uint32(want>>32), next, otherwise)
	}
	return next
}

func (d decider) maskedEqual(offset, mask, want uint32, then, otherwise label) label {
	switch {
	case mask == 0 || then == otherwise:
		return then
	case want == 0:
		return d.load(offset, d.branch(opJumpIfAnyBitOf, mask, otherwise, then))
	}
	return d.load(offset, d.and(mask, d.branch(opJumpIfEqual, want, then, otherwise)))
}

// appendChoices adds the ranges of values that satisfy a comparison.
func (d decider) appendChoices(choices []choice, c condition, target label) []choice {
	value := c.Value & d.limit
	if value > 0 && (c.Op == specs.OpLessThan || c.Op == specs.OpLessEqual || c.Op == specs.OpNotEqual) {
		choices = append(choices, choice{0, value - 1, target})
	}
	if c.Op == specs.OpEqualTo || c.Op == specs.OpLessEqual || c.Op == specs.OpGreaterEqual {
		choices = append(choices, choice{value, value, target})
	}
	if value < d.limit && (c.Op == specs.OpGreaterThan || c.Op == specs.OpGreaterEqual || c.Op == specs.OpNotEqual) {
		choices = append(choices, choice{value + 1, d.limit, target})
	}
	return choices
}

// choose goes to the first choice that holds the argument. It searches the high
// word, and then the low word under each high word that leaves the choice open.
func (d decider) choose(argument uint, choices []choice, otherwise label) label {
	targetOf := func(value uint64) label {
		for _, c := range choices {
			if c.first <= value && value <= c.last {
				return c.target
			}
		}
		return otherwise
	}
	cuts := make([]uint64, 1, 1+2*len(choices))
	for _, c := range choices {
		cuts = append(cuts, c.first, (c.last+1)&d.limit)
	}
	slices.Sort(cuts)

	var byHighWord spans
	for len(cuts) > 0 {
		high := cuts[0] >> 32
		byLowWord := spans{{0, targetOf(high << 32)}}
		for ; len(cuts) > 0 && cuts[0]>>32 == high; cuts = cuts[1:] {
			byLowWord.from(uint32(cuts[0]), targetOf(cuts[0]))
		}
		byHighWord.from(uint32(high), d.search(lowWordOffset(argument), byLowWord))
		if high < d.limit>>32 {
			byHighWord.from(uint32(high+1), targetOf(high<<32|math.MaxUint32))
		}
	}
	return d.search(highWordOffset(argument), byHighWord)
}

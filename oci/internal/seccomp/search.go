package seccomp

// maxExceptions bounds a run of equality tests, and with it a call's longest path.
const maxExceptions = 8

// span sends the values from its first up to the next span's to one target.
type span struct {
	first  uint32
	target label
}

// spans maps every 32-bit value to a target. Neighbours have different targets.
type spans []span

// from sends first and all above it to target. Calls come in rising order; a
// repeated first overrules the earlier one.
func (s *spans) from(first uint32, target label) {
	if n := len(*s); n > 0 && (*s)[n-1].first == first {
		*s = (*s)[:n-1]
	}
	if n := len(*s); n == 0 || (*s)[n-1].target != target {
		*s = append(*s, span{first, target})
	}
}

// leaves gives the bounds of runs of s in which each span either has the target of the run's
// first or holds one value. An equality test picks that value out, where bounding
// it would take two comparisons.
func (s spans) leaves() []int32 {
	bounds := make([]int32, 1, len(s)+1)
	for len(s) > 0 {
		length, exceptions := 1, 0
		for i := 1; i < len(s) && exceptions <= maxExceptions; i++ {
			if s[i].target == s[0].target {
				length = i + 1
			} else if i+1 < len(s) && s[i+1].first == s[i].first+1 {
				exceptions++
			} else {
				break
			}
		}
		bounds, s = append(bounds, bounds[len(bounds)-1]+int32(length)), s[length:]
	}
	return bounds
}

// search goes to the target that s has for the word at offset.
func (a *assembler) search(offset uint32, s spans) label {
	return a.load(offset, a.bisect(s, s.leaves()))
}

func (a *assembler) bisect(s spans, bounds []int32) label {
	if len(bounds) > 2 {
		middle := (len(bounds) - 1) / 2
		above := a.bisect(s, bounds[middle:])
		return a.branch(opJumpIfAtLeast, s[bounds[middle]].first, above, a.bisect(s, bounds[:middle+1]))
	}
	leaf := s[bounds[0]:bounds[1]]
	usual := leaf[0].target
	next := usual
	for _, one := range leaf {
		if one.target != usual {
			next = a.branch(opJumpIfEqual, one.first, one.target, next)
		}
	}
	return next
}

package workload

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Indexes is a set of a Job's indexes. Its text is Kubernetes' own, as in "1,3-5,7".
type Indexes []span

// Spans are in order, and no two touch.
type span struct{ first, last int }

// search gives the first span that does not end before index.
func (s Indexes) search(index int) (i int, holds bool) {
	i, _ = slices.BinarySearchFunc(s, index, func(r span, index int) int { return r.last - index })
	return i, i < len(s) && s[i].first <= index
}

// Len counts the indexes.
func (s Indexes) Len() (count int) {
	for _, r := range s {
		count += r.last - r.first + 1
	}
	return count
}

// Add adds an index.
func (s *Indexes) Add(index int) {
	i, holds := s.search(index)
	if holds {
		return
	}
	from, to, joined := i, i, span{index, index}
	if i > 0 && (*s)[i-1].last == index-1 {
		from, joined.first = i-1, (*s)[i-1].first
	}
	if i < len(*s) && (*s)[i].first == index+1 {
		to, joined.last = i+1, (*s)[i].last
	}
	*s = slices.Replace(*s, from, to, joined)
}

// Remove takes an index out.
func (s *Indexes) Remove(index int) {
	if i, holds := s.search(index); holds {
		rest := []span{{(*s)[i].first, index - 1}, {index + 1, (*s)[i].last}}
		*s = slices.Replace(*s, i, i+1, slices.DeleteFunc(rest, func(r span) bool { return r.first > r.last })...)
	}
}

// skip gives the first index from there on that is not in the set.
func (s Indexes) skip(index int) int {
	if i, holds := s.search(index); holds {
		return s[i].last + 1
	}
	return index
}

func (s Indexes) String() string {
	words := make([]string, len(s))
	for i, r := range s {
		words[i] = strconv.Itoa(r.first)
		switch r.last - r.first {
		case 0:
		case 1:
			words[i] += "," + strconv.Itoa(r.last)
		default:
			words[i] += "-" + strconv.Itoa(r.last)
		}
	}
	return strings.Join(words, ",")
}

// MarshalText implements encoding.TextMarshaler.
func (s Indexes) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (s *Indexes) UnmarshalText(text []byte) error {
	*s = nil
	for word := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == ',' }) {
		from, to, isRange := strings.Cut(word, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		switch end := len(*s) - 1; {
		case firstErr != nil || lastErr != nil || last < first || end >= 0 && first <= (*s)[end].last:
			return fmt.Errorf("%q is not a rising range of indexes", word)
		case end >= 0 && first == (*s)[end].last+1:
			(*s)[end].last = last
		default:
			*s = append(*s, span{first, last})
		}
	}
	return nil
}

package manifest

import (
	"strings"
	"unicode"

	"github.com/xrash/smetrics"
)

// fold drops the differences between camelCase, snake_case and kebab-case.
func fold(word string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, word)
}

// nearest returns the candidate that word is most likely a slip for, or "".
func nearest(word string, candidates []string) string {
	const longestName, mostCandidates = 64, 2000
	word = fold(word)
	if word == "" || len(word) > longestName {
		return ""
	}
	farthest := len(word)/4 + 1
	best, bestDistance := "", farthest+1
	for _, candidate := range candidates[:min(len(candidates), mostCandidates)] {
		if len(candidate) > longestName {
			continue
		}
		folded := fold(candidate)
		distance := smetrics.WagnerFischer(word, folded, 1, 1, 1)
		if abbreviates(word, folded) {
			distance = min(distance, 2)
		} else if len(folded) > 4 && strings.HasPrefix(word, folded) {
			distance = min(distance, farthest)
		}
		if distance < bestDistance && distance < len(word) {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

// abbreviates reports whether short is long with letters left out after the third.
func abbreviates(short, long string) bool {
	if len(short) <= 3 || !strings.HasPrefix(long, short[:3]) {
		return false
	}
	for i := 0; i < len(long) && short != ""; i++ {
		if long[i] == short[0] {
			short = short[1:]
		}
	}
	return short == ""
}

// didYouMean returns a clause to end a message with, or "".
func didYouMean(word string, candidates []string) string {
	if match := nearest(word, candidates); match != "" {
		return "; did you mean `" + match + "`?"
	}
	return ""
}

package document

import (
	"strings"
	"unicode"

	"github.com/xrash/smetrics"
)

// Fold drops the differences between camelCase, snake_case and kebab-case.
func Fold(word string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, word)
}

// Nearest returns the candidate of which word is most likely a misspelling, or "".
func Nearest(word string, candidates []string) string {
	const longestName, mostCandidates = 64, 2000
	word = Fold(word)
	if word == "" || len(word) > longestName {
		return ""
	}
	farthest := len(word)/4 + 1
	best, bestDistance := "", farthest+1
	for _, candidate := range candidates[:min(len(candidates), mostCandidates)] {
		if len(candidate) > longestName {
			continue
		}
		folded := Fold(candidate)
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

// DidYouMean returns a clause to end a message with, or "".
func DidYouMean(word string, candidates []string) string {
	if match := Nearest(word, candidates); match != "" {
		return "; did you mean `" + match + "`?"
	}
	return ""
}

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
	const longestName = 64
	word = fold(word)
	if word == "" || len(word) > longestName {
		return ""
	}
	best, bestDistance := "", len(word)/4+2
	for _, candidate := range candidates {
		folded := fold(candidate)
		distance := smetrics.WagnerFischer(word, folded, 1, 1, 1)
		if len(word) > 3 && strings.HasPrefix(folded, word) {
			distance = min(distance, 2)
		}
		if distance < bestDistance && distance < len(word) {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

// didYouMean returns a clause to end a message with, or "".
func didYouMean(word string, candidates []string) string {
	if match := nearest(word, candidates); match != "" {
		return "; did you mean `" + match + "`?"
	}
	return ""
}

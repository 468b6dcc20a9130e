package manifest

import (
	"math/big"
	"regexp"
	"strings"
	"testing"
)

// FuzzQuantity compares with a grammar and exact arithmetic.
func FuzzQuantity(f *testing.F) {
	for _, seed := range []string{"", "0", "+.5", "5.", "1.1Ki", "500m", "12E-1", "1E", "7.99Ei", "8Ei", "1e127",
		"1e-128", "512MB", "1.2.3", "9223372036854775807.1"} {
		f.Add(seed)
	}
	grammar := regexp.MustCompile(`^\+?([0-9]+\.?[0-9]*|\.[0-9]+)(?:([KMGTPE])i|([numkMGTPE]?)|([eE][-+]?[0-9]+))$`)
	exponents := map[string]string{
		"n": "e-9",
		"u": "e-6",
		"m": "e-3",
		"k": "e3",
		"M": "e6",
		"G": "e9",
		"T": "e12",
		"P": "e15",
		"E": "e18",
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := Quantity(text).scaled(0)
		parts := grammar.FindStringSubmatch(text)
		if parts == nil && err == nil {
			t.Fatalf("accepted as %d", got)
		} else if parts == nil || err != nil && (len(text) > 64 || len(parts[4]) > 3) {
			return
		}
		amount, _ := new(big.Rat).SetString(parts[1] + exponents[parts[3]] + parts[4])
		if parts[2] != "" {
			amount.Mul(amount, big.NewRat(1<<(10*(1+strings.Index("KMGTPE", parts[2]))), 1))
		}
		want := new(big.Int).Quo(amount.Num(), amount.Denom())
		if !amount.IsInt() {
			want.Add(want, big.NewInt(1))
		}
		if (err == nil) != want.IsInt64() || err == nil && got != want.Int64() {
			t.Fatalf("got %d (%v), want %d", got, err, want)
		}
	})
}

// FuzzExpand compares with the rule as a regular expression.
func FuzzExpand(f *testing.F) {
	for _, seed := range []string{"", "$", "$(A)", "$$(A)", "$$$(A)$(B)", "$(A $$ $(B", "$(X$(A))", "$()", "$é$(\n)"} {
		f.Add(seed, "$(B)")
	}
	reference := regexp.MustCompile(`\$\$|\$\([^)]*\)`)
	f.Fuzz(func(t *testing.T, text, value string) {
		variables := map[string]string{"A": value, "B": "$$"}
		want := reference.ReplaceAllStringFunc(text, func(found string) string {
			if found == "$$" {
				return "$"
			} else if value, known := variables[found[2:len(found)-1]]; known {
				return value
			}
			return found
		})
		got := Expand(text, variables)
		if got != want && (len(got) <= maxStringBytes || !strings.HasPrefix(want, got)) {
			t.Fatalf("got %q, want %q", got, want)
		}
		if got := Expand(Verbatim(text), variables); got != text && len(text) <= maxStringBytes {
			t.Fatalf("escaped, it gives %q", got)
		}
	})
}

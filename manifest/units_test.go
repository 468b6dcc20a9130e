package manifest

import (
	"math/big"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestQuantities(t *testing.T) {
	for text, want := range map[Quantity][2]int64{
		"": {0, 0}, "0": {0, 0}, "2": {2, 2000}, "+2": {2, 2000}, "010": {10, 10_000},
		"500m": {1, 500}, "0.1": {1, 100}, ".5": {1, 500}, "5.": {5, 5000}, "1n": {1, 1}, "1500u": {1, 2},
		"1k": {1000, 1e6}, "1M": {1e6, 1e9}, "1G": {1e9, 1e12}, "1e3": {1000, 1e6}, "12E-1": {2, 1200},
		"64Mi": {64 << 20, 64000 << 20}, "1.1Ki": {1127, 1_126_400}, "1.5Gi": {3 << 29, 3000 << 29},
		"1E": {1e18, 1<<63 - 1}, "7Ei": {7 << 60, 1<<63 - 1},
	} {
		if got := [2]int64{text.Value(), text.Milli()}; got != want {
			t.Errorf("%q is %v, want %v", text, got, want)
		}
	}
}

func TestBadQuantities(t *testing.T) {
	for text, want := range map[Quantity]string{
		"": "positive number", "-1": "positive number", ".": "positive number", "Mi": "positive number",
		"1.2.3": "positive number", "1,5Gi": "positive number", "1e": "positive number", "1e999": "positive number",
		"0x10": "positive number", "1/2": "positive number", "512MB": "`512Mi`", "1g": "`1Gi`", "2 GiB": "`2Gi`",
		"64K": "`64Ki`", "64mi": "`64Mi`", "8Ei": "too large", "9223372036854775807.5": "too large",
		"1e100": "too large",
	} {
		if _, err := text.scaled(0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestQuantitiesAgreeWithExactArithmetic(t *testing.T) {
	units := map[string]string{
		"":    "1",
		"n":   "1e-9",
		"m":   "1e-3",
		"k":   "1e3",
		"T":   "1e12",
		"e-2": "1e-2",
		"Ki":  "1024",
		"Pi":  "1125899906842624",
	}
	rapid.Check(t, func(t *rapid.T) {
		number := rapid.StringMatching(`[0-9]{1,12}(\.[0-9]{1,12})?`).Draw(t, "number")
		for suffix, unit := range units {
			amount, _ := new(big.Rat).SetString(number)
			scale, _ := new(big.Rat).SetString(unit)
			amount.Mul(amount, scale)
			want := new(big.Int).Quo(amount.Num(), amount.Denom())
			if !amount.IsInt() {
				want.Add(want, big.NewInt(1))
			}
			got, err := Quantity(number + suffix).scaled(0)
			if (err == nil) != want.IsInt64() || (err == nil && got != want.Int64()) {
				t.Fatalf("%s%s is %d (%v), want %d", number, suffix, got, err, want)
			}
		}
	})
}

func TestSecondsRoundToTheNanosecond(t *testing.T) {
	if got := Seconds(1.005).Duration(); got != 1005*time.Millisecond {
		t.Errorf("got %v", got)
	}
}

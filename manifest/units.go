package manifest

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Seconds is a length of time; fractions are allowed.
type Seconds float64

// MaxSeconds keeps sums of a few durations within a time.Duration.
const MaxSeconds = 1e9

// Duration converts s.
func (s Seconds) Duration() time.Duration {
	return time.Duration(math.Round(float64(s) * float64(time.Second)))
}

// FileMode holds permission bits, with setuid, setgid and sticky.
type FileMode uint32

// MarshalText writes the mode in octal, as people read it.
func (m FileMode) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%04o", uint32(m)), nil }

// UnmarshalText reads an octal mode.
func (m *FileMode) UnmarshalText(text []byte) error {
	mode, err := strconv.ParseUint(strings.TrimPrefix(string(text), "0o"), 8, 12)
	*m = FileMode(mode)
	return err
}

// Quantity is a Kubernetes quantity such as 64Mi, 500m or 1e3.
type Quantity string

// Value returns the amount rounded up to a whole number; 0 when unset.
func (q Quantity) Value() int64 { return q.orZero(0) }

// Milli returns the amount in thousandths, rounded up; 0 when unset.
func (q Quantity) Milli() int64 { return q.orZero(3) }

func (q Quantity) orZero(power int) int64 {
	if q == "" {
		return 0
	}
	value, _ := q.scaled(power)
	return value
}

// scaled returns q times a power of ten, rounded up. It works on the decimal
// digits, because floating point would round 0.1 and 1.1Ki the wrong way.
func (q Quantity) scaled(power int) (int64, error) {
	const longest = 64
	text := strings.TrimPrefix(string(q), "+")
	suffix := strings.TrimLeft(text, "0123456789.")
	whole, fraction, _ := strings.Cut(strings.TrimSuffix(text, suffix), ".")
	kibis, exponent, known := quantityUnit(suffix)
	digits := whole + fraction
	if !known || digits == "" || len(text) > longest || strings.Contains(fraction, ".") {
		return 0, fmt.Errorf("%q is not a quantity; %s", string(q), quantityAdvice(text, suffix))
	}
	for range kibis {
		digits = times1024(digits)
	}
	exponent += power - len(fraction)
	digits += strings.Repeat("0", max(0, exponent))
	point := max(0, len(digits)+min(0, exponent))
	value, err := strconv.ParseUint("0"+digits[:point], 10, 63)
	if strings.Trim(digits[point:], "0") != "" {
		value++
	}
	if err != nil || value > math.MaxInt64 {
		return math.MaxInt64, fmt.Errorf("%q is too large", string(q))
	}
	return int64(value), nil
}

func times1024(digits string) string {
	product := make([]byte, 0, len(digits)+4)
	for i, carry := len(digits)-1, 0; i >= 0 || carry > 0; i, carry = i-1, carry/10 {
		if i >= 0 {
			carry += int(digits[i]-'0') * 1024
		}
		product = append(product, byte('0'+carry%10))
	}
	slices.Reverse(product)
	return string(product)
}

// quantityUnit reads a suffix as a power of 1024 and a power of ten.
func quantityUnit(suffix string) (kibis, exponent int, known bool) {
	if step := slices.Index([]string{"Ki", "Mi", "Gi", "Ti", "Pi", "Ei"}, suffix); step >= 0 {
		return step + 1, 0, true
	}
	if step := slices.Index([]string{"n", "u", "m", "", "k", "M", "G", "T", "P", "E"}, suffix); step >= 0 {
		return 0, 3 * (step - 3), true
	}
	written, err := strconv.ParseInt(suffix[1:], 10, 8)
	return 0, int(written), err == nil && (suffix[0] == 'e' || suffix[0] == 'E')
}

// quantityAdvice recognises sizes as Docker and people write them: 512MB, 1g, 2 GiB.
func quantityAdvice(text, suffix string) string {
	number := strings.TrimSuffix(text, suffix)
	unit := strings.TrimSuffix(strings.TrimSuffix(strings.ToUpper(strings.TrimSpace(suffix)), "B"), "I")
	_, err := strconv.ParseFloat(number, 64)
	if err == nil && len(unit) == 1 && strings.Contains("KMGT", unit) && suffix != " m" {
		return "did you mean `" + number + unit + "i`?"
	}
	return "write a positive number with an optional suffix, such as 64Mi, 1G or 500m"
}

package manifest

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
)

// Seconds is a length of time; fractions are allowed.
type Seconds float64

// maxSeconds keeps sums of a few durations within a time.Duration.
const maxSeconds = 1e9

// Duration converts s.
func (s Seconds) Duration() time.Duration {
	return time.Duration(math.Round(float64(s) * float64(time.Second)))
}

// FileMode holds permission bits, with setuid, setgid and sticky.
type FileMode uint32

// Quantity is a Kubernetes quantity such as 64Mi, 500m or 1e3.
type Quantity string

// Value returns the amount rounded up to a whole number; 0 when unset.
func (q Quantity) Value() int64 {
	value, _ := q.scaled(1)
	return value
}

// Milli returns the amount in thousandths, rounded up; 0 when unset.
func (q Quantity) Milli() int64 {
	value, _ := q.scaled(1000)
	return value
}

const maxQuantityLength = 64

func (q Quantity) scaled(factor int64) (int64, error) {
	if q == "" {
		return 0, nil
	}
	text := strings.TrimPrefix(string(q), "+")
	suffix := strings.TrimLeft(text, "0123456789.")
	unit, known := quantityUnit(suffix)
	var amount *big.Rat
	if known && len(text) <= maxQuantityLength {
		amount, known = new(big.Rat).SetString(strings.TrimSuffix(text, suffix))
	}
	if !known || amount == nil {
		return 0, fmt.Errorf("%q is not a quantity; write a positive number with an optional suffix, such as 64Mi, 1G or 500m", string(q))
	}
	amount.Mul(amount, unit).Mul(amount, big.NewRat(factor, 1))
	whole, remainder := new(big.Int).QuoRem(amount.Num(), amount.Denom(), new(big.Int))
	if remainder.Sign() > 0 {
		whole.Add(whole, big.NewInt(1))
	}
	if !whole.IsInt64() {
		return math.MaxInt64, fmt.Errorf("%q is too large", string(q))
	}
	return whole.Int64(), nil
}

func quantityUnit(suffix string) (*big.Rat, bool) {
	if len(suffix) == 2 && suffix[1] == 'i' {
		step := strings.IndexByte("KMGTPE", suffix[0]) + 1
		return big.NewRat(1<<(10*step), 1), step > 0
	}
	exponent := 0
	switch {
	case suffix == "":
	case len(suffix) == 1:
		step := strings.IndexByte("num\x00kMGTPE", suffix[0])
		if step < 0 || suffix[0] == 0 {
			return nil, false
		}
		exponent = 3 * (step - 3)
	case suffix[0] == 'e' || suffix[0] == 'E':
		written, err := strconv.ParseInt(suffix[1:], 10, 8)
		if err != nil {
			return nil, false
		}
		exponent = int(written)
	default:
		return nil, false
	}
	return new(big.Rat).SetString("1e" + strconv.Itoa(exponent))
}

package unpack

import (
	"errors"
	"fmt"
)

// ErrTooLarge means that a Budget ran out.
var ErrTooLarge = errors.New("the image is too large")

// A Budget caps what the layers of one image may put on disk.
type Budget struct {
	MaxBytes, MaxEntries int64
	// Bytes and Entries are what has been spent.
	Bytes, Entries int64
}

func (b *Budget) spend(entries, bytes int64) error {
	if bytes > b.MaxBytes-b.Bytes {
		return TooManyBytes(b.MaxBytes)
	}
	if entries > b.MaxEntries-b.Entries {
		return fmt.Errorf("%w: it has more files than images.maxEntries, %d", ErrTooLarge, b.MaxEntries)
	}
	b.Bytes, b.Entries = b.Bytes+bytes, b.Entries+entries
	return nil
}

// TooManyBytes is the error for passing a cap on bytes.
func TooManyBytes(limit int64) error {
	return fmt.Errorf("%w: it has more bytes than images.maxBytes, %d", ErrTooLarge, limit)
}

package checksum

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"testing"
)

// The lengths cover each place of the padding in a block, several times.
func TestOfAgreesWithTheStandardLibrary(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for length := range 5 * blockSize {
		text := make([]byte, length)
		_, _ = random.Read(text)
		if got, want := Of(string(text)), fmt.Sprintf("%x", sha256.Sum256(text)); got != want || len(got) != Length {
			t.Fatalf("%d bytes: got %s, want %s", length, got, want)
		}
	}
}

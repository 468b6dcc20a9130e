// Package stream decompresses and checks the byte streams of images.
package stream

import (
	// go-digest knows only the algorithms that are linked.
	_ "crypto/sha256"
	_ "crypto/sha512"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/opencontainers/go-digest"
)

// ErrWrongDigest means that content is not what its digest promised.
var ErrWrongDigest = errors.New("wrong digest")

// CheckDigest fails unless d is well formed. Only then is it safe in a path or a URL,
// or to verify anything against.
func CheckDigest(d digest.Digest) error {
	if d.Validate() != nil {
		return fmt.Errorf("%.150q is not a sha256 or sha512 digest", string(d))
	}
	return nil
}

// Verify checks content against d.
func Verify(d digest.Digest, content []byte) error {
	v := NewVerifier(d)
	_, _ = v.Write(content)
	return v.Verify()
}

// A Verifier checks what is written to it. Unlike go-digest's, it says what it found.
type Verifier struct {
	hash.Hash
	want digest.Digest
}

// NewVerifier starts a check against d.
func NewVerifier(d digest.Digest) Verifier { return Verifier{Hash: d.Algorithm().Hash(), want: d} }

// Verify ends the check.
func (v Verifier) Verify() error {
	if got := digest.NewDigest(v.want.Algorithm(), v.Hash); got != v.want {
		return fmt.Errorf("%w: wanted %s, but the content has %s", ErrWrongDigest, v.want, got)
	}
	return nil
}

// Verified passes r through, and fails in place of its end if d does not match.
func Verified(d digest.Digest, r io.Reader) io.Reader {
	return &verifiedReader{source: r, verifier: NewVerifier(d)}
}

type verifiedReader struct {
	source   io.Reader
	verifier Verifier
}

func (r *verifiedReader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	_, _ = r.verifier.Write(p[:n])
	if errors.Is(err, io.EOF) {
		if wrong := r.verifier.Verify(); wrong != nil {
			return n, wrong
		}
	}
	return n, err
}

// Package stream decompresses and checks the byte streams of images.
package stream

import (
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"strings"
)

// ErrWrongDigest means that content is not what its digest promised.
var ErrWrongDigest = errors.New("wrong digest")

// A Digest is "sha256:HEX" or "sha512:HEX". One that passed Check is safe in a
// path or a URL.
type Digest string

// DigestOf uses SHA-256.
func DigestOf(content []byte) Digest {
	sum := sha256.Sum256(content)
	return Digest("sha256:" + hex.EncodeToString(sum[:]))
}

// Check reports whether d is well formed.
func (d Digest) Check() error {
	algorithm, digits, _ := strings.Cut(string(d), ":")
	known := (algorithm == "sha256" && len(digits) == 2*sha256.Size) ||
		(algorithm == "sha512" && len(digits) == 2*sha512.Size)
	if !known || !IsHex(digits) {
		return fmt.Errorf("%.150q is not a sha256 or sha512 digest", string(d))
	}
	return nil
}

// IsHex reports whether text has only lower-case hexadecimal digits.
func IsHex(text string) bool { return strings.Trim(text, "0123456789abcdef") == "" }

// Hex is d without its algorithm.
func (d Digest) Hex() string { return string(d[strings.IndexByte(string(d), ':')+1:]) }

// Short is enough of d to tell it from others.
func (d Digest) Short() string { return fmt.Sprintf("%.12s", d.Hex()) }

// Verify checks content against d.
func (d Digest) Verify(content []byte) error {
	v := d.Verifier()
	_, _ = v.Write(content)
	return v.Verify()
}

// A Verifier checks what is written to it.
type Verifier struct {
	hash.Hash
	want Digest
}

// Verifier starts a check against d.
func (d Digest) Verifier() Verifier {
	if strings.HasPrefix(string(d), "sha512:") {
		return Verifier{sha512.New(), d}
	}
	return Verifier{sha256.New(), d}
}

// Verify ends the check.
func (v Verifier) Verify() error {
	if got := hex.EncodeToString(v.Sum(nil)); got != v.want.Hex() {
		return fmt.Errorf(
			"%w: wanted %s, but the content has %s%s",
			ErrWrongDigest,
			v.want,
			strings.TrimSuffix(string(v.want), v.want.Hex()),
			got,
		)
	}
	return nil
}

// Verified passes r through, and fails in place of its end if d does not match.
func (d Digest) Verified(r io.Reader) io.Reader { return &verifiedReader{r, d.Verifier()} }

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

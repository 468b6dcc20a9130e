// Package registry names images and fetches their parts over the distribution API.
package registry

import (
	"errors"
	"fmt"
	"strings"

	"github.com/distribution/reference"
	godigest "github.com/opencontainers/go-digest"

	"podinit/image"
)

// A Reference is an image's full name. It has a Tag or a Digest, never both.
type Reference struct {
	Host, Repository, Tag string
	Digest                godigest.Digest
}

// Parse checks a name, and completes it as image.FullName does.
func Parse(text string) (Reference, error) {
	named, err := reference.ParseNamed(image.FullName(text))
	if err != nil {
		return Reference{}, fmt.Errorf("%.300q is not an image reference; %s", text, advice(text, err))
	}
	ref := Reference{Host: reference.Domain(named), Repository: reference.Path(named)}
	switch versioned := named.(type) {
	case reference.Digested:
		ref.Digest = versioned.Digest()
	case reference.Tagged:
		ref.Tag = versioned.Tag()
	}
	return ref, nil
}

// advice says how to mend a name, since the parser's error is mostly "invalid reference format".
func advice(text string, err error) string {
	_, digest, pinned := strings.Cut(text, "@")
	switch {
	case strings.Contains(text, "://"):
		return "leave out the scheme"
	case pinned && godigest.Digest(digest).Validate() != nil:
		return "after @ comes sha256: and 64 hexadecimal digits"
	case errors.Is(err, reference.ErrNameTooLong):
		return "the name takes up to 255 characters"
	default:
		return "write [HOST[:PORT]/]NAME[:TAG], where the name is lower-case letters and digits with . _ - or / " +
			"between them, and the tag is up to 128 letters, digits, _ . and -"
	}
}

func (r Reference) String() string {
	if r.Digest != "" {
		return r.Host + "/" + r.Repository + "@" + string(r.Digest)
	}
	return r.Host + "/" + r.Repository + ":" + r.Tag
}

// At is the same repository at a digest.
func (r Reference) At(digest godigest.Digest) Reference {
	return Reference{Host: r.Host, Repository: r.Repository, Digest: digest}
}

// Package registry names images and fetches their parts over the distribution API.
package registry

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"podinit/image/internal/stream"
)

// DockerHub is the registry of a name that gives none.
const DockerHub = "docker.io"

const (
	lowerAndDigits   = "abcdefghijklmnopqrstuvwxyz0123456789"
	lettersAndDigits = lowerAndDigits + "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	longestName      = 255
	longestTag       = 128
)

// A Reference is an image's full name. It has a Tag or a Digest, never both.
type Reference struct {
	Host, Repository, Tag string
	Digest                stream.Digest
}

// Parse completes a name as Docker does: redis is docker.io/library/redis:latest.
func Parse(text string) (Reference, error) {
	rest, digest, pinned := strings.Cut(text, "@")
	ref := Reference{Host: DockerHub, Tag: "latest", Digest: stream.Digest(digest)}
	if colon := strings.LastIndexByte(rest, ':'); colon > strings.LastIndexByte(rest, '/') {
		rest, ref.Tag = rest[:colon], rest[colon+1:]
	}
	if first, after, nested := strings.Cut(
		rest,
		"/",
	); nested &&
		(strings.ContainsAny(first, ".:") || first == "localhost") {
		ref.Host, rest = CanonicalHost(first), after
	}
	ref.Repository = rest
	if ref.Host == DockerHub && !strings.Contains(rest, "/") {
		ref.Repository = "library/" + rest
	}
	var fault string
	switch {
	case strings.Contains(text, "://"):
		fault = "leave out the scheme"
	case !IsHost(ref.Host):
		fault = "the registry must be HOST or HOST:PORT"
	case !isRepository(ref.Repository) || len(ref.Host)+len(ref.Repository) >= longestName:
		fault = "the name takes up to 255 lower-case letters and digits, with . _ - or / between them"
	case !isTag(ref.Tag):
		fault = "the tag takes up to 128 letters, digits, _ . and -"
	case pinned && ref.Digest.Check() != nil:
		fault = "after @ comes sha256: and 64 hexadecimal digits"
	case pinned:
		ref.Tag = ""
	}
	if fault != "" {
		return Reference{}, fmt.Errorf("%.300q is not an image reference; %s", text, fault)
	}
	return ref, nil
}

func (r Reference) String() string {
	if r.Digest != "" {
		return r.Host + "/" + r.Repository + "@" + string(r.Digest)
	}
	return r.Host + "/" + r.Repository + ":" + r.Tag
}

// At is the same repository at a digest.
func (r Reference) At(digest stream.Digest) Reference {
	return Reference{Host: r.Host, Repository: r.Repository, Digest: digest}
}

// CanonicalHost gives one spelling for each registry.
func CanonicalHost(host string) string {
	host = strings.ToLower(host)
	if host == "index.docker.io" || host == dockerHubServer {
		return DockerHub
	}
	return host
}

// IsHost reports whether text is HOST or HOST:PORT.
func IsHost(text string) bool {
	if colon := strings.LastIndexByte(text, ':'); colon > strings.LastIndexByte(text, ']') {
		if _, err := strconv.ParseUint(text[colon+1:], 10, 16); err != nil {
			return false
		}
		text = text[:colon]
	}
	if strings.HasPrefix(text, "[") {
		_, err := netip.ParseAddrPort(text + ":1")
		return err == nil
	}
	return isWord(text, lettersAndDigits, ".-")
}

func isRepository(text string) bool {
	for part := range strings.SplitSeq(text, "/") {
		if !isWord(part, lowerAndDigits, "._-") {
			return false
		}
	}
	return true
}

func isTag(text string) bool {
	return len(text) <= longestTag && text != "" && isWord(text+"0", lettersAndDigits+"_", ".-")
}

// isWord reports whether text is made of letters, with joiners only between them.
func isWord(text, letters, joiners string) bool {
	return text != "" && strings.Trim(text, joiners) == text && strings.Trim(text, letters+joiners) == ""
}

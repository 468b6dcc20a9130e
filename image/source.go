package image

import (
	"io"
	"strings"
)

// A Source is an OCI layout, a docker archive or an ACI. A file may be compressed.
type Source struct {
	Path string
	// Stream, if set, is read in place of Path.
	Stream io.Reader
	// Tag picks one image of several, by its tag or name.
	Tag string
}

// ParseSource reads PATH, or a form that skopeo takes: oci:PATH[:TAG],
// oci-archive:PATH[:TAG] or docker-archive:PATH[:NAME].
func ParseSource(text string) (from Source, hasPrefix bool) {
	for _, prefix := range []string{"oci:", "oci-archive:", "docker-archive:"} {
		if rest, found := strings.CutPrefix(text, prefix); found {
			from.Path, from.Tag, _ = strings.Cut(rest, ":")
			return from, true
		}
	}
	return Source{Path: text}, false
}

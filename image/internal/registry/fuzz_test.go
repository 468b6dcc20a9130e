package registry

import (
	"net/url"
	"path"
	"strings"
	"testing"
)

// FuzzReference holds that a name has one full spelling, and leads only to its own place on its own host.
func FuzzReference(f *testing.F) {
	for _, seed := range []string{"", "redis", "a/b:1", "index.docker.io/a", "localhost/a", "[::1]:5000/a_b/c--d:T.1", "a.test/../b", "u@a.test/b", "a:1@sha256:" + strings.Repeat("0", 64)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ref, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(ref.String()); err != nil || again != ref {
			t.Fatalf("%+v is read again as %+v: %v", ref, again, err)
		}
		route := "/v2/" + ref.Repository + "/manifests/" + ref.Tag + string(ref.Digest)
		if u, err := url.Parse(
			"https://" + ref.Host + route,
		); err != nil || u.Host != ref.Host || u.Path != route ||
			path.Clean(route) != route {
			t.Fatalf("%+v leads to %v: %v", ref, u, err)
		}
	})
}

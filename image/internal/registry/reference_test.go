package registry

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"podinit/image"
)

func TestParse(t *testing.T) {
	digest := "sha256:" + strings.Repeat("ab", 32)
	for text, want := range map[string]string{
		"redis":                              "docker.io/library/redis:latest",
		"redis:7.2-alpine_3":                 "docker.io/library/redis:7.2-alpine_3",
		"team/app":                           "docker.io/team/app:latest",
		"index.docker.io/redis":              "docker.io/library/redis:latest",
		"registry-1.docker.io/library/redis": "docker.io/library/redis:latest",
		"localhost:5000":                     "docker.io/library/localhost:5000",
		"localhost/app":                      "localhost/app:latest",
		"Registry.Example:5000/a/b__c:_V1":   "registry.example:5000/a/b__c:_V1",
		"[::1]:5000/app":                     "[::1]:5000/app:latest",
		"redis:7@" + digest:                  "docker.io/library/redis@" + digest,
	} {
		if ref, err := Parse(text); err != nil || ref.String() != want {
			t.Errorf("%s: got %s, %v; want %s", text, ref, err, want)
		}
	}
	for _, text := range []string{
		"", ":1", "Redis", "redis:", "redis:-x", "redis:a b", "a//b", "a/../b", "./dir", "/dir", "app?x", "https://example.test/app", "example.test:http/app",
		"user:word@example.test/app", "redis@", "redis@sha256:abc", "redis@md5:" + digest[7:], strings.Repeat("a", 256), "a:" + strings.Repeat("1", 129),
	} {
		if ref, err := Parse(text); err == nil {
			t.Errorf("%q was taken for %s", text, ref)
		}
	}
}

func TestWhereAnImageIsSought(t *testing.T) {
	mirrors := []*url.URL{{Scheme: "http", Host: "near.test:5000", Path: "/hub/"}, {Scheme: "https", Host: "far.test"}}
	near, far, hub := "near.test:5000 hub/library/redis true", "far.test library/redis false", "registry-1.docker.io library/redis false"
	for _, c := range []struct {
		settings image.Registry
		want     []string
	}{
		{image.Registry{}, []string{hub}},
		{image.Registry{Mirrors: mirrors}, []string{near, far, hub}},
		{image.Registry{Mirrors: mirrors, MirrorsOnly: true}, []string{near, far}},
	} {
		ref, _ := Parse("redis")
		var got []string
		for _, e := range endpointsOf(ref, map[string]image.Registry{image.DockerHub: c.settings}) {
			got = append(got, fmt.Sprint(e.host, " ", e.repository, " ", e.plainHTTP))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

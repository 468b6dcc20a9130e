package kubernetes

import (
	"testing"

	"podinit/manifest"
)

func TestKubernetesPullPolicy(t *testing.T) {
	for image, want := range map[string]manifest.PullPolicy{
		"a":                 manifest.PullAlways,
		"a:latest":          manifest.PullAlways,
		"host:5000/a":       manifest.PullAlways,
		"a:latest@sha256:1": manifest.PullAlways,
		"a:1":               manifest.PullIfNotPresent,
		"host:5000/a:1":     manifest.PullIfNotPresent,
		"a@sha256:1":        manifest.PullIfNotPresent,
	} {
		if got := defaultPullPolicy(image); got != want {
			t.Errorf("%s: got %s, want %s", image, got, want)
		}
	}
}

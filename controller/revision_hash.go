package controller

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"

	"podinit/manifest"
	"podinit/manifest/workloads"
)

// hashOf changes with all that changes the pods: the template, what it takes from ConfigMaps and Secrets, its images
// and the flags.
func hashOf(t *manifest.Template) (string, error) {
	revision, err := workloads.Compile(t)
	if err != nil {
		return "", err
	}
	text, err := json.Marshal(revision.Sample)
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:5]), err
}

// makeSamePods reports whether a template makes the same pods as a stored one. A stored hash cannot say that, since a
// hash changes with the model and the defaults of the podinit that computed it.
func makeSamePods(t, stored *manifest.Template) bool {
	// An id fixes an image's content, however much of its configuration was stored.
	images := maps.Clone(stored.Images)
	for name, before := range stored.Images {
		now := t.Images[name]
		if now != nil && now.ID != "" && now.ID == before.ID && slices.Equal(now.Layers, before.Layers) {
			images[name] = now
		}
	}
	own, ownErr := hashOf(t)
	other, otherErr := hashOf(stored.WithImages(images))
	return ownErr == nil && otherErr == nil && own == other
}

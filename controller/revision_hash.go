package controller

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"podinit/manifest"
	"podinit/manifest/workloads"
)

// A revision has a hash, which is its name, and it has pods, which are its identity. The hash is of what
// the user wrote, so no release changes it by adding a field or a default. Whether an apply is a new
// revision never rests on a stored hash: this program compiles both templates, and compares the pods.

// hashOf returns the hash of a template as it was written: with the objects that it uses, its flags and its images.
func hashOf(r *workloads.Revision) string {
	// Decoding and encoding again puts the keys in order. Written is always valid JSON.
	var written any
	decoder := json.NewDecoder(bytes.NewReader(r.Written()))
	decoder.UseNumber()
	_ = decoder.Decode(&written)
	images := map[string][]string{}
	for name, image := range r.Template.Images {
		// A directory that stands in for an image has no id.
		images[name] = image.Layers
		if image.ID != "" {
			images[name] = []string{image.ID}
		}
	}
	restart := []byte(r.Template.RestartedAt)
	return shortHash(asJSON(written), asJSON(r.Template.Name), asJSON(r.Template.Flags), asJSON(images), restart)
}

func shortHash(parts ...[]byte) string {
	sum := sha256.Sum256(bytes.Join(parts, nil))
	return hex.EncodeToString(sum[:5])
}

// hashFor returns the hash of the revision that makes the same pods as t, or else one that no revision has.
func (c *controller) hashFor(t *template) string {
	for _, r := range slices.Backward(c.revisions()) {
		if makeSamePods(t.Revision, c.templates[r.Hash].Revision) {
			return r.Hash
		}
	}
	// The same text can make other pods, as when its paths are relative and its file has moved.
	hash := hashOf(t.Revision)
	for c.templates[hash] != nil {
		hash = shortHash([]byte(hash))
	}
	return hash
}

// makeSamePods reports whether a template that is being applied makes the same pods as a stored one.
func makeSamePods(applied, stored *workloads.Revision) bool {
	if applied.Template.RestartedAt != stored.Template.RestartedAt {
		return false
	}
	// An id fixes an image's content, however much of its configuration an earlier release stored.
	images := maps.Clone(stored.Template.Images)
	for name, before := range images {
		now := applied.Template.Images[name]
		if now != nil && now.ID != "" && now.ID == before.ID && slices.Equal(now.Layers, before.Layers) {
			images[name] = now
		}
	}
	if !reflect.DeepEqual(images, stored.Template.Images) {
		var err error
		if stored, err = workloads.Compile(stored.Template.WithImages(images)); err != nil {
			return false
		}
	}
	return bytes.Equal(asJSON(applied.Sample), asJSON(stored.Sample))
}

// endedWithOther reports whether a workload that has ended is known to have had another template. Its
// templates were removed at its end, since they hold secrets, and only their hash may be left.
func (w *Workload) endedWithOther(t *manifest.Template) bool {
	if w.progress.FinalHash == "" {
		return false
	}
	revision, err := workloads.Compile(t)
	return err != nil || hashOf(revision) != w.progress.FinalHash
}

package controller

import (
	"strings"
	"testing"

	"podinit/manifest"
	"podinit/manifest/loader"
	"podinit/manifest/loader/extras"
	"podinit/manifest/workloads"
)

const web = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: a, rootfs: fs, command: [serve], envFrom: [{configMapRef: {name: used}}]}]
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: used}, data: {WORD: one}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: unused}, data: {WORD: idle}}
`

// compiled returns web, with each old text replaced by the new one after it, as read from dir.
func compiled(t *testing.T, dir string, opts manifest.Options, oldAndNew ...string) *template {
	t.Helper()
	text := strings.NewReplacer(oldAndNew...).Replace(web)
	opts.Workloads, opts.SkipFiles = true, true
	sample, _, err := loader.Load([]manifest.Source{{File: "web.yaml", Dir: dir, Text: []byte(text)}}, opts,
		extras.Readers())
	if err != nil {
		t.Fatal(err)
	}
	revision, err := workloads.Compile(sample.Workload().Template)
	if err != nil {
		t.Fatal(err)
	}
	return &template{Revision: revision}
}

func TestANewDefaultDoesNotChangeARevisionsHash(t *testing.T) {
	// No release may change this value.
	const want = "5da5d9fe94"
	revision := compiled(t, "/a", manifest.Options{}).Revision
	if got := hashOf(revision); got != want {
		t.Errorf("the hash is %s, want %s", got, want)
	}
	// This is what a later release does when it fills in more of the model.
	revision.Sample.Hostname = "a-new-default"
	revision.Sample.Apps[0].WorkingDir = "/a/new/default"
	if got := hashOf(revision); got != want {
		t.Errorf("with a new default the hash is %s, want %s", got, want)
	}
}

func TestARevisionsHashFollowsWhatMakesItsPods(t *testing.T) {
	none := manifest.Options{}
	withImage := func(image manifest.Image) *template {
		with := compiled(t, "/a", none)
		with.Template.Images = map[string]*manifest.Image{"app": &image}
		return with
	}
	base, pulled := compiled(t, "/a", none), withImage(manifest.Image{ID: "1"})
	for name, c := range map[string]struct {
		a, b *template
		same bool
	}{
		"replicas":           {base, compiled(t, "/a", none, "replicas: 1", "replicas: 3"), true},
		"a comment":          {base, compiled(t, "/a", none, "    spec:", "    spec: # the pod"), true},
		"the order of keys":  {base, compiled(t, "/a", none, "name: a, rootfs: fs", `"rootfs": "fs", name: a`), true},
		"an unused object":   {base, compiled(t, "/a", none, "idle", "other"), true},
		"more of an image":   {pulled, withImage(manifest.Image{ID: "1", StopSignal: "SIGINT"}), true},
		"the command":        {base, compiled(t, "/a", none, "serve", "idle"), false},
		"a ConfigMap in use": {base, compiled(t, "/a", none, "WORD: one", "WORD: two"), false},
		"a flag":             {base, compiled(t, "/a", manifest.Options{Grace: new(manifest.Seconds(1))}), false},
		"the image":          {pulled, withImage(manifest.Image{ID: "2"}), false},
	} {
		if same := hashOf(c.a.Revision) == hashOf(c.b.Revision); same != c.same {
			t.Errorf("%s: the hashes are the same: %v, want %v", name, same, c.same)
		}
	}
}

func TestAnAppliedTemplateIsKnownByItsPods(t *testing.T) {
	none := manifest.Options{}
	current := compiled(t, "/a", none)
	currentHash := hashOf(current.Revision)
	// Another release gave the earlier revision its hash.
	const earlierHash = "0123456789"
	c := &controller{
		desired:   &desired{Revisions: []*Revision{{Hash: earlierHash}, {Hash: currentHash}}},
		templates: map[string]*template{earlierHash: compiled(t, "/a", none, "serve", "old"), currentHash: current},
	}
	if got := c.hashFor(compiled(t, "/a", none, "serve", "old")); got != earlierHash {
		t.Errorf("an earlier template has the hash %s, want %s", got, earlierHash)
	}
	spelled := compiled(t, "/a", none, "      containers:",
		"      terminationGracePeriodSeconds: 30\n      containers:")
	if got := c.hashFor(spelled); got != currentHash {
		t.Errorf("with a default spelled out the hash is %s, want %s", got, currentHash)
	}
	if got := c.hashFor(compiled(t, "/b", none)); c.templates[got] != nil {
		t.Errorf("the same text with another rootfs is taken for revision %s", got)
	}
}

package fetch

import (
	"testing"

	"podinit/image"
	"podinit/internal/imagetest"
)

// FuzzDocuments edits what FuzzImport cannot reach, since a digest covers it:
// an image's manifest and configuration.
func FuzzDocuments(f *testing.F) {
	spec := imagetest.Spec{Layers: [][]byte{imagetest.Tar("f=x")}, Compress: plain}
	var config, manifest string
	spec.EditConfig = func(text string) string { config = text; return text }
	spec.EditManifest = func(text string) string { manifest = text; return text }
	spec.Build()
	f.Add(config, true)
	f.Add(manifest, false)
	f.Fuzz(func(t *testing.T, text string, isConfig bool) {
		edited, replace := spec, func(string) string { return text }
		edited.EditConfig, edited.EditManifest = nil, replace
		if isConfig {
			edited.EditConfig, edited.EditManifest = replace, nil
		}
		checkWholeOrNothing(t, imagetest.Tags{"app:1": edited.Build()}.Layout().Tar())
	})
}

// FuzzACI keeps the archive sound, so that its manifest is reached.
func FuzzACI(f *testing.F) {
	f.Add(`"name":"a","pathWhitelist":["/d/f","../x"],"labels":[{"name":"version","value":"1"}]`)
	f.Add(`"name":"a/b","app":{"exec":["/d/f"],"user":"0","group":"0","environment":[{"name":"A","value":"b"}]}`)
	f.Add(`"name":"a","dependencies":[{"imageName":"a","imageID":"sha512-00"}]`)
	f.Fuzz(func(t *testing.T, fields string) {
		checkWholeOrNothing(t, imagetest.ACI(fields, "rootfs/d/f=x", "rootfs/l->/d", "rootfs/h=>rootfs/d/f"))
	})
}

func checkWholeOrNothing(t *testing.T, archive []byte) {
	t.Helper()
	s := newStore(t, image.Options{MaxBytes: 1 << 20, MaxEntries: 100})
	added, _ := s.tryImport(archive)
	for _, a := range added {
		s.files(a.ID)
	}
	if len(added) == 0 {
		s.wantCounts(0, 0)
	}
}

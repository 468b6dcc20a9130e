package fetch

import (
	"bytes"
	"crypto/sha512"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"podinit/image"
	"podinit/internal/imagetest"
	"podinit/internal/podtest"
)

func plain(content []byte) []byte { return content }

func through(t *testing.T, program string) func([]byte) []byte {
	return func(content []byte) []byte {
		podtest.Need(t, program)
		command := exec.Command(program)
		command.Stdin = bytes.NewReader(content)
		out, err := command.Output()
		check(t, err)
		return out
	}
}

func TestEveryPackagingGivesTheSameImage(t *testing.T) {
	// The first name looks like the start of a bzip2 stream.
	layers := [][]byte{imagetest.Tar("BZh9=1", "gone"), imagetest.Tar(".wh.gone", "top=2")}
	for _, name := range []string{"plain", "gzip", "zstd", "zstd after a skippable frame", "bzip2", "xz"} {
		t.Run(name, func(t *testing.T) {
			compress := map[string]func([]byte) []byte{
				"plain": plain, "gzip": imagetest.Gzip, "zstd": imagetest.Zstd, "bzip2": through(t, "bzip2"), "xz": through(t, "xz"),
				"zstd after a skippable frame": func(content []byte) []byte {
					return append([]byte("\x50\x2a\x4d\x18\x01\x00\x00\x00x"), imagetest.Zstd(content)...)
				},
			}[name]
			tags := imagetest.Tags{"example.test/app:1": imagetest.Spec{Layers: layers, Compress: compress}.Build()}
			dir := imagetest.Files{"docker": compress(tags.DockerArchive().Tar())}.Write(t.TempDir())
			for _, from := range []image.Source{
				{Path: tags.Layout().Write(t.TempDir())}, {Path: dir + "/docker"}, {Stream: bytes.NewReader(compress(tags.Layout().Tar()))},
			} {
				s := newStore(t, image.Options{})
				_, err := s.Import(t.Context(), from, "")
				check(t, err)
				wantLines(t, s.files("example.test/app:1"), "BZh9=1", "top=2")
				s.wantCounts(1, 2)
			}
		})
	}
}

func TestChoosingAmongImages(t *testing.T) {
	s, one, two := newStore(t, image.Options{}), oneFile("f=1"), oneFile("f=2")
	dir := imagetest.Tags{"v1": one, "example.test/app:v2": two}.Layout().Write(t.TempDir() + "/Shop.oci")
	_, err := s.Load(t.Context(), image.Source{Path: dir}, "other")
	wantError(t, err, "it holds 2 images")
	_, err = s.Import(t.Context(), image.Source{Path: dir}, "mine")
	wantError(t, err, "pick one with oci:PATH:TAG")
	_, err = s.Import(t.Context(), image.Source{Path: dir, Tag: "v3"}, "")
	wantError(t, err, "no image tagged v3")
	held, err := s.Load(t.Context(), image.Source{Path: dir}, "example.test/app:v2")
	check(t, err)
	if _, err := s.Find("example.test/app:v2"); held.Image.ID != two.ID || !errors.Is(err, image.ErrNotFound) {
		t.Errorf("loaded %s, and found it by name with %v", held.Image.ID, err)
	}
	from, _ := image.ParseSource("oci:" + dir + ":v2")
	_, namedErr := s.Import(t.Context(), from, "mine")
	_, err = s.Import(t.Context(), image.Source{Path: dir}, "")
	check(t, namedErr, err)
	for name, want := range map[string]string{"mine": "f=2", "localhost/shop:v1": "f=1", "example.test/app@" + two.Digest: "f=2"} {
		wantLines(t, s.files(name), want)
	}
}

func forPlatform(platform string) *imagetest.Image {
	return imagetest.Spec{Layers: [][]byte{imagetest.Tar("for=" + platform)}, Platform: platform}.Build()
}

func TestPlatforms(t *testing.T) {
	s, host := newStore(t, image.Options{}), "linux/"+runtime.GOARCH
	others := []*imagetest.Image{
		forPlatform("unknown/unknown"),
		forPlatform("windows/" + runtime.GOARCH),
		forPlatform("linux/mips"),
	}
	_, err := s.tryImport(imagetest.Tags{"app:1": imagetest.Index(others...)}.Layout().Tar())
	wantError(t, err, fmt.Sprintf(`no image for %s, only for "windows/%s, linux/mips"`, host, runtime.GOARCH))
	nested := imagetest.Index(imagetest.Index(append(others, forPlatform(host+"/v99"), forPlatform(host))...))
	_, err = s.tryImport(imagetest.Tags{"app:1": nested}.Layout().Tar())
	check(t, err)
	wantLines(t, s.files("app:1"), "for="+host)
	wantLines(t, s.warnings)
	s.put(imagetest.Tags{"foreign": forPlatform("linux/mips")})
	wantLines(t, s.warnings, `image docker.io/library/foreign:latest is for "linux/mips", and this machine is `+host)
}

func TestBadArchivesLeaveNothing(t *testing.T) {
	layers := [][]byte{imagetest.Tar("base"), imagetest.Tar("f=" + strings.Repeat("content", 500))}
	good := imagetest.Spec{Layers: layers, Compress: plain}.Build()
	tags := imagetest.Tags{"app:1": good}
	changed := func(files imagetest.Files, digest, old, new string) []byte {
		name := imagetest.BlobName(digest)
		files[name] = bytes.Replace(files[name], []byte(old), []byte(new), 1)
		return files.Tar()
	}
	built := func(spec imagetest.Spec) []byte {
		if spec.Layers == nil {
			spec.Layers = layers
		}
		return imagetest.Tags{"app:1": spec.Build()}.Layout().Tar()
	}
	swap := func(old, new string) func(string) string {
		return func(text string) string { return strings.Replace(text, old, new, 1) }
	}
	zipped := imagetest.Of(layers...)
	lacking := tags.Layout()
	delete(lacking, imagetest.BlobName(good.Layers[1]))
	nested := good
	for range 9 {
		nested = imagetest.Index(nested)
	}
	whole, zeros := tags.Layout().Tar(), make([]byte, 3<<20)
	for name, c := range map[string]struct {
		archive []byte
		want    string
	}{
		"a changed layer":        {changed(tags.Layout(), good.Layers[1], "content", "CONTENT"), "layer 2: wrong digest"},
		"a changed docker layer": {changed(tags.DockerArchive(), good.Layers[1], "content", "CONTENT"), "layer 2: wrong digest"},
		"a changed gzip header":  {changed(imagetest.Tags{"a:1": zipped}.Layout(), zipped.Layers[1], "\x08\x00\x00", "\x08\x00\x01"), "wrong digest"},
		"a changed config":       {changed(tags.Layout(), good.ID, "/app", "/bad"), "wrong digest"},
		"a changed docker one":   {changed(tags.DockerArchive(), good.ID, "/app", "/bad"), "wrong digest"},
		"a changed manifest":     {changed(tags.Layout(), good.Digest, "{", "{ "), "wrong digest"},
		"a false diff id":        {built(imagetest.Spec{EditConfig: swap(good.Layers[1], good.ID)}), "layer 2: wrong digest"},
		"too few diff ids":       {built(imagetest.Spec{EditConfig: swap(`,"`+good.Layers[1]+`"`, "")}), "lists 2 layers but its configuration 1"},
		"a path for a diff id":   {built(imagetest.Spec{EditConfig: swap(good.Layers[0], "sha256:../../x")}), "is not a sha256"},
		"a path for a digest":    {built(imagetest.Spec{EditManifest: swap("sha256:", "sha256:../")}), "is not a sha256"},
		"a chart":                {built(imagetest.Spec{EditManifest: swap("oci.image.config", "cncf.helm.config")}), "not a container image"},
		"schema 1":               {built(imagetest.Spec{EditManifest: swap(":2,", ":1,")}), "schema 1"},
		"an encrypted layer":     {built(imagetest.Spec{EditManifest: swap("+gzip", "+gzip+encrypted")}), "encrypted"},
		"Windows":                {built(imagetest.Spec{Platform: "windows/amd64"}), "not Linux"},
		"too many layers":        {built(imagetest.Spec{Layers: slices.Repeat(layers[:1], image.MaxLayers+1), Compress: plain}), "can be stacked"},
		"a cut layer":            {built(imagetest.Spec{Layers: [][]byte{layers[1][:1000]}}), "unexpected EOF"},
		"dot-dot":                {built(imagetest.Spec{Layers: [][]byte{layers[0], imagetest.Tar("../../../x")}}), "leads out of the image"},
		"a bomb after the tar":   {built(imagetest.Spec{Layers: [][]byte{zeros}, Compress: imagetest.Zstd}), "images.maxBytes"},
		"a bomb of an archive":   {imagetest.Gzip(zeros), "images.maxBytes"},
		"a 2 GiB zstd window":    {[]byte("\x28\xb5\x2f\xfd\x00\xa8\x01\x00\x00"), "window size exceeded"},
		"deep indexes":           {imagetest.Tags{"app:1": nested}.Layout().Tar(), "nested more than"},
		"a missing layer":        {lacking.Tar(), "does not exist"},
		"a cut archive":          {whole[:1100], "cut short"},
		"a cut gzip":             {imagetest.Gzip(whole)[:200], "cut short"},
		"a root filesystem":      {imagetest.Tar("bin/", "bin/sh"), "not an OCI layout"},
		"text":                   {[]byte("hello"), "not an OCI layout"},
		"nothing":                {nil, "not an OCI layout"},
		"no image":               {imagetest.Files{"manifest.json": []byte("[]")}.Tar(), "holds no image"},
		"a loop of links":        {imagetest.Tar("index.json->a", "a->index.json"), "not an OCI layout"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t, image.Options{MaxBytes: 2 << 20})
			_, err := s.tryImport(c.archive)
			wantError(t, err, c.want)
			s.wantCounts(0, 0)
		})
	}
}

func TestAnArchiveReachesNoOtherFile(t *testing.T) {
	s, built := newStore(t, image.Options{}), oneFile("f")
	files := imagetest.Tags{"app:1": built}.Layout()
	blob := imagetest.BlobName(built.Layers[0])
	outside := files.Write(t.TempDir())
	for want, plant := range map[string]func(path string) error{
		"escapes":       func(path string) error { return os.Symlink(filepath.Join(outside, blob), path) },
		"is not a file": func(path string) error { return unix.Mkfifo(path, 0o600) },
	} {
		dir := files.Write(t.TempDir())
		check(t, os.Remove(filepath.Join(dir, blob)), plant(filepath.Join(dir, blob)))
		_, err := s.Import(t.Context(), image.Source{Path: dir}, "")
		wantError(t, err, want)
	}
	_, err := s.tryImport(imagetest.Tar("index.json->"+outside+"/index.json", "blobs->"+outside+"/blobs"))
	wantError(t, err, "not an OCI layout")
}

func TestDockerLinksARepeatedLayer(t *testing.T) {
	s, layer := newStore(t, image.Options{}), imagetest.Tar("f=x")
	built := imagetest.Of(layer, layer)
	links := imagetest.Tar("2/layer.tar->../1/layer.tar")
	_, err := s.tryImport(append(links[:512], imagetest.Files{
		"1/layer.tar": layer, "c.json": built.Blobs[imagetest.BlobName(built.ID)],
		"manifest.json": []byte(`[{"Config":"c.json","RepoTags":null,"Layers":["1/layer.tar","2/layer.tar"]}]`),
	}.Tar()...))
	check(t, err)
	wantLines(t, s.files(built.ID), "f=x")
}

func aciID(tar []byte) string { return fmt.Sprintf("sha512-%x", sha512.Sum512(tar)) }

func TestACI(t *testing.T) {
	s := newStore(t, image.Options{})
	base := imagetest.ACI(
		`"name":"example.test/base","labels":[{"name":"version","value":"1"}]`,
		"rootfs/",
		"rootfs/etc/ mode=750",
		"rootfs/etc/who=base",
		"rootfs/doc/readme",
		"rootfs/.wh.doc",
		"rootfs/ln=>rootfs/etc/who",
		"rootfsx/no",
		"no",
	)
	newer := imagetest.ACI(`"name":"example.test/base","labels":[{"name":"version","value":"2"}]`, "rootfs/version2")
	left := imagetest.ACI(
		`"name":"left","dependencies":[{"imageName":"example.test/base","labels":[{"name":"version","value":"1"}]}]`,
		"rootfs/etc/who=left",
		"rootfs/left",
	)
	right := imagetest.ACI(
		`"name":"right","dependencies":[{"imageName":"example.test/base","imageID":"`+aciID(base)[:40]+`"}]`,
		"rootfs/right",
	)
	slim := imagetest.ACI(
		`"name":"slim","dependencies":[{"imageName":"left"}],"pathWhitelist":["/etc/who","/bin/app","/doc"]`,
		"rootfs/bin/app",
		"rootfs/bin/junk",
	)
	diamond := imagetest.ACI(
		`"name":"diamond","dependencies":[{"imageName":"left"},{"imageName":"right"}]`,
		"rootfs/own",
	)
	beside := imagetest.ACI(
		`"name":"beside","dependencies":[{"imageName":"example.test/base"},{"imageName":"slim"}]`,
		"rootfs/",
	)
	if _, err := s.tryImport(
		left,
	); !errors.Is(err, ErrMissingDependency) ||
		!strings.Contains(err.Error(), "example.test/base,version=1") {
		t.Fatalf("got %v", err)
	}
	s.wantCounts(0, 0)
	for _, archive := range [][]byte{imagetest.Gzip(base), newer, left, right, slim, diamond, beside} {
		_, err := s.tryImport(archive)
		check(t, err)
	}
	wantLines(t, s.files("example.test/base"), "version2")
	wantLines(
		t,
		s.files(aciID(base)[:20]),
		".wh.doc",
		"doc/",
		"doc/readme",
		"etc/ mode=750",
		"etc/who=base",
		"ln=>etc/who",
	)
	if got := s.image(
		"example.test/base:1",
	); got.ID != aciID(base) ||
		!bytes.Contains(got.AppcManifest, []byte(`"acKind":"ImageManifest"`)) {
		t.Errorf("got %+v", got)
	}
	for _, name := range []string{"example.test/base:1", "left", "right"} {
		_, err := s.Remove(name)
		check(t, err)
	}
	wantLines(t, s.files("slim"), "bin/", "bin/app", "doc/", "etc/ mode=750", "etc/who=left")
	wantLines(t, s.files("beside"), "bin/", "bin/app", "doc/", "etc/ mode=750", "etc/who=left", "version2")
	// The base is unpacked again with right, over left.
	wantLines(
		t,
		s.files("diamond"),
		".wh.doc",
		"doc/",
		"doc/readme",
		"etc/ mode=750",
		"etc/who=base",
		"left",
		"ln=>etc/who",
		"own",
		"right",
	)
}

func TestBadACIs(t *testing.T) {
	s := newStore(t, image.Options{})
	for want, archive := range map[string][]byte{
		"not an AC identifier":   imagetest.ACI(`"name":"Bad Name"`),
		"not ImageManifest":      imagetest.ACI(`"name":"a","acKind":"PodManifest"`),
		"not Linux":              imagetest.ACI(`"name":"a","labels":[{"name":"os","value":"freebsd"}]`),
		"read its manifest":      imagetest.ACI(`"name":`),
		"leads out of the image": imagetest.ACI(`"name":"a"`, "rootfs/../../x"),
		"must be a directory":    imagetest.ACI(`"name":"a"`, "rootfs->/"),
		"is not a file":          imagetest.ACI(`"name":"a"`, "rootfs/m=>manifest"),
	} {
		_, err := s.tryImport(archive)
		wantError(t, err, want)
		s.wantCounts(0, 0)
	}
}

// FuzzImport checks that an archive gives whole images or leaves nothing.
func FuzzImport(f *testing.F) {
	tags := imagetest.Tags{"app:1": imagetest.Spec{Layers: [][]byte{imagetest.Tar("f=x")}, Compress: plain}.Build()}
	f.Add(tags.Layout().Tar())
	f.Add(tags.DockerArchive().Tar())
	f.Add(imagetest.ACI(`"name":"a","pathWhitelist":["/f"]`, "rootfs/f=x"))
	f.Fuzz(checkWholeOrNothing)
}

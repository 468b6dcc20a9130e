package imagetest

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// Digest is the SHA-256 of content, with its prefix.
func Digest(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

// BlobName is the place of a blob in an OCI layout.
func BlobName(digest string) string { return "blobs/" + strings.Replace(digest, ":", "/", 1) }

// A Spec describes an image. Every field may be left out.
type Spec struct {
	// Layers are tar archives, bottom first.
	Layers [][]byte
	// Compress defaults to Gzip.
	Compress func([]byte) []byte
	// Config is the JSON of the entrypoint, environment and so on.
	Config string
	// Platform is OS/ARCHITECTURE[/VARIANT].
	Platform string
	// EditConfig and EditManifest may falsify the JSON before it is hashed.
	EditConfig, EditManifest func(string) string
}

// An Image is a manifest or an index, with every blob that it leads to.
type Image struct {
	ID, Digest string
	// Layers are the digests of the layers as they are shipped.
	Layers []string
	// Blobs are keyed by BlobName.
	Blobs               Files
	mediaType, platform string
}

func (i *Image) addBlob(mediaType string, content []byte) string {
	i.Blobs[BlobName(Digest(content))] = content
	return describeBlob(mediaType, content, "")
}

func describeBlob(mediaType string, content []byte, more string) string {
	return fmt.Sprintf(`{"mediaType":%q,"digest":%q,"size":%d%s}`, mediaType, Digest(content), len(content), more)
}

func edited(text string, edit func(string) string) []byte {
	if edit != nil {
		text = edit(text)
	}
	return []byte(text)
}

// Build makes the image.
func (s Spec) Build() *Image {
	if s.Compress == nil {
		s.Compress = Gzip
	}
	if s.Platform == "" {
		s.Platform = "linux/" + runtime.GOARCH
	}
	parts := strings.Split(s.Platform+"/", "/")
	i := &Image{
		Blobs: Files{}, mediaType: "application/vnd.oci.image.manifest.v1+json",
		platform: fmt.Sprintf(`"os":%q,"architecture":%q,"variant":%q`, parts[0], parts[1], parts[2]),
	}
	var contents, layers []string
	for _, layer := range s.Layers {
		shipped := s.Compress(layer)
		contents, i.Layers = append(contents, `"`+Digest(layer)+`"`), append(i.Layers, Digest(shipped))
		layers = append(layers, i.addBlob("application/vnd.oci.image.layer.v1.tar+gzip", shipped))
	}
	if s.Config == "" {
		s.Config = `{"Cmd":["/app"]}`
	}
	config := edited(
		fmt.Sprintf(
			`{%s,"config":%s,"rootfs":{"type":"layers","diff_ids":[%s]}}`,
			i.platform,
			s.Config,
			strings.Join(contents, ","),
		),
		s.EditConfig,
	)
	manifest := edited(fmt.Sprintf(
		`{"schemaVersion":2,"mediaType":%q,"config":%s,"layers":[%s]}`,
		i.mediaType,
		i.addBlob("application/vnd.oci.image.config.v1+json", config),
		strings.Join(layers, ","),
	), s.EditManifest)
	i.addBlob(i.mediaType, manifest)
	i.ID, i.Digest = Digest(config), Digest(manifest)
	return i
}

// Of builds an image with a layer for each archive.
func Of(layers ...[]byte) *Image { return Spec{Layers: layers}.Build() }

func (i *Image) root() []byte { return i.Blobs[BlobName(i.Digest)] }

// Index joins images for several platforms.
func Index(images ...*Image) *Image {
	index := &Image{Blobs: Files{}, mediaType: "application/vnd.oci.image.index.v1+json"}
	var entries []string
	for _, i := range images {
		maps.Copy(index.Blobs, i.Blobs)
		platform := ""
		if i.platform != "" {
			platform = `,"platform":{` + i.platform + "}"
		}
		entries = append(entries, describeBlob(i.mediaType, i.root(), platform))
	}
	content := fmt.Appendf(
		nil,
		`{"schemaVersion":2,"mediaType":%q,"manifests":[%s]}`,
		index.mediaType,
		strings.Join(entries, ","),
	)
	index.addBlob(index.mediaType, content)
	index.Digest = Digest(content)
	return index
}

// Tags are images by tag or name.
type Tags map[string]*Image

// Layout makes an OCI layout.
func (tags Tags) Layout() Files {
	files := Files{"oci-layout": []byte(`{"imageLayoutVersion":"1.0.0"}`)}
	var entries []string
	for tag, i := range tags {
		for name, content := range i.Blobs {
			files[name] = bytes.Clone(content)
		}
		entries = append(
			entries,
			describeBlob(
				i.mediaType,
				i.root(),
				fmt.Sprintf(`,"annotations":{"org.opencontainers.image.ref.name":%q}`, tag),
			),
		)
	}
	files["index.json"] = fmt.Appendf(nil, `{"schemaVersion":2,"manifests":[%s]}`, strings.Join(entries, ","))
	return files
}

// DockerArchive makes what `docker save` would.
func (tags Tags) DockerArchive() Files {
	type entry struct {
		Config           string
		RepoTags, Layers []string
	}
	files := Files{}
	var table []entry
	for tag, i := range tags {
		for name, content := range i.Blobs {
			files[name] = bytes.Clone(content)
		}
		e := entry{Config: BlobName(i.ID), RepoTags: []string{tag}}
		for _, digest := range i.Layers {
			e.Layers = append(e.Layers, BlobName(digest))
		}
		table = append(table, e)
	}
	var err error
	files["manifest.json"], err = json.Marshal(table)
	must(err)
	return files
}

// Write puts the files under dir, and returns dir.
func (files Files) Write(dir string) string {
	for name, content := range files {
		path := filepath.Join(dir, name)
		must(os.MkdirAll(filepath.Dir(path), 0o755))
		must(os.WriteFile(path, content, 0o644))
	}
	return dir
}

// ACI makes an appc image. fields is JSON, with no braces, for its manifest.
func ACI(fields string, lines ...string) []byte {
	const endOfArchive = 1024
	manifest := Files{"manifest": []byte(`{"acKind":"ImageManifest","acVersion":"0.8.11",` + fields + "}")}.Tar()
	files := Tar(lines...)
	return append(files[:len(files)-endOfArchive], manifest...)
}

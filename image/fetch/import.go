package fetch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	godigest "github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"podinit/image"
	"podinit/image/internal/registry"
	"podinit/image/internal/stream"
)

const (
	dockerManifestName = "manifest.json"
	layoutIndexName    = "index.json"
)

// An offer is one image of an archive.
type offer struct {
	// labels are what the archive calls it.
	labels []string
	names  []image.Alias
	digest godigest.Digest
	add    func(context.Context, []image.Alias) (*image.Held, error)
}

func (o offer) answersTo(tag string) bool {
	return slices.ContainsFunc(
		o.labels,
		func(label string) bool { return image.Same(label, tag) || strings.HasSuffix(label, ":"+tag) },
	)
}

// An Added image is in the store under Names.
type Added struct {
	ID    string   `json:"id"`
	Names []string `json:"names"`
}

// Import stores each image of a source under the names it has there, or else
// its one image under name. With an error, it returns those that it did store.
func (f *Fetcher) Import(ctx context.Context, from image.Source, name string) ([]Added, error) {
	var rename registry.Reference
	if name != "" {
		var err error
		if rename, err = registry.Parse(name); err != nil {
			return nil, err
		} else if rename.Digest != "" || image.IsID(name) {
			return nil, fmt.Errorf("%s is a digest, and only a name or tag can be given", name)
		}
	}
	a, offers, err := f.openOffers(ctx, from)
	if err != nil {
		return nil, err
	}
	defer a.close()
	if name != "" {
		if len(offers) > 1 {
			return nil, needsChoice(offers)
		}
		offers[0].names = namesOf(rename, offers[0].digest)
	}
	var added []Added
	for _, o := range offers {
		held, err := o.add(ctx, o.names)
		if err != nil {
			return added, err
		}
		image.Release(held.Lease)
		given := []string{}
		for _, name := range o.names {
			if !name.Implied {
				given = append(given, name.Name)
			}
		}
		added = append(added, Added{ID: held.Image.ID, Names: given})
	}
	return added, nil
}

// Load holds the one image of a source, or of several the one called preferred.
// It stores the image but changes no name.
func (f *Fetcher) Load(ctx context.Context, from image.Source, preferred string) (*image.Held, error) {
	a, offers, err := f.openOffers(ctx, from)
	if err != nil {
		return nil, err
	}
	defer a.close()
	chosen := 0
	if len(offers) > 1 {
		chosen = slices.IndexFunc(offers, func(o offer) bool { return o.answersTo(preferred) })
		if chosen < 0 {
			return nil, needsChoice(offers)
		}
	}
	held, err := offers[chosen].add(ctx, nil)
	if err == nil {
		held.Image.Name = image.FirstName(offers[chosen].names)
	}
	return held, err
}

func needsChoice(offers []offer) error {
	return fmt.Errorf("it holds %d images (%s); pick one with oci:PATH:TAG", len(offers), listLabels(offers))
}

func listLabels(offers []offer) string {
	var labels []string
	for _, o := range offers {
		labels = append(labels, o.labels...)
	}
	if len(labels) == 0 {
		return "no tags"
	}
	return fmt.Sprintf("%.500q", strings.Join(labels, ", "))
}

// openOffers returns at least one.
func (f *Fetcher) openOffers(ctx context.Context, from image.Source) (*archive, []offer, error) {
	a, err := f.openArchive(ctx, from)
	if err != nil {
		return nil, nil, err
	}
	var offers []offer
	switch {
	// Docker writes both kinds of table, and only its own has every name.
	case a.has(dockerManifestName):
		offers, err = f.dockerOffers(a)
	case a.has(layoutIndexName):
		offers, err = f.layoutOffers(a, from.Path)
	case a.tar != nil && a.has(aciManifestName):
		offers, err = f.aciOffers(a)
	default:
		err = errNoArchive
	}
	if err == nil && len(offers) == 0 {
		err = errors.New("it holds no image")
	}
	if all := offers; err == nil && from.Tag != "" {
		offers = slices.DeleteFunc(slices.Clone(all), func(o offer) bool { return !o.answersTo(from.Tag) })
		if len(offers) == 0 {
			err = fmt.Errorf("it has no image tagged %s; it has %s", from.Tag, listLabels(all))
		}
	}
	if err != nil {
		a.close()
		return nil, nil, err
	}
	return a, offers, nil
}

type dockerImage struct {
	Config           string
	RepoTags, Layers []string
}

func readTable[T []dockerImage | document](a *archive, name string) (table T, err error) {
	content, err := a.read(name)
	if err != nil {
		return table, err
	}
	if err := json.Unmarshal(content, &table); err != nil {
		return table, fmt.Errorf("read %s: %w", name, err)
	}
	return table, nil
}

func (f *Fetcher) dockerOffers(a *archive) ([]offer, error) {
	images, err := readTable[[]dockerImage](a, dockerManifestName)
	var offers []offer
	for _, entry := range images {
		o := offer{labels: entry.RepoTags, add: func(ctx context.Context, names []image.Alias) (*image.Held, error) {
			return f.addDockerImage(ctx, a, entry, names)
		}}
		for _, tag := range entry.RepoTags {
			ref, err := registry.Parse(tag)
			if err != nil {
				return nil, err
			}
			// Nothing here could prove a digest.
			if ref.Digest == "" {
				o.names = append(o.names, image.Alias{Name: ref.String()})
			}
		}
		offers = append(offers, o)
	}
	return offers, err
}

func (f *Fetcher) addDockerImage(
	ctx context.Context,
	a *archive,
	entry dockerImage,
	names []image.Alias,
) (*image.Held, error) {
	config, err := a.read(entry.Config)
	if err != nil {
		return nil, err
	}
	// The file is named for its digest, and in turn has those of the layers.
	named := godigest.Digest(
		"sha256:" + strings.TrimPrefix(strings.TrimSuffix(path.Base(entry.Config), ".json"), "sha256:"),
	)
	if stream.CheckDigest(named) == nil {
		if err := stream.Verify(named, config); err != nil {
			return nil, fmt.Errorf("its configuration: %w", err)
		}
	}
	var blobs []blob
	for _, name := range entry.Layers {
		blobs = append(blobs, a.blob(name, ""))
	}
	return f.add(ctx, config, blobs, names)
}

func (f *Fetcher) layoutOffers(a *archive, where string) ([]offer, error) {
	index, err := readTable[document](a, layoutIndexName)
	if err != nil {
		return nil, err
	}
	// Entries that share a name are one image, for several platforms.
	var groups [][]ocispec.Descriptor
	position := map[string]int{}
	for _, m := range slices.DeleteFunc(index.Manifests, isAttestation) {
		key := labelOf(m)
		if key == "" && m.Platform == nil {
			key = string(m.Digest)
		}
		if _, known := position[key]; !known {
			position[key], groups = len(groups), append(groups, nil)
		}
		groups[position[key]] = append(groups[position[key]], m)
	}
	var offers []offer
	for _, group := range groups {
		m, err := group[0], error(nil)
		if len(group) > 1 {
			m, err = choosePlatform(group, hostPlatform())
		}
		o := offer{digest: m.Digest, add: func(ctx context.Context, names []image.Alias) (*image.Held, error) {
			if err != nil {
				return nil, err
			}
			return f.addLayoutImage(ctx, a, m.Digest, names)
		}}
		if label := labelOf(group[0]); label != "" {
			o.labels, o.names = []string{label}, layoutNames(label, where, m.Digest)
		}
		offers = append(offers, o)
	}
	return offers, nil
}

// labelOf returns what a layout calls an image.
func labelOf(d ocispec.Descriptor) string {
	return cmp.Or(d.Annotations["io.containerd.image.name"], d.Annotations["org.opencontainers.image.ref.name"])
}

// layoutNames makes a bare tag a name, with that of the layout.
func layoutNames(label, where string, digest godigest.Digest) []image.Alias {
	if !strings.ContainsAny(label, ":/") {
		absolute, _ := filepath.Abs(cmp.Or(where, "stdin"))
		stem, _, _ := strings.Cut(filepath.Base(absolute), ".")
		label = "localhost/" + strings.ToLower(stem) + ":" + label
	}
	ref, err := registry.Parse(label)
	if err != nil || (ref.Digest != "" && ref.Digest != digest) {
		return nil
	}
	return namesOf(ref, digest)
}

func (f *Fetcher) addLayoutImage(
	ctx context.Context,
	a *archive,
	digest godigest.Digest,
	names []image.Alias,
) (*image.Held, error) {
	root, err := a.Manifest(ctx, digest)
	if err != nil {
		return nil, err
	}
	doc, err := findManifest(ctx, a, root)
	if err != nil {
		return nil, err
	}
	config, err := a.Config(ctx, doc.Config.Digest)
	if err != nil {
		return nil, err
	}
	var blobs []blob
	for _, l := range doc.Layers {
		blobs = append(blobs, a.blob(blobName(l.Digest), l.Digest))
	}
	return f.add(ctx, config, blobs, names)
}

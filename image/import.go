package image

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"podinit/image/internal/registry"
	"podinit/image/internal/stream"
)

const (
	dockerManifestName = "manifest.json"
	layoutIndexName    = "index.json"
)

// A Source is an OCI layout, a docker archive or an ACI. A file may be compressed.
type Source struct {
	Path string
	// Stream, if set, is read in place of Path.
	Stream io.Reader
	// Tag picks one image of several, by its tag or name.
	Tag string
}

// ParseSource reads PATH, or a form that skopeo takes: oci:PATH[:TAG],
// oci-archive:PATH[:TAG] or docker-archive:PATH[:NAME].
func ParseSource(text string) (from Source, hasPrefix bool) {
	for _, prefix := range []string{"oci:", "oci-archive:", "docker-archive:"} {
		if rest, found := strings.CutPrefix(text, prefix); found {
			from.Path, from.Tag, _ = strings.Cut(rest, ":")
			return from, true
		}
	}
	return Source{Path: text}, false
}

// An offer is one image of an archive.
type offer struct {
	// labels are what the archive calls it.
	labels []string
	names  []alias
	digest stream.Digest
	add    func(context.Context, []alias) (*Held, error)
}

func (o offer) answersTo(tag string) bool {
	return slices.ContainsFunc(
		o.labels,
		func(label string) bool { return Same(label, tag) || strings.HasSuffix(label, ":"+tag) },
	)
}

// An Added image is in the store under Names.
type Added struct {
	ID    string   `json:"id"`
	Names []string `json:"names"`
}

// Import stores each image of a source under the names it has there, or else
// its one image under name. With an error, it returns those that it did store.
func (s *Store) Import(ctx context.Context, from Source, name string) ([]Added, error) {
	var rename registry.Reference
	if name != "" {
		var err error
		if rename, err = registry.Parse(name); err != nil {
			return nil, err
		} else if rename.Digest != "" || IsID(name) {
			return nil, fmt.Errorf("%s is a digest, and only a name or tag can be given", name)
		}
	}
	a, offers, err := s.openOffers(ctx, from)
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
		release(held.Lease)
		given, _ := namesFor("", o.names)
		added = append(added, Added{held.Image.ID, given})
	}
	return added, nil
}

// Load holds the one image of a source, or of several the one called preferred.
// It stores the image but changes no name.
func (s *Store) Load(ctx context.Context, from Source, preferred string) (*Held, error) {
	a, offers, err := s.openOffers(ctx, from)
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
		held.Image.Name = firstName(offers[chosen].names)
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
func (s *Store) openOffers(ctx context.Context, from Source) (*archive, []offer, error) {
	a, err := s.openArchive(ctx, from)
	if err != nil {
		return nil, nil, err
	}
	var offers []offer
	switch {
	// Docker writes both kinds of table, and only its own has every name.
	case a.has(dockerManifestName):
		offers, err = s.dockerOffers(a)
	case a.has(layoutIndexName):
		offers, err = s.layoutOffers(a, from.Path)
	case a.tar != nil && a.has(aciManifestName):
		offers, err = s.aciOffers(a)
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

func (s *Store) dockerOffers(a *archive) ([]offer, error) {
	images, err := readTable[[]dockerImage](a, dockerManifestName)
	var offers []offer
	for _, image := range images {
		o := offer{labels: image.RepoTags, add: func(ctx context.Context, names []alias) (*Held, error) {
			return s.addDockerImage(ctx, a, image, names)
		}}
		for _, tag := range image.RepoTags {
			ref, err := registry.Parse(tag)
			if err != nil {
				return nil, err
			}
			// Nothing here could prove a digest.
			if ref.Digest == "" {
				o.names = append(o.names, alias{Name: ref.String()})
			}
		}
		offers = append(offers, o)
	}
	return offers, err
}

func (s *Store) addDockerImage(ctx context.Context, a *archive, image dockerImage, names []alias) (*Held, error) {
	config, err := a.read(image.Config)
	if err != nil {
		return nil, err
	}
	// The file is named for its digest, and in turn has those of the layers.
	named := stream.Digest(
		ociPrefix + strings.TrimPrefix(strings.TrimSuffix(path.Base(image.Config), ".json"), ociPrefix),
	)
	if named.Check() == nil {
		if err := named.Verify(config); err != nil {
			return nil, fmt.Errorf("its configuration: %w", err)
		}
	}
	var blobs []blob
	for _, name := range image.Layers {
		blobs = append(blobs, a.blob(name, ""))
	}
	return s.add(ctx, config, blobs, names)
}

func (s *Store) layoutOffers(a *archive, where string) ([]offer, error) {
	index, err := readTable[document](a, layoutIndexName)
	if err != nil {
		return nil, err
	}
	// Entries that share a name are one image, for several platforms.
	var groups [][]descriptor
	position := map[string]int{}
	for _, m := range slices.DeleteFunc(index.Manifests, descriptor.isAttestation) {
		key := m.label()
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
		o := offer{digest: m.Digest, add: func(ctx context.Context, names []alias) (*Held, error) {
			if err != nil {
				return nil, err
			}
			return s.addLayoutImage(ctx, a, m.Digest, names)
		}}
		if label := group[0].label(); label != "" {
			o.labels, o.names = []string{label}, layoutNames(label, where, m.Digest)
		}
		offers = append(offers, o)
	}
	return offers, nil
}

func (d descriptor) label() string {
	return cmp.Or(d.Annotations["io.containerd.image.name"], d.Annotations["org.opencontainers.image.ref.name"])
}

// layoutNames makes a bare tag a name, with that of the layout.
func layoutNames(label, where string, digest stream.Digest) []alias {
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

func (s *Store) addLayoutImage(ctx context.Context, a *archive, digest stream.Digest, names []alias) (*Held, error) {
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
	return s.add(ctx, config, blobs, names)
}

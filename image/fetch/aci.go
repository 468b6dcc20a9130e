package fetch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	godigest "github.com/opencontainers/go-digest"

	"podinit/image"
	"podinit/image/internal/layer"
	"podinit/image/internal/stream"
	"podinit/image/internal/unpack"
	"podinit/internal/remove"
)

const aciManifestName = "/manifest"

// ErrMissingDependency means that an ACI builds on one that is not in the store.
var ErrMissingDependency = errors.New("import that first")

type aciManifest struct {
	ACKind, Name        string
	Labels, Annotations pairs
	Dependencies        []dependency
	PathWhitelist       []string
}

type dependency struct {
	ImageName, ImageID string
	Labels             pairs
}

type pair struct{ Name, Value string }

type pairs []pair

func (ps pairs) get(name string) string {
	if i := slices.IndexFunc(ps, func(p pair) bool { return p.Name == name }); i >= 0 {
		return ps[i].Value
	}
	return ""
}

func (f *Fetcher) aciOffers(a *archive) ([]offer, error) {
	raw, err := a.read(aciManifestName)
	if err != nil {
		return nil, err
	}
	var m aciManifest
	err = json.Unmarshal(raw, &m)
	version := m.Labels.get("version")
	switch system := m.Labels.get("os"); {
	case err != nil:
		return nil, fmt.Errorf("read its manifest: %w", err)
	case m.ACKind != "ImageManifest":
		return nil, fmt.Errorf("its manifest has the acKind %.50q, not ImageManifest", m.ACKind)
	case m.Name == "" || image.IsID(m.Name) || strings.Trim(m.Name, "abcdefghijklmnopqrstuvwxyz0123456789-._~/") != "":
		return nil, fmt.Errorf("its name, %.200q, is not an AC identifier", m.Name)
	case strings.ContainsFunc(version, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, fmt.Errorf("its version, %.200q, cannot be part of a name", version)
	case system != "" && system != "linux":
		return nil, fmt.Errorf("it is for %.50q, not Linux", system)
	}
	add := func(ctx context.Context, names []image.Alias) (*image.Held, error) {
		held, err := f.addACI(ctx, a.tar, &m, raw, names)
		return held, f.plainCause(err)
	}
	o := offer{names: []image.Alias{{Name: m.Name}}, add: add}
	if version != "" {
		o.names = []image.Alias{{Name: m.Name + ":" + version}, {Name: m.Name, Implied: true}}
	}
	o.labels = []string{o.names[0].Name}
	return []offer{o}, nil
}

func (f *Fetcher) addACI(
	ctx context.Context,
	tar *io.SectionReader,
	m *aciManifest,
	raw []byte,
	names []image.Alias,
) (*image.Held, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	read := func() io.Reader {
		return stream.Ahead(
			ctx,
			func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(tar, 0, tar.Size())), nil },
		)
	}
	digest, err := godigest.SHA512.FromReader(read())
	if err != nil {
		return nil, err
	}
	id := "sha512-" + digest.Encoded()
	if held, err := f.store.Reuse(id, names); !errors.Is(err, os.ErrNotExist) {
		return held, err
	}
	below, leases, err := f.holdDependencies(m.Dependencies)
	defer func() {
		for _, lease := range leases {
			image.Release(lease)
		}
	}()
	if err == nil {
		err = f.store.Prepare()
	}
	if err != nil {
		return nil, err
	}
	st := f.store.NewStack()
	defer st.Close()
	l, err := st.Claim(ctx, image.ChainKey(strings.Join(below, ","), string(digest)))
	if err != nil {
		return nil, err
	}
	err = st.Fill(l, f.budgeted(func(dest, work string, budget *unpack.Budget) error {
		// The file may have changed since it was hashed.
		return renderACI(stream.Verified(digest, read()), m.PathWhitelist, dest, work, f.store.LayerDirs(below), budget)
	}))
	if err != nil {
		return nil, err
	}
	r := &image.Record{ID: id, Layers: []string{l.Key}, Size: st.Size.Bytes, Appc: raw}
	if len(m.PathWhitelist) == 0 {
		r.Layers = append(r.Layers, below...)
		for _, key := range below {
			size, _ := f.store.LayerSize(key)
			r.Size += size.Bytes
		}
	}
	r.Created, _ = time.Parse(time.RFC3339, m.Annotations.get("created"))
	return f.store.Publish(r, names)
}

// renderACI makes a whitelisted image one layer that stands alone. Whiteouts
// would also hide the files of its siblings in an image that depends on it.
func renderACI(tar io.Reader, whitelist []string, dest, work string, lowers []string, budget *unpack.Budget) error {
	own := dest
	if len(whitelist) > 0 {
		own = work
	}
	if err := unpack.Layer(tar, unpack.ACI, own, lowers, budget); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, tar); err != nil || own == dest {
		return err
	}
	kept := map[string]bool{}
	for _, name := range whitelist {
		for name = path.Join("/", name); !kept[name]; name = path.Dir(name) {
			kept[name] = true
		}
	}
	size, err := layer.Flatten(append([]string{own}, lowers...), dest, func(name string) bool { return kept[name] })
	budget.Bytes = size
	return errors.Join(err, remove.Tree(own))
}

// holdDependencies returns their layers, top first. A later dependency lies
// over an earlier one, so of a layer that two share only the upper counts.
func (f *Fetcher) holdDependencies(wanted []dependency) (layers []string, leases []*os.File, err error) {
	// One that cannot be read is as good as missing.
	records, _ := f.store.Records()
	slices.SortFunc(records, func(a, b *image.Record) int { return b.Added.Compare(a.Added) })
	for _, d := range slices.Backward(wanted) {
		i := slices.IndexFunc(records, d.isMetBy)
		if i < 0 {
			return nil, leases, fmt.Errorf("it depends on %.300q; %w", d, ErrMissingDependency)
		}
		held, err := f.store.Hold(records[i].ID, "")
		if err != nil {
			return nil, leases, err
		}
		leases = append(leases, held.Lease)
		for _, key := range records[i].Layers {
			if !slices.Contains(layers, key) {
				layers = append(layers, key)
			}
		}
		if len(layers) >= image.MaxLayers {
			return nil, leases, fmt.Errorf("it has more than %d layers, with its dependencies", image.MaxLayers)
		}
	}
	return layers, leases, nil
}

func (d dependency) isMetBy(r *image.Record) bool {
	var m aciManifest
	if json.Unmarshal(r.Appc, &m) != nil {
		return false
	}
	if d.ImageID != "" {
		return image.IsID(d.ImageID) && strings.HasPrefix(r.ID, d.ImageID)
	}
	return m.Name == d.ImageName &&
		!slices.ContainsFunc(d.Labels, func(p pair) bool { return m.Labels.get(p.Name) != p.Value })
}

func (d dependency) String() string {
	text := d.ImageName
	for _, label := range d.Labels {
		text += "," + label.Name + "=" + label.Value
	}
	return strings.TrimSpace(text + " " + image.ShortID(d.ImageID))
}

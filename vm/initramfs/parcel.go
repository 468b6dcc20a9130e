package initramfs

import (
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"slices"

	"podinit/image"
	"podinit/manifest"
	"podinit/vm/delivery"
)

// A Parcel is what an initramfs would hold of some manifests, for a machine that is running. Close must follow.
type Parcel struct {
	// Offer lacks the flags that are not about variables.
	Offer        delivery.Offer
	builder      *builder
	images       map[string]*manifest.Image
	architecture string
}

// A ParcelRequest says what to send to a machine.
type ParcelRequest struct {
	Manifests
	Machine *delivery.Inventory
	Images  image.Resolver
	// IsStored reports whether this host's store has an image.
	IsStored func(name string) bool
	Warn     func(error)
}

// NewParcel checks the manifests and finds their images. One that only the machine has is not pulled.
func NewParcel(r ParcelRequest) (_ *Parcel, err error) {
	p := &Parcel{builder: newBuilder(nil, r.Warn), architecture: r.Machine.Architecture}
	defer func() {
		if err != nil {
			p.Close()
		}
	}()
	b := p.builder
	b.isForRunningMachine = true
	r.leaveNetworkOpen()
	// The machine gives the same warnings, but for those of Compose's loader.
	r.Options.Warn = func(manifest.Problem) {}
	r.Applied = func(namespace string) []manifest.Object {
		// No other kind is taken on the machine's word, since a volume could name a file of this host to be sent.
		return slices.DeleteFunc(slices.Clone(r.Machine.Objects[namespace]), func(o manifest.Object) bool {
			return !isData(o)
		})
	}
	l, err := r.load("")
	if err != nil {
		return nil, err
	}
	operands, err := b.addManifests(&r.Manifests, layout{lasts: true, known: r.Machine.Folders})
	if err != nil {
		return nil, err
	}
	if err := p.offerImages(l.apps(), &r); err != nil {
		return nil, err
	}
	if err := b.finishListing(); err != nil {
		return nil, err
	}
	p.Offer.Listing, p.Offer.Recursive = b.listing, r.Recursive
	p.Offer.Flags, p.Offer.Secrets = r.splitVariables()
	for _, operand := range operands {
		p.Offer.Operands = append(p.Offer.Operands, inDir(operand))
	}
	return p, nil
}

// isData reports whether an object's text is one ConfigMap or Secret.
func isData(o manifest.Object) bool {
	file, err := o.Source.Parse()
	if err != nil || len(file.Documents) != 1 {
		return false
	}
	kind := file.Documents[0].Lookup("kind")
	return kind != nil && (kind.Value.Text == "ConfigMap" || kind.Value.Text == "Secret")
}

func (p *Parcel) offerImages(apps []*manifest.App, r *ParcelRequest) (err error) {
	offered := p.builder.listing.Images
	apps = slices.DeleteFunc(apps, func(app *manifest.App) bool {
		own, isThere := r.Machine.Image(app.Image)
		if app.Image == "" || !isThere || r.Images.Maps(app.Image) || r.IsStored(app.Image) {
			return false
		}
		offered[app.Image] = delivery.Image{ID: own.ID}
		return true
	})
	if p.images, err = p.builder.findImages(apps, r.Images); err != nil {
		return err
	}
	for reference, found := range p.images {
		if found.ID != "" && p.architecture != runtime.GOARCH {
			return fmt.Errorf("image %s is for this host's processor, and the machine's is %q; "+
				"map it to a directory with --image", reference, p.architecture)
		}
		if offered[reference], err = identify(found); err != nil {
			return fmt.Errorf("image %s: %w", reference, err)
		}
	}
	return nil
}

// WriteFile writes the content of one of the offer's files.
func (p *Parcel) WriteFile(to io.Writer, name delivery.Path) error {
	listed, isListed := p.Offer.Files[name]
	e, _ := p.builder.archive.Get(filepath.Join(delivery.Dir, string(name)))
	if !isListed || listed.Digest == "" {
		return fmt.Errorf("the machine wants the file %q, which it was not offered", name)
	}
	content, err := e.Open()
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	if _, err := io.CopyN(to, content, listed.Size); err != nil {
		return fmt.Errorf("send %s: %w", name, err)
	}
	return nil
}

// Close gives up the images.
func (p *Parcel) Close() { p.builder.close() }

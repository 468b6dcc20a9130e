package initramfs

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"podinit/image"
	"podinit/manifest"
	"podinit/vm/delivery"
)

// findImages returns the images that the apps name. They last until close.
func (b *builder) findImages(apps []*manifest.App, resolver image.Resolver) (map[string]*manifest.Image, error) {
	resolver.RefuseUnused = true
	// The machine's `podinit run` gives the other warnings, where they apply.
	resolver.Warn = func(string) {}
	images, leases, err := resolver.Find(&manifest.Pod{Apps: apps})
	b.leases = leases
	if err == nil && len(images) > 0 {
		b.scratch, err = os.MkdirTemp("", "podinit-initramfs-")
	}
	return images, err
}

// addImages packs the images that the pods' apps name.
func (b *builder) addImages(l loaded, resolver image.Resolver) error {
	images, err := b.findImages(l.apps(), resolver)
	if err != nil || len(images) == 0 {
		return err
	}
	for _, reference := range slices.Sorted(maps.Keys(images)) {
		if err := b.addImage(reference, images[reference]); err != nil {
			return fmt.Errorf("image %s: %w", reference, err)
		}
	}
	for _, pod := range l.pods {
		if err := pod.UseImages(images); err != nil {
			return err
		}
	}
	return nil
}

// identify returns what tells an image from any other.
func identify(from *manifest.Image) (delivery.Image, error) {
	switch {
	case len(from.Layers) == 0:
		return delivery.Image{ID: "/", Source: "/"}, nil
	case from.ID != "":
		return delivery.Image{ID: from.ID}, nil
	default:
		id, err := directoryID(from.Layers[0])
		return delivery.Image{ID: id}, err
	}
}

// shortName is a file's name for an image.
func shortName(id string) string {
	const length = 16
	return id[strings.IndexAny(id, ":-")+1:][:length]
}

// addImage packs an image as one directory, and maps the reference to that. The directory is named for the
// content, so that what a disk has from an earlier initramfs never takes one image for another.
func (b *builder) addImage(reference string, from *manifest.Image) error {
	if slices.ContainsFunc(slices.Collect(maps.Keys(b.listing.Images)), func(other string) bool {
		return image.Same(other, reference)
	}) {
		return nil
	}
	listed, err := identify(from)
	if err == nil && listed.Source == "" {
		target := delivery.ImagesDir + "/" + shortName(listed.ID)
		listed.Source = target + image.PackedSuffix
		if !b.archive.Has(target) {
			err = b.addMerged(from, target)
		}
	}
	if err != nil {
		return err
	}
	b.listing.Images[reference] = listed
	return b.set("run", "--image="+reference+"="+listed.Source)
}

// addMerged adds an image's files at target, and its description beside that.
func (b *builder) addMerged(from *manifest.Image, target string) error {
	if err := b.addLayers(from, target, filepath.Join(b.scratch, filepath.Base(target))); err != nil {
		return err
	}
	packed := *from
	packed.Layers = []string{target}
	text, err := image.Pack(&packed)
	if err != nil {
		return err
	}
	return b.addText(target+image.PackedSuffix, string(text), 0o644)
}

// addLayers adds an image's files at target. It may use a new directory, merged, which must last until write.
func (b *builder) addLayers(from *manifest.Image, target, merged string) error {
	// A directory that stands in for an image has no id, and no whiteouts.
	if from.ID == "" {
		return b.addTree(from.Layers[0], target)
	}
	if own, err := readELF(self); err == nil && own.processor != b.processor {
		b.warn(fmt.Errorf("image %s is from the store, which chooses images for this host's processor "+
			"and not for that of --init", from.Name))
	}
	if err := image.Flatten(from.Layers, merged); err != nil {
		return err
	}
	return b.archive.AddTree(target, merged)
}

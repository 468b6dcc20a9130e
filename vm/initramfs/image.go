package initramfs

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"podinit/image"
	"podinit/manifest"
)

// addImages packs the images that the pod's apps name.
func (b *builder) addImages(pod *manifest.Pod, resolver image.Resolver) error {
	resolver.RefuseUnused = true
	// The machine's `podinit run` gives the other warnings, where they apply.
	resolver.Warn = func(string) {}
	images, leases, err := resolver.Find(pod)
	b.leases = leases
	if err != nil || len(images) == 0 {
		return err
	}
	b.scratch, err = os.MkdirTemp("", "podinit-initramfs-")
	if err != nil {
		return err
	}
	for _, reference := range slices.Sorted(maps.Keys(images)) {
		if err := b.addImage(reference, images[reference]); err != nil {
			return fmt.Errorf("image %s: %w", reference, err)
		}
	}
	return pod.UseImages(images)
}

// addImage packs an image as one directory, and maps the reference to that.
func (b *builder) addImage(reference string, from *manifest.Image) error {
	if len(from.Layers) == 0 {
		return b.set("run", "--image="+reference+"=/")
	}
	b.images++
	number := strconv.Itoa(b.images)
	target := "/images/" + number
	if err := b.addLayers(from, target, filepath.Join(b.scratch, number)); err != nil {
		return err
	}
	packed := *from
	packed.Layers = []string{target}
	text, err := image.Pack(&packed)
	if err != nil {
		return err
	}
	description := target + image.PackedSuffix
	if err := b.addText(description, string(text), 0o644); err != nil {
		return err
	}
	return b.set("run", "--image="+reference+"="+description)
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

package initramfs

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"

	"podinit/image"
	"podinit/manifest"
)

// AddImage packs the image that apps name as reference. It may fill a new
// directory under scratch, which must last until Write.
func (b *Builder) AddImage(reference string, from *manifest.Image, scratch string) error {
	source := "/"
	if len(from.Layers) > 0 {
		b.images++
		number := strconv.Itoa(b.images)
		target := "/images/" + number
		if err := b.addLayers(from, target, filepath.Join(scratch, number)); err != nil {
			return err
		}
		packed := *from
		packed.Layers, source = []string{target}, target+image.PackedSuffix
		text, err := image.Pack(&packed)
		if err = errors.Join(err, b.addText(source, string(text), 0o644)); err != nil {
			return err
		}
	}
	return b.Set("run", "--image="+reference+"="+source)
}

func (b *Builder) addLayers(from *manifest.Image, target, merged string) error {
	// A directory that stands in for an image has no id, and no whiteouts.
	if from.ID == "" {
		return b.Add(from.Layers[0], target)
	}
	if own, err := readELF("/proc/self/exe"); err == nil && own.processor != b.processor {
		b.warn(
			fmt.Errorf(
				"image %s is from the store, which chooses images for this host's processor and not for that of --init",
				from.Name,
			),
		)
	}
	if err := image.Flatten(from.Layers, merged); err != nil {
		return err
	}
	return b.archive.AddTree(target, merged)
}

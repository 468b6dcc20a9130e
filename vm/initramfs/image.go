package initramfs

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"podinit/image"
	"podinit/manifest"
)

// ImageSuffix ends the name of a file that describes an image whose layers have
// been merged into a directory. The store will not do for an initramfs, which
// cannot hold the attributes of overlayfs; an archive would take twice the memory.
const ImageSuffix = ".podinit-image"

const imageVersion = 1

type packedImage struct {
	Version int             `json:"version"`
	Image   *manifest.Image `json:"image"`
}

// ReadImage reads a file that AddImage has written.
func ReadImage(name string) (*manifest.Image, error) {
	text, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	var packed packedImage
	switch err := json.Unmarshal(text, &packed); {
	case packed.Version > imageVersion:
		return nil, fmt.Errorf(
			"it has version %d, and this podinit reads %d; use a newer podinit",
			packed.Version,
			imageVersion,
		)
	case err != nil || packed.Version < 1 || packed.Image == nil || len(packed.Image.Layers) == 0:
		return nil, errors.New("it is not an image as `podinit initramfs` writes one")
	}
	return packed.Image, nil
}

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
		packed.Layers, source = []string{target}, target+ImageSuffix
		text, err := json.Marshal(packedImage{imageVersion, &packed})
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

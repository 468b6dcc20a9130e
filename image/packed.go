package image

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"podinit/manifest"
)

// PackedSuffix ends the name of a file that describes an image whose layers have
// been merged into a directory. The store will not do for an initramfs, which
// cannot hold the attributes of overlayfs; an archive would take twice the memory.
const PackedSuffix = ".podinit-image"

const packedVersion = 1

// packedImage is the content of such a file.
type packedImage struct {
	Version int             `json:"version"`
	Image   *manifest.Image `json:"image"`
}

// Pack returns the content of the file that describes an image in an initramfs.
func Pack(image *manifest.Image) ([]byte, error) {
	return json.Marshal(packedImage{Version: packedVersion, Image: image})
}

// ReadPacked reads a file whose content came from Pack.
func ReadPacked(name string) (*manifest.Image, error) {
	text, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	var packed packedImage
	switch err := json.Unmarshal(text, &packed); {
	case packed.Version > packedVersion:
		return nil, fmt.Errorf("it has version %d, and this podinit reads %d; use a newer podinit",
			packed.Version, packedVersion)
	case err != nil || packed.Version < 1 || packed.Image == nil || len(packed.Image.Layers) == 0:
		return nil, errors.New("it is not an image as `podinit initramfs` writes one")
	}
	return packed.Image, nil
}

// isPacked reports whether an image came from ReadPacked, and its files are still there.
func isPacked(image *manifest.Image) bool {
	if len(image.Layers) != 1 {
		return false
	}
	packed, err := ReadPacked(image.Layers[0] + PackedSuffix)
	return err == nil && packed.ID == image.ID
}

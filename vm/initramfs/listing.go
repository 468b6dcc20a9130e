package initramfs

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"podinit/vm/delivery"
	"podinit/vm/internal/cpio"
)

// finishListing describes what the archive has under delivery.Dir.
func (b *builder) finishListing() (err error) {
	l := &b.listing
	for _, paths := range []*[]delivery.Path{&l.Folders, &l.Trees} {
		slices.Sort(*paths)
		*paths = slices.Compact(*paths)
	}
	l.Files, err = describeTree(&b.archive, delivery.Dir)
	for name, file := range l.Files {
		file.IsIncluded, file.IsManifest = b.manifests[filepath.Join(delivery.Dir, string(name))]
		l.Files[name] = file
	}
	return err
}

// describeTree leaves out devices and FIFOs.
func describeTree(archive *cpio.Archive, top string) (delivery.Files, error) {
	files := delivery.Files{}
	for name, e := range archive.Below(top) {
		file := delivery.File{Mode: e.Mode, UID: e.UID, GID: e.GID}
		switch e.Mode & unix.S_IFMT {
		case unix.S_IFDIR:
		case unix.S_IFLNK:
			file.Link = delivery.Path(e.Text)
		case unix.S_IFREG:
			content, err := e.Open()
			if err != nil {
				return nil, err
			}
			file.Digest, file.Size, err = delivery.Digest(content)
			_ = content.Close()
			if err != nil {
				return nil, err
			}
		default:
			continue
		}
		files[delivery.Path(name)] = file
	}
	return files, nil
}

// directoryID stands in for the id of an image that is a directory.
func directoryID(dir string) (string, error) {
	b := newBuilder(nil, func(error) {})
	if err := b.addTree(dir, "/image"); err != nil {
		return "", err
	}
	files, err := describeTree(&b.archive, "/image")
	if err != nil {
		return "", err
	}
	// These types always encode, and memory is always read.
	text, _ := json.Marshal(files)
	digest, _, _ := delivery.Digest(bytes.NewReader(text))
	return "directory:" + digest, nil
}

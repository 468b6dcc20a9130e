package unpack

import (
	"archive/tar"
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
	// aufsPrefix starts the names that AUFS keeps for itself.
	aufsPrefix = ".wh..wh."
	// aufsLinks is the directory, in a layer's root, in which AUFS keeps a name for each file that has several. An
	// archive lists it first, so the content is there, and the image's own names are hard links to it.
	aufsLinks = ".wh..wh.plnk"
)

// isAUFSLink reports whether an entry is a file of aufsLinks. Those are unpacked, and removed once the layer is whole.
func isAUFSLink(parentPath string, header *tar.Header) bool {
	return parentPath == "/"+aufsLinks+"/" && (header.Typeflag == tar.TypeReg || header.Typeflag == tar.TypeLink)
}

func (t *tree) removeAUFSLinks() error {
	if t.root.children[aufsLinks] == nil {
		return nil
	}
	return t.remove(t.root, aufsLinks)
}

func (u *unpacker) whiteOut(parentPath, marker string) error {
	name := strings.TrimPrefix(marker, whiteoutPrefix)
	if name == "" || name == "." || name == ".." {
		return errors.New("is a whiteout that names no file")
	}
	rules := stopAtOwnLinks
	if marker == opaqueMarker {
		rules |= makeMissing
	}
	parent, err := u.walk(parentPath, rules)
	switch {
	case errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR):
		return nil
	case err != nil:
		return err
	case marker == opaqueMarker:
		parent.claim()
		return u.hideAll(parent)
	default:
		return u.hide(parent, name)
	}
}

// hide affects the lower layers only, wherever in the archive it stands.
func (t *tree) hide(d *dir, name string) error {
	// Overlayfs would list a whiteout that has nothing to hide.
	if below, err := d.findBelow(name); err != nil || below.path == "" {
		return err
	}
	if d.hidden == nil {
		d.hidden = map[string]bool{}
	}
	d.hidden[strings.Clone(name)] = true
	switch child := d.children[name]; {
	case child != nil && child.own:
		return t.hideAll(child)
	case child != nil || d.borrowed[name]:
		return t.remove(d, name)
	}
	return nil
}

func (t *tree) hideAll(d *dir) error {
	if d.opaque {
		return nil
	}
	d.opaque = true
	if d.parent != nil {
		return t.forgetLowers(d)
	}
	// Overlayfs ignores the mark on a layer's root.
	for _, layer := range d.lowers {
		entries, err := os.ReadDir(layer)
		for _, entry := range entries {
			err = errors.Join(err, t.hide(d, entry.Name()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *tree) forgetLowers(d *dir) (err error) {
	if d.lowers == nil {
		return nil
	}
	d.lowers, d.hidden = nil, nil
	for name := range d.borrowed {
		err = errors.Join(err, t.remove(d, name))
	}
	for name, child := range d.children {
		if child.own {
			err = errors.Join(err, t.forgetLowers(child))
		} else {
			err = errors.Join(err, t.remove(d, name))
		}
	}
	return err
}

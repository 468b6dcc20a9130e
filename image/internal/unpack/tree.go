package unpack

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/image/internal/layer"
	"podinit/internal/remove"
)

const (
	// maxSymlinks is the kernel's limit for one path.
	maxSymlinks = 40
	// maxHeldXattrs bounds the memory for the xattrs of directories.
	maxHeldXattrs = 16 << 20
)

// A tree is a layer being written, seen together with the layers below it.
//
// Nothing else can reach the layer, and a dir exists only for a real directory
// in it. Symlinks are resolved here, in-root, so no path that is given to the
// kernel has one before its last name.
type tree struct {
	path       string
	root       *dir
	budget     *Budget
	heldXattrs int
}

// A dir is a directory of the layer. Its metadata and whiteouts are written
// last, since later entries would disturb the one and may cancel the other.
type dir struct {
	parent   *dir
	name     string
	children map[string]*dir
	metadata layer.Metadata
	// lowers are the layers, top first, whose directory merges into this one.
	lowers []string
	hidden map[string]bool
	opaque bool
	// own is false while the archive has put nothing at or under the directory.
	// Such a one, like the files in borrowed, only repeats a lower layer.
	own      bool
	borrowed map[string]bool
}

func (d *dir) claim() {
	for ; d != nil && !d.own; d = d.parent {
		d.own = true
	}
}

func newTree(path string, lowers []string, budget *Budget) (*tree, error) {
	t := &tree{path: path, root: &dir{lowers: lowers, metadata: impliedDir()}, budget: budget}
	if len(lowers) > 0 {
		var stat unix.Stat_t
		err := unix.Lstat(lowers[0], &stat)
		if err == nil {
			t.root.metadata, err = layer.ReadMetadata(lowers[0], &stat)
		}
		if err != nil {
			return nil, fmt.Errorf("read the layer below: %w", err)
		}
	}
	return t, os.Mkdir(path, 0o700)
}

func impliedDir() layer.Metadata { return layer.Metadata{Mode: unix.S_IFDIR | 0o755} }

// within is the path of d's entry name in a layer.
func (d *dir) within(layer, name string) string {
	path := append(make([]byte, 0, 256), layer...)
	return string(append(append(d.appendPath(path), '/'), name...))
}

func (d *dir) appendPath(path []byte) []byte {
	if d.parent == nil {
		return path
	}
	return append(append(d.parent.appendPath(path), '/'), d.name...)
}

// A found is what a name stands for. Its path is empty if that is nothing.
type found struct {
	path string
	stat unix.Stat_t
	// lowers are the layers in which it is a directory that shows.
	lowers []string
	below  bool
}

func (t *tree) find(d *dir, name string) (found, error) {
	here := found{path: d.within(t.path, name)}
	if err := unix.Lstat(here.path, &here.stat); !errors.Is(err, unix.ENOENT) {
		return here, err
	}
	return d.findBelow(name)
}

// findBelow looks a name up as overlayfs would in the lower layers alone.
func (d *dir) findBelow(name string) (found, error) {
	top := found{below: true}
	if d.hidden[name] {
		return top, nil
	}
	for _, lower := range d.lowers {
		var stat unix.Stat_t
		path := d.within(lower, name)
		if err := unix.Lstat(path, &stat); errors.Is(err, unix.ENOENT) {
			continue
		} else if err != nil {
			return found{}, err
		}
		if top.path == "" && !layer.IsWhiteout(&stat) {
			top.path, top.stat = path, stat
		}
		if !layer.IsDir(&stat) {
			break
		}
		top.lowers = append(top.lowers, lower)
		if layer.IsOpaque(path) {
			break
		}
	}
	return top, nil
}

// A walkRule says what a walk does besides following the path.
type walkRule int

const (
	makeMissing walkRule = 1 << iota
	// stopAtOwnLinks is for whiteouts. When a symlink replaces a directory, some
	// tools go on to white out the old contents, which must not hit the link's target.
	stopAtOwnLinks
)

// walk returns the directory at path.
func (t *tree) walk(path string, rules walkRule) (*dir, error) {
	d := t.root
	for links := 0; path != ""; {
		var name string
		name, path, _ = strings.Cut(path, "/")
		if child := d.children[name]; child != nil {
			d = child
			continue
		}
		if name == ".." && d.parent != nil {
			d = d.parent
		}
		if name == "" || name == "." || name == ".." {
			continue
		}
		next, err := t.find(d, name)
		switch {
		case err != nil:
			return nil, err
		case next.path == "" && rules&makeMissing == 0:
			return nil, unix.ENOENT
		case next.path == "" || layer.IsDir(&next.stat):
			if d, err = t.implyDir(d, name, next); err != nil {
				return nil, err
			}
		case next.stat.Mode&unix.S_IFMT != unix.S_IFLNK || (rules&stopAtOwnLinks != 0 && !next.below):
			return nil, unix.ENOTDIR
		case links == maxSymlinks:
			return nil, unix.ELOOP
		default:
			target, err := os.Readlink(next.path)
			if err != nil {
				return nil, err
			}
			links, path = links+1, target+"/"+path
			if strings.HasPrefix(target, "/") {
				d = t.root
			}
		}
	}
	return d, nil
}

// implyDir makes a parent that the archive left out. The top directory decides
// what overlayfs shows, so it has to repeat the one below.
func (t *tree) implyDir(parent *dir, name string, below found) (*dir, error) {
	m, err := impliedDir(), t.budget.spend(1, 0)
	if err == nil && below.path != "" {
		m, err = layer.ReadMetadata(below.path, &below.stat)
	}
	if err != nil {
		return nil, err
	}
	return t.makeDir(parent, name, below.lowers, m)
}

func (t *tree) makeDir(parent *dir, name string, lowers []string, m layer.Metadata) (*dir, error) {
	err := t.replace(parent, name, func(path string) error { return unix.Mkdir(path, 0o700) })
	if err != nil {
		return nil, err
	}
	d := &dir{parent: parent, name: strings.Clone(name), lowers: lowers}
	if parent.hidden[name] {
		d.lowers, d.opaque = nil, true
	}
	if parent.children == nil {
		parent.children = map[string]*dir{}
	}
	parent.children[d.name] = d
	return d, t.describe(d, m)
}

func (t *tree) describe(d *dir, m layer.Metadata) error {
	for _, x := range m.Xattrs {
		t.heldXattrs += len(x.Name) + len(x.Value)
	}
	d.metadata = m
	if t.heldXattrs > maxHeldXattrs {
		return fmt.Errorf("directories have more than %d MiB of xattrs", maxHeldXattrs>>20)
	}
	return nil
}

// replace calls create, and again if an earlier entry of the archive was in the way.
func (t *tree) replace(d *dir, name string, create func(path string) error) error {
	path := d.within(t.path, name)
	err := create(path)
	if !errors.Is(err, unix.EEXIST) {
		return err
	}
	// The earlier entry covered what is below, and that must not come back.
	if err := errors.Join(t.remove(d, name), t.hide(d, name)); err != nil {
		return err
	}
	return create(path)
}

func (t *tree) remove(d *dir, name string) error {
	delete(d.children, name)
	delete(d.borrowed, name)
	return remove.Tree(d.within(t.path, name))
}

func (t *tree) finish(d *dir) error {
	for _, child := range d.children {
		if err := t.finish(child); err != nil {
			return err
		}
	}
	if err := t.finishOne(d); err != nil {
		return fmt.Errorf("%q: %w", d.within("", ""), err)
	}
	return nil
}

func (t *tree) finishOne(d *dir) error {
	for name := range d.hidden {
		if err := unix.Mknod(d.within(t.path, name), unix.S_IFCHR, 0); err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("make a whiteout: %w", err)
		}
	}
	path := d.within(t.path, "")
	if d.opaque && d.parent != nil {
		if err := unix.Lsetxattr(path, layer.OpaqueXattr(), []byte("y"), 0); err != nil {
			return fmt.Errorf("mark it opaque: %w", err)
		}
	}
	return d.metadata.Apply(path)
}

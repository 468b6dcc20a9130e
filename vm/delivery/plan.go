package delivery

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// draftSuffix ends the name of a file that is being written.
const draftSuffix = ".podinit-new"

// A Plan says how a delivery changes a directory.
type Plan struct {
	// Write has each directory before what it holds.
	Write  []Path
	Remove []Path
	// Kept are the trees that differ from the delivery's, and stay as they are because the machine has changed them.
	Kept []Path

	offer *Offer
}

// NewPlan compares an offer with a directory, and with the files that earlier deliveries have put there.
func NewPlan(dir *os.Root, delivered map[Path]File, offer *Offer) *Plan {
	p := &Plan{offer: offer}
	c := comparison{dir, delivered, offer, map[Path]bool{}}
	isKept := map[Path]bool{}
	mayChange := func(name Path, file File) bool {
		tree, isInTree := c.treeOf(name)
		if file.IsManifest || !isInTree {
			return true
		}
		if _, isKnown := isKept[tree]; !isKnown {
			isKept[tree] = c.hasChanged(tree)
		}
		return !isKept[tree]
	}
	for _, tree := range offer.Trees {
		c.trees[tree] = true
	}
	for _, name := range slices.Sorted(maps.Keys(offer.Files)) {
		file := offer.Files[name]
		// A manifest is always written, so that what is applied never depends on the record.
		if (file.IsManifest || delivered[name] != file || c.isMissing(name)) && mayChange(name, file) {
			p.Write = append(p.Write, name)
		}
	}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(delivered))) {
		if _, stays := offer.Files[name]; !stays && c.covers(name) && mayChange(name, delivered[name]) {
			p.Remove = append(p.Remove, name)
		}
	}
	for _, tree := range offer.Trees {
		if isKept[tree] {
			p.Kept = append(p.Kept, tree)
		}
	}
	return p
}

type comparison struct {
	dir       *os.Root
	delivered map[Path]File
	offer     *Offer
	trees     map[Path]bool
}

// treeOf returns the innermost of the offer's trees that holds a path.
func (c comparison) treeOf(name Path) (tree Path, found bool) {
	for !c.trees[name] && name != "." {
		name = Path(path.Dir(string(name)))
	}
	return name, c.trees[name]
}

// isMissing reports whether a path is gone together with all of its tree, which may then be filled again.
func (c comparison) isMissing(name Path) bool {
	if tree, found := c.treeOf(name); found {
		name = tree
	}
	_, err := c.dir.Lstat(string(name))
	return errors.Is(err, fs.ErrNotExist)
}

// covers reports whether the offer would have a delivered file if the host still had it.
func (c comparison) covers(name Path) bool {
	if !c.delivered[name].IsManifest {
		_, found := c.treeOf(name)
		return found
	}
	folder := Path(path.Dir(string(name)))
	if c.delivered[name].IsIncluded {
		// A pattern that no longer matches it on the host must not match it here.
		return slices.ContainsFunc(c.offer.Folders, name.Within)
	}
	return slices.Contains(c.offer.Operands, folder) ||
		c.offer.Recursive && slices.ContainsFunc(c.offer.Operands, name.Within)
}

var errChanged = errors.New("the tree has changed")

// hasChanged reports whether a tree holds anything that no delivery has put there, or lacks what one has. It passes
// over the trees inside it, and over manifests. A file may be the offer's already, if a delivery was cut short.
func (c comparison) hasChanged(tree Path) bool {
	if _, err := c.dir.Lstat(string(tree)); errors.Is(err, fs.ErrNotExist) {
		return false
	}
	for name, file := range c.delivered {
		_, stays := c.offer.Files[name]
		if own, found := c.treeOf(name); found && own == tree && stays && !file.IsManifest {
			if _, err := c.dir.Lstat(string(name)); err != nil {
				return true
			}
		}
	}
	return c.walk(tree, tree) != nil
}

func (c comparison) walk(tree, name Path) error {
	old, next := c.delivered[name], c.offer.Files[name]
	if name != tree && c.trees[name] || old.IsManifest || strings.HasSuffix(string(name), draftSuffix) {
		return nil
	}
	found, err := c.describe(name)
	if err != nil {
		return err
	}
	isSame := func(file File) bool {
		return file.is(found.Mode) && file.Digest == found.Digest && file.Link == found.Link
	}
	if !found.is(unix.S_IFDIR) {
		if !isSame(old) && !isSame(next) {
			return errChanged
		}
		return nil
	}
	dir, err := c.dir.Open(string(name))
	if err != nil {
		return err
	}
	names, err := dir.Readdirnames(0)
	_ = dir.Close()
	for _, inner := range names {
		if err == nil {
			err = c.walk(tree, Path(path.Join(string(name), inner)))
		}
	}
	return err
}

// describe gives a file's type and content. It reads only one that has the size of a known one.
func (c comparison) describe(name Path) (found File, err error) {
	info, err := c.dir.Lstat(string(name))
	switch {
	case err != nil:
		return found, err
	case info.IsDir():
		return File{Mode: unix.S_IFDIR}, nil
	case info.Mode().Type() == fs.ModeSymlink:
		link, err := c.dir.Readlink(string(name))
		return File{Mode: unix.S_IFLNK, Link: Path(link)}, err
	case !info.Mode().IsRegular(), info.Size() != c.delivered[name].Size && info.Size() != c.offer.Files[name].Size:
		return found, errChanged
	}
	file, err := c.dir.OpenFile(string(name), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return found, err
	}
	defer func() { _ = file.Close() }()
	found.Mode = unix.S_IFREG
	found.Digest, _, err = Digest(file)
	return found, err
}

// Wanted lists the regular files to write.
func (p *Plan) Wanted() []Path {
	hasNoContent := func(name Path) bool { return !p.offer.Files[name].is(unix.S_IFREG) }
	return slices.DeleteFunc(slices.Clone(p.Write), hasNoContent)
}

// Install changes a directory. No link leads it out of that. open gives the content of each file that is Wanted.
func (p *Plan) Install(dir *os.Root, open func(Path) (io.ReadCloser, error)) error {
	for _, name := range p.Remove {
		// A directory that is not empty holds a tree of its own.
		err := dir.Remove(string(name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENOTEMPTY) {
			return err
		}
	}
	for _, name := range p.Write {
		if err := install(dir, name, p.offer.Files[name], open); err != nil {
			return fmt.Errorf("write %s/%s: %w", Dir, name, err)
		}
	}
	return nil
}

// install replaces a file in one step, so that no app reads a part of it.
func install(dir *os.Root, name Path, file File, open func(Path) (io.ReadCloser, error)) (err error) {
	target, draft := string(name), string(name)+draftSuffix
	if old, err := dir.Lstat(target); err == nil && old.IsDir() != file.is(unix.S_IFDIR) {
		if err := dir.Remove(target); err != nil {
			return err
		}
	}
	_ = dir.Remove(draft)
	if err := dir.MkdirAll(path.Dir(target), 0o755); err != nil {
		return err
	}
	switch {
	case file.is(unix.S_IFDIR):
		draft, err = target, dir.MkdirAll(target, 0o755)
	case file.is(unix.S_IFLNK):
		err = dir.Symlink(string(file.Link), draft)
	default:
		err = copyContent(dir, draft, name, open)
	}
	if err == nil {
		err = dir.Lchown(draft, int(file.UID), int(file.GID))
	}
	if err == nil && !file.is(unix.S_IFLNK) {
		err = dir.Chmod(draft, permissions(file.Mode))
	}
	if err != nil || draft == target {
		return err
	}
	return dir.Rename(draft, target)
}

func copyContent(dir *os.Root, draft string, name Path, open func(Path) (io.ReadCloser, error)) error {
	content, err := open(name)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	file, err := dir.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

func permissions(mode uint32) fs.FileMode {
	converted := fs.FileMode(mode) & fs.ModePerm
	special := map[uint32]fs.FileMode{
		unix.S_ISUID: fs.ModeSetuid,
		unix.S_ISGID: fs.ModeSetgid,
		unix.S_ISVTX: fs.ModeSticky,
	}
	for bit, flag := range special {
		if mode&bit != 0 {
			converted |= flag
		}
	}
	return converted
}

// Record notes in a machine's own listing what Install has done.
func (p *Plan) Record(l *Listing) {
	if l.Files == nil {
		l.Files = map[Path]File{}
	}
	for _, name := range p.Remove {
		delete(l.Files, name)
	}
	for _, name := range p.Write {
		l.Files[name] = p.offer.Files[name]
	}
	l.Folders = slices.Compact(slices.Sorted(slices.Values(slices.Concat(l.Folders, p.offer.Folders))))
}

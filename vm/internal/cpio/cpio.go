// Package cpio writes the archive that Linux unpacks as an initramfs. The bytes
// depend only on the files' names, contents, modes, owners and links.
package cpio

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// An Entry is a file of any type.
type Entry struct {
	// Mode has the type too, as in stat(2).
	Mode, UID, GID uint32
	Device         uint64
	// Text is the content or the link's target, unless Source names a file to copy.
	Text, Source string

	size int64
	// inode is the same for hard links, and zero for other entries.
	inode inode
}

type inode struct {
	tree           int
	device, number uint64
}

func (e Entry) is(kind uint32) bool { return e.Mode&unix.S_IFMT == kind }

// An Archive is a tree, keyed by absolute path.
type Archive struct {
	entries map[string]Entry
	trees   int
	// Skip, if set, is a file that AddTree leaves out.
	Skip fs.FileInfo
	Warn func(error)
}

// Has reports whether something is at that path.
func (a *Archive) Has(name string) bool {
	_, found := a.entries[a.follow(name)]
	return found
}

// Get returns what is at a path, and follows links as Has does.
func (a *Archive) Get(name string) (e Entry, found bool) {
	e, found = a.entries[a.follow(name)]
	return e, found
}

// Below returns a directory and all that it holds, by their paths from there.
func (a *Archive) Below(top string) map[string]Entry {
	below := map[string]Entry{}
	for name, e := range a.entries {
		if rest, isBelow := strings.CutPrefix(name+"/", top+"/"); isBelow {
			below[path.Clean(rest)] = e
		}
	}
	return below
}

// Open returns the content of a regular file.
func (e Entry) Open() (io.ReadCloser, error) {
	if e.Source == "" {
		return io.NopCloser(strings.NewReader(e.Text)), nil
	}
	return os.Open(e.Source)
}

// follow resolves a path's symlinks within the archive.
func (a *Archive) follow(name string) string {
	const maxLinks = 40
	at, links := "/", 0
	for rest := strings.Split(name, "/"); len(rest) > 0; {
		next := path.Join(at, rest[0])
		rest = rest[1:]
		if e := a.entries[next]; e.is(unix.S_IFLNK) && links < maxLinks {
			links, rest = links+1, append(strings.Split(e.Text, "/"), rest...)
			if path.IsAbs(e.Text) {
				at = "/"
			}
			continue
		}
		at = next
	}
	return at
}

// Add makes the directories above an entry. It replaces what is there, but never a directory by a file.
func (a *Archive) Add(name string, e Entry) error {
	if a.entries == nil {
		a.entries = map[string]Entry{"/": {Mode: unix.S_IFDIR | 0o755}}
	}
	name = path.Clean(name)
	if name == "/" && e.is(unix.S_IFDIR) {
		return nil
	}
	parent := a.follow(path.Dir(name))
	if err := a.Mkdir(parent); err != nil {
		return err
	}
	name = path.Join(parent, path.Base(name))
	if a.entries[name].is(unix.S_IFDIR) && !e.is(unix.S_IFDIR) {
		return fmt.Errorf("%s would be both a directory and a file", name)
	}
	e.size = int64(len(e.Text))
	if e.Source != "" {
		info, err := os.Stat(e.Source)
		if err != nil {
			return err
		}
		e.size = info.Size()
		if e.size > math.MaxUint32 {
			return fmt.Errorf("%s: an initramfs holds no file of 4 GiB or more; put it on a disk", e.Source)
		}
	}
	a.entries[name] = e
	return nil
}

// Mkdir makes a directory unless there is one.
func (a *Archive) Mkdir(name string) error {
	name = a.follow(name)
	old, found := a.entries[name]
	if !found {
		return a.Add(name, Entry{Mode: unix.S_IFDIR | 0o755})
	}
	if !old.is(unix.S_IFDIR) {
		return fmt.Errorf("%s would be both a file and a directory", name)
	}
	return nil
}

// AddTree copies a file or directory of the host. What the caller owns
// becomes root's, as does what the ids in asRoot own.
func (a *Archive) AddTree(name, source string, asRoot ...uint32) error {
	top, err := filepath.EvalSymlinks(source)
	if err != nil {
		return err
	}
	a.trees++
	uid, gid := uint32(os.Geteuid()), uint32(os.Getegid())
	return filepath.Walk(top, func(file string, info fs.FileInfo, err error) error {
		if err != nil || info.Mode().Type() == fs.ModeSocket || a.Skip != nil && os.SameFile(info, a.Skip) {
			return err
		}
		target := path.Join(name, file[len(top):])
		stat, _ := info.Sys().(*syscall.Stat_t)
		e := Entry{Mode: stat.Mode, UID: stat.Uid, GID: stat.Gid, Device: stat.Rdev}
		if e.UID == uid || slices.Contains(asRoot, e.UID) {
			e.UID = 0
		}
		if e.GID == gid || slices.Contains(asRoot, e.GID) {
			e.GID = 0
		}
		switch {
		case e.is(unix.S_IFLNK):
			e.Text, err = os.Readlink(file)
		case e.is(unix.S_IFREG):
			e.Source = file
			if stat.Nlink > 1 {
				e.inode = inode{a.trees, stat.Dev, stat.Ino}
			}
			if size, _ := unix.Getxattr(file, "security.capability", nil); size > 0 {
				a.Warn(fmt.Errorf("%s loses its file capabilities, which an initramfs cannot hold", target))
			}
		}
		return errors.Join(err, a.Add(target, e))
	})
}

// Write writes the "newc" format.
func (a *Archive) Write(to io.Writer) error {
	names := slices.Sorted(maps.Keys(a.entries))
	links := map[inode][]int{}
	for i, name := range names {
		if shared := a.entries[name].inode; shared != (inode{}) {
			links[shared] = append(links[shared], i)
		}
	}
	out := bufio.NewWriterSize(to, 1<<20)
	for i, name := range names {
		e := a.entries[name]
		same := links[e.inode]
		if same == nil {
			same = []int{i}
		}
		// The last of a file's names carries its content.
		if i != same[len(same)-1] {
			e.Source, e.size = "", 0
		}
		if err := e.write(out, path.Clean("."+name), same[0]+1, len(same)); err != nil {
			return err
		}
	}
	if err := (Entry{}).write(out, "TRAILER!!!", 0, 1); err != nil {
		return err
	}
	return out.Flush()
}

// write writes an entry's header and content. The writer keeps its own error, for Flush.
func (e Entry) write(out *bufio.Writer, name string, number, links int) error {
	pad := func(length int64) { _, _ = out.WriteString("\x00\x00\x00"[:-length&3]) }
	const modified, deviceMajor, deviceMinor, checksum = 0, 0, 0, 0
	length, _ := fmt.Fprintf(out, "070701%08x%08x%08x%08x%08x%08x%08x%08x%08x%08x%08x%08x%08x%s\x00",
		number, e.Mode, e.UID, e.GID, links, modified, e.size,
		deviceMajor, deviceMinor, unix.Major(e.Device), unix.Minor(e.Device),
		len(name)+1, checksum, name)
	pad(int64(length))
	defer pad(e.size)
	if e.Source == "" {
		_, err := out.WriteString(e.Text)
		return err
	}
	file, err := os.Open(e.Source)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if _, err = io.CopyN(out, file, e.size); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s shrank while it was read", e.Source)
	}
	return err
}

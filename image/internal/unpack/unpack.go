// Package unpack writes a layer's archive to a directory, in the form that overlayfs stacks.
package unpack

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"strings"
	"time"

	"podinit/image/internal/layer"

	"golang.org/x/sys/unix"
)

const aciRoot = "/rootfs"

// A Format says how the entries of a tar stream are meant.
type Format int

const (
	// OCI is a set of changes, with whiteouts.
	OCI Format = iota
	// ACI has its files under rootfs/, and no whiteouts.
	ACI
)

// Layer writes a tar stream to the new directory dest, as a layer on top of
// lowers (top first). Nobody else may be able to reach dest meanwhile.
func Layer(stream io.Reader, format Format, dest string, lowers []string, budget *Budget) error {
	t, err := newTree(dest, lowers, budget)
	if err != nil {
		return err
	}
	u := &unpacker{tree: t, format: format, archive: tar.NewReader(stream), buffer: make([]byte, 256<<10)}
	for {
		header, err := u.archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		if err := u.add(header); err != nil {
			return fmt.Errorf("%.200q: %w", header.Name, err)
		}
	}
	if format == OCI {
		if err := t.removeAUFSLinks(); err != nil {
			return err
		}
	}
	return t.finish(t.root)
}

type unpacker struct {
	*tree
	format  Format
	archive *tar.Reader
	buffer  []byte
}

// locate turns an entry's name into an absolute path of the image, or "" if
// the entry is no part of its files.
func (u *unpacker) locate(name string) (string, error) {
	if len(name) >= unix.PathMax {
		return "", unix.ENAMETOOLONG
	}
	name = path.Clean(strings.TrimLeft(name, "/"))
	if name == ".." || strings.HasPrefix(name, "../") {
		return "", errors.New("leads out of the image")
	}
	name = path.Join("/", name)
	if u.format == OCI {
		return name, nil
	}
	if !strings.HasPrefix(name+"/", aciRoot+"/") {
		return "", nil
	}
	return path.Join("/", name[len(aciRoot):]), nil
}

func (u *unpacker) add(header *tar.Header) error {
	if err := u.budget.spend(1, 0); err != nil || header.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	where, err := u.locate(header.Name)
	if err != nil || where == "" {
		return err
	}
	parentPath, name := path.Split(where)
	switch {
	case u.format == OCI && isAUFSLink(parentPath, header):
	case u.format == OCI && name != opaqueMarker && strings.Contains(where, "/"+aufsPrefix):
		return nil
	case u.format == OCI && strings.HasPrefix(name, whiteoutPrefix):
		return u.whiteOut(parentPath, name)
	case header.Typeflag == tar.TypeChar && header.Devmajor == 0 && header.Devminor == 0:
		if u.format == ACI {
			return nil
		}
		// To overlayfs this device can mean nothing else.
		return u.whiteOut(parentPath, whiteoutPrefix+name)
	case name == "" && header.Typeflag != tar.TypeDir:
		return errors.New("the root must be a directory")
	}
	parent, err := u.walk(parentPath, makeMissing)
	if err != nil {
		return fmt.Errorf("find its directory: %w", err)
	}
	parent.claim()
	if header.Typeflag == tar.TypeLink {
		return u.link(parent, name, header.Linkname)
	}
	m, err := metadataOf(header)
	if err != nil {
		return err
	}
	if m.Is(unix.S_IFDIR) {
		return u.addDir(parent, name, m)
	}
	return u.addFile(parent, name, header, m)
}

func (u *unpacker) addDir(parent *dir, name string, m layer.Metadata) error {
	if name == "" {
		return u.describe(parent, m)
	}
	if d := parent.children[name]; d != nil {
		d.claim()
		return u.describe(d, m)
	}
	below, err := parent.findBelow(name)
	if err != nil {
		return err
	}
	d, err := u.makeDir(parent, name, below.lowers, m)
	d.claim()
	return err
}

func (u *unpacker) addFile(parent *dir, name string, header *tar.Header, m layer.Metadata) error {
	if m.Is(unix.S_IFREG) {
		if err := u.budget.spend(0, header.Size); err != nil {
			return err
		}
	}
	return u.replace(parent, name, func(path string) (err error) {
		switch {
		case m.Is(unix.S_IFREG):
			err = u.write(path, header.Size)
		case m.Is(unix.S_IFLNK):
			err = unix.Symlink(header.Linkname, path)
		default:
			err = m.MakeNode(path)
		}
		if err != nil {
			return err
		}
		return m.Apply(path)
	})
}

// write avoids os.File, which would spend five system calls on the poller.
func (u *unpacker) write(path string, size int64) (err error) {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unix.Close(fd)) }()
	for left := size; left > 0; {
		chunk := u.buffer[:min(left, int64(len(u.buffer)))]
		if _, err := io.ReadFull(u.archive, chunk); err != nil {
			return err
		}
		for left -= int64(len(chunk)); len(chunk) > 0; {
			written, err := unix.Write(fd, chunk)
			if err != nil {
				return err
			}
			chunk = chunk[written:]
		}
	}
	return nil
}

// link ignores the entry's metadata: the file has its own.
func (u *unpacker) link(parent *dir, name, targetName string) error {
	target, err := u.linkTarget(targetName)
	if err != nil {
		return fmt.Errorf("hard link to %.200q: %w", targetName, err)
	}
	if target == parent.within(u.path, name) {
		delete(parent.borrowed, name)
		return nil
	}
	return u.replace(parent, name, func(path string) error {
		return unix.Linkat(unix.AT_FDCWD, target, unix.AT_FDCWD, path, 0)
	})
}

// linkTarget returns the target's path in this layer. A file of a lower layer
// is copied up, since other images share that layer and may have it mounted.
func (u *unpacker) linkTarget(targetName string) (string, error) {
	where, err := u.locate(targetName)
	if err != nil {
		return "", err
	}
	parentPath, name := path.Split(where)
	if name == "" {
		return "", errors.New("is not a file of the image")
	}
	parent, err := u.walk(parentPath, 0)
	if err != nil {
		return "", err
	}
	target, err := u.find(parent, name)
	switch {
	case err != nil:
		return "", err
	case target.path == "":
		return "", unix.ENOENT
	case layer.IsDir(&target.stat):
		return "", unix.EISDIR
	case !target.below:
		return target.path, nil
	}
	if err := u.budget.spend(1, target.stat.Size); err != nil {
		return "", err
	}
	source, err := os.Open(path.Dir(target.path))
	if err != nil {
		return "", err
	}
	defer func() { _ = source.Close() }()
	if parent.borrowed == nil {
		parent.borrowed = map[string]bool{}
	}
	parent.borrowed[name] = true
	copied := parent.within(u.path, name)
	return copied, layer.CopyFile(source, name, &target.stat, copied)
}

func metadataOf(header *tar.Header) (layer.Metadata, error) {
	m := layer.Metadata{UID: header.Uid, GID: header.Gid, Mode: uint32(header.Mode & 0o7777)}
	// To chown, the highest id means "leave it".
	if min(m.UID, m.GID) < 0 || int64(max(m.UID, m.GID)) >= math.MaxUint32 {
		return m, fmt.Errorf("the owner %d:%d is out of range", m.UID, m.GID)
	}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeCont, tar.TypeGNUSparse:
		m.Mode |= unix.S_IFREG
	case tar.TypeDir:
		m.Mode |= unix.S_IFDIR
	case tar.TypeSymlink:
		m.Mode |= unix.S_IFLNK
	case tar.TypeFifo:
		m.Mode |= unix.S_IFIFO
	case tar.TypeChar:
		m.Mode |= unix.S_IFCHR
	case tar.TypeBlock:
		m.Mode |= unix.S_IFBLK
	default:
		return m, fmt.Errorf("has the unknown tar type %q", header.Typeflag)
	}
	if m.Is(unix.S_IFCHR) || m.Is(unix.S_IFBLK) {
		// The kernel would cut larger numbers short, perhaps to a whiteout's.
		if uint64(header.Devmajor) >= 1<<12 || uint64(header.Devminor) >= 1<<20 {
			return m, fmt.Errorf("the device %d:%d is out of range", header.Devmajor, header.Devminor)
		}
		m.Device = unix.Mkdev(uint32(header.Devmajor), uint32(header.Devminor))
	}
	m.Times = [2]unix.Timespec{timespec(header.ModTime), timespec(header.ModTime)}
	for key, value := range header.PAXRecords {
		name, isXattr := strings.CutPrefix(key, "SCHILY.xattr.")
		// Labels and trusted.* belong to the host.
		if isXattr && !layer.SteersOverlay(name) && !strings.HasPrefix(name, "trusted.") && name != "security.selinux" {
			// Cloned, so as not to keep the whole header alive.
			m.Xattrs = append(m.Xattrs, layer.Xattr{Name: strings.Clone(name), Value: strings.Clone(value)})
		}
	}
	return m, nil
}

func timespec(t time.Time) unix.Timespec {
	spec, _ := unix.TimeToTimespec(t)
	return spec
}

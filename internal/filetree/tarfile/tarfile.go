// Package tarfile turns a tree of files into a tar archive, and back. It is not for the core.
package tarfile

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/internal/filetree"
)

const xattrPrefix = "SCHILY.xattr."

// A Writer is the filetree.Sink that writes an archive.
type Writer struct {
	archive *tar.Writer
	top     string
	warn    func(message string)
}

// NewWriter returns a Writer in whose archive the tree's top has that name.
func NewWriter(w io.Writer, top string, warn func(message string)) *Writer {
	return &Writer{archive: tar.NewWriter(w), top: top, warn: warn}
}

// Put adds an entry.
func (w *Writer) Put(e *filetree.Entry, content io.Reader) error {
	header := &tar.Header{
		Format:     tar.FormatPAX,
		Typeflag:   tar.TypeReg,
		Name:       path.Join(w.top, e.Name),
		Linkname:   e.Link,
		Size:       e.Size,
		Mode:       int64(e.Mode & 0o7777),
		Uid:        int(e.UID),
		Gid:        int(e.GID),
		ModTime:    e.ModTime,
		PAXRecords: map[string]string{},
	}
	switch {
	case e.Type() == unix.S_IFDIR:
		header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"
	case e.Type() == unix.S_IFLNK:
		header.Typeflag = tar.TypeSymlink
	case e.Type() == unix.S_IFIFO:
		header.Typeflag = tar.TypeFifo
	case e.Link != "":
		header.Typeflag, header.Linkname = tar.TypeLink, path.Join(w.top, e.Link)
	}
	for key, value := range e.Xattrs {
		header.PAXRecords[xattrPrefix+key] = value
	}
	if err := w.archive.WriteHeader(header); err != nil || e.Size == 0 {
		return err
	}
	_, err := io.CopyN(w.archive, content, e.Size)
	return err
}

// Skip passes a message on.
func (w *Writer) Skip(message string) { w.warn(message) }

// Close ends the archive.
func (w *Writer) Close() error { return w.archive.Close() }

// Read gives the sink the entries of an archive. Its top is a directory like implied, unless it says otherwise.
func Read(r io.Reader, implied filetree.Entry, sink filetree.Sink) error {
	source := &endNoter{Reader: r}
	archive := tar.NewReader(source)
	for isFirst := true; ; isFirst = false {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF) && source.hasEnded:
			// The library takes an archive that stops between two files for a whole one.
			return errors.New("the archive is empty or cut short")
		case errors.Is(err, io.EOF):
			// A compressed stream's checksum lies past the archive's end.
			_, err = io.Copy(io.Discard, r)
			return err
		case err != nil && isFirst:
			return fmt.Errorf("it is not a tar archive: %w", err)
		case err != nil:
			return fmt.Errorf("the archive is damaged: %w", err)
		}
		if isFirst {
			if err := sink.Put(&implied, nil); err != nil {
				return err
			}
		}
		if err := put(header, archive, sink); err != nil {
			return err
		}
	}
}

// An endNoter notes that a read has found nothing more.
type endNoter struct {
	io.Reader
	hasEnded bool
}

func (e *endNoter) Read(buffer []byte) (int, error) {
	n, err := e.Reader.Read(buffer)
	e.hasEnded = n == 0 && errors.Is(err, io.EOF)
	return n, err
}

func put(header *tar.Header, content io.Reader, sink filetree.Sink) error {
	e := &filetree.Entry{
		Name:    relative(header.Name),
		Mode:    uint32(header.Mode & 0o7777),
		UID:     uint32(header.Uid),
		GID:     uint32(header.Gid),
		ModTime: header.ModTime,
		Xattrs:  map[string]string{},
	}
	switch header.Typeflag {
	case tar.TypeDir:
		e.Mode |= unix.S_IFDIR
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		e.Mode, e.Size = e.Mode|unix.S_IFREG, header.Size
	case tar.TypeLink:
		e.Mode, e.Link = e.Mode|unix.S_IFREG, relative(header.Linkname)
	case tar.TypeSymlink:
		e.Mode, e.Link = e.Mode|unix.S_IFLNK, header.Linkname
	case tar.TypeFifo:
		e.Mode |= unix.S_IFIFO
	case tar.TypeXGlobalHeader:
		return nil
	default:
		sink.Skip(header.Name + " is left out, since it is a device or of an unknown type")
		return nil
	}
	for key, value := range header.PAXRecords {
		if name, isXattr := strings.CutPrefix(key, xattrPrefix); isXattr {
			e.Xattrs[name] = value
		}
	}
	return sink.Put(e, content)
}

// relative takes off a leading slash, as tar does. A leading ".." stays, for the sink to refuse.
func relative(name string) string { return path.Clean(strings.TrimLeft(name, "/")) }

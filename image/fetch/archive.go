package fetch

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	godigest "github.com/opencontainers/go-digest"

	"golang.org/x/sys/unix"

	"podinit/image"
	"podinit/image/internal/registry"
	"podinit/image/internal/stream"
)

// An archive is a directory or a plain tar file, whose members can be read in any order.
type archive struct {
	dir     *os.Root
	tar     *io.SectionReader
	members map[string]member
	// opened are the files to close.
	opened []io.Closer
}

type member struct {
	offset, size int64
	linksTo      string
}

func (a *archive) close() {
	for _, file := range a.opened {
		_ = file.Close()
	}
}

func (f *Fetcher) openArchive(ctx context.Context, from image.Source) (_ *archive, err error) {
	a := &archive{}
	defer func() {
		if err != nil {
			a.close()
		}
	}()
	input := from.Stream
	if input == nil {
		if info, err := os.Stat(from.Path); err == nil && info.IsDir() {
			if a.dir, err = os.OpenRoot(from.Path); err != nil {
				return nil, err
			}
			a.opened = append(a.opened, a.dir)
			return a, nil
		}
		file, err := os.Open(from.Path)
		if err != nil {
			return nil, errors.Unwrap(err)
		}
		input, a.opened = file, append(a.opened, file)
	}
	a.tar = plainFile(input)
	if a.tar == nil {
		if err := f.spool(ctx, input, a); err != nil {
			return nil, err
		}
	}
	return a, a.index()
}

// plainFile returns nil unless input can be read where it lies.
func plainFile(input io.Reader) *io.SectionReader {
	file, isFile := input.(*os.File)
	if !isFile {
		return nil
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	start, err := file.Seek(0, io.SeekCurrent)
	head := make([]byte, stream.HeadSize)
	if n, _ := file.ReadAt(head, start); err != nil || stream.Compression(head[:n]) != "" {
		return nil
	}
	return io.NewSectionReader(file, start, info.Size()-start)
}

// spool is needed because an archive's table of contents usually comes last.
func (f *Fetcher) spool(ctx context.Context, input io.Reader, a *archive) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if err := f.store.Prepare(); err != nil {
		return err
	}
	file, err := f.store.ScratchFile()
	if err != nil {
		return f.plainCause(err)
	}
	a.opened = append(a.opened, file)
	plain := f.capped(stream.Ahead(ctx, func() (io.ReadCloser, error) { return stream.Decompress(input) }))
	// The wrapper keeps the copy from going through a smaller buffer.
	size, err := io.CopyBuffer(struct{ io.Writer }{file}, plain, make([]byte, 256<<10))
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutShort
	}
	a.tar = io.NewSectionReader(file, 0, size)
	return f.plainCause(err)
}

var (
	errCutShort  = errors.New("the archive is cut short")
	errNoArchive = errors.New("it is not an OCI layout, a docker archive or an ACI")
)

func (a *archive) index() error {
	// No image has more parts than this; the rest are some root filesystem's.
	const maxMembers, longestName = 50_000, 255
	a.members = map[string]member{}
	reader := tar.NewReader(a.tar)
	for first := true; ; first = false {
		header, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err == nil || errors.Is(err, tar.ErrInsecurePath):
		case first:
			return errNoArchive
		case errors.Is(err, io.ErrUnexpectedEOF):
			return errCutShort
		default:
			return err
		}
		name := path.Join("/", header.Name)
		if len(name)+len(header.Linkname) > 2*longestName || (len(a.members) >= maxMembers && name != aciManifestName) {
			continue
		}
		switch header.Typeflag {
		case tar.TypeReg:
			offset, _ := a.tar.Seek(0, io.SeekCurrent)
			a.members[name] = member{offset: offset, size: header.Size}
		case tar.TypeSymlink:
			// docker save links a layer that repeats to its first copy.
			a.members[name] = member{linksTo: path.Join(path.Dir(name), header.Linkname)}
		case tar.TypeLink:
			a.members[name] = member{linksTo: path.Join("/", header.Linkname)}
		}
	}
}

// open finds only what is inside the archive.
func (a *archive) open(name string) (*io.SectionReader, error) {
	const maxLinks = 8
	wanted := path.Join("/", name)
	if a.dir != nil {
		// O_NONBLOCK is for a FIFO in a file's place.
		file, err := a.dir.OpenFile("."+wanted, os.O_RDONLY|unix.O_NONBLOCK, 0)
		if err != nil {
			return nil, fmt.Errorf("%.200q: %w", name, errors.Unwrap(err))
		}
		a.opened = append(a.opened, file)
		info, err := file.Stat()
		if err != nil || !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%.200q is not a file", name)
		}
		return io.NewSectionReader(file, 0, info.Size()), nil
	}
	for range maxLinks {
		m, found := a.members[wanted]
		if found && m.linksTo == "" {
			return io.NewSectionReader(a.tar, m.offset, m.size), nil
		}
		wanted = m.linksTo
	}
	return nil, fmt.Errorf("%.200q: %w", name, os.ErrNotExist)
}

func (a *archive) has(name string) bool {
	_, err := a.open(name)
	return err == nil
}

func (a *archive) read(name string) ([]byte, error) {
	file, err := a.open(name)
	if err != nil {
		return nil, err
	}
	if file.Size() > registry.MaxDocument {
		return nil, fmt.Errorf("%.200q is larger than %d MiB", name, registry.MaxDocument>>20)
	}
	return io.ReadAll(file)
}

// blob puts off an error until the layer is needed: an archive may leave out
// those that the store has.
func (a *archive) blob(name string, digest godigest.Digest) blob {
	file, err := a.open(name)
	b := blob{
		digest: digest,
		fetch:  func(context.Context, func(int64)) (io.ReadCloser, error) { return io.NopCloser(file), err },
	}
	if err == nil {
		b.size = file.Size()
	}
	return b
}

func blobName(digest godigest.Digest) string {
	return "blobs/" + string(digest[:len("sha256")]) + "/" + digest.Encoded()
}

// Manifest and Config make an OCI layout a blobSource.

func (a *archive) Manifest(ctx context.Context, digest godigest.Digest) ([]byte, error) {
	return a.Config(ctx, digest)
}

func (a *archive) Config(_ context.Context, digest godigest.Digest) ([]byte, error) {
	if err := stream.CheckDigest(digest); err != nil {
		return nil, err
	}
	content, err := a.read(blobName(digest))
	if err != nil {
		return nil, err
	}
	return content, stream.Verify(digest, content)
}

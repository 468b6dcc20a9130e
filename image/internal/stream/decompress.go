package stream

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// HeadSize is how much of a stream Compression needs.
const HeadSize = 512

// maxWindow is the most memory that a stream may ask for, as in the zstd program.
const maxWindow = 128 << 20

// Compression names the format of a stream that starts with head, or is "".
// Media types are often wrong about it.
func Compression(head []byte) string {
	const tarMagicAt = 257
	starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	switch {
	case starts("\x1f\x8b\x08"):
		return "gzip"
	case starts("\x28\xb5\x2f\xfd"):
		return "zstd"
	case starts("\xfd7zXZ\x00"):
		return "xz"
	case len(head) > tarMagicAt && bytes.HasPrefix(head[tarMagicAt:], []byte("ustar")):
		// The remaining marks could be the start of a file's name.
		return ""
	case len(head) > 4 && head[0]&0xf0 == 0x50 && string(head[1:4]) == "\x2a\x4d\x18": // a skippable frame
		return "zstd"
	case starts("BZh"):
		return "bzip2"
	}
	return ""
}

// Decompress returns the plain content of r.
func Decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, 128<<10)
	head, err := buffered.Peek(HeadSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	switch Compression(head) {
	case "gzip":
		return gzip.NewReader(buffered)
	case "zstd":
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	case "bzip2":
		return io.NopCloser(bzip2.NewReader(buffered)), nil
	case "xz":
		return startXZ(buffered)
	}
	return io.NopCloser(buffered), nil
}

// An xzReader runs the host's xz: the format is too rare to be worth a library
// that every pod would pay for at start-up.
type xzReader struct {
	command   *exec.Cmd
	output    io.Reader
	complaint strings.Builder
	kill      context.CancelFunc
	end       error
}

func startXZ(r io.Reader) (io.ReadCloser, error) {
	ctx, kill := context.WithCancel(context.Background())
	x := &xzReader{
		kill:    kill,
		command: exec.CommandContext(ctx, "xz", "--decompress", fmt.Sprint("--memlimit=", maxWindow)),
	}
	x.command.Stdin, x.command.Stderr, x.command.WaitDelay = r, &x.complaint, time.Second
	var err error
	if x.output, err = x.command.StdoutPipe(); err == nil {
		err = x.command.Start()
	}
	if err != nil {
		kill()
		return nil, fmt.Errorf("it is compressed with xz, which needs the xz program: %w", err)
	}
	return x, nil
}

func (x *xzReader) Read(p []byte) (n int, err error) {
	if x.end != nil {
		return 0, x.end
	}
	n, x.end = x.output.Read(p)
	if x.end != nil {
		if err := x.command.Wait(); err != nil {
			x.end = fmt.Errorf("%s (%w)", strings.TrimSpace(x.complaint.String()), err)
		}
	}
	return n, x.end
}

func (x *xzReader) Close() error {
	x.kill()
	if x.end == nil {
		_ = x.command.Wait()
	}
	return nil
}

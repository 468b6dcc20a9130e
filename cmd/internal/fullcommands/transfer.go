package fullcommands

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/sys/unix"

	"podinit/cmd/internal/commands"
	"podinit/cmd/internal/view"
	"podinit/image/fetch"
	"podinit/internal/filetree"
	"podinit/internal/filetree/tarfile"
	"podinit/internal/printable"
)

// A transfer counts the files that `cp` or `volume` copies, and shows that once it has taken a while.
type transfer struct {
	s            *commands.Session
	verb         string
	files, bytes atomic.Int64
	// done ends the display, which then closes gone.
	done, gone chan struct{}
}

// transferred is what a transfer prints with -o json.
type transferred struct {
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
}

// beginTransfer takes a word such as "copied". end must follow.
func beginTransfer(s *commands.Session, verb string) *transfer {
	t := &transfer{s: s, verb: verb, done: make(chan struct{}), gone: make(chan struct{})}
	go t.display()
	return t
}

func (t *transfer) end() transferred {
	close(t.done)
	<-t.gone
	return transferred{t.files.Load(), t.bytes.Load()}
}

func (t *transfer) progress() string {
	return fmt.Sprintf("%s %d files, %s", t.verb, t.files.Load(), view.Bytes(t.bytes.Load()))
}

// lasts waits, and reports whether the transfer is still going.
func (t *transfer) lasts(duration time.Duration) bool {
	select {
	case <-t.done:
		return false
	case <-time.After(duration):
		return true
	}
}

// display keeps one line up to date on a terminal, and otherwise adds one now and then.
func (t *transfer) display() {
	defer close(t.gone)
	terminal := fetch.TerminalOf(t.s.Stderr)
	if terminal == nil {
		for t.lasts(10 * time.Second) {
			t.s.Report.Infof("%s so far", t.progress())
		}
		return
	}
	if !t.lasts(500 * time.Millisecond) {
		return
	}
	bars := mpb.New(mpb.WithOutput(terminal), mpb.WithWidth(1))
	spinner := bars.AddSpinner(0, mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return t.progress() })))
	<-t.done
	spinner.Abort(true)
	bars.Wait()
}

// warn prints a message, which may hold the name of an app's file.
func (t *transfer) warn(message string) { t.s.Report.Warnf("%s", printable.Field(message)) }

// counting returns a sink that adds to the transfer's counts.
func (t *transfer) counting(sink filetree.Sink) filetree.Sink { return countingSink{sink, t} }

type countingSink struct {
	filetree.Sink
	transfer *transfer
}

func (c countingSink) Put(e *filetree.Entry, content io.Reader) error {
	if e.Type() != unix.S_IFDIR {
		c.transfer.files.Add(1)
	}
	return c.Sink.Put(e, countingReader{content, &c.transfer.bytes})
}

type countingReader struct {
	io.Reader
	count *atomic.Int64
}

func (c countingReader) Read(buffer []byte) (int, error) {
	n, err := c.Reader.Read(buffer)
	c.count.Add(int64(n))
	return n, err
}

// openRoot opens a directory of the host, in which no link is then followed.
func openRoot(dir string) (root filetree.Root, closeRoot func(), err error) {
	root.FD, err = unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return root, nil, fmt.Errorf("%s: %w", dir, err)
	}
	return root, func() { _ = unix.Close(root.FD) }, nil
}

// checkArchiveOutput refuses to mix an archive on stdout with a screen, or with JSON.
func checkArchiveOutput(s *commands.Session) error {
	switch {
	case isTerminal(s.Stdout):
		return errors.New("the archive would go to the terminal; name a file, or redirect the output")
	case s.WantsJSON():
		return errors.New("--output: the archive goes to stdout, so JSON cannot")
	default:
		return nil
	}
}

// checkArchiveInput refuses to wait for an archive to be typed.
func checkArchiveInput(s *commands.Session) error {
	if file, isFile := s.Stdin.(*os.File); isFile && isTerminal(file) {
		return errors.New("the archive would come from the terminal; name a file, or redirect the input")
	}
	return nil
}

func isTerminal(w io.Writer) bool {
	file, isFile := w.(*os.File)
	if !isFile {
		return false
	}
	_, err := unix.IoctlGetTermios(int(file.Fd()), unix.TCGETS)
	return err == nil
}

// readArchive gives the sink the files of a tar archive, which may be compressed. mode is that of an implied top.
func readArchive(archive io.Reader, mode uint32, sink filetree.Sink) error {
	plain, err := fetch.Decompress(archive)
	if err != nil {
		return err
	}
	top := filetree.Entry{Name: filetree.Top, Mode: unix.S_IFDIR | mode, ModTime: time.Now()}
	if err := tarfile.Read(plain, top, sink); err != nil {
		_ = plain.Close()
		return err
	}
	return plain.Close()
}

// plainError keeps the names of an app's files from acting on the terminal.
func plainError(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(printable.Field(err.Error()))
}

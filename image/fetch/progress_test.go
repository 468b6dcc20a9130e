package fetch

import (
	"bufio"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/containerd/console"

	"podinit/internal/podtest"
)

func TestBarsAreDrawnUnderMessagesAndThenErased(t *testing.T) {
	t.Setenv("TERM", "xterm")
	screen, name, err := console.NewPty()
	if err != nil {
		podtest.Missing(t, "/dev/ptmx")
	}
	defer func() { _ = screen.Close() }()
	check(t, screen.Resize(console.WinSize{Width: 80, Height: 24}))
	terminal, err := os.OpenFile(name, os.O_RDWR, 0)
	check(t, err)

	d := newDisplay(Session{Terminal: TerminalOf(terminal)})
	d.update(Progress{Layer: "abc", Stage: Waiting, Total: 4000})
	d.update(Progress{Layer: "abc", Stage: Downloading, Done: 2000, Total: 4000})
	shown := bufio.NewReader(screen)
	for line := ""; !strings.Contains(line, "abc downloading [====") || !strings.Contains(line, "2.0 KB / 4.0 KB"); {
		line, err = shown.ReadString('\n')
		check(t, err)
	}
	d.warn("last words")
	d.close()
	check(t, terminal.Close())

	// The read ends with EIO, as on any pty whose other side is closed.
	rest, _ := io.ReadAll(shown)
	afterLastErase := string(rest[strings.LastIndex(string(rest), "\x1b[J")+1:])
	if !strings.Contains(string(rest), "podinit: warning: last words") || strings.Contains(afterLastErase, "abc") {
		t.Errorf("the terminal got %q", rest)
	}
}

func TestNoBarsAreDrawnOnAPipe(t *testing.T) {
	reader, writer, err := os.Pipe()
	check(t, err)
	if TerminalOf(writer) != nil {
		t.Error("a pipe was taken for a terminal")
	}
	check(t, reader.Close(), writer.Close())
}

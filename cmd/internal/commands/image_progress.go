package commands

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"podinit/image"
)

const (
	redrawEvery = 100 * time.Millisecond
	barWidth    = 24
)

// A progressScreen keeps a line for each unfinished layer under its messages.
// Anywhere but on a terminal it writes only the messages.
type progressScreen struct {
	out   io.Writer
	quiet bool
	// terminal is nil if nothing is to be drawn.
	terminal *os.File

	mutex   sync.Mutex
	layers  []image.Progress
	drawn   int
	drawnAt time.Time
}

func newProgressScreen(out io.Writer, quiet bool) *progressScreen {
	s := &progressScreen{out: out, quiet: quiet}
	if file, isFile := out.(*os.File); isFile && !quiet && os.Getenv("TERM") != "dumb" && windowOf(file) != nil {
		s.terminal = file
	}
	return s
}

// windowOf is nil for anything but a terminal.
func windowOf(file *os.File) (size *unix.Winsize) {
	// Fd would change a shared file's blocking mode.
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if window, err := unix.IoctlGetWinsize(int(fd), unix.TIOCGWINSZ); err == nil {
				size = window
			}
		})
	}
	return size
}

func (s *progressScreen) note(message string) {
	if !s.quiet {
		s.say(message)
	}
}

func (s *progressScreen) warn(err error) { s.say("podinit: warning: " + err.Error()) }

func (s *progressScreen) say(message string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.draw(message + "\n")
}

func (s *progressScreen) clear() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.layers = nil
	if s.drawn > 0 {
		s.draw("")
	}
}

func (s *progressScreen) update(p image.Progress) {
	if s.terminal == nil {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	switch i := slices.IndexFunc(s.layers, func(old image.Progress) bool { return old.Layer == p.Layer }); {
	case i < 0 && p.Stage == image.Waiting:
		s.layers = append(s.layers, p)
	case i < 0:
		return
	case p.Stage == image.Stored:
		s.layers = slices.Delete(s.layers, i, i+1)
	default:
		sameStage := s.layers[i].Stage == p.Stage
		s.layers[i] = p
		if sameStage && p.Done < p.Total && time.Since(s.drawnAt) < redrawEvery {
			return
		}
	}
	s.draw("")
}

// draw puts message where the bars were, and the bars under it.
func (s *progressScreen) draw(message string) {
	if s.drawn > 0 {
		message = fmt.Sprintf("\r\x1b[%dA\x1b[J", s.drawn) + message
	}
	s.drawn, s.drawnAt = 0, time.Now()
	if len(s.layers) > 0 {
		// A line that wrapped or scrolled away could not be erased.
		rows, columns := 24, 80
		if window := windowOf(s.terminal); window != nil && window.Row > 0 && window.Col > 0 {
			rows, columns = int(window.Row), int(window.Col)
		}
		s.drawn = min(len(s.layers), rows-1)
		for _, p := range s.layers[:s.drawn] {
			message += fmt.Sprintf("%.*s\n", columns-1, progressLine(p))
		}
	}
	_, _ = io.WriteString(s.out, message)
}

func progressLine(p image.Progress) string {
	filled := int(barWidth * float64(min(p.Done, p.Total)) / float64(max(p.Total, 1)))
	return fmt.Sprintf(
		"  %s %-11s [%-*s] %s / %s",
		p.Layer,
		p.Stage,
		barWidth,
		strings.Repeat("=", filled),
		decimalBytes(p.Done),
		decimalBytes(p.Total),
	)
}

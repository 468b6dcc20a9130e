package fetch

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/sys/unix"
)

// A Stage is what is happening to a layer.
type Stage string

// The stages, in order.
const (
	Waiting     Stage = "waiting"
	Downloading Stage = "downloading"
	Unpacking   Stage = "unpacking"
	Stored      Stage = "stored"
)

// Progress is news of one layer. Done and Total count its bytes as they are shipped.
type Progress struct {
	Layer       string
	Stage       Stage
	Done, Total int64
}

const barWidth = 26

// TerminalOf returns out if bars can be drawn on it, and otherwise nil.
func TerminalOf(out io.Writer) *os.File {
	if file, isFile := out.(*os.File); isFile && os.Getenv("TERM") != "dumb" && isTerminal(file) {
		return file
	}
	return nil
}

func isTerminal(file *os.File) bool {
	_, err := unix.IoctlGetTermios(int(file.Fd()), unix.TCGETS)
	return err == nil
}

// A display keeps a bar for each unfinished layer, under a session's messages.
type display struct {
	note, warn func(message string)
	// bars is nil if there is no terminal.
	bars *mpb.Progress

	mutex  sync.Mutex
	layers map[string]*layerBar
}

// A layerBar is filled once by a layer's download, and again by its unpacking.
type layerBar struct {
	*mpb.Bar
	stage atomic.Pointer[Stage]
}

func newDisplay(s Session) *display {
	if s.Terminal == nil {
		return &display{note: s.Note, warn: s.Warn}
	}
	bars := mpb.New(mpb.WithOutput(s.Terminal), mpb.WithWidth(barWidth))
	return &display{
		note:   func(message string) { _, _ = fmt.Fprintln(bars, "podinit:", message) },
		warn:   func(message string) { _, _ = fmt.Fprintln(bars, "podinit: warning:", message) },
		bars:   bars,
		layers: map[string]*layerBar{},
	}
}

func (d *display) update(p Progress) {
	if d.bars == nil {
		return
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	bar := d.layers[p.Layer]
	switch {
	case bar == nil && p.Stage == Waiting:
		d.layers[p.Layer] = d.addBar(p)
	case bar == nil:
	case p.Stage == Stored:
		bar.Abort(true)
		delete(d.layers, p.Layer)
	default:
		bar.stage.Store(&p.Stage)
		bar.SetCurrent(p.Done)
	}
}

func (d *display) addBar(p Progress) *layerBar {
	bar := &layerBar{}
	bar.stage.Store(&p.Stage)
	label := decor.Any(func(decor.Statistics) string { return fmt.Sprintf("  %s %-11s", p.Layer, *bar.stage.Load()) })
	counts := decor.CountersKiloByte("% .1f / % .1f")
	// A bar that is made with no total does not end when it is full.
	bar.Bar = d.bars.AddBar(0, mpb.PrependDecorators(label), mpb.AppendDecorators(counts))
	bar.SetTotal(p.Total, false)
	return bar
}

// close takes the bars off the screen.
func (d *display) close() {
	if d.bars == nil {
		return
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	for name, bar := range d.layers {
		bar.Abort(true)
		delete(d.layers, name)
	}
	d.bars.Wait()
}

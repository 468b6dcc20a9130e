package stage1

import (
	"context"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"podinit/internal/logs"
	"podinit/internal/record"
	"podinit/oci"
	"podinit/reaper"
)

// leftovers says what becomes of the processes that a command leaves running.
type leftovers bool

const (
	// A probe's would pile up, as it runs again and again.
	killLeftovers leftovers = true
	// A hook may start a daemon, which lives as long as the run.
	keepLeftovers leftovers = false
)

// An exitError is a command that ran and failed.
type exitError struct {
	code   int
	output string
}

func (e *exitError) Error() string {
	if e.output == "" {
		return "exit " + strconv.Itoa(e.code)
	}
	return "exit " + strconv.Itoa(e.code) + ": " + e.output
}

// killOnCancel ties a process and its descendants to ctx, until release.
func killOnCancel(ctx context.Context) (adopted func(*reaper.Process), release func()) {
	stop := func() bool { return false }
	return func(p *reaper.Process) { stop = context.AfterFunc(ctx, p.KillTree) }, func() { stop() }
}

// runExclusive runs a hook while the app is down. Its output is the app's.
func (r *run) runExclusive(ctx context.Context, cmd oci.Command) error {
	defer r.runtime.Drain(0)
	adopted, release := killOnCancel(ctx)
	defer release()
	process, err := r.launch(spawnExclusive, cmd, adopted)
	if err != nil {
		return err
	}
	if code := process.Wait().Code; code != 0 {
		return &exitError{code: code}
	}
	return nil
}

// exec runs a command beside the app. A failure carries the end of its output.
func (r *run) exec(ctx context.Context, argv []string, kill leftovers) error {
	readFD, write, err := logs.Pipe()
	if err != nil {
		return err
	}
	output := &capture{pipe: os.NewFile(uintptr(readFD), "output"), ended: make(chan struct{})}
	go output.read()
	if kill {
		defer func() { _ = output.pipe.Close() }()
	}
	adopted, release := killOnCancel(ctx)
	defer release()
	cmd := oci.Command{Argv: argv, Stdout: write, Stderr: write, Sweep: bool(kill)}
	process, err := r.spawn(spawnExec, cmd, adopted)
	_ = write.Close()
	if err != nil {
		return err
	}
	if code := process.Wait().Code; code != 0 {
		return &exitError{code, output.lastLine()}
	}
	return nil
}

const (
	// maxCapture is the kubelet's limit on a probe's output.
	maxCapture = 10 << 10
	// maxQuoted is how much of it a message shows.
	maxQuoted = 256
	// leftoverTimeout bounds the wait for a pipe that a leftover process holds open.
	leftoverTimeout = 50 * time.Millisecond
)

// A capture keeps the start of a command's output, and discards the rest.
type capture struct {
	pipe  *os.File
	ended chan struct{}

	mu   sync.Mutex
	text []byte
}

func (c *capture) read() {
	defer close(c.ended)
	defer func() { _ = c.pipe.Close() }()
	var buffer [512]byte
	for kept := 0; kept < maxCapture; {
		n, err := c.pipe.Read(buffer[:min(len(buffer), maxCapture-kept)])
		if err != nil {
			return
		}
		c.mu.Lock()
		c.text = append(c.text, buffer[:n]...)
		c.mu.Unlock()
		kept += n
	}
	_, _ = io.Copy(io.Discard, c.pipe)
}

// lastLine returns the last line that was kept, once the output has ended or after a moment.
func (c *capture) lastLine() string {
	select {
	case <-c.ended:
	case <-time.After(leftoverTimeout):
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	text := strings.TrimSpace(string(c.text))
	return record.Truncate(text[strings.LastIndexByte(text, '\n')+1:], maxQuoted)
}

package stage1

import (
	"io"
	"os"
	"sync"
	"time"

	"podinit/internal/link"
	"podinit/internal/logs"
	"podinit/internal/winsize"
	"podinit/oci"
)

// endOfText is Ctrl-D, which ends the input of a terminal.
const endOfText = 4

// maxPtys bounds the ptys of ended runs whose output waits for a stalled reader.
const maxPtys = 4

// ptyDrainTimeout is how long the end of a run waits for its pty's output.
const ptyDrainTimeout = time.Second

// A console connects podinit's stdin, or a pty, to each run of an app.
type console struct {
	mode link.ConsoleMode
	// input is the app's end of a pipe that its runs share.
	input *os.File
	// ptys has an element, and copying a goroutine, for each pty whose output is being copied.
	ptys    chan struct{}
	copying sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	// master is the latest run's, and copied is closed when all its output is taken.
	master *os.File
	copied chan struct{}
}

// newConsole starts reading podinit's stdin, if the mode does.
func newConsole(mode link.ConsoleMode) (*console, error) {
	c := &console{mode: mode, ptys: make(chan struct{}, maxPtys)}
	c.changed.L = &c.mu
	switch {
	case c.mode.ReadsStdin() && c.mode.HasTerminal():
		go c.copyInputToPty()
	case c.mode.ReadsStdin():
		read, write, err := logs.InputPipe()
		if err != nil {
			return nil, err
		}
		c.input = read
		go func() {
			copyWithoutSplice(write, os.Stdin)
			_ = write.Close()
		}()
	}
	return c, nil
}

// copyWithoutSplice is io.Copy without splice, which holds a pipe's lock while it waits.
func copyWithoutSplice(to io.Writer, from io.Reader) {
	_, _ = io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from})
}

// connect completes the app's command. What a pty shows goes to the app's stdout.
func (c *console) connect(cmd *oci.Command) {
	cmd.Stdin = c.input
	if !c.mode.HasTerminal() {
		return
	}
	size, stdout := winsize.Own(), cmd.Stdout
	// Wait for room before the start, so that Opened never blocks.
	c.ptys <- struct{}{}
	<-c.ptys
	cmd.Terminal = &oci.Terminal{Rows: size.Row, Columns: size.Col, Opened: func(master *os.File) {
		copied := make(chan struct{})
		c.ptys <- struct{}{}
		c.mu.Lock()
		c.master, c.copied = master, copied
		c.changed.Broadcast()
		c.mu.Unlock()
		c.copying.Go(func() {
			copyWithoutSplice(stdout, master)
			_ = master.Close()
			close(copied)
			<-c.ptys
		})
	}}
}

// copyInputToPty copies podinit's stdin to each run's pty. What one run could not take goes to the next.
func (c *console) copyInputToPty() {
	var previous *os.File
	for buffer := make([]byte, 4<<10); ; {
		n, err := os.Stdin.Read(buffer)
		keys := buffer[:n]
		if err != nil {
			keys = []byte{endOfText}
		}
		for len(keys) > 0 {
			master := c.masterAfter(previous)
			n, writeErr := master.Write(keys)
			keys = keys[n:]
			// Each run is told of the end once.
			if writeErr != nil || err != nil {
				previous = master
			}
		}
	}
}

// masterAfter waits for a pty other than previous.
func (c *console) masterAfter(previous *os.File) *os.File {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.master == previous {
		c.changed.Wait()
	}
	return c.master
}

// resize gives the current pty the size of podinit's terminal.
func (c *console) resize() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.master != nil {
		winsize.Set(c.master, winsize.Own())
	}
}

// endRun waits a moment for the last output of a run whose processes have all ended.
func (c *console) endRun() {
	c.mu.Lock()
	copied := c.copied
	c.mu.Unlock()
	if copied != nil {
		select {
		case <-copied:
		case <-time.After(ptyDrainTimeout):
		}
	}
}

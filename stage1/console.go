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

// maxScreens bounds the ptys of ended runs whose output waits for a stalled reader.
const maxScreens = 4

// screenPatience is how long the end of a run waits for its pty's output.
const screenPatience = time.Second

// A console connects podinit's stdin, or a pty, to each run of an app.
type console struct {
	link.Console
	// input is the app's end of a pipe that its runs share.
	input   *os.File
	screens chan struct{}
	showing sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	// master is the latest run's, and shown is closed when all its output is taken.
	master *os.File
	shown  chan struct{}
}

func newConsole(settings link.Console) (*console, error) {
	c := &console{Console: settings, screens: make(chan struct{}, maxScreens)}
	c.changed.L = &c.mu
	switch {
	case c.Mode.ReadsStdin() && c.Mode.HasTerminal():
		go c.typeInput()
	case c.Mode.ReadsStdin():
		read, write, err := logs.InputPipe()
		if err != nil {
			return nil, err
		}
		c.input = read
		go func() {
			copyPlainly(write, os.Stdin)
			_ = write.Close()
		}()
	}
	return c, nil
}

// copyPlainly avoids splice, which holds a pipe's lock while it waits.
func copyPlainly(to io.Writer, from io.Reader) {
	_, _ = io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from})
}

// connect completes the app's command. What a pty shows goes to the app's stdout.
func (c *console) connect(cmd *oci.Command) {
	cmd.Stdin = c.input
	if !c.Mode.HasTerminal() {
		return
	}
	size, stdout := winsize.Own(), cmd.Stdout
	c.screens <- struct{}{}
	<-c.screens
	cmd.Terminal = &oci.Terminal{Rows: size.Row, Columns: size.Col, Opened: func(master *os.File) {
		shown := make(chan struct{})
		c.screens <- struct{}{}
		c.mu.Lock()
		c.master, c.shown = master, shown
		c.changed.Broadcast()
		c.mu.Unlock()
		c.showing.Go(func() {
			copyPlainly(stdout, master)
			_ = master.Close()
			close(shown)
			<-c.screens
		})
	}}
}

// typeInput keeps what one run could not take for the next.
func (c *console) typeInput() {
	var spent *os.File
	for buffer := make([]byte, 4<<10); ; {
		n, err := os.Stdin.Read(buffer)
		keys := buffer[:n]
		if err != nil {
			keys = []byte{endOfText}
		}
		for len(keys) > 0 {
			master := c.masterAfter(spent)
			n, fault := master.Write(keys)
			// Each run is told of the end once.
			keys = keys[n:]
			if fault != nil || err != nil {
				spent = master
			}
		}
	}
}

func (c *console) masterAfter(spent *os.File) *os.File {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.master == spent {
		c.changed.Wait()
	}
	return c.master
}

func (c *console) resize() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.master != nil {
		winsize.Set(c.master, winsize.Own())
	}
}

// endRun follows the end of all the run's processes.
func (c *console) endRun() {
	c.mu.Lock()
	shown := c.shown
	c.mu.Unlock()
	if shown != nil {
		select {
		case <-shown:
		case <-time.After(screenPatience):
		}
	}
}

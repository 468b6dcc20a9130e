package remote

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"time"
)

// ErrCutOff means that the other side has gone in the middle of a call.
var ErrCutOff = errors.New("the connection to the machine was cut off")

// A Client makes one call.
type Client struct {
	Welcome
	id     uint64
	conn   *os.File
	link   link
	frames *bufio.Reader
}

// Dial returns once the machine has answered. Nothing that it sends can make the machine act later.
func Dial(address Address, timeout time.Duration) (*Client, error) {
	conn, err := address.dial(time.Now().Add(timeout))
	var c *Client
	if err == nil {
		c = &Client{id: rand.Uint64(), conn: conn, link: link{to: conn}, frames: newFrameReader(conn)}
		if err = c.greet(); err != nil {
			c.Close()
		}
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, fmt.Errorf("the machine did not answer within %v; it needs the setting control, "+
			"and a virtio port serves one command at a time", timeout)
	case err != nil:
		return nil, err
	}
	return c, nil
}

func (c *Client) greet() error {
	err := c.link.send(c.id, kindHello, nil)
	for err == nil || errors.Is(err, errDamaged) {
		var f frame
		if f, err = readFrame(c.frames); err != nil || f.call != c.id || f.kind != kindWelcome {
			continue
		}
		if json.Unmarshal(f.data, &c.Welcome) != nil || c.Version != protocolVersion {
			return fmt.Errorf("the machine speaks protocol %d, and this podinit %d; "+
				"use the release that it was packed with", c.Version, protocolVersion)
		}
		return c.conn.SetDeadline(time.Time{})
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return errors.New("the machine has closed the connection without an answer")
}

// Close hangs up on the command, if that is still running.
func (c *Client) Close() { _ = c.conn.Close() }

// Resize tells the command of a new size of the terminal.
func (c *Client) Resize(size Size) { _ = c.link.send(c.id, kindResize, encode(size)) }

// Run carries out a request, and returns its exit code. stdin may be nil. If it cannot be read, the call is cut off.
func (c *Client) Run(request Request, stdin io.Reader, stdout, stderr io.Writer) (code int, err error) {
	if err := c.link.send(c.id, kindRequest, encode(request)); err != nil {
		return 0, err
	}
	unread, done, inputErr := make(chan struct{}, window), make(chan struct{}), make(chan error, 1)
	defer close(done)
	go func() {
		if err := c.sendInput(stdin, unread, done); err != nil {
			inputErr <- err
			c.Close()
		}
	}()
	for {
		f, err := readFrame(c.frames)
		switch {
		case err != nil && len(inputErr) > 0:
			return 0, <-inputErr
		case err != nil:
			return 0, ErrCutOff
		case f.call != c.id:
		case f.kind == kindStdout:
			_, err = stdout.Write(f.data)
		case f.kind == kindStderr:
			_, err = stderr.Write(f.data)
		case f.kind == kindCredit && len(unread) > 0:
			<-unread
		case f.kind == kindExit && len(f.data) > 0:
			return int(f.data[0]), nil
		}
		if err != nil {
			return 0, err
		}
	}
}

// sendInput puts a token in unread for each frame. Its error is that of stdin.
func (c *Client) sendInput(stdin io.Reader, unread chan<- struct{}, done <-chan struct{}) error {
	send := func(data []byte) (ok bool) {
		select {
		case unread <- struct{}{}:
			return c.link.send(c.id, kindStdin, data) == nil
		case <-done:
			return false
		}
	}
	for buffer := make([]byte, chunkSize); stdin != nil; {
		n, err := stdin.Read(buffer)
		switch {
		case n > 0 && !send(buffer[:n]):
			return nil
		case errors.Is(err, io.EOF):
			stdin = nil
		case err != nil:
			return err
		}
	}
	send(nil)
	return nil
}

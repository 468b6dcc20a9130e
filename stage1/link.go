// Package stage1 is a pod's PID 1: one event loop that does what policy says.
package stage1

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci"
)

// LinkVariable names, in PID 1's environment, the descriptor of a socket to its
// launcher. The launcher sends a Config as one line of JSON, then one byte for
// each signal that it gets; the socket's end asks the pod to stop. PID 1 sends News.
const LinkVariable = "_PODINIT_LINK"

// Config is all that PID 1 is told.
type Config struct {
	Pod    *manifest.Pod `json:"pod"`
	Host   *oci.Host     `json:"host"`
	Output Output        `json:"output"`
	// Locks are descriptors that PID 1 keeps open while it lives.
	Locks []int `json:"locks"`
	// MetadataKey lets the appc pods of one state root check each other's signatures.
	MetadataKey []byte `json:"metadataKey,omitempty"`
}

// Descriptors lists those that PID 1 must inherit, besides stdio and the link.
func (c *Config) Descriptors() []int {
	all := append([]int{c.Output.Result, c.Output.Events, c.Output.TerminationLog}, c.Locks...)
	return slices.DeleteFunc(all, func(fd int) bool { return fd <= unix.Stderr })
}

// Output says what PID 1 writes, and where. A descriptor of 0 is none.
type Output struct {
	// LogFormat is prefix, raw or json.
	LogFormat      string `json:"logFormat"`
	Colour         bool   `json:"colour"`
	Quiet          bool   `json:"quiet"`
	Result         int    `json:"result"`
	Events         int    `json:"events"`
	TerminationLog int    `json:"terminationLog"`
}

// News is a byte from PID 1 to its launcher.
type News byte

// The kinds of news. An end without Finished or Stuck is a crash.
const (
	// Begun: the pod is set up, and apps may start.
	Begun News = 'B'
	// Finished: PID 1 has said all there is to say, and its exit code is the pod's.
	Finished News = 'F'
	// Stuck is Finished, but with processes that will keep PID 1 from exiting.
	Stuck News = 'S'
)

type link struct {
	file   *os.File
	reader *bufio.Reader
}

func openLink() (*link, error) {
	fd, err := strconv.Atoi(os.Getenv(LinkVariable))
	if err == nil {
		unix.CloseOnExec(fd)
		err = unix.SetNonblock(fd, true)
	}
	if err != nil {
		return nil, fmt.Errorf("open the link to the launcher: %w", err)
	}
	file := os.NewFile(uintptr(fd), "launcher")
	return &link{file, bufio.NewReader(file)}, nil
}

func (l *link) readConfig() (*Config, error) {
	config := &Config{}
	line, err := l.reader.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, config)
	}
	if err != nil {
		return nil, fmt.Errorf("read the pod from the launcher: %w", err)
	}
	for _, fd := range config.Descriptors() {
		unix.CloseOnExec(fd)
	}
	return config, nil
}

// relay passes on the launcher's signals, and closes gone at its end.
func (l *link) relay(signals chan<- unix.Signal, gone chan<- struct{}) {
	defer close(gone)
	for {
		number, err := l.reader.ReadByte()
		if err != nil {
			return
		}
		signals <- unix.Signal(number)
	}
}

// tell reports whether the launcher is still there to be told.
func (l *link) tell(news News) bool {
	_, err := l.file.Write([]byte{byte(news)})
	return err == nil
}

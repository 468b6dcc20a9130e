// Package stage1 is a pod's PID 1: one event loop that does what policy says.
package stage1

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"podinit/manifest"
	"podinit/oci"
	"podinit/stage1/internal/wire"
)

// LinkVariable names, in PID 1's environment, the descriptor of a socket to its
// launcher. The launcher sends an encoded Config, then one byte for
// each signal that it gets; the socket's end asks the pod to stop, unless it is
// detached. PID 1 sends News.
const LinkVariable = "_PODINIT_LINK"

// Config is all that PID 1 is told.
type Config struct {
	Pod    *manifest.Pod
	Host   *oci.Host
	Output Output
	// Detach has the pod outlive its launcher. Remove keeps no record of it.
	Detach, Remove bool
	// Dir is the pod's directory, for a pod without isolation.
	Dir string
	// LogBytes is the most that is stored of each app's output, and EventBytes,
	// unless 0, of the pod's events.
	LogBytes, EventBytes int
	Forwards             []Forward
	// Resolver, unless empty, are the sockets of a DNS relay.
	Resolver []int
	// NetworkUpdates, unless 0, is a socket on which the pod's network helper sends each NetworkUpdate.
	NetworkUpdates int
	// Locks are descriptors that PID 1 keeps open while it lives: locks, and the tethers of pasta and the helper.
	Locks []int
	// MetadataKey lets the appc pods of one state root check each other's signatures.
	MetadataKey []byte
}

// Forward is a socket in the host's network, to be relayed to a port of the pod.
type Forward struct {
	FD, Port int
	UDP      bool
}

// Encode gives the bytes for the link.
func (c *Config) Encode() []byte { return wire.Encode(c) }

// Descriptors lists those that PID 1 must inherit, besides stdio and the link.
func (c *Config) Descriptors() []int {
	outputs := []int{c.Output.Result, c.Output.Events, c.Output.TerminationLog, c.Output.Stdout, c.Output.Stderr}
	all := slices.Concat(outputs, []int{c.NetworkUpdates}, c.Locks, c.Resolver)
	for _, forward := range c.Forwards {
		all = append(all, forward.FD)
	}
	return slices.DeleteFunc(all, func(fd int) bool { return fd <= unix.Stderr })
}

// Output says what PID 1 writes, and where. A descriptor of 0 is none.
type Output struct {
	// LogFormat is prefix, raw or json.
	LogFormat      string
	Colour         bool
	Quiet          bool
	Result         int
	Events         int
	TerminationLog int
	Console        Console
	// Stdout and Stderr, unless 0, stand in for the inherited ones.
	Stdout, Stderr int
}

// News is a byte from PID 1 to its launcher.
type News byte

// The kinds of news. An end without one of the last three is a crash.
const (
	// Begun: the pod is set up, and its socket answers.
	Begun News = 'B'
	// Finished: PID 1 has said all there is to say, and its exit code is the pod's.
	Finished News = 'F'
	// Stuck is Finished, but with processes that will keep PID 1 from exiting.
	Stuck News = 'S'
	// Failed: it could not be set up. The rest of the link says why.
	Failed News = 'X'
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
	config, err := wire.Decode[Config](l.reader)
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
func (l *link) tell(news News, detail string) bool {
	_, err := l.file.Write(append([]byte{byte(news)}, detail...))
	return err == nil
}

// Package boot is the command line of containerd-shim-podinit-v2. containerd runs `start` and `delete`
// for every container, so the core answers them. The server, package shim, is in the full program.
package boot

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"podinit/internal/full"
	"podinit/internal/report"
	"podinit/oci/managed"
)

const (
	// Name is the program that containerd looks for, given the runtime's type.
	Name = "containerd-shim-podinit-v2"
	// RuntimeType is the shim's name in containerd's configuration.
	RuntimeType = "io.containerd.podinit.v2"
)

// IsName reports whether podinit was started under the shim's name.
func IsName(name string) bool { return filepath.Base(name) == Name }

// A Call is what containerd says on the command line.
type Call struct {
	Version string
	// Namespace is containerd's, and Address that of its main socket.
	Namespace, Address string
	ID, Bundle         string
	Debug              bool
	// Socket is where the server listens, and Events where it sends events.
	Socket, Events string
}

// A Server is the part of the shim that only the full program has.
type Server interface {
	// Serve answers on the listener until it has no task left.
	Serve(call Call, listener *os.File) error
	// Info returns the answer to -info.
	Info(version string) ([]byte, error)
}

// Program is what the shim is given of the program that it is part of. The last two are nil in the core.
type Program struct {
	Version string
	Server  Server
	Library managed.Library
}

const usage = Name + " is run by containerd, for a runtime of the type " + RuntimeType +
	"; see docs/guides/containerd.md"

// Main carries out one command line, and returns the exit code.
func (p Program) Main(words []string) int {
	if err := p.run(words); err != nil {
		report.Stderr().Error(err)
		return 1
	}
	return 0
}

func (p Program) run(words []string) error {
	p.Version = cmp.Or(p.Version, "devel")
	call := Call{Version: p.Version, Events: os.Getenv("TTRPC_ADDRESS")}
	flags := flag.NewFlagSet(Name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&call.Namespace, "namespace", "", "")
	flags.StringVar(&call.Address, "address", "", "")
	flags.StringVar(&call.ID, "id", "", "")
	flags.StringVar(&call.Bundle, "bundle", ".", "")
	flags.StringVar(&call.Socket, "socket", "", "")
	flags.BoolVar(&call.Debug, "debug", false, "")
	flags.String("publish-binary", "", "")
	version, info := flags.Bool("v", false, ""), flags.Bool("info", false, "")
	if err := flags.Parse(words); err != nil {
		return fmt.Errorf("%w; %s", err, usage)
	}
	switch action := flags.Arg(0); {
	case *version:
		_, err := fmt.Println(Name, p.Version)
		return err
	case action == "start":
		return start(call)
	case action == "delete":
		return p.delete(call)
	case !*info && (action != serveAction || call.Socket == ""):
		return errors.New(usage)
	case p.Server == nil:
		return full.Exec("containerd's shim", nil)
	case action == serveAction:
		return p.Server.Serve(call, os.NewFile(listenerFD, call.Socket))
	}
	text, err := p.Server.Info(p.Version)
	if err == nil {
		_, err = os.Stdout.Write(text)
	}
	return err
}

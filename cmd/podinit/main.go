// Command podinit is the full program: the core's code, and all that a pod's start and life do not need.
// It works alone, as `go install` leaves it. `make build` appends it to cmd/podinit-core, which starts faster.
package main

import (
	"os"

	"podinit/cmd/internal/commands"
	"podinit/cmd/internal/fullcommands"
	"podinit/cmd/internal/steward"
	"podinit/internal/full"
	readers "podinit/manifest/loader/extras"
	"podinit/oci/runc"
	"podinit/shim"
	"podinit/shim/boot"
	"podinit/stage0/hostcalls"
	"podinit/stage1/extras"
)

// The Makefile has the linker set these.
var version, commit string

func main() {
	state := full.Enter()
	runc.BecomeInit()
	if code, taken := hostcalls.Serve(); taken {
		os.Exit(code)
	}
	if code, taken := steward.Main(); taken {
		os.Exit(code)
	}
	if extras.IsProbeHelper() {
		os.Exit(extras.RunProbeHelper())
	}
	if len(os.Args) > 0 && boot.IsName(os.Args[0]) {
		program := boot.Program{Version: version, Server: shim.Server{Extras: extras.New()}, Library: runc.Bundles{}}
		os.Exit(program.Main(os.Args[1:]))
	}
	os.Exit(commands.Main(commands.Program{
		Version:   version,
		Commit:    commit,
		State:     state,
		PodExtras: extras.New(),
		Runc:      runc.Bundles{},
		Readers:   readers.Readers(),
		Commands:  fullcommands.Commands{},
		Workloads: fullcommands.Workloads{},
	}))
}

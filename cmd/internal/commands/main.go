// Package commands is podinit's command line: it picks the process's role, turns flags into requests, and prints.
//
// It is part of the core, and declares every command, so that help and completion are whole there. What the core
// cannot carry out is behind the hooks of a Program, which package fullcommands implements.
package commands

import (
	"os"
	"path/filepath"
	"runtime"

	"podinit/cmd/internal/tini"
	"podinit/internal/report"
	"podinit/oci/supervise"
	"podinit/oci/verbs"
	"podinit/policy"
	"podinit/shim/boot"
	"podinit/stage0"
	"podinit/stage0/config"
	"podinit/stage1"
	"podinit/vm"
)

// PID 1 and libcontainer both need the main thread, and only a lock taken in
// init is sure to hold that one.
func init() { runtime.LockOSThread() }

// Main plays the role that the process was started for, and returns its exit code.
// The roles are told by the environment, the name or the pid that podinit was started with.
func Main(program Program) int {
	if stage1.IsPodInit() {
		return stage1.RunPodInit(program.PodExtras)
	}
	runtime.UnlockOSThread()
	if code, taken := stage0.AsNetworkHelper(); taken {
		return code
	}
	name, words := "", os.Args
	if len(words) > 0 {
		name, words = words[0], words[1:]
	}
	switch {
	case supervise.IsStandIn():
		return program.runSupervised()
	case filepath.Base(name) == "podinit-oci":
		return program.runVerb(words)
	case len(words) > 0 && words[0] == "oci":
		return program.runVerb(words[1:])
	case boot.IsName(name):
		// The full program's main has taken this role, with the shim's server.
		return boot.Program{Version: program.Version}.Main(words)
	case tini.IsName(name):
		return tini.Main(filepath.Base(name), words, program.versions().Version)
	case vm.IsStage():
		vm.Main(config.LoadMachine)
		return 0
	default:
		return Run(program, words, os.Stdin, os.Stdout, os.Stderr)
	}
}

// runVerb acts as an OCI runtime.
func (p *Program) runVerb(words []string) int {
	return verbs.Main(words, p.Version, supervise.StandIn, p.Runc)
}

// runSupervised is the first process of a container that has the annotation podinit/spec.
func (p *Program) runSupervised() int {
	reporter := report.Stderr()
	code, err := stage0.RunSupervised(p.PodExtras, reporter.Warn)
	if err != nil {
		reporter.Error(err)
		return policy.CodeInternal
	}
	return code
}

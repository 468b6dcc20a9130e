package commands

import (
	"slices"

	"podinit/cmd/internal/cmdline"
	"podinit/internal/rootless"
)

// A HostRequest is a command line that --host sends to a virtual machine.
type HostRequest struct {
	Address *string
	Call    *cmdline.Call
	// These are set for the commands that also work with this host's files.
	Apply *ApplyRequest
	Copy  *CopyRequest
}

func (s *Session) onHost(call *cmdline.Call) error {
	if call.Invalid != nil {
		return call.Invalid
	}
	if err := s.requireFull("--host"); err != nil {
		return err
	}
	s.host.Call = call
	if name := call.Command.Name; name == "apply" || name == "cp" {
		return call.Run()
	}
	return s.program.Commands.OnHost(s, &s.host)
}

// GivenFlags returns the flags of a command line, each as --NAME=VALUE, but for those with these names.
func GivenFlags(flags []*cmdline.Flag, except ...string) (words []string) {
	for _, flag := range flags {
		if slices.Contains(except, flag.Names[0]) {
			continue
		}
		for _, value := range flag.Given {
			words = append(words, "--"+flag.Names[0]+"="+value)
		}
	}
	return words
}

// OpenStoreToPack readies this process to read the images that it packs for a machine, and may execute podinit again.
// It first calls build, since a builder makes a user namespace of its own and cannot run in podinit's.
func (s *Session) OpenStoreToPack(build func() error) error {
	if err := s.chooseRoot(); err != nil {
		return err
	}
	if !rootless.Begun() {
		if err := build(); err != nil {
			return err
		}
		if err := s.carryIntoNamespace(); err != nil {
			return err
		}
	}
	// Only the store needs this, and a pod that names no stored image packs without it.
	s.becomeOwner()
	return nil
}

package commands

import (
	"podinit/oci/verbs"
	"podinit/stage1"
)

// A Program is what a main package is made of. The core leaves every hook nil, and the full program fills them in.
type Program struct {
	// Version and Commit are what the linker stamped, or empty.
	Version, Commit string
	// State is what the core carried over when it handed over to the full program.
	State []byte
	// PodExtras is what PID 1 can do only in the full program.
	PodExtras *stage1.Extras
	// Runc is what podinit-oci takes from runc's libraries.
	Runc verbs.Library
}

package oci

import (
	"slices"

	"golang.org/x/sys/unix"
)

// NeedsSharedLibraries reports whether this podinit was started by a dynamic
// loader, and so cannot be executed again under another root.
func NeedsSharedLibraries() bool {
	const loaderAddress = 7 // AT_BASE
	vector, _ := unix.Auxv()
	return slices.ContainsFunc(vector, func(entry [2]uintptr) bool {
		return entry[0] == loaderAddress && entry[1] != 0
	})
}

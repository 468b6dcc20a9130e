// Package version has the number of this release of podinit.
package version

import "cmp"

// The Makefile has the linker set this.
var number string

// Number returns the release, or "devel" for a build that has none.
func Number() string { return cmp.Or(number, "devel") }

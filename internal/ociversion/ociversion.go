// Package ociversion lists the fields of an OCI bundle whose meaning depends on its ociVersion.
//
// Container engines state the version that they were built with, and write what that version meant.
package ociversion

import (
	"strconv"
	"strings"
)

// ZeroPidsIsALimit reports whether a pids limit of 0 forbids every fork. Before 1.3 the field
// could not be left out, so engines wrote 0 for no limit and runtimes passed over it.
func ZeroPidsIsALimit(version string) bool { return minor(version) >= 3 }

// PoststartCanFail reports whether a failed poststart hook stops the container. Before 1.3 it was a warning.
func PoststartCanFail(version string) bool { return minor(version) >= 3 }

// UnknownCapabilityIsAnError reports whether such a name refuses the bundle. It became a
// warning just after 1.0.2, and so is one for the many engines that state 1.0.2-dev.
func UnknownCapabilityIsAnError(version string) bool {
	return version == "1.0.0" || version == "1.0.1" || version == "1.0.2"
}

// minor returns the N of a version 1.N, or 0 if there is none.
func minor(version string) int {
	rest := strings.TrimPrefix(version, "1.")
	digits := len(rest) - len(strings.TrimLeft(rest, "0123456789"))
	n, _ := strconv.Atoi(rest[:digits])
	return n
}

package rootless

// #include "enter.h"
import "C"

import "os"

// UID is the user who ran podinit, even once Enter has made that user root of a namespace.
func UID() int {
	if Begun() {
		return int(C.rootless_outcome.uid)
	}
	return os.Geteuid()
}

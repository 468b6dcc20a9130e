// Package quickboot spares the Go runtime's boot two costs, by standing between it and the C library.
package quickboot

// #cgo LDFLAGS: -Wl,--wrap=pthread_create -Wl,--wrap=pthread_getattr_np
import "C"

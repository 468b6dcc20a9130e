// Package extras has the parts of PID 1 that only the full program links.
package extras

import (
	"podinit/oci/runc"
	"podinit/stage1"
	"podinit/stage1/internal/fullprobe"
	"podinit/stage1/internal/metadata"
	"podinit/stage1/internal/netprobe"
)

// New returns what the full program passes to stage1's entry points.
func New() *stage1.Extras {
	return &stage1.Extras{
		ExchangeTLS:     fullprobe.ExchangeTLS,
		Post:            fullprobe.Post,
		LoadAuthorities: fullprobe.LoadAuthorities,
		CheckGRPC:       fullprobe.GRPC,
		ServeMetadata:   metadata.Serve,
		Libcontainer:    runc.Pods{},
	}
}

// IsProbeHelper reports whether a PID 1 that is the core has started this process, to
// make one request of an HTTP probe that was redirected to https.
func IsProbeHelper() bool { return netprobe.IsHelper() }

// RunProbeHelper makes that request, and returns the process's exit code.
func RunProbeHelper() (code int) {
	if netprobe.RunHelper(fullprobe.ExchangeTLS) != nil {
		return 1
	}
	return 0
}

// Package extras gathers the readers that only the full program links.
package extras

import (
	"podinit/manifest/appc"
	"podinit/manifest/loader"
	"podinit/manifest/workloads"
)

// Readers returns all that loader.Load and loader.Validate can be given.
func Readers() *loader.Readers {
	return &loader.Readers{Workload: workloads.Read, Appc: appc.Compile}
}

package extras

import (
	"podinit/manifest"
	"podinit/manifest/loader"
	"podinit/manifest/workloads"
)

// ApplicationOptions returns options for loader.LoadApplications, with all the readers that it needs.
func ApplicationOptions(opts manifest.Options) loader.ApplicationOptions {
	return loader.ApplicationOptions{
		Options:     opts,
		Readers:     Readers(),
		ReadService: workloads.ReadService,
		ReadPolicy:  workloads.ReadNetworkPolicy,
	}
}

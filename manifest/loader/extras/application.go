package extras

import (
	"podinit/internal/document"
	"podinit/manifest"
	"podinit/manifest/kubernetes"
	"podinit/manifest/loader"
)

// ApplicationOptions returns options for loader.LoadApplications, with all the readers that it needs.
func ApplicationOptions(opts manifest.Options) loader.ApplicationOptions {
	return loader.ApplicationOptions{
		Options:     opts,
		Readers:     Readers(),
		ReadService: func(*document.Findings, *kubernetes.Object, bool) *manifest.Service { return nil },
		ReadPolicy: func(f *document.Findings, o *kubernetes.Object, _ bool) *manifest.NetworkPolicy {
			f.Warnf(o.At.Field("kind"), "%s is not enforced", o)
			return nil
		},
	}
}

package stage1

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"podinit/internal/link"
	"podinit/manifest"
	"podinit/oci"
	"podinit/reaper"
	"podinit/stage1/internal/netprobe"
)

// Extras is what PID 1 can do only in the full program, since it needs TLS, HTTP/2 or other
// heavy libraries. Package extras fills it in, and the core passes nil. link.NeedsFull says
// which pods need it.
type Extras struct {
	// ExchangeTLS makes the requests of HTTPS probes and hooks.
	ExchangeTLS netprobe.Exchange
	// CheckGRPC makes a gRPC probe.
	CheckGRPC func(ctx context.Context, prober netprobe.Prober, action *manifest.GRPCAction) error
	// ServeMetadata starts appc's metadata service, and returns its URL.
	ServeMetadata func(pod *manifest.Pod, key []byte) (url string, err error)
	// Post makes the HTTP call of an event handler, and LoadAuthorities prepares for one that uses TLS.
	Post            func(ctx context.Context, action *manifest.HTTPPostAction, body []byte) error
	LoadAuthorities func()
	// Libcontainer is the engine of that name.
	Libcontainer oci.ExternalEngine

	// inNetwork is set for a pod whose network this process is not in.
	inNetwork func(func()) error
}

// libcontainer returns that engine, or in the core nil.
func (e *Extras) libcontainer() oci.ExternalEngine {
	if e == nil {
		return nil
	}
	return e.Libcontainer
}

// orCore returns e, or in the core what can stand in for it. It fails for a pod that should
// have been given to the full program.
func (e *Extras) orCore(pod *manifest.Pod, children *reaper.Reaper) (*Extras, error) {
	if e != nil {
		if slices.ContainsFunc(pod.OnEvent, func(h manifest.EventHandler) bool {
			return h.HTTPPost != nil && !strings.HasPrefix(h.HTTPPost.URL, "http:")
		}) {
			e.LoadAuthorities()
		}
		return e, nil
	}
	if need := link.NeedsFull(pod, oci.Fast); need != "" {
		return nil, fmt.Errorf("%s needs the full podinit", need)
	}
	return &Extras{ExchangeTLS: netprobe.InHelper(children)}, nil
}

// startMetadata starts the metadata service of a pod that has one, and tells the apps of it.
func (e *Extras) startMetadata(config *link.Config, runtime podRuntime) error {
	if !config.Pod.Rules().MetadataService {
		return nil
	}
	url, err := e.ServeMetadata(config.Pod, config.MetadataKey)
	for i, app := range config.Pod.Apps {
		runtime.app(i).AddEnv("AC_APP_NAME="+app.Name, "AC_METADATA_URL="+url, "container=podinit")
	}
	return err
}

package controller

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"time"

	"podinit/internal/api"
	"podinit/manifest"
)

// A kind decides which pods a workload needs. Its methods run on the loop, and must not block.
type kind interface {
	// configure takes each desired state. After an error, nothing must have changed.
	configure(d *desired) error
	// reconcile follows every batch of events, until the workload is told to stop.
	// It says when to be called again even with no event, or gives zero.
	reconcile(now time.Time) (wakeAt time.Time)
	// ended is called once for each pod. end is nil if the pod never began.
	ended(p *pod, end *api.Pod, now time.Time)
	// drain takes a pod out of the rotation. It is told to stop once the channel, if any, is closed.
	drain(p *pod) <-chan struct{}
	describe(r *Report, now time.Time)
	// save gives what the kind must remember. It is stored together with the pods.
	save() json.RawMessage
	// close follows the end of the last pod.
	close()
}

// KindSettings are those that only some kinds take.
type KindSettings struct {
	// TLSCertificate and TLSKey are the operator's files, for a Knative Service.
	TLSCertificate string `json:"tlsCertificate,omitempty"`
	TLSKey         string `json:"tlsKey,omitempty"`
	// TrustedProxies may tell a Knative Service's proxy for whom they forward a request.
	TrustedProxies []netip.Prefix `json:"trustedProxies,omitempty"`
}

func newKind(c *controller, w *manifest.Workload, saved json.RawMessage) (kind, error) {
	switch {
	case w.Deployment != nil:
		k := &deployment{rotation: rotation{c: c}}
		return k, restore(saved, &k.state)
	case w.Job != nil:
		k := &job{rotation: rotation{c: c}}
		return k, restore(saved, &k.state)
	case w.Knative != nil:
		k := &knative{entrance: entrance{c: c}}
		return k, restore(saved, &k.state)
	default:
		return nil, fmt.Errorf("this podinit cannot run a %s", w.Kind)
	}
}

func restore[T any](saved json.RawMessage, into *T) error {
	if saved == nil {
		return nil
	}
	return json.Unmarshal(saved, into)
}

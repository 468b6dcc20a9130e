package controller

import (
	"net/netip"

	"podinit/internal/atomicfile"
	"podinit/manifest"
	"podinit/stage0"
	"podinit/stage0/config"
)

// Settings are the flags that are no part of the pods' template.
type Settings struct {
	Publish []manifest.Published `json:"publish,omitempty"`
	// Config is the operator's file, unless that is the default one.
	Config  string `json:"config,omitempty"`
	Network string `json:"network,omitempty"`
	// NetworkByFlag is set if it came from --net, which unlike the environment overrides the manifest.
	NetworkByFlag bool   `json:"networkByFlag,omitempty"`
	Engine        string `json:"engine,omitempty"`
	KindSettings

	// The rest never change. An Attached workload runs in the foreground, and its pods end with its controller.
	Attached       bool   `json:"attached,omitempty"`
	Remove         bool   `json:"remove,omitempty"`
	Result         string `json:"result,omitempty"`
	Events         string `json:"events,omitempty"`
	TerminationLog string `json:"terminationLog,omitempty"`
}

// KindSettings are those that only some kinds take.
type KindSettings struct {
	// TLSCertificate and TLSKey are the operator's files, for a Knative Service.
	TLSCertificate string `json:"tlsCertificate,omitempty"`
	TLSKey         string `json:"tlsKey,omitempty"`
	// TrustedProxies may tell a Knative Service's proxy for whom they forward a request.
	TrustedProxies []netip.Prefix `json:"trustedProxies,omitempty"`
}

// canReturn reports whether the workload's manifests outlast a stop, so that it can be started again.
func (s *Settings) canReturn() bool { return !s.Attached && !s.Remove }

// durability returns how well a write must survive a power cut. An attached workload ends with its
// machine, so its writes need not survive at all.
func (s *Settings) durability(wanted atomicfile.Durability) atomicfile.Durability {
	if s.Attached {
		return atomicfile.Volatile
	}
	return wanted
}

// admit holds a pod to the operator's rules, and returns the options that they decide.
// It reads the operator's file each time, as `podinit run` does for a lone pod.
func (s *Settings) admit(pod *manifest.Pod) (stage0.Options, error) {
	operator, err := config.Load(s.Config)
	if err != nil {
		return stage0.Options{}, err
	}
	return stage0.Admit(pod, &operator, s.Network, s.Engine)
}

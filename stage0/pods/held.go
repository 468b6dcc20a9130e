package pods

import (
	"podinit/internal/api"
	"podinit/manifest"
)

// This file tells what live pods hold, for a command that checks a change before it makes any of it.

// HostPorts returns the ports that the pod holds on the host. Their targets are left out.
func (p *Pod) HostPorts() (ports []manifest.Published) {
	if !p.Live {
		return nil
	}
	for _, port := range p.publishedPorts() {
		held := manifest.Published{HostPort: port.HostPort, Protocol: manifest.Protocol(port.Protocol)}
		if port.BindAddress != api.EveryAddress {
			held.HostIP = port.BindAddress
		}
		ports = append(ports, held)
	}
	return ports
}

// LiveClaimUses lists the claims that live pods hold.
func LiveClaimUses(root string) (uses []ClaimUse) {
	all, _ := directories(root)
	for _, p := range all {
		if p.Live && len(p.state.Claims) > 0 && !p.awaitEnding() {
			uses = append(uses, p.state.Claims...)
		}
	}
	return uses
}

// ClaimConflict says why a use cannot begin while the others last, or is nil.
func ClaimConflict(wanted ClaimUse, others []ClaimUse) error {
	return firstConflict([]ClaimUse{wanted}, others)
}

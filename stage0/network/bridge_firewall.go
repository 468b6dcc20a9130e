package network

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
)

// closeBridge keeps other hosts from opening connections to pods on podinit's bridge. The plugins turn on IP
// forwarding, so a neighbour with a route through this host would otherwise reach ports that were never
// published. Like the bridge, the rule stays when the last pod has gone.
func closeBridge() error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	iptables := func(verb string) ([]byte, error) {
		return exec.CommandContext(ctx, findProgram("iptables"), "-w", verb, "FORWARD",
			"!", "-i", bridgeDevice, "-o", bridgeDevice,
			"-m", "conntrack", "!", "--ctstate", "RELATED,ESTABLISHED,DNAT", "-j", "DROP").CombinedOutput()
	}
	if _, err := iptables("-C"); err == nil {
		return nil
	}
	if said, err := iptables("-I"); err != nil {
		return fmt.Errorf("network bridge: close it to other hosts: iptables: %w: %s", err, bytes.TrimSpace(said))
	}
	return nil
}

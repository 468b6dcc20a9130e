package cni

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"

	"github.com/vishvananda/netlink"

	"podinit/stage0/network"
	"podinit/stage0/network/internal/program"
)

const (
	bridgeDevice  = "podinit0"
	defaultSubnet = "10.87.0.0/16"
	ethernetMTU   = 1500
	// bridgeVersion is spoken by every release of the plugins since 2019.
	bridgeVersion = "0.4.0"
)

// bridgeConfig describes podinit's own network.
func bridgeConfig(request network.JoinRequest) (networkConfig, error) {
	subnet := cmp.Or(request.BridgeSubnet, netip.MustParsePrefix(defaultSubnet))
	if device := otherUserOf(subnet); device != "" {
		return networkConfig{}, fmt.Errorf("network bridge: its subnet %s overlaps that of the host's %s; "+
			"choose another with the operator's network.bridgeSubnet", subnet, device)
	}
	mtu := ethernetMTU
	if uplink, err := net.InterfaceByIndex(request.Uplink); err == nil {
		mtu = min(mtu, uplink.MTU)
	}
	bridge := fmt.Appendf(nil, `{"type": "bridge", "bridge": %q, "isDefaultGateway": true, "ipMasq": true, "mtu": %d,
		"ipam": {"type": "host-local", "subnet": %q}}`, bridgeDevice, mtu, subnet)
	config := networkConfig{CNIVersion: bridgeVersion, Name: "podinit", Plugins: []json.RawMessage{bridge}}
	// This plugin lets the pods' traffic past a FORWARD policy of DROP, such as Docker sets.
	if request.RequirePlugin("firewall") == nil {
		config.Plugins = append(config.Plugins, []byte(`{"type": "firewall"}`))
	}
	return config, nil
}

// otherUserOf names a device that a bridge on that subnet would take traffic from.
func otherUserOf(subnet netip.Prefix) string {
	addresses, _ := netlink.AddrList(nil, netlink.FAMILY_V4)
	for _, address := range addresses {
		prefix, _ := netip.ParsePrefix(address.IPNet.String())
		if prefix.Overlaps(subnet) && address.Label != bridgeDevice {
			return address.Label
		}
	}
	return ""
}

// closeBridge keeps other hosts from opening connections to pods on podinit's bridge. The plugins turn on IP
// forwarding, so a neighbour with a route through this host would otherwise reach ports that were never
// published. Like the bridge, the rule stays when the last pod has gone.
func closeBridge() error {
	path := program.Find("iptables")
	if path == "" {
		return errors.New("network bridge needs iptables, which is not installed")
	}
	ctx, cancel := context.WithTimeout(context.Background(), program.Timeout)
	defer cancel()
	iptables := func(verb string) ([]byte, error) {
		return exec.CommandContext(ctx, path, "-w", verb, "FORWARD",
			"!", "-i", bridgeDevice, "-o", bridgeDevice,
			"-m", "conntrack", "!", "--ctstate", "RELATED,ESTABLISHED,DNAT", "-j", "DROP").CombinedOutput()
	}
	if _, err := iptables("-C"); err == nil {
		return nil
	}
	if output, err := iptables("-I"); err != nil {
		return fmt.Errorf("network bridge: close it to other hosts: iptables: %w: %s", err, bytes.TrimSpace(output))
	}
	return nil
}

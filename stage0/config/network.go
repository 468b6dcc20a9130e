package config

import (
	"net/netip"
	"path/filepath"
	"strings"

	"podinit/stage0/network"
)

// NetworkChoices lists the names of networks, for messages.
const NetworkChoices = "auto, private, host, pasta, bridge, or the name of a CNI network"

func (r *configReader) network(s setting) (settings network.Settings) {
	dirs := func(into *[]string) func(setting) {
		return func(s setting) {
			r.items(s, func(item setting) {
				// They are stored with the pod, for a later command in another directory.
				dir, err := filepath.Abs(r.filePath(item))
				*into = append(*into, dir)
				if err != nil || strings.Contains(dir, ":") {
					r.fail(item, "must be a path with no colon")
				}
			})
		}
	}
	r.fields(s, map[string]func(setting){
		"default": func(s setting) {
			settings.Name = s.node.Value
			if !IsNetworkName(settings.Name) || isNull(s.node) {
				r.fail(s, "must be "+NetworkChoices)
			}
		},
		"pluginDirs": dirs(&settings.PluginDirs),
		"configDirs": dirs(&settings.ConfigDirs),
		"bridgeSubnet": func(s setting) {
			subnet, _ := netip.ParsePrefix(s.node.Value)
			settings.BridgeSubnet = subnet
			if !subnet.Addr().Is4() || !subnet.Addr().IsGlobalUnicast() || subnet != subnet.Masked() ||
				subnet.Bits() < 8 ||
				subnet.Bits() > 30 {
				r.fail(s, "must be an IPv4 subnet from /8 to /30, such as 10.87.0.0/16")
			}
		},
	})
	return settings
}

// IsNetworkName follows the CNI specification.
func IsNetworkName(name string) bool {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	return name != "" && strings.Contains(alphanumeric, name[:1]) && strings.Trim(name, alphanumeric+"_.-") == ""
}

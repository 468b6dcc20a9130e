package config

import (
	"net/netip"
	"strings"

	"podinit/internal/document"
	"podinit/stage0/network"
)

// NetworkChoices lists the names of networks, for messages.
const NetworkChoices = "auto, shared, private, host, pasta, bridge, or the name of a CNI network"

// networkSection chooses the default network, and says where CNI is installed.
type networkSection struct {
	BridgeSubnet bridgeSubnet `json:"bridgeSubnet"`
	ConfigDirs   searchPath   `json:"configDirs"`
	Default      networkName  `json:"default"`
	PluginDirs   searchPath   `json:"pluginDirs"`
}

func (s *networkSection) settings() network.Settings {
	return network.Settings{
		Name:         string(s.Default),
		PluginDirs:   s.PluginDirs,
		ConfigDirs:   s.ConfigDirs,
		BridgeSubnet: netip.Prefix(s.BridgeSubnet),
	}
}

// A networkName is one of NetworkChoices.
type networkName string

func (n *networkName) Decode(d *document.Decoder, at document.Place) {
	*n = networkName(at.Text())
	if !IsNetworkName(at.Text()) {
		d.Errorf(at, "must be "+NetworkChoices)
	}
}

// A searchPath lists directories, which will be joined with colons.
type searchPath []string

func (s *searchPath) Decode(d *document.Decoder, at document.Place) {
	for _, item := range d.Elements(at) {
		var dir filePath
		dir.Decode(d, item)
		if strings.Contains(string(dir), ":") {
			d.Errorf(item, "must be a path with no colon")
		}
		*s = append(*s, string(dir))
	}
}

// A bridgeSubnet holds the addresses of podinit's own bridge.
type bridgeSubnet netip.Prefix

func (s *bridgeSubnet) Decode(d *document.Decoder, at document.Place) {
	subnet, _ := netip.ParsePrefix(at.Text())
	usable := subnet.Addr().Is4() && subnet.Addr().IsGlobalUnicast() && subnet == subnet.Masked()
	if !usable || subnet.Bits() < 8 || subnet.Bits() > 30 {
		d.Errorf(at, "must be an IPv4 subnet from /8 to /30, such as 10.87.0.0/16")
	}
	*s = bridgeSubnet(subnet)
}

// IsNetworkName reports whether the CNI specification allows a network that name.
func IsNetworkName(name string) bool {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	return name != "" && strings.Contains(alphanumeric, name[:1]) && strings.Trim(name, alphanumeric+"_.-") == ""
}

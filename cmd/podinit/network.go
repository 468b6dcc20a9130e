package main

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"podinit/stage0"
)

// networkVariable says what `--net auto` stands for, ahead of the operator's file.
const networkVariable = "PODINIT_NETWORK"

const (
	autoNetwork, hostNetwork = "auto", "host"
	networkChoices           = "auto, private, host, pasta, bridge, or the name of a CNI network"
)

// networkSettings are the operator's, whose default is the Name.
type networkSettings = stage0.Network

func (r *configReader) network(s setting) (settings networkSettings) {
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
			if !isNetworkName(settings.Name) || isNull(s.node) {
				r.fail(s, "must be "+networkChoices)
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

// isNetworkName follows the CNI specification.
func isNetworkName(name string) bool {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	return name != "" && strings.Contains(alphanumeric, name[:1]) && strings.Trim(name, alphanumeric+"_.-") == ""
}

// requestedNetwork is "" if the operator's default is to decide.
func requestedNetwork(c *cli.Context) (name string, err error) {
	name, source := c.String("net"), "--net"
	if name == autoNetwork {
		name, source = os.Getenv(networkVariable), networkVariable
		if name == "" {
			return "", nil
		}
	}
	if !isNetworkName(name) {
		return "", fmt.Errorf("%s: %q is not %s", source, name, networkChoices)
	}
	return name, nil
}

// hostNetworkOverride is nil where the manifest decides. Every way to ask for the
// host's network goes through here into the pod, where the operator's rules see it.
func hostNetworkOverride(c *cli.Context) (*bool, error) {
	name, err := requestedNetwork(c)
	if err != nil {
		return nil, err
	} else if name == "" {
		// A command that needs the file reports its faults.
		config, _ := loadConfig(c)
		name = config.network.Name
	}
	if name == hostNetwork || c.String("net") != autoNetwork {
		return new(name == hostNetwork), nil
	}
	return nil, nil
}

func chooseNetwork(c *cli.Context, settings networkSettings, opts *stage0.Options) error {
	name, err := requestedNetwork(c)
	opts.Network = settings
	opts.Network.Name = cmp.Or(name, settings.Name, autoNetwork)
	// That is docker's word for it.
	if opts.Network.Name == "none" {
		opts.Network.Name = "private"
	}
	return err
}

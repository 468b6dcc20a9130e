package commands

import (
	"cmp"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"podinit/stage0"
	"podinit/stage0/config"
	"podinit/stage0/network"
)

// networkVariable says what `--net auto` stands for, ahead of the operator's file.
const networkVariable = "PODINIT_NETWORK"

const autoNetwork, hostNetwork = "auto", "host"

// requestedNetwork is "" if the operator's default is to decide.
func requestedNetwork(c *cli.Context) (name string, err error) {
	name, source := c.String("net"), "--net"
	if name == autoNetwork {
		name, source = os.Getenv(networkVariable), networkVariable
		if name == "" {
			return "", nil
		}
	}
	if !config.IsNetworkName(name) {
		return "", fmt.Errorf("%s: %q is not %s", source, name, config.NetworkChoices)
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
		name = config.Network.Name
	}
	if name == hostNetwork || c.String("net") != autoNetwork {
		return new(name == hostNetwork), nil
	}
	return nil, nil
}

func chooseNetwork(c *cli.Context, settings network.Settings, opts *stage0.Options) error {
	name, err := requestedNetwork(c)
	opts.Network = settings
	opts.Network.Name = cmp.Or(name, settings.Name, autoNetwork)
	// That is docker's word for it.
	if opts.Network.Name == "none" {
		opts.Network.Name = "private"
	}
	return err
}

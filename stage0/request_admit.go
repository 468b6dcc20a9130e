package stage0

import (
	"cmp"
	"fmt"
	"os"

	"podinit/manifest"
	"podinit/oci"
	"podinit/stage0/config"
)

const (
	// Auto leaves the choice of a network, an engine or isolation to podinit.
	Auto = "auto"
	// networkVariable says what `--net auto` stands for, ahead of the operator's file.
	networkVariable = "PODINIT_NETWORK"
)

// A NetworkChoice is the network that a user has asked for.
type NetworkChoice struct {
	// Name is empty if the operator's default is to decide.
	Name string
	// ByFlag is set if Name came from --net, which also overrules a manifest's hostNetwork.
	ByFlag bool
}

// ChooseNetwork checks the value of --net, and for Auto reads the environment.
func ChooseNetwork(flag string) (NetworkChoice, error) {
	choice := NetworkChoice{Name: flag, ByFlag: true}
	source := "--net"
	if flag == Auto {
		choice = NetworkChoice{Name: os.Getenv(networkVariable)}
		source = networkVariable
	}
	if choice != (NetworkChoice{}) && !config.IsNetworkName(choice.Name) {
		return NetworkChoice{}, fmt.Errorf("%s: %q is not %s", source, choice.Name, config.NetworkChoices)
	}
	return choice, nil
}

// HostNetwork returns what replaces the manifest's hostNetwork, or nil if that stands. Every way to ask
// for the host's network goes through here into the pod, where the operator's rules see it.
func (n NetworkChoice) HostNetwork(operatorDefault string) *bool {
	isHost := cmp.Or(n.Name, operatorDefault) == "host"
	if !isHost && !n.ByFlag {
		return nil
	}
	return &isHost
}

// Admit applies the operator's rules to a pod that is to be isolated, and returns the options that
// those rules decide. An empty network is the operator's default, and an empty engine is Auto.
func Admit(pod *manifest.Pod, operator *config.Config, network, engine string) (Options, error) {
	var opts Options
	err := admit(pod, operator, network, engine, &opts)
	return opts, err
}

func admit(pod *manifest.Pod, operator *config.Config, network, engine string, opts *Options) error {
	opts.Confinement = operator.Confinement
	opts.Records = operator.Records
	opts.Engine = oci.Fast
	if engine == string(oci.Libcontainer) {
		opts.Engine = oci.Libcontainer
	}
	opts.Network = operator.Network
	opts.Network.Name = cmp.Or(network, operator.Network.Name, Auto)
	// That is Docker's word for it.
	if opts.Network.Name == "none" {
		opts.Network.Name = "private"
	}
	return operator.Admit(pod)
}

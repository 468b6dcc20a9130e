package stage0

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"podinit/manifest"
	"podinit/oci"
	"podinit/stage0/config"
	"podinit/stage0/network"
)

const (
	// Auto leaves the choice of a network, an engine or isolation to podinit.
	Auto = "auto"
	// networkVariable says what `--net auto` stands for, ahead of the operator's file.
	networkVariable = "PODINIT_NETWORK"
)

// A NetworkChoice is the network that a user has asked for.
type NetworkChoice struct {
	// Name is empty if the operator's default is to decide. That of the shared network may go on with a colon and
	// the name of its way out, as in "shared:pasta".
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
	if choice.Name != network.Shared {
		return choice, nil
	}
	if !choice.ByFlag {
		choice.Name += ":" + Auto
	} else if wayOut := os.Getenv(networkVariable); config.IsNetworkName(wayOut) {
		choice.Name += ":" + wayOut
	}
	return choice, nil
}

// Shared returns the choice for a pod that belongs on its namespace's network. Only --net keeps it off. What the
// environment or the operator names is then the way out of that network.
func (n NetworkChoice) Shared() NetworkChoice {
	if _, shared := cutShared(n.Name); !shared && !n.ByFlag {
		n.Name = strings.TrimSuffix(network.Shared+":"+n.Name, ":")
	}
	return n
}

// For is Shared for a Kubernetes object whose namespace has a network, and otherwise leaves the choice as it is.
func (n NetworkChoice) For(pod *manifest.Pod, root Root) NetworkChoice {
	if pod.HasClusterNames() && root.HasNetwork(pod.Identity().Namespace) {
		return n.Shared()
	}
	return n
}

// IsShared reports whether a network's name is that of the namespace's.
func IsShared(name string) bool {
	_, shared := cutShared(name)
	return shared
}

// cutShared returns the way out of the shared network, which may be empty, or any other name as it is.
func cutShared(name string) (wayOut string, shared bool) {
	first, wayOut, _ := strings.Cut(name, ":")
	if first == network.Shared {
		return wayOut, true
	}
	return name, false
}

// HostNetwork returns what replaces the manifest's hostNetwork, or nil if that stands. Every way to ask
// for the host's network goes through here into the pod, where the operator's rules see it.
func (n NetworkChoice) HostNetwork(operatorDefault string) *bool {
	name, shared := cutShared(n.Name)
	isHost := cmp.Or(name, operatorDefault) == network.Host && (!shared || !n.ByFlag)
	if !isHost && !n.ByFlag {
		return nil
	}
	return &isHost
}

// Admit applies the operator's rules to a pod that is to be isolated, and returns the options that
// those rules decide. An empty network is the operator's default, and an empty engine is Auto.
func Admit(pod *manifest.Pod, operator *config.Config, networkName, engine string) (Options, error) {
	var opts Options
	err := admit(pod, operator, networkName, engine, &opts)
	return opts, err
}

func admit(pod *manifest.Pod, operator *config.Config, networkName, engine string, opts *Options) error {
	opts.Confinement = operator.Confinement
	opts.Records = operator.Records
	opts.Engine = oci.Fast
	if engine == string(oci.Libcontainer) {
		opts.Engine = oci.Libcontainer
	}
	opts.Network = operator.Network
	opts.Network.Name, opts.Shared = cutShared(cmp.Or(networkName, operator.Network.Name, Auto))
	if opts.Shared {
		opts.Network.Name = cmp.Or(opts.Network.Name, operator.Network.Name, Auto)
		if opts.Network.Name == network.Shared || opts.Network.Name == network.Host {
			opts.Network.Name = Auto
		}
	}
	// That is Docker's word for it.
	if opts.Network.Name == "none" {
		opts.Network.Name = "private"
	}
	return operator.Admit(pod)
}

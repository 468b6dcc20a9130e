package network

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"podinit/controller/network/internal/hub"
	"podinit/controller/network/internal/names"
	"podinit/controller/network/internal/topology"
	"podinit/internal/resolvconf"
	"podinit/manifest"
	hostnet "podinit/stage0/network"
)

// LeaseDescriptors is how many a Lease has, unless it is for a pod on the host's network.
const LeaseDescriptors = 3

// A Lease is what a launcher needs to connect its pod. Its JSON passes from the controller to a launcher.
type Lease struct {
	Subnet    netip.Prefix `json:"subnet,omitzero"`
	Link      hub.Link     `json:"link"`
	HostIPs   []string     `json:"hostIPs,omitempty"`
	Variables manifest.Env `json:"variables,omitempty"`
	Warning   string       `json:"warning,omitempty"`
	// Descriptors are the hub's namespace, and then those that the pod's PID 1 is to hold.
	Descriptors []int `json:"-"`
}

// Close is for a lease that this process will not Connect.
func (l *Lease) Close() { closeAll(l.Descriptors) }

// Connect plugs the pod's network namespace into the hub. It uses up the lease's descriptors.
func (l *Lease) Connect(spec *manifest.Pod, namespace *os.File) (hostnet.Membership, error) {
	if spec.HostNetwork {
		return hostnet.Membership{}, nil
	}
	if len(l.Descriptors) != LeaseDescriptors {
		closeAll(l.Descriptors)
		return hostnet.Membership{}, errors.New("no descriptor is free to receive the namespace's network")
	}
	plan, held := hub.Plan{Subnet: l.Subnet}, l.Descriptors[1:]
	h, err := hub.Open(os.NewFile(uintptr(l.Descriptors[0]), "hub"), plan)
	if err == nil {
		l.Link.HasDockerResolver = spec.Container != nil
		err = h.Plug(namespace, l.Link)
		h.Close()
	}
	if errors.Is(err, os.ErrPermission) {
		err = fmt.Errorf("%w; its controller began in another user namespace while this command ran, so try again", err)
	}
	if err != nil {
		closeAll(held)
		return hostnet.Membership{}, fmt.Errorf("join the namespace's network: %w", err)
	}
	joined := manifest.Network{
		PodIPs:     []string{plan.Address(l.Link.Number).String()},
		HostIPs:    l.HostIPs,
		ResolvConf: resolverOf(spec, plan.Gateway()),
	}
	if spec.Subdomain != "" {
		joined.Domain = spec.Subdomain + "." + spec.Identity().Namespace + ".svc." + names.ClusterDomain
	}
	if spec.HasClusterNames() && !spec.NoServiceLinks {
		joined.Variables = l.Variables
	}
	return hostnet.Membership{Network: joined, Held: held}, nil
}

// resolverOf returns the pod's resolv.conf, which has the host's search domains and options.
func resolverOf(spec *manifest.Pod, gateway netip.Addr) []byte {
	file := hostnet.HostResolver()
	if len(file.Search) == 0 {
		file.Search = strings.Fields(file.Domain)
	}
	// A name is tried as it is before any of the host's domains, one of which may have it too.
	own := resolvconf.Config{Servers: []string{gateway.String()}, Search: file.Search, Options: []string{"ndots:0"}}
	if spec.HasClusterNames() && spec.DNSPolicy != "Default" {
		const domain = names.ClusterDomain
		own.Search = append([]string{spec.Identity().Namespace + ".svc." + domain, "svc." + domain, domain}, file.Search...)
		own.Options = []string{"ndots:5"}
	}
	isDots := func(option string) bool { return strings.HasPrefix(option, "ndots:") }
	own.Options = append(own.Options, slices.DeleteFunc(file.Options, isDots)...)
	return own.Text()
}

// serviceVariables are those that the kubelet gives a pod for each Service that has an address.
func serviceVariables(services []*topology.Service) (env manifest.Env) {
	add := func(name, value string) {
		env = append(env, manifest.EnvVar{Name: name, Value: manifest.Literal(value)})
	}
	variableName := func(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }
	for _, service := range services {
		if !service.Address.IsValid() || service.Behind != nil || len(service.Ports) == 0 {
			continue
		}
		prefix, host := variableName(service.Name), service.Address.String()
		add(prefix+"_SERVICE_HOST", host)
		add(prefix+"_SERVICE_PORT", strconv.Itoa(service.Ports[0].Port))
		for i, port := range service.Ports {
			number, protocol := strconv.Itoa(port.Port), strings.ToLower(string(port.Protocol))
			url := protocol + "://" + host + ":" + number
			if port.Name != "" {
				add(prefix+"_SERVICE_PORT_"+variableName(port.Name), number)
			}
			if i == 0 {
				add(prefix+"_PORT", url)
			}
			link := prefix + "_PORT_" + number + "_" + string(port.Protocol)
			add(link, url)
			add(link+"_PROTO", protocol)
			add(link+"_PORT", number)
			add(link+"_ADDR", host)
		}
	}
	return env
}

package pods

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/ingress"
	"podinit/internal/link"
	"podinit/manifest"
)

// PublishedPorts lists each single port that is to be reached from the host.
func PublishedPorts(pod *manifest.Pod, extra []manifest.Port) (ports []manifest.Port, err error) {
	if pod.HostNetwork && len(extra) > 0 {
		return nil, errors.New("--publish: the pod is on the host's network, so its ports are the host's already")
	}
	if pod.HostNetwork {
		return nil, nil
	}
	for _, app := range pod.Apps {
		for _, port := range app.Ports {
			for i := 0; port.HostPort != 0 && i < max(port.Count, 1); i++ {
				ports = append(ports, manifest.Port{
					HostIP:        port.HostIP,
					HostPort:      port.HostPort + i,
					ContainerPort: port.ContainerPort + i,
					Protocol:      port.Protocol,
				})
			}
		}
	}
	// A flag that names a host port of the manifest replaces it.
	ports = slices.DeleteFunc(ports, func(own manifest.Port) bool {
		return slices.ContainsFunc(extra, func(given manifest.Port) bool { return PortName(given) == PortName(own) })
	})
	return append(ports, extra...), nil
}

// PortName is as in "8080/tcp".
func PortName(port manifest.Port) string {
	return strconv.Itoa(port.HostPort) + "/" + strings.ToLower(string(port.Protocol))
}

// BindPorts binds them in the host's network, for PID 1 to relay.
func BindPorts(root string, ports []manifest.Port) (forwards []link.Forward, err error) {
	for i, port := range ports {
		address, _ := netip.ParseAddr(port.HostIP)
		fd, err := ingress.Bind(address, port.HostPort, port.Protocol == "UDP")
		if err != nil {
			ClosePorts(forwards)
			if errors.Is(err, unix.EADDRINUSE) {
				return nil, portInUse{port: PortName(port), holder: holderOf(root, port, ports[:i])}
			}
			if errors.Is(err, unix.EACCES) {
				const advice = "choose one from 1024 up, or have root lower net.ipv4.ip_unprivileged_port_start"
				err = fmt.Errorf("%w; %s", err, advice)
			}
			return nil, fmt.Errorf("host port %s: %w", strings.TrimSpace(port.HostIP+" "+PortName(port)), err)
		}
		forwards = append(forwards, ForwardOf(port, fd))
	}
	return forwards, nil
}

// ForwardOf is the order to relay a port, which fd is bound to.
func ForwardOf(port manifest.Port, fd int) link.Forward {
	return link.Forward{
		Published: DescribePorts([]manifest.Port{port})[0],
		FD:        fd,
		UDP:       port.Protocol == "UDP",
		Port:      port.ContainerPort,
	}
}

// ClosePorts closes what BindPorts has bound.
func ClosePorts(forwards []link.Forward) {
	for _, forward := range forwards {
		_ = unix.Close(forward.FD)
	}
}

// A portInUse is the error of a port that is taken. It matches EADDRINUSE.
type portInUse struct{ port, holder string }

func (e portInUse) Error() string { return "host port " + e.port + " is in use by " + e.holder }

func (portInUse) Unwrap() error { return unix.EADDRINUSE }

// holderOf says, for a message, who has a port. own are those that this pod has bound already.
func holderOf(root string, port manifest.Port, own []manifest.Port) string {
	wanted := DescribePorts([]manifest.Port{port})[0]
	if slices.ContainsFunc(DescribePorts(own), wanted.Overlaps) {
		return "this pod, which publishes it twice"
	}
	pods, _ := List(root)
	for _, pod := range pods {
		if pod.Live && slices.ContainsFunc(pod.publishedPorts(), wanted.Overlaps) {
			return "pod " + pod.Name
		}
	}
	return "another program or a workload; `ss -lntup` names it"
}

// DescribePorts gives published ports as the status shows them.
func DescribePorts(ports []manifest.Port) (described []api.PublishedPort) {
	for _, port := range ports {
		described = append(described, api.PublishedPort{
			BindAddress:   cmp.Or(port.HostIP, api.EveryAddress),
			HostPort:      port.HostPort,
			ContainerPort: port.ContainerPort,
			Protocol:      string(port.Protocol),
		})
	}
	return described
}

// publishedPorts lists the pod's ports on the host. For a pod that an earlier release
// started, it has only their numbers and protocols.
func (p *Pod) publishedPorts() (ports []api.PublishedPort) {
	if len(p.state.Published) > 0 {
		return p.state.Published
	}
	for _, name := range p.state.Ports {
		number, protocol, _ := strings.Cut(name, "/")
		hostPort, _ := strconv.Atoi(number)
		ports = append(ports, api.PublishedPort{HostPort: hostPort, Protocol: strings.ToUpper(protocol)})
	}
	return ports
}

// BindPort binds a port in the host's network, or says who has it.
func BindPort(root string, port manifest.Published) (fd int, err error) {
	only := manifest.Port{HostIP: port.HostIP, HostPort: port.HostPort, Protocol: port.Protocol}
	forwards, err := BindPorts(root, []manifest.Port{only})
	if err != nil {
		return -1, err
	}
	return forwards[0].FD, nil
}

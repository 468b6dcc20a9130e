package oci

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/internal/resolvconf"
	"podinit/manifest"
	"podinit/oci/internal/kernel"
	"podinit/oci/internal/thread"
)

func (p *Pod) setHostname() (err error) {
	p.hostname = p.spec.Hostname
	if p.hostname == "" {
		p.hostname, err = os.Hostname()
	} else {
		err = unix.Sethostname([]byte(p.hostname))
	}
	if err != nil {
		return fmt.Errorf("set the hostname: %w", err)
	}
	return nil
}

// NewNetwork makes a network namespace that is no pod's.
func NewNetwork() (*os.File, error) {
	namespace, err := newNetwork()
	if err != nil {
		return nil, explainNamespaceError(err)
	}
	return namespace, nil
}

// newNetwork makes a network namespace that has only loopback.
func newNetwork() (*os.File, error) { return newNetworkBy(unix.Unshare) }

// newNetworkBy is newNetwork, with a function that moves the calling thread to new namespaces.
func newNetworkBy(unshare func(flags int) error) (namespace *os.File, err error) {
	err = thread.OnOwn(func() (err error) {
		if err := unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		if err := kernel.RaiseLoopback(); err != nil {
			return err
		}
		// As under Docker and containerd 2, any user may bind any port, and ping.
		_ = kernel.SetSysctl("net.ipv4.ip_unprivileged_port_start", "0")
		// This fails in a user namespace, which lacks most of these groups.
		_ = kernel.SetSysctl("net.ipv4.ping_group_range", "0 2147483647")
		namespace, err = os.Open("/proc/thread-self/ns/net")
		return err
	})
	return namespace, err
}

// InOtherNetwork does work in a network namespace. It refuses the one that this process is in, which work is
// not meant to change.
func InOtherNetwork(namespace *os.File, work func() error) error {
	return thread.OnOwn(func() error {
		own, ownErr := os.Stat("/proc/thread-self/ns/net")
		other, otherErr := namespace.Stat()
		if err := errors.Join(ownErr, otherErr); err != nil {
			return err
		}
		if os.SameFile(own, other) {
			return errors.New("the pod has no network of its own")
		}
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("enter the pod's network: %w", err)
		}
		return work()
	})
}

// setSysctls writes through the /proc that PID 1 has just mounted, before any app runs.
func (p *Pod) setSysctls() error {
	var errs []error
	for _, sysctl := range p.spec.SecurityContext.Sysctls {
		if err := kernel.SetSysctl(sysctl.Name, sysctl.Value); errors.Is(err, unix.ENOENT) {
			const problem = "this kernel has none of that name for a pod's namespaces"
			errs = append(errs, fmt.Errorf("sysctl %s: %s", sysctl.Name, problem))
		} else if err != nil {
			errs = append(errs, fmt.Errorf("sysctl %s: set it to %q: %w", sysctl.Name, sysctl.Value, err))
		}
	}
	return errors.Join(errs...)
}

const kubeletHosts = "fe00::0\tip6-localnet\nfe00::0\tip6-mcastprefix\nfe00::1\tip6-allnodes\nfe00::2\tip6-allrouters\n"

// networkFiles gives the files for each app's /etc. A host that lacks one of
// its own has nothing to pass on.
func (p *Pod) networkFiles() map[string][]byte {
	resolver := p.spec.Network.ResolvConf
	if resolver == nil {
		resolver, _ = os.ReadFile("/etc/resolv.conf")
	}
	hosts := []byte("127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n")
	if p.spec.Rules().KubeletHosts {
		hosts = append(hosts, kubeletHosts...)
	}
	if p.spec.HostNetwork {
		if own, err := os.ReadFile("/etc/hosts"); err == nil {
			hosts = append(own, '\n')
		}
	}
	hosts = append(hosts, p.ownHostsLines(&p.spec.Network)...)
	for _, alias := range p.spec.HostAliases {
		hosts = append(hosts, alias.IP+"\t"+strings.Join(alias.Hostnames, "\t")+"\n"...)
	}
	if container := p.spec.Container; container != nil {
		_, host := p.spec.Network.Reported()
		for _, name := range container.HostNames {
			hosts = append(hosts, host[0]+"\t"+name+"\n"...)
		}
	}
	return map[string][]byte{
		"hosts":       hosts,
		"hostname":    []byte(p.hostname + "\n"),
		"resolv.conf": p.resolvConf(resolver),
	}
}

// resolvConf applies the pod's DNS settings to the file that its network gives.
func (p *Pod) resolvConf(base []byte) []byte {
	if p.spec.DNSPolicy == manifest.DNSNone {
		base = nil
	}
	if p.spec.DNSConfig != nil {
		return mergeResolver(base, p.spec.DNSConfig)
	}
	return base
}

// ownHostsLines gives the pod's addresses for its hostname.
func (p *Pod) ownHostsLines(network *manifest.Network) (lines []byte) {
	if p.spec.Hostname == "" {
		return nil
	}
	own, _ := network.Reported()
	names := p.hostname
	if network.Domain != "" {
		names = p.hostname + "." + network.Domain + "\t" + p.hostname
	}
	for _, address := range own {
		lines = append(lines, address+"\t"+names+"\n"...)
	}
	return lines
}

// maxNameservers is as many as a resolver reads.
const maxNameservers = 3

// mergeResolver adds to a resolv.conf as the kubelet does.
func mergeResolver(base []byte, extra *manifest.DNSConfig) []byte {
	old := resolvconf.Parse(base)
	servers := union(old.Servers, extra.Nameservers)
	merged := resolvconf.Config{
		Search:  union(old.Search, extra.Searches),
		Servers: servers[:min(len(servers), maxNameservers)],
		Options: old.Options,
	}
	for _, option := range extra.Options {
		merged.Options = slices.DeleteFunc(merged.Options, func(old string) bool {
			name, _, _ := strings.Cut(old, ":")
			return name == option.Name
		})
		word := option.Name
		if option.Value != nil && *option.Value != "" {
			word += ":" + *option.Value
		}
		merged.Options = append(merged.Options, word)
	}
	return merged.Text()
}

func union(first, second []string) (all []string) {
	for _, word := range slices.Concat(first, second) {
		if !slices.Contains(all, word) {
			all = append(all, word)
		}
	}
	return all
}

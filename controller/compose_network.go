package controller

import (
	"fmt"
	"os"
	"slices"
	"strconv"

	"podinit/manifest"
	"podinit/stage0"
	hostnet "podinit/stage0/network"
	"podinit/stage0/pods"
)

// applyNetworkMode keeps a Compose container off the namespace's network if its network_mode says so. For one that is
// to share another's network, it returns that network namespace, which the caller closes. It runs off the loop.
func (c *controller) applyNetworkMode(spec *manifest.Pod, opts *stage0.Options) (borrowed *os.File, err error) {
	container := spec.Container
	if container == nil || spec.HostNetwork || !container.NoNetwork && container.NetworkOf == "" {
		return nil, nil
	}
	opts.Shared, opts.Network.Name = false, hostnet.Private
	if container.NoNetwork {
		return nil, nil
	}
	lender := c.newestPodOf(manifest.Identity{Namespace: spec.Namespace, Name: container.NetworkOf})
	if lender == nil {
		return nil, fmt.Errorf("network_mode: the service %s is not running", container.NetworkOf)
	}
	network, err := networkOf(lender)
	if err == nil {
		borrowed, err = lender.OpenNetwork()
	}
	if err != nil {
		return nil, fmt.Errorf("network_mode: join the network of pod %s: %w", lender.Name, err)
	}
	opts.Join = func(*manifest.Pod, *os.File, hostnet.Settings) (hostnet.Membership, error) {
		return hostnet.Membership{Network: network}, nil
	}
	return borrowed, nil
}

// stopStranded stops each container that has been left in the network of another service's earlier pod, once that
// service runs again. Its successor keeps its files, and joins the new pod.
func (c *controller) stopStranded() {
	container := c.sample(c.current().Hash).Container
	if container == nil || container.NetworkOf == "" {
		return
	}
	lender := c.group.member(c.siblingKey(container.NetworkOf))
	if lender == nil {
		return
	}
	latest := lender.latest.Load()
	if latest == nil || !latest.standing.Started || latest.standing.Down {
		return
	}
	var offered []string
	for _, p := range latest.report.Pods {
		offered = append(offered, networkID(pods.Find(c.root, p.Name)))
	}
	if len(offered) == 0 || slices.Contains(offered, "") {
		return
	}
	for _, p := range c.pods() {
		if !p.Begun || p.Stopping || p.Revision != c.current().Hash {
			continue
		}
		if own := networkID(p.handle()); own != "" && !slices.Contains(offered, own) {
			c.announce("restarting", "restarts, to join the new network of "+container.NetworkOf)
			c.stop(p)
		}
	}
}

// networkID names a pod's network namespace. It is "" for a pod that is not running.
func networkID(pod *pods.Pod) string {
	id, _ := os.Readlink("/proc/" + strconv.Itoa(pod.InitPid()) + "/ns/net")
	return id
}

// newestPodOf returns the first pod of another workload's latest revision that is not stopping, or nil.
func (c *controller) newestPodOf(id manifest.Identity) *pods.Pod {
	other := c.group.member(id.Key())
	if other == nil || other.latest.Load() == nil {
		return nil
	}
	all := slices.DeleteFunc(slices.Clone(other.latest.Load().report.Pods), func(p PodReport) bool { return p.Stopping })
	if len(all) == 0 {
		return nil
	}
	return pods.Find(c.root, slices.MaxFunc(all, func(a, b PodReport) int { return a.Revision - b.Revision }).Name)
}

// networkOf returns a running pod's addresses and resolver.
func networkOf(pod *pods.Pod) (network manifest.Network, err error) {
	status, err := pod.Status()
	if err != nil {
		return network, err
	}
	for _, address := range status.Status.PodIPs {
		network.PodIPs = append(network.PodIPs, address.IP)
	}
	network.ResolvConf, err = os.ReadFile("/proc/" + strconv.Itoa(pod.InitPid()) + "/root/etc/resolv.conf")
	return network, err
}

package network

import (
	"maps"
	"slices"
	"sync"
	"time"

	"podinit/controller/network/internal/topology"
	"podinit/internal/api"
	"podinit/internal/rootless"
	"podinit/manifest"
	"podinit/stage0/pods"
)

// translatedDrain is how long a pod's stop waits for the connections that the kernel has led to it, if another pod
// can take its place. Nothing shows when those are idle.
const translatedDrain = time.Second

// A Member is a pod's place on the network. Once the pod has left, or a new one has its name, its methods do nothing.
type Member struct {
	network *Network
	// Foreign is set for a pod that the controller has not launched, and so must watch.
	Foreign bool
	// pod is guarded by the network's mu. It is replaced and never changed, since topologies share it.
	pod *topology.Pod
	// dialer is made at its first use, when the pod has begun.
	dialer func() *pods.Dialer
	name   string
	begun  sync.Once
}

func (n *Network) newMember(pod *topology.Pod, foreign bool) *Member {
	m := &Member{network: n, Foreign: foreign, pod: pod, name: pod.Name}
	m.dialer = sync.OnceValue(func() *pods.Dialer {
		dialer := pods.NewDialer(m.handle())
		dialer.Warn = n.Warn
		return dialer
	})
	return m
}

// Member returns the pod of that name, or nil.
func (n *Network) Member(name string) *Member {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.members[name]
}

// Members lists the pods.
func (n *Network) Members() []*Member {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Values(n.members))
}

// Name is the pod's.
func (m *Member) Name() string { return m.name }

// Pod returns what is known of the pod now. The caller must not change it.
func (m *Member) Pod() *topology.Pod {
	m.network.mu.Lock()
	defer m.network.mu.Unlock()
	return m.pod
}

// Dialer connects to the pod's ports, once it has begun.
func (m *Member) Dialer() *pods.Dialer { return m.dialer() }

// Follow keeps the state of a foreign pod up to date, and returns when the pod has ended and left.
func (m *Member) Follow(changed func()) {
	watcher := pods.Watcher{
		Changed: func(now api.PodSummary) {
			m.SetState(now.Ready, now.Stopping)
			changed()
		},
		Silent: func(time.Duration) {
			m.SetState(false, false)
			changed()
		},
	}
	handle := m.handle()
	watcher.Watch(handle)
	handle.AwaitEnd()
	m.Leave()
	changed()
}

func (m *Member) handle() *pods.Pod {
	return pods.Find(m.network.Root, manifest.Identity{Namespace: m.network.Namespace, Name: m.name}.Key())
}

// shareUserNamespace lets a later controller into the network's user namespace, even if only pods are left in that.
func (m *Member) shareUserNamespace() {
	if !rootless.Inside() {
		return
	}
	if pid := m.handle().InitPid(); pid != 0 {
		rootless.ForgetEnded(m.network.Root)
		rootless.Share(m.network.Root, pid)
	}
}

// SetState says whether a pod that has begun is ready, and whether it is stopping. A stop is final. It does not block.
func (m *Member) SetState(ready, stopping bool) {
	n := m.network
	m.begun.Do(func() { go m.shareUserNamespace() })
	n.mu.Lock()
	defer n.mu.Unlock()
	stopping = stopping || m.pod.Draining
	if n.members[m.name] != m || m.pod.Ready == ready && m.pod.Draining == stopping {
		return
	}
	next := *m.pod
	next.Ready, next.Draining = ready, stopping
	m.pod = &next
	n.changes++
	n.applySoon()
}

// Relabel takes the labels and the ports' names of a pod that has changed in place, and returns once they count.
func (m *Member) Relabel(request Request) error {
	m.network.change(func() {
		next := *m.pod
		next.Labels, next.Ports = request.Pod.Labels, request.Pod.Ports
		m.pod = &next
	})
	return m.network.apply()
}

// Drain gives the pod no more clients. The channel is closed when it can be told to stop: its HTTP requests have been
// answered, or the timeout has run out. It does not block.
func (m *Member) Drain(timeout time.Duration) <-chan struct{} {
	n := m.network
	drained := make(chan struct{})
	before := n.current.Load()
	m.SetState(false, true)
	go func() {
		defer close(drained)
		_ = n.apply()
		for _, each := range n.drainsOf(m.name, before, timeout) {
			<-each
		}
	}()
	return drained
}

// drainsOf returns what to wait for, of a pod that has been taken out of the rotations that it had in a topology.
func (n *Network) drainsOf(name string, before *topology.Topology, timeout time.Duration) (all []<-chan struct{}) {
	n.applying.Lock()
	defer n.applying.Unlock()
	if n.live == nil || before == nil {
		return nil
	}
	for _, port := range n.live.ports {
		if port.balancer != nil {
			all = append(all, port.balancer.Remove(name, timeout))
		}
	}
	isPod := func(e topology.Endpoint) bool { return e.Pod.Name == name }
	for _, service := range before.Services {
		for _, port := range service.Ports {
			hasSuccessor := len(n.live.translated[keyOf(service, port)]) > 0
			if hasSuccessor && slices.ContainsFunc(before.Endpoints(service, port), isPod) {
				paused := make(chan struct{})
				time.AfterFunc(min(timeout, translatedDrain), func() { close(paused) })
				return append(all, paused)
			}
		}
	}
	return all
}

// Leave follows the pod's end. Its link goes with its network namespace. It does not block.
func (m *Member) Leave() {
	n := m.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.members[m.name] != m {
		return
	}
	n.remove(m)
	n.changes++
	n.applySoon()
}

// remove needs mu.
func (n *Network) remove(m *Member) {
	delete(n.members, m.name)
	go func() { m.dialer().Close() }()
	if alias := firstAlias(m.pod); alias != "" && m.pod.Link != 0 {
		n.freed[alias] = append(n.freed[alias], m.pod.Link)
	}
}

func firstAlias(pod *topology.Pod) string {
	for _, attachment := range pod.Attachments {
		if len(attachment.Aliases) > 0 {
			return attachment.Aliases[0]
		}
	}
	return ""
}

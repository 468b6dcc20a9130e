package network

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"podinit/controller/network/internal/fdstore"
	"podinit/controller/network/internal/hub"
	"podinit/controller/network/internal/topology"
	"podinit/internal/atomicfile"
	"podinit/internal/rootless"
	hostnet "podinit/stage0/network"
)

// rosterFile means nothing after a restart of the machine, so it is never synced.
const rosterFile = "pods.json"

// A roster tells a successor who is on the network.
type roster struct {
	Version    int                      `json:"version"`
	Store      fdstore.ID               `json:"store"`
	LastNumber int                      `json:"lastNumber,omitempty"`
	Pods       []rosterEntry            `json:"pods,omitempty"`
	Fronts     map[string]*topology.Pod `json:"fronts,omitempty"`
}

type rosterEntry struct {
	*topology.Pod
	Foreign bool `json:"foreign,omitempty"`
}

// An inventory describes the descriptors that the pods hold: the hub's namespace, the sockets, and then those of the
// way out.
type inventory struct {
	Version    int             `json:"version"`
	Sockets    []string        `json:"sockets"`
	WayOut     json.RawMessage `json:"wayOut,omitempty"`
	HasIPv6    bool            `json:"hasIPv6,omitempty"`
	Unfiltered string          `json:"unfiltered,omitempty"`
}

func (n *Network) writeRoster(r roster) error {
	r.Store = n.live.store.ID()
	text, _ := json.Marshal(r)
	return n.write(rosterFile, text, atomicfile.Volatile)
}

func (n *Network) removeRoster() { _ = os.Remove(filepath.Join(n.Dir, rosterFile)) }

// updateStore needs applying.
func (n *Network) updateStore() error {
	l := n.live
	if !l.storeChanged {
		return nil
	}
	n.mu.Lock()
	way := n.way
	n.mu.Unlock()
	content := inventory{
		Version: formatVersion,
		Sockets: slices.Collect(maps.Keys(l.sockets)),
		WayOut:  way.Text,
		HasIPv6: l.hasIPv6,
	}
	if l.unfiltered != nil {
		content.Unfiltered = l.unfiltered.Error()
	}
	descriptors := []int{int(l.hub.Namespace.Fd())}
	for _, port := range content.Sockets {
		descriptors = append(descriptors, l.sockets[port])
	}
	text, _ := json.Marshal(content)
	if err := l.store.Put(text, append(descriptors, way.Descriptors...)); err != nil {
		return fmt.Errorf("leave its sockets with its pods: %w", err)
	}
	l.storeChanged = false
	return nil
}

// recover takes over the network of the pods that are still running. Nothing else uses n yet.
func (n *Network) recover() error {
	var r roster
	text, _ := os.ReadFile(filepath.Join(n.Dir, rosterFile))
	if json.Unmarshal(text, &r) != nil {
		// There is none, or a power cut has emptied it.
		return nil
	}
	var members []*Member
	for _, entry := range r.Pods {
		if m := n.newMember(entry.Pod, entry.Foreign); m.handle().Live {
			members = append(members, m)
		}
	}
	store, err := borrowStore(members, r.Store)
	if store == nil && err == nil {
		// A pod on the host's network holds nothing, and needs no hub.
		members = slices.DeleteFunc(members, func(m *Member) bool { return !m.pod.HostNetwork })
	}
	for _, m := range members {
		n.members[m.name] = m
	}
	if store != nil {
		n.lastNumber = r.LastNumber
		maps.Copy(n.fronts, r.Fronts)
		err = n.takeOver(store)
	}
	if err != nil && n.live == nil {
		clear(n.members)
		clear(n.fronts)
		return fmt.Errorf("the running pods are cut off from the namespace's network, and must be restarted: %w", err)
	}
	return err
}

// borrowStore asks each pod in turn. It returns nil and no error if no pod is there to ask.
func borrowStore(members []*Member, id fdstore.ID) (store *fdstore.Store, err error) {
	for _, m := range members {
		if m.pod.HostNetwork {
			continue
		}
		for _, pid := range m.handle().Holders() {
			store, err = fdstore.Borrow(pid, id)
			if err == nil {
				return store, nil
			}
		}
	}
	return nil, err
}

func (n *Network) takeOver(store *fdstore.Store) error {
	var content inventory
	text, descriptors, err := store.Get()
	if err == nil {
		err = json.Unmarshal(text, &content)
	}
	if err == nil && (content.Version > formatVersion || len(descriptors) <= len(content.Sockets)) {
		err = errors.New("a later podinit has made it")
	}
	var h *hub.Hub
	if err == nil {
		h, err = hub.Open(os.NewFile(uintptr(descriptors[0]), "hub"), n.addresses.plan())
		descriptors = descriptors[1:]
	}
	if err != nil {
		closeAll(descriptors)
		store.Close()
		return err
	}
	l := newLive(h, store)
	l.hasIPv6 = content.HasIPv6
	if content.Unfiltered != "" {
		l.unfiltered = errors.New(content.Unfiltered)
	}
	for i, port := range content.Sockets {
		l.sockets[port] = descriptors[i]
	}
	n.live = l
	rootless.Share(n.Root, os.Getpid())
	n.changes++
	var uplinkErr error
	if content.WayOut != nil {
		state := hostnet.UplinkState{Text: content.WayOut, Descriptors: descriptors[len(content.Sockets):]}
		n.uplink, uplinkErr = hostnet.ResumeUplink(n.uplinkConfig(l), state)
	}
	// An error here is reported, and tried again. The questions that have been waiting need the topology.
	_ = n.apply()
	n.applying.Lock()
	defer n.applying.Unlock()
	return errors.Join(uplinkErr, n.serveNames(l))
}

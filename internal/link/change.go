package link

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/ingress"
	"podinit/internal/link/internal/wire"
	"podinit/manifest"
	"podinit/oci"
)

// This file has what passes between `podinit apply` and the PID 1 of a running pod. The command gets
// a Description, and then upgrades a request to ChangeProtocol. It sends the descriptors and an encoded
// Change, and PID 1 answers with a ChangeResult once the change is over.

// ChangeProtocol is the protocol of the route that changes a pod.
const ChangeProtocol = "podinit-change"

// A Description is a running pod as a change needs to know it. It travels as JSON, since the two programs
// may be of different releases, and it holds the pod's secrets.
type Description struct {
	// Encoding tells apart the builds that cannot read each other's Change.
	Encoding uint64 `json:"encoding"`
	// Revision tells the pod's manifests apart.
	Revision int `json:"revision"`
	// Pod is from Comparable.
	Pod *manifest.Pod `json:"pod"`
	// Host is nil for a pod without isolation.
	Host   *oci.Host `json:"host,omitempty"`
	Detach bool      `json:"detach,omitempty"`
	// Owned is as in Config.
	Owned bool `json:"owned,omitempty"`
	// Full says that PID 1 is the full program.
	Full    bool    `json:"full,omitempty"`
	Console Console `json:"console"`
	// LogBytes is the most that is stored of each of the first apps' output.
	LogBytes int `json:"logBytes"`
	// Published are the host's ports that PID 1 holds.
	Published []api.PublishedPort `json:"published,omitempty"`
}

// Comparable returns a copy of the pod in which no variable depends on the network that it has joined.
func Comparable(pod *manifest.Pod) *manifest.Pod {
	return pod.Unjoined().Joined(manifest.Network{PodIPs: []string{"podIP"}, HostIPs: []string{"hostIP"}})
}

// A Change is a new manifest for a running pod.
type Change struct {
	// Revision is the one that it was planned against.
	Revision int
	Pod      *manifest.Pod
	// Apps gives the reason for each app that is to get new settings, and Volumes names those that differ.
	Apps    map[string]string
	Volumes []string
	// Host is nil for a pod without isolation.
	Host     *oci.Host
	LogBytes int
	// Forwards are all of the pod's. Those that it has already come without a descriptor.
	Forwards []Forward
	// Leases replace those of the pod's images.
	Leases []int
	// Saved, unless empty, replaces what starts the pod again, once the change has held.
	Saved []byte
}

// A ChangeResult ends a change. It is a line of JSON.
type ChangeResult struct {
	// InForce says that the pod now has the new manifest, which may be so even after an error.
	InForce bool   `json:"inForce"`
	Error   string `json:"error,omitempty"`
}

// ChangeEncoding is this build's Description.Encoding.
func ChangeEncoding() uint64 { return wire.Shape[Change]() }

// descriptors lists the fields that hold one, in the order in which they are sent.
func (c *Change) descriptors() (fields []*int) {
	add := func(fd *int) {
		if *fd != 0 {
			fields = append(fields, fd)
		}
	}
	if c.Host != nil {
		add(&c.Host.View.Namespace)
		add(&c.Host.View.Root)
	}
	for i := range c.Forwards {
		add(&c.Forwards[i].FD)
	}
	for i := range c.Leases {
		add(&c.Leases[i])
	}
	return fields
}

// Close closes the descriptors of a change that nothing has taken over.
func (c *Change) Close() {
	for _, fd := range c.descriptors() {
		_ = unix.Close(*fd)
	}
}

// maxChangeBytes bounds what PID 1 takes. A manifest is far smaller, but comes twice.
const maxChangeBytes = 256 << 20

// Send writes the length of the change, the change, and then one byte with each descriptor.
func (c *Change) Send(conn *net.UnixConn) error {
	encoded := wire.Encode(c)
	if _, err := conn.Write(append(binary.BigEndian.AppendUint64(nil, uint64(len(encoded))), encoded...)); err != nil {
		return err
	}
	for _, fd := range c.descriptors() {
		if _, _, err := conn.WriteMsgUnix([]byte{0}, unix.UnixRights(*fd), nil); err != nil {
			return err
		}
	}
	return nil
}

// ReceiveChange reads what Send wrote. Its descriptors are then this process's.
func ReceiveChange(conn *net.UnixConn) (*Change, error) {
	var head [8]byte
	if _, err := io.ReadFull(conn, head[:]); err != nil {
		return nil, err
	}
	length := binary.BigEndian.Uint64(head[:])
	if length > maxChangeBytes {
		return nil, errors.New("it is too large")
	}
	c, err := wire.Decode[Change](bufio.NewReader(io.LimitReader(conn, int64(length))))
	if err != nil {
		return nil, err
	}
	control := make([]byte, unix.CmsgSpace(4))
	for _, fd := range c.descriptors() {
		*fd = 0
		if err != nil {
			continue
		}
		var controlLength int
		_, controlLength, _, _, err = conn.ReadMsgUnix(head[:1], control)
		if received := ingress.ReceivedDescriptors(control[:max(controlLength, 0)]); len(received) == 1 {
			*fd = received[0]
		} else if err == nil {
			err = errors.New("no descriptor is free")
		}
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

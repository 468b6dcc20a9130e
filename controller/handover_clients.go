package controller

import (
	"encoding/binary"
	"errors"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"podinit/internal/lock"
)

// The parent keeps the two ends of a socket pair, through which a controller that has handed over passes its
// clients to whichever controller is the latest. A message is a listener's inode, and the client's descriptor.
const (
	keptClientsIn  = "clients/in"
	keptClientsOut = "clients/out"
)

// openMailbox returns one end of that pair, and makes the pair if need be.
func (n *namespaceController) openMailbox(end string) (*net.UnixConn, error) {
	if len(n.parent.Names("clients/")) < 2 {
		ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return nil, os.NewSyscallError("socketpair", err)
		}
		err = errors.Join(n.parent.Keep(keptClientsIn, ends[0]), n.parent.Keep(keptClientsOut, ends[1]))
		if err = errors.Join(err, unix.Close(ends[0]), unix.Close(ends[1])); err != nil {
			return nil, err
		}
	}
	fd, _ := n.parent.Take(end)
	file := os.NewFile(uintptr(fd), end)
	defer func() { _ = file.Close() }()
	conn, err := net.FileConn(file)
	mailbox, _ := conn.(*net.UnixConn)
	return mailbox, err
}

// adoptClients serves the clients that earlier controllers pass on, until the mailbox is closed.
func (n *namespaceController) adoptClients() {
	var listener [8]byte
	rights := make([]byte, unix.CmsgSpace(4))
	for {
		_, size, _, _, err := n.mailbox.ReadMsgUnix(listener[:], rights)
		if err != nil {
			return
		}
		messages, _ := unix.ParseSocketControlMessage(rights[:size])
		for _, message := range messages {
			clients, _ := unix.ParseUnixRights(&message)
			for _, fd := range clients {
				n.limits.Adopt(binary.BigEndian.Uint64(listener[:]), fd)
			}
		}
	}
}

// passClients has each balancer that closes from now on pass its clients to the successor.
func (n *namespaceController) passClients() error {
	_ = n.mailbox.Close()
	mailbox, err := n.openMailbox(keptClientsOut)
	if err != nil {
		return err
	}
	n.limits.Retire(func(listener uint64, client int) error {
		_, _, err := mailbox.WriteMsgUnix(binary.BigEndian.AppendUint64(nil, listener), unix.UnixRights(client), nil)
		return err
	})
	return nil
}

// lentByte of a workload's lock is shared by the earlier controllers whose requests its pods are still answering.
const lentByte lock.Byte = 4

// lend marks the workload's pods as in use by this process, until the channel is closed.
func (c *controller) lend(until <-chan struct{}) {
	file, err := os.Open(c.path(lockFile))
	if err != nil {
		return
	}
	const shared = true
	if until == nil || lentByte.TakeWithin(file, shared, settleTime) != nil {
		_ = file.Close()
		return
	}
	go func() {
		<-until
		_ = file.Close()
	}()
}

// awaitPredecessors returns a channel that is closed once no earlier controller has a request with the workload's
// pods. It is nil if none has now.
func (c *controller) awaitPredecessors() <-chan struct{} {
	file, err := os.OpenFile(c.path(lockFile), os.O_RDWR, 0)
	if err != nil {
		return nil
	}
	release := func() {
		lentByte.Release(file)
		_ = file.Close()
	}
	if !errors.Is(lentByte.TryTake(file), lock.ErrHeld) {
		release()
		return nil
	}
	returned := make(chan struct{})
	go func() {
		_ = lentByte.Take(file)
		release()
		close(returned)
	}()
	return returned
}

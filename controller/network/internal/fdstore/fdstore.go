// Package fdstore keeps descriptors open for as long as any of several processes lives.
//
// A Store is a pair of sockets with one message waiting in it, which carries the descriptors. The kernel closes them
// with the last copy of the sockets. A process that holds those needs to do nothing else, and need not be told when
// the content changes.
package fdstore

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"podinit/internal/ingress"
)

// perMessage is under the kernel's limit of 253. Further descriptors go in a store of their own, which is the last
// descriptor of the message.
const perMessage = 250

// A Store is for one goroutine at a time, but for Share.
type Store struct{ ends [2]int }

// An ID tells a store's sockets from a process's other descriptors. It holds their inode numbers.
type ID [2]uint64

const sendingEnd, receivingEnd = 0, 1

// New returns an empty store.
func New() (*Store, error) {
	// Only a socket of this type both keeps messages apart and reports the length of all that wait.
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	return &Store{ends}, nil
}

// ID identifies the store until the machine restarts.
func (s *Store) ID() (id ID) {
	for i, end := range s.ends {
		var stat unix.Stat_t
		_ = unix.Fstat(end, &stat)
		id[i] = stat.Ino
	}
	return id
}

// Borrow copies a store from a process that holds it.
func Borrow(pid int, id ID) (*Store, error) {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	defer func() { _ = unix.Close(process) }()
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	entries, err := os.ReadDir(dir)
	s := &Store{[2]int{-1, -1}}
	for _, entry := range entries {
		target, _ := os.Readlink(dir + entry.Name())
		i := slices.IndexFunc(id[:], func(inode uint64) bool { return target == fmt.Sprintf("socket:[%d]", inode) })
		if i >= 0 && s.ends[i] < 0 {
			number, _ := strconv.Atoi(entry.Name())
			s.ends[i], err = unix.PidfdGetfd(process, number, 0)
		}
	}
	if s.ID() != id {
		s.Close()
		return nil, errors.Join(fmt.Errorf("process %d does not give it up", pid), err)
	}
	return s, nil
}

// Share returns new descriptors of the store, for another process to hold.
func (s *Store) Share() (copies []int, err error) {
	for _, end := range s.ends {
		fd, err := unix.FcntlInt(uintptr(end), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			closeAll(copies)
			return nil, os.NewSyscallError("dup", err)
		}
		copies = append(copies, fd)
	}
	return copies, nil
}

// Put replaces the content. The text must not be empty. The caller keeps its descriptors.
func (s *Store) Put(text []byte, descriptors []int) error {
	if len(descriptors) > perMessage {
		rest, err := New()
		if err != nil {
			return err
		}
		defer rest.Close()
		if err := rest.Put([]byte{0}, descriptors[perMessage:]); err != nil {
			return err
		}
		descriptors = append(descriptors[:perMessage:perMessage], rest.ends[receivingEnd])
	}
	err := unix.Sendmsg(s.ends[sendingEnd], text, unix.UnixRights(descriptors...), nil, unix.MSG_NOSIGNAL)
	if err != nil {
		return os.NewSyscallError("sendmsg", err)
	}
	_, err = keepLatest(s.ends[receivingEnd])
	return err
}

// keepLatest drops all messages but the last, and returns the length of that.
func keepLatest(socket int) (int, error) {
	for {
		first, _, err := unix.Recvfrom(socket, nil, unix.MSG_PEEK|unix.MSG_TRUNC)
		if err != nil {
			return 0, os.NewSyscallError("recvfrom", err)
		}
		all, err := unix.IoctlGetInt(socket, unix.SIOCINQ)
		if err != nil || all <= first {
			return first, os.NewSyscallError("ioctl", err)
		}
		if _, _, err := unix.Recvfrom(socket, nil, 0); err != nil {
			return 0, os.NewSyscallError("recvfrom", err)
		}
	}
}

// Get returns the content, with descriptors that are the caller's to close.
func (s *Store) Get() (text []byte, descriptors []int, err error) { return peek(s.ends[receivingEnd]) }

func peek(socket int) (text []byte, descriptors []int, err error) {
	length, err := keepLatest(socket)
	if err != nil {
		return nil, nil, err
	}
	text = make([]byte, length)
	control := make([]byte, unix.CmsgSpace(4*(perMessage+1)))
	_, controlLength, flags, _, err := unix.Recvmsg(socket, text, control, unix.MSG_PEEK|unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil, nil, os.NewSyscallError("recvmsg", err)
	}
	descriptors = ingress.ReceivedDescriptors(control[:controlLength])
	if flags&unix.MSG_CTRUNC != 0 {
		closeAll(descriptors)
		return nil, nil, os.NewSyscallError("recvmsg", unix.EMFILE)
	}
	if len(descriptors) <= perMessage {
		return text, descriptors, nil
	}
	_, rest, err := peek(descriptors[perMessage])
	if err != nil {
		closeAll(descriptors)
		return nil, nil, err
	}
	_ = unix.Close(descriptors[perMessage])
	return text, append(descriptors[:perMessage], rest...), nil
}

// Close lets go of this process's copy.
func (s *Store) Close() { closeAll(s.ends[:]) }

func closeAll(descriptors []int) {
	for _, fd := range descriptors {
		_ = unix.Close(fd)
	}
}

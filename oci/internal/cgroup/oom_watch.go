package cgroup

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// WatchOOM calls notify, from another goroutine, each time that g runs out of memory. It takes no
// thread meanwhile. Call stop before g is removed, which on v1 looks the same.
func (g Group) WatchOOM(notify func()) (stop func(), err error) {
	switch d := g.memory(); {
	case d == nil:
		return nil, errors.New("no memory controller is mounted")
	case d.V2:
		return d.watchEvents(notify)
	default:
		return d.watchOOMControl(notify)
	}
}

// watchOOMControl has a v1 cgroup signal an eventfd.
func (d Dir) watchOOMControl(notify func()) (stop func(), err error) {
	control, err := d.open("memory.oom_control", unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(control) }()
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("eventfd", err)
	}
	events := os.NewFile(uintptr(fd), "oom")
	if err := d.write("cgroup.event_control", fmt.Sprintf("%d %d", fd, control)); err != nil {
		return nil, errors.Join(err, events.Close())
	}
	go func() {
		for count := make([]byte, 8); ; notify() {
			if _, err := events.Read(count); err != nil {
				return
			}
		}
	}()
	return func() { _ = events.Close() }, nil
}

// watchEvents follows the count of kills in a v2 cgroup. The file tells of a change by EPOLLPRI, which Go's
// poller does not ask for, so it is put in an epoll set of its own. inotify would soon use up root's instances.
func (d Dir) watchEvents(notify func()) (stop func(), err error) {
	file, err := d.open("memory.events", unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	set, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err == nil {
		wanted := &unix.EpollEvent{Events: unix.EPOLLPRI}
		err = errors.Join(unix.EpollCtl(set, unix.EPOLL_CTL_ADD, file, wanted), unix.SetNonblock(set, true))
	}
	if err != nil {
		closeAll([]int{file, set})
		return nil, fmt.Errorf("watch memory.events: %w", err)
	}
	changes := os.NewFile(uintptr(set), "oom")
	go func() {
		defer func() { _ = unix.Close(file) }()
		raw, err := changes.SyscallConn()
		if err != nil {
			return
		}
		told := "0"
		_ = raw.Read(func(uintptr) (done bool) {
			// Reading the file is what clears its event.
			text, err := readAll(file)
			if kills := field(text, "oom_kill"); err == nil && kills != told {
				told = kills
				notify()
			}
			return err != nil
		})
	}()
	return func() { _ = changes.Close() }, nil
}

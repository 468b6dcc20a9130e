package network

import (
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A watch is the descriptors by which a helper learns that the host has changed.
type watch struct {
	// Events become readable at a change. Held only have to stay open.
	Events, Held []int
}

// renew forgets what has happened so far, and watches the default routes and the files.
func (w *watch) renew(files []string) error {
	closeAll(slices.Concat(w.Events, w.Held))
	*w = watch{}
	var routesErr, filesErr error
	if err := w.addRoutes(); err != nil {
		routesErr = fmt.Errorf("watch the host's routes: %w", err)
	}
	if err := w.addFiles(files); err != nil {
		filesErr = fmt.Errorf("watch the host's %s: %w", hostResolvConf, err)
	}
	return errors.Join(routesErr, filesErr)
}

// addRoutes subscribes to changes of the default routes.
func (w *watch) addRoutes() error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	w.Events = append(w.Events, fd)
	// The filter passes only default routes, since others come and go with every container on a host.
	const prefixLength = unix.SizeofNlMsghdr + 1
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: prefixLength},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: 0, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SizeofNlMsghdr},
		{Code: unix.BPF_RET, K: 0},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_ = unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &program)
	groups := &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: unix.RTMGRP_IPV4_ROUTE | unix.RTMGRP_IPV6_ROUTE}
	return os.NewSyscallError("bind", unix.Bind(fd, groups))
}

// A node is a file, symlink or directory on the way to a watched file.
type node struct {
	path          string
	device, inode uint64
	events        uint32
}

// nodesOf resolves a path as the kernel does, and lists all whose change could change what the path holds.
// It watches a directory's entries only where one is missing, so other files of /etc do not wake the helper.
func nodesOf(path string) (nodes []node) {
	const (
		maxLinks = 40
		gone     = unix.IN_DELETE_SELF | unix.IN_MOVE_SELF
		// A file that is replaced while it is open shows only a change in its count of links.
		changed = gone | unix.IN_ATTRIB | unix.IN_MODIFY
	)
	add := func(path string, events uint32) {
		var stat unix.Stat_t
		_ = unix.Lstat(path, &stat)
		nodes = append(nodes, node{path: path, device: stat.Dev, inode: stat.Ino, events: events})
	}
	dir, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0 && links < maxLinks; {
		next := filepath.Join(dir, rest[0])
		rest = rest[1:]
		info, err := os.Lstat(next)
		switch {
		case err != nil:
			add(dir, gone|unix.IN_CREATE|unix.IN_MOVED_TO)
			return nodes
		case info.IsDir():
			add(next, gone)
			dir = next
		case info.Mode().Type() == os.ModeSymlink:
			add(next, changed)
			target, _ := os.Readlink(next)
			if filepath.IsAbs(target) {
				dir = "/"
			}
			rest = append(strings.Split(target, "/"), rest...)
			links++
		default:
			add(next, changed)
			return nodes
		}
	}
	return nodes
}

func nodesOfAll(files []string) (nodes []node) {
	for _, file := range files {
		nodes = append(nodes, nodesOf(file)...)
	}
	return nodes
}

// A user may have only 128 inotify instances by default, which all of their programs share. So helpers that
// watch the same nodes form groups. The first has the instance, and listens on an abstract socket. The others
// connect and are never accepted: they wake when it closes the socket, as it does in each round and at its end.
const (
	groupSize = 32
	maxGroups = 256
)

// addFiles leads or joins the first group that watches these files and has room.
func (w *watch) addFiles(files []string) error {
	nodes := nodesOfAll(files)
	if len(nodes) == 0 {
		return nil
	}
	// Within a user namespace every user is 0, so the map of ids tells them apart.
	ids, _ := os.ReadFile("/proc/self/uid_map")
	key := fnv.New64a()
	_, _ = key.Write(fmt.Append(ids, nodes))
	for group := range maxGroups {
		address := &unix.SockaddrUnix{Name: fmt.Sprintf("@podinit-resolver-%x-%d", key.Sum64(), group)}
		fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
		if err != nil {
			return os.NewSyscallError("socket", err)
		}
		if unix.Bind(fd, address) == nil {
			return w.lead(fd, files, nodes)
		}
		if unix.Connect(fd, address) == nil && isOwnUser(fd) {
			w.Events = append(w.Events, fd)
			return nil
		}
		_ = unix.Close(fd)
	}
	return w.addNodes(files, nodes)
}

// lead watches for a group. It listens only once the nodes are watched, so that those who join miss nothing.
func (w *watch) lead(socket int, files []string, nodes []node) error {
	err := w.addNodes(files, nodes)
	if err == nil {
		err = os.NewSyscallError("listen", unix.Listen(socket, groupSize-2))
	}
	if err != nil {
		_ = unix.Close(socket)
		return err
	}
	w.Held = append(w.Held, socket)
	return nil
}

// isOwnUser reports whether a group's leader is of this user. Any user can bind an abstract name.
func isOwnUser(socket int) bool {
	peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	return err == nil && int(peer.Uid) == os.Geteuid()
}

// addNodes watches the nodes with an inotify instance of this helper's own.
func (w *watch) addNodes(files []string, nodes []node) error {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	if err != nil {
		return fmt.Errorf("inotify_init1: %w; see fs.inotify.max_user_instances", err)
	}
	w.Events = append(w.Events, fd)
	for _, n := range nodes {
		_, err := unix.InotifyAddWatch(fd, n.path, n.events|unix.IN_DONT_FOLLOW|unix.IN_MASK_ADD)
		if errors.Is(err, unix.ENOSPC) {
			return fmt.Errorf("inotify_add_watch: %w; see fs.inotify.max_user_watches", err)
		}
	}
	if slices.Equal(nodes, nodesOfAll(files)) {
		return nil
	}
	// The files have changed meanwhile. A descriptor that is ready from the start brings another round at once.
	ready, err := unix.Eventfd(1, unix.EFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("eventfd", err)
	}
	w.Events = append(w.Events, ready)
	return nil
}

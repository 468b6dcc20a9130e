// Package users makes and joins user namespaces, for a caller that is the host's root and stays so.
//
// A threaded program cannot enter a user namespace. So a brief child does what must be done inside,
// and the caller makes the container's mounts from outside, with the file ids of the namespace's root.
package users

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/oci/internal/runspec"
	"podinit/oci/internal/spawn"
	"podinit/oci/internal/task"
	"podinit/oci/internal/thread"
)

// A Namespace is a user namespace that this process holds open.
type Namespace struct {
	FD  int
	IDs *runspec.IDMaps
}

// New makes a namespace.
func New(ids *runspec.IDMaps) (*Namespace, error) {
	n := &Namespace{IDs: ids}
	err := visit(&spawn.Plan{Namespaces: unix.CLONE_NEWUSER}, func(dir string) (err error) {
		if err := errors.Join(writeMap(dir+"uid_map", ids.Users), writeMap(dir+"gid_map", ids.Groups)); err != nil {
			return err
		}
		n.FD, err = unix.Open(dir+"ns/user", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("make a user namespace: %w", err)
	}
	return n, nil
}

// Join takes over the descriptor of a namespace that exists, and reads its ids.
func Join(fd int) (*Namespace, error) {
	n := &Namespace{FD: fd}
	plan := &spawn.Plan{}
	task.EnterUsers(plan, fd, nil)
	err := visit(plan, func(dir string) (err error) {
		n.IDs, err = readMaps(dir)
		return err
	})
	if err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

// Close lets the namespace go. n may be nil.
func (n *Namespace) Close() {
	if n != nil {
		_ = unix.Close(n.FD)
	}
}

// IDsOf returns the ids of a process's namespace.
func IDsOf(pid int) (*runspec.IDMaps, error) { return readMaps(procDir(pid)) }

func procDir(pid int) string { return "/proc/" + strconv.Itoa(pid) + "/" }

func writeMap(name string, ranges []specs.LinuxIDMapping) error {
	var text []byte
	for _, r := range ranges {
		text = fmt.Appendln(text, r.ContainerID, r.HostID, r.Size)
	}
	if err := os.WriteFile(name, text, 0); err != nil {
		return fmt.Errorf("map the ids %q: %w", text, errors.Unwrap(err))
	}
	return nil
}

func readMaps(dir string) (*runspec.IDMaps, error) {
	users, userErr := os.ReadFile(dir + "uid_map")
	groups, groupErr := os.ReadFile(dir + "gid_map")
	return &runspec.IDMaps{Users: ParseMap(string(users)), Groups: ParseMap(string(groups))},
		errors.Join(userErr, groupErr)
}

// ParseMap reads ranges of three numbers each: the first id inside, the first on the host, and the count.
// Whatever is not a digit parts them, so it takes both the kernel's form and containerd's "0:65536:100".
func ParseMap(text string) (ranges []specs.LinuxIDMapping) {
	var numbers []uint32
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r < '0' || r > '9' }) {
		number, err := strconv.ParseUint(word, 10, 32)
		if err != nil {
			return nil
		}
		numbers = append(numbers, uint32(number))
	}
	for ; len(numbers) >= 3; numbers = numbers[3:] {
		ranges = append(ranges, specs.LinuxIDMapping{ContainerID: numbers[0], HostID: numbers[1], Size: numbers[2]})
	}
	return ranges
}

// visit forks a child that carries out the plan, and calls look with its directory in /proc while it waits.
func visit(plan *spawn.Plan, look func(dir string) error) (err error) {
	plan.Pause()
	var child *spawn.Child
	thread.OffMain(func() { child, err = plan.Fork() })
	if err != nil {
		return err
	}
	defer spawn.Discard(child.Pid)
	defer child.Close()
	if err := child.AwaitPause(); err != nil {
		return err
	}
	return look(procDir(child.Pid))
}

// asRoot begins a plan whose child is the namespace's root.
func (n *Namespace) asRoot() *spawn.Plan {
	plan := &spawn.Plan{}
	task.EnterUsers(plan, n.FD, nil)
	task.BecomeRoot(plan)
	return plan
}

// Unshare makes the namespaces that the CLONE_NEW* flags name, as n's own, and moves the calling
// thread to them. The thread must be one that is thrown away.
func (n *Namespace) Unshare(flags int) error {
	plan := n.asRoot()
	plan.Call("unshare", unix.SYS_UNSHARE, uintptr(flags))
	return visit(plan, func(dir string) error {
		process, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer func() { _ = unix.Close(process) }()
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return err
		}
		names := map[int]string{
			unix.CLONE_NEWNS: "mnt", unix.CLONE_NEWNET: "net", unix.CLONE_NEWIPC: "ipc", unix.CLONE_NEWUTS: "uts",
		}
		for flag, name := range names {
			if flags&flag == 0 {
				continue
			}
			fd, err := unix.Openat(process, "ns/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
			if err != nil {
				return err
			}
			if err := errors.Join(unix.Setns(fd, flag), unix.Close(fd)); err != nil {
				return err
			}
		}
		return nil
	})
}

// WriteFiles writes each text to the file of that name as n's root, in the calling thread's other namespaces.
// The kernel lets only that user set the sysctls of its IPC namespace, and reads ids in a value as the writer's.
func (n *Namespace) WriteFiles(texts map[string]string) error {
	plan := n.asRoot()
	for name, text := range texts {
		task.WriteFile(plan, "write "+name, unix.AT_FDCWD, name, text)
	}
	return visit(plan, func(string) error { return nil })
}

// OwnNewFiles has all that the calling thread makes from now on belong to n's root. The thread keeps its
// capabilities, and must be one that is thrown away. If n is nil, nothing changes.
func (n *Namespace) OwnNewFiles() error {
	if n == nil {
		return nil
	}
	header, held := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	// New file ids take the capabilities for files away, and reset the whole process's dumpable flag.
	err := errors.Join(
		unix.Capget(header, &held[0]),
		unix.Setfsgid(n.IDs.HostGID(0)),
		unix.Setfsuid(n.IDs.HostUID(0)),
		unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0),
		unix.Capset(header, &held[0]),
	)
	if err != nil {
		return fmt.Errorf("take the file ids of the user namespace's root: %w", err)
	}
	return nil
}

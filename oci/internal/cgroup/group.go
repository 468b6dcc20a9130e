// Package cgroup makes, limits, freezes and empties cgroups on v1, hybrid and v2 hosts.
//
// It writes the files itself, where the opencontainers manager would cost
// 2 ms an app: that one joins every v1 hierarchy, and moves processes by pid,
// which waits for an RCU grace period. It would also bring D-Bus and an eBPF
// library into the core. The tests hold this package's limits to that manager's.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Dir is a cgroup's directory in one hierarchy.
type Dir struct {
	Path string `json:"path"`
	// Mount is the hierarchy's usual place under /sys/fs/cgroup: "memory",
	// "cpu,cpuacct", "unified", or "" on a v2 host.
	Mount string `json:"mount"`
	// Controllers are those that work here.
	Controllers []string `json:"controllers,omitempty"`
	V2          bool     `json:"v2,omitempty"`
}

// Group is one cgroup, in each hierarchy that podinit uses. It need not exist.
type Group []Dir

// Child names a cgroup below g.
func (g Group) Child(name string) Group {
	child := slices.Clone(g)
	for i := range child {
		child[i].Path += "/" + name
	}
	return child
}

// Under names g as it is seen when its hierarchies are mounted under root.
func (g Group) Under(root string) Group {
	moved := slices.Clone(g)
	for i := range moved {
		moved[i].Path = filepath.Join(root, moved[i].Mount)
	}
	return moved
}

// OnlyV2 reports whether the host has the unified hierarchy alone.
func (g Group) OnlyV2() bool { return len(g) == 1 && g[0].V2 && g[0].Mount == "" }

// Has reports whether a controller works in g.
func (g Group) Has(controller string) bool { return g.with(controller) != nil }

func (g Group) with(controller string) *Dir {
	return g.find(func(d Dir) bool { return slices.Contains(d.Controllers, controller) })
}

func (g Group) unified() *Dir { return g.find(func(d Dir) bool { return d.V2 }) }

func (g Group) find(match func(Dir) bool) *Dir {
	if i := slices.IndexFunc(g, match); i >= 0 {
		return &g[i]
	}
	return nil
}

// Create makes whichever of g's directories are missing.
func (g Group) Create() error {
	for _, d := range g {
		if err := unix.Mkdir(d.Path, 0o755); err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("make cgroup %s: %w", d.Path, err)
		}
	}
	return nil
}

// Delegate lets g's children use its controllers. On v2, g must hold no process.
func (g Group) Delegate() error {
	if d := g.unified(); d != nil && len(d.Controllers) > 0 {
		return d.write(subtreeControl, "+"+strings.Join(d.Controllers, " +"))
	}
	return nil
}

// Remove removes g and all below it. They must hold no process.
func (g Group) Remove() error {
	if len(g) > 1 {
		// Hierarchies mostly have the same children, and to list each is slow. What this misses is found below.
		for _, child := range g[0].children() {
			_ = g.Child(filepath.Base(child.Path)).Remove()
		}
	}
	var errs []error
	for _, d := range g {
		errs = append(errs, d.remove())
	}
	return errors.Join(errs...)
}

func (d Dir) remove() error {
	err := unix.Rmdir(d.Path)
	if errors.Is(err, unix.EBUSY) {
		for _, child := range d.children() {
			if err := child.remove(); err != nil {
				return err
			}
		}
		err = unix.Rmdir(d.Path)
	}
	// A read-only mount refuses even to look for the directory.
	if err != nil && !errors.Is(unix.Access(d.Path, unix.F_OK), unix.ENOENT) {
		return fmt.Errorf("remove cgroup %s: %w", d.Path, err)
	}
	return nil
}

func (d Dir) children() (children []Dir) {
	// A directory has two links, and one more for each child.
	if stat := new(unix.Stat_t); unix.Stat(d.Path, stat) != nil || stat.Nlink == 2 {
		return nil
	}
	entries, _ := os.ReadDir(d.Path)
	for _, entry := range entries {
		if entry.IsDir() {
			child := d
			child.Path += "/" + entry.Name()
			children = append(children, child)
		}
	}
	return children
}

// open avoids os.File, which would register each file with the poller.
func (d Dir) open(file string, flags int) (int, error) {
	fd, err := unix.Open(d.Path+"/"+file, flags|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, &fs.PathError{Op: "open", Path: d.Path + "/" + file, Err: err}
	}
	return fd, nil
}

func (d Dir) write(file string, values ...string) error {
	fd, err := d.open(file, unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	for _, value := range values {
		_, err := unix.Write(fd, []byte(value))
		// Any signal, even the Go runtime's own, makes the kernel give up on a v1 memory limit.
		for errors.Is(err, unix.EINTR) {
			_, err = unix.Write(fd, []byte(value))
		}
		if err != nil {
			return fmt.Errorf("set %s to %q: %w", file, value, err)
		}
	}
	return nil
}

func (d Dir) read(file string) (string, error) {
	fd, err := d.open(file, unix.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer func() { _ = unix.Close(fd) }()
	return readAll(fd)
}

func readAll(fd int) (string, error) {
	// Most files fit, and the buffer then stays on the stack.
	text := make([]byte, 0, 1024)
	for {
		text = slices.Grow(text, 512)
		n, err := unix.Pread(fd, text[len(text):cap(text)], int64(len(text)))
		if n <= 0 {
			return string(text), err
		}
		text = text[:len(text)+n]
	}
}

// field finds the value of key in a file of "key value" lines.
func field(text, key string) string {
	for line := range strings.Lines(text) {
		if value, found := strings.CutPrefix(line, key+" "); found {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

package lifecycle

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"podinit/internal/atomicfile"
	"podinit/internal/procstat"
	"podinit/internal/remove"
	"podinit/oci/internal/runspec"
)

// What is in a container's directory.
const (
	recordFile = "podinit.json"
	// configFile is the bundle's as it was at create, with the resources of any update.
	configFile = "config.json"
	// startFIFO has a reader for as long as the fast engine's process waits.
	startFIFO       = "start"
	libcontainerDir = "libcontainer"
)

const recordVersion = 1

// A record is all that the common verbs need, so that they parse no config.
type record struct {
	Version     int               `json:"version"`
	ID          string            `json:"id"`
	Engine      runspec.Engine    `json:"engine"`
	Bundle      string            `json:"bundle"`
	Rootfs      string            `json:"rootfs"`
	Created     time.Time         `json:"created"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// Pid is 0 until the creation is done. With StartTime, in clock ticks since
	// boot, it names one process for good.
	Pid       int    `json:"pid,omitempty"`
	StartTime uint64 `json:"startTime,omitempty"`
	OwnPids   bool   `json:"ownPids,omitempty"`
	// OwnUsers says that it has a user namespace.
	OwnUsers bool `json:"ownUsers,omitempty"`
	HasHooks bool `json:"hasHooks,omitempty"`
	// Cgroup gives the directory for each controller, and for "" the unified one.
	Cgroup          map[string]string `json:"cgroup"`
	SystemdCgroup   bool              `json:"systemdCgroup,omitempty"`
	RootlessCgroups bool              `json:"rootlessCgroups,omitempty"`
	NoNewKeyring    bool              `json:"noNewKeyring,omitempty"`
}

// Container is one of a Runtime's containers, as its directory describes it.
type Container struct {
	runtime *Runtime
	dir     string
	record  record
	// held is the directory, while this process has its lock.
	held *os.File
	// origin is nil unless this process has created the container.
	origin *origin
}

func (r *Runtime) container(id string) *Container {
	return &Container{runtime: r, dir: filepath.Join(r.Root, id)}
}

func alreadyExists(id string) error { return fmt.Errorf("a container with id %s already exists", id) }

func checkID(id string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-."
	if id == "" || id == "." || id == ".." || len(id) > unix.NAME_MAX || strings.Trim(id, allowed) != "" {
		return fmt.Errorf("invalid container id %q: use up to %d letters, digits and %s", id, unix.NAME_MAX, "_+-.")
	}
	return nil
}

// Load finds a container by its id.
func (r *Runtime) Load(id string) (*Container, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	c := r.container(id)
	return c, c.read()
}

// List gives the containers in the order of their ids.
func (r *Runtime) List() (all []*Container, err error) {
	entries, err := os.ReadDir(r.Root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if c, err := r.Load(entry.Name()); err == nil {
			all = append(all, c)
		} else if !errors.Is(err, errNotExist) {
			r.Reporter.Warn(err)
		}
	}
	return all, nil
}

func (c *Container) path(name string) string { return filepath.Join(c.dir, name) }

// read loads the record from the container's directory.
func (c *Container) read() error {
	text, err := os.ReadFile(c.path(recordFile))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return errNotExist
	} else if err != nil {
		return err
	}
	c.record = record{}
	// A newer format may give a field another type, which leaves the version readable.
	err = json.Unmarshal(text, &c.record)
	if c.record.Version > recordVersion {
		const message = "%s has version %d, and this podinit reads up to %d; use the podinit that made the container"
		return fmt.Errorf(message, c.path(recordFile), c.record.Version, recordVersion)
	} else if err != nil {
		return fmt.Errorf("%s: %w", c.path(recordFile), err)
	}
	return nil
}

func (c *Container) save() error {
	text, err := json.Marshal(&c.record)
	if err != nil {
		return err
	}
	return c.replace(recordFile, text)
}

func (c *Container) replace(name string, text []byte) error {
	return atomicfile.Write(c.path(name), text, 0o600, atomicfile.Unsynced)
}

// claim makes the directory, and locks it.
func (c *Container) claim() error {
	if err := os.MkdirAll(filepath.Dir(c.dir), 0o700); err != nil {
		return err
	}
	if err := os.Mkdir(c.dir, 0o711); errors.Is(err, fs.ErrExist) {
		return alreadyExists(c.record.ID)
	} else if err != nil {
		return err
	}
	return c.flock(unix.LOCK_EX)
}

func (c *Container) flock(how int) (err error) {
	if c.held, err = os.Open(c.dir); errors.Is(err, fs.ErrNotExist) {
		return errNotExist
	} else if err != nil {
		return err
	}
	if err = unix.Flock(int(c.held.Fd()), how); err == nil {
		// It may have been deleted meanwhile, and its id taken again.
		locked, _ := c.held.Stat()
		if current, _ := os.Stat(c.dir); !os.SameFile(locked, current) {
			err = errNotExist
		}
	}
	if err != nil {
		c.unlock()
	}
	return err
}

// lock waits for other verbs that change the container, and reads what they left.
func (c *Container) lock() error {
	if err := c.flock(unix.LOCK_EX); err != nil {
		return err
	}
	meant := c.record.Created
	err := c.read()
	if err == nil && !c.record.Created.Equal(meant) {
		// It has been deleted since it was found, and this is the next one of its id.
		err = errNotExist
	}
	if err != nil {
		c.unlock()
	}
	return err
}

func (c *Container) unlock() {
	_ = c.held.Close()
	c.held = nil
}

// removeFiles takes the record last, so that a delete that is cut short can be repeated.
func (c *Container) removeFiles() error {
	for _, name := range []string{startFIFO, configFile, libcontainerDir} {
		if err := remove.Tree(c.path(name)); err != nil {
			return err
		}
	}
	return remove.Tree(c.dir)
}

// removeUnrecorded clears what a create leaves if it is killed at once. It
// leaves any other directory alone, since containerd gives all runtimes one root.
func (c *Container) removeUnrecorded() error {
	if c.flock(unix.LOCK_EX) != nil {
		return nil
	}
	defer c.unlock()
	if c.read() == nil {
		if err := c.requireRemover(); err != nil {
			return err
		}
		return c.destroy()
	}
	entries, _ := os.ReadDir(c.dir)
	for _, entry := range entries {
		if atomicfile.IsDraft(entry.Name()) {
			_ = os.Remove(c.path(entry.Name()))
		}
	}
	_ = os.Remove(c.dir)
	return nil
}

// adopt records the container's process, a child of this one.
func (c *Container) adopt(pid int) error {
	stat, err := procstat.Read(pid)
	if err != nil {
		return err
	}
	c.record.Pid, c.record.StartTime = pid, stat.StartTime
	return c.save()
}

func (c *Container) isAlive() bool {
	stat, err := procstat.Read(c.record.Pid)
	return err == nil && stat.StartTime == c.record.StartTime && !stat.Ended
}

// openProcess gives a pidfd of the container's process. The start time is
// checked after it is open, so it cannot be that of a later owner of the pid.
func (c *Container) openProcess() (int, error) {
	process, err := unix.PidfdOpen(c.record.Pid, 0)
	if !c.isAlive() {
		_ = unix.Close(process)
		return -1, ErrNotRunning
	} else if err != nil {
		return -1, fmt.Errorf("open the container's process: %w", err)
	}
	return process, nil
}

const statePaused specs.ContainerState = "paused"

// Status returns the container's status. It is worked out from the kernel each time, so no verb
// that dies can leave it wrong.
func (c *Container) Status() specs.ContainerState {
	if c.record.Pid == 0 && c.held == nil {
		if err := c.flock(unix.LOCK_SH | unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
			return specs.StateCreating
		} else if err == nil {
			_ = c.read()
			c.unlock()
		}
	}
	switch {
	case !c.isAlive():
		return specs.StateStopped
	case c.freezer().IsFrozen():
		return statePaused
	case c.awaitsStart():
		return specs.StateCreated
	default:
		return specs.StateRunning
	}
}

func (c *Container) awaitsStart() bool {
	if c.record.Engine == runspec.Libcontainer {
		_, err := os.Lstat(c.execFIFO())
		return err == nil
	}
	fifo, err := c.openStartFIFO()
	_ = unix.Close(fifo)
	return err == nil
}

func (c *Container) openStartFIFO() (int, error) {
	return unix.Open(c.path(startFIFO), unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
}

// State is the specification's, and what runc adds to it.
type State struct {
	Version     string               `json:"ociVersion"`
	ID          string               `json:"id"`
	Pid         int                  `json:"pid"`
	Status      specs.ContainerState `json:"status"`
	Bundle      string               `json:"bundle"`
	Rootfs      string               `json:"rootfs"`
	Created     time.Time            `json:"created"`
	Annotations map[string]string    `json:"annotations,omitempty"`
	Engine      runspec.Engine       `json:"engine"`
}

// State describes the container as it is now.
func (c *Container) State() State {
	status, r := c.Status(), &c.record
	state := State{specs.Version, r.ID, r.Pid, status, r.Bundle, r.Rootfs, r.Created, r.Annotations, r.Engine}
	if status == specs.StateStopped {
		state.Pid = 0
	}
	return state
}

// Spec is the config that the container was made from, whatever has happened to its bundle.
// The caller must not change it, and only a container that was loaded shows an update in it.
func (c *Container) Spec() (*specs.Spec, error) {
	if c.origin != nil {
		return c.origin.plan.bundle.Spec, nil
	}
	return c.storedSpec()
}

func (c *Container) storedSpec() (*specs.Spec, error) {
	spec, _, err := readSpec(c.path(configFile))
	return spec, err
}

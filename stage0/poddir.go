package stage0

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"podinit/oci"
)

// stateVersion is the version of a pod's directory and of its state file.
const stateVersion = 1

// stateFile is locked for as long as the launcher or PID 1 lives.
const stateFile = "state.json"

// state is what a later launcher needs to clear up after one that was killed.
type state struct {
	Version int        `json:"version"`
	Cgroup  oci.Cgroup `json:"cgroup"`
}

// A podDir is a pod's directory under the state root, held by its lock.
type podDir struct {
	root, path string
	lock       *os.File
}

func claimPodDir(root, name string) (*podDir, error) {
	pods := filepath.Join(root, "pods")
	err := os.MkdirAll(pods, 0o700)
	if err == nil {
		// PID 1 masks the root by its real path.
		root, err = realPath(root)
	}
	if err != nil {
		return nil, fmt.Errorf("make the state directory: %w; choose another with --root", err)
	}
	d := &podDir{root: root, path: filepath.Join(root, "pods", name)}
	for d.lock == nil {
		if d.lock, err = d.tryLock(); errors.Is(err, unix.EWOULDBLOCK) {
			return nil, fmt.Errorf("a pod named %s is already running; stop it, or give this one another name with --name", name)
		} else if err != nil {
			_ = unix.Rmdir(d.path)
			return nil, fmt.Errorf("make the pod's directory: %w; choose another place with --root", err)
		}
	}
	if err := d.clearRemains(); err != nil {
		_ = d.lock.Close()
		return nil, fmt.Errorf("clear up after an earlier pod named %s: %w", name, err)
	}
	return d, nil
}

func realPath(name string) (string, error) {
	name, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(name)
}

// tryLock returns nil if the directory's last owner removed it meanwhile.
func (d *podDir) tryLock() (*os.File, error) {
	if err := os.Mkdir(d.path, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	name := filepath.Join(d.path, stateFile)
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if info, statErr := os.Lstat(d.path); errors.Is(err, os.ErrNotExist) && (statErr != nil || info.IsDir()) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
		err = unix.Fstat(int(file.Fd()), &stat)
	}
	if err != nil || stat.Nlink == 0 {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// clearRemains removes what a pod left whose launcher was killed.
func (d *podDir) clearRemains() error {
	text, err := io.ReadAll(d.lock)
	if err != nil || len(text) == 0 {
		return err
	}
	// The state is written before anything else is made, so a torn one has no remains.
	var old state
	if json.Unmarshal(text, &old) == nil {
		if old.Version > stateVersion {
			return fmt.Errorf("%s was made by a newer podinit (format %d); use that one, or remove the directory", d.path, old.Version)
		}
		if err := old.Cgroup.Remove(); err != nil {
			return err
		}
	}
	return errors.Join(d.empty(), d.lock.Truncate(0))
}

func (d *podDir) record(cgroup oci.Cgroup) error {
	text, err := json.Marshal(state{stateVersion, cgroup})
	if err == nil {
		_, err = d.lock.WriteAt(append(text, '\n'), 0)
	}
	return err
}

// empty removes all but the state file. Mounts exist only in the pod's own
// namespaces, so this cannot stray into a host path.
func (d *podDir) empty() error {
	entries, err := os.ReadDir(d.path)
	for _, entry := range entries {
		if entry.Name() != stateFile {
			err = errors.Join(err, os.RemoveAll(filepath.Join(d.path, entry.Name())))
		}
	}
	return err
}

// remove takes the state file last, so that the lock covers all the rest.
func (d *podDir) remove() error {
	defer func() { _ = d.lock.Close() }()
	if err := errors.Join(d.empty(), os.Remove(d.lock.Name())); err != nil {
		return err
	}
	// A new pod of this name may already have moved in.
	_ = unix.Rmdir(d.path)
	return nil
}

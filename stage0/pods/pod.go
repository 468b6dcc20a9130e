package pods

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/lock"
	"podinit/internal/record"
	"podinit/manifest"
)

// Pod is a pod under a state root, alive or ended.
type Pod struct {
	// Name is its key: see manifest.Identity.
	Name string
	// Live is whether it was when it was listed.
	Live bool

	root  string
	state State
	// isPrevious has File name the record of the pod before.
	isPrevious bool
	// readErr is why its directory cannot be read.
	readErr error
}

// List lists the pods under root, by name.
func List(root string) ([]*Pod, error) {
	all, err := directories(root)
	return slices.DeleteFunc(all, func(p *Pod) bool {
		return p.readErr == nil && (p.state.Version == 0 || p.state.Remove && !p.Live)
	}), err
}

// directories is List, with the remains of pods that keep no record. It leaves out
// folders that podinit did not make.
func directories(root string) (pods []*Pod, err error) {
	entries, err := os.ReadDir(podsDir(root))
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("%w; pods belong to root, so use sudo", err)
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if entry.IsDir() && manifest.IsKey(entry.Name()) {
			p := &Pod{Name: entry.Name(), root: root}
			if p.look() {
				pods = append(pods, p)
			}
		}
	}
	return pods, nil
}

// Find looks at one pod, which need not exist.
func Find(root, name string) *Pod {
	p := &Pod{Name: name, root: root}
	p.look()
	return p
}

// Exists reports whether the pod is alive, or has a record.
func (p *Pod) Exists() bool {
	return p.Live || p.readErr != nil || p.state.Version != 0 && !p.state.Remove
}

// File is the path of a name in the pod's directory.
func (p *Pod) File(name string) string {
	if rest, inRecord := strings.CutPrefix(name, api.RecordDir); inRecord && p.isPrevious {
		name = previousRecord + rest
	}
	return filepath.Join(podsDir(p.root), p.Name, name)
}

// Previous returns the ended pod that had the name before this one, or nil if its record is gone.
func (p *Pod) Previous() *Pod {
	previous := &Pod{Name: p.Name, root: p.root, isPrevious: true}
	record, err := os.Stat(previous.File(api.RecordDir))
	if err != nil || p.isPrevious {
		return nil
	}
	previous.state = stateOfRecord(record)
	return previous
}

// lookTimeout bounds a reader's wait for a command that is changing the pod's directory.
const lookTimeout = 5 * time.Second

// look reads the pod's state, and reports whether the directory is podinit's.
func (p *Pod) look() (ours bool) {
	p.Live = false
	file, err := os.Open(p.File(stateFile))
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	p.read(file)
	if p.state.Version == 0 || p.state.Life == 0 {
		// The state may be half written, or not written yet.
		p.readAtGate(file)
		lock.Gate.Release(file)
	}
	if errors.Is(p.readErr, errForeignDir) {
		p.readErr = nil
		return false
	}
	return true
}

func (p *Pod) read(file *os.File) {
	p.state, p.readErr = readState(file)
	p.Live = p.state.lifeByte().IsHeld(file)
}

// readAtGate reads the state once no command is changing the directory. The caller releases the gate.
func (p *Pod) readAtGate(file *os.File) {
	_ = lock.Gate.TakeWithin(file, true, lookTimeout)
	p.read(file)
}

// AwaitEnd blocks until neither the pod's launcher nor its PID 1 is left.
func (p *Pod) AwaitEnd() { p.state.lifeByte().Await(p.File(stateFile)) }

// awaitEnding waits for a pod that has stored its result, and reports whether it has ended.
func (p *Pod) awaitEnding() bool {
	if !p.Live {
		return true
	}
	if unix.Access(p.File(api.StatusFile), unix.F_OK) != nil {
		return false
	}
	file, err := os.Open(p.File(stateFile))
	if err != nil {
		return true
	}
	defer func() { _ = file.Close() }()
	return p.state.lifeByte().TakeWithin(file, true, endTimeout) == nil
}

// ErrRemoved means that another command has removed a pod since it was found.
var ErrRemoved = errors.New("has been removed")

// recorded gives what is known of a pod that has ended. If a new pod has taken
// the name since, that is the previous record.
func (p *Pod) recorded() (status *api.Pod, why string, err error) {
	if p.readErr != nil {
		return nil, "", p.readErr
	}
	// A record that is found is whole. Only its absence can be the work of another command.
	status, why = p.readRecord(api.RecordDir)
	if status != nil {
		return status, why, nil
	}
	if p.state.Remove {
		return nil, "", fmt.Errorf("pod %s has ended, and was run with --rm", p.Name)
	}
	records, done := p.settledRecords()
	defer done()
	if records == nil {
		return nil, "", fmt.Errorf("pod %s %w", p.Name, ErrRemoved)
	}
	for _, record := range records {
		status, why = p.readRecord(record)
		if status != nil {
			return status, why, nil
		}
	}
	if len(records) > 1 {
		// The name has passed on, and the record may have gone with an `rm` in between.
		return nil, "", fmt.Errorf("pod %s %w", p.Name, ErrRemoved)
	}
	status, why = Lost(p.StoredIdentity().Key(), time.Unix(p.state.StartTime, 0))
	return status, why, nil
}

// settledRecords lists where the pod's record may be now, and keeps other commands from moving it until done.
func (p *Pod) settledRecords() (records []string, done func()) {
	file, err := os.Open(p.File(stateFile))
	if err != nil {
		return nil, func() {}
	}
	done = func() {
		lock.Gate.Release(file)
		_ = file.Close()
	}
	now := Pod{Name: p.Name, root: p.root}
	now.readAtGate(file)
	var stat unix.Stat_t
	switch {
	case unix.Fstat(int(file.Fd()), &stat) != nil || stat.Nlink == 0 || now.state.Version == 0:
		return nil, done
	case now.Live && now.state.Life != p.state.Life && !p.isPrevious:
		return []string{earlierRecord, previousRecord}, done
	default:
		return []string{api.RecordDir}, done
	}
}

// readRecord reads the result in one of the pod's records, and gives nil if there is none.
func (p *Pod) readRecord(record string) (status *api.Pod, why string) {
	dir, err := os.OpenRoot(p.File(record))
	if err != nil {
		return nil, ""
	}
	defer func() { _ = dir.Close() }()
	// The status is stored last, so the report is read after it.
	text, err := dir.ReadFile(filepath.Base(api.StatusFile))
	if err != nil || json.Unmarshal(text, &status) != nil {
		return nil, ""
	}
	text, _ = dir.ReadFile(filepath.Base(api.WhyFile))
	return status, string(text)
}

// ReasonLost is that of a pod that left no result.
const ReasonLost = "Lost"

// Lost stands in for the result of such a pod.
func Lost(name string, began time.Time) (status *api.Pod, why string) {
	const cause = "it left no result: its PID 1 was killed, the machine restarted, or the disk was full"
	return record.Failure(name, ReasonLost, errors.New(cause), began)
}

// Tidy removes what an ended pod could not: a detached PID 1 has to leave its own cgroup.
func (p *Pod) Tidy() error {
	d, err := lockDir(p.root, p.Name, false)
	if errors.Is(err, ErrNameInUse) || errors.Is(err, errForeignRoot) || errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer d.Release()
	return d.Clear(!d.state.Remove && d.state.Version != 0)
}

// Remove removes an ended pod, with its record.
func (p *Pod) Remove() error {
	_, err := p.remove()
	if errors.Is(err, ErrNameInUse) {
		return fmt.Errorf("pod %s is running; stop it first, or use --force", p.Name)
	}
	return err
}

// remove is Remove, and reports whether it was this call that removed a record.
func (p *Pod) remove() (hadRecord bool, err error) {
	d, err := lockDir(p.root, p.Name, false)
	if errors.Is(err, ErrNameInUse) && Find(p.root, p.Name).awaitEnding() {
		d, err = lockDir(p.root, p.Name, false)
	}
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer d.Release()
	return !d.state.Remove && d.state.Version != 0, d.Purge()
}

// removeEmptyDirs removes what a launcher leaves if it is killed before it has
// made the state file. Only the mode tells such a directory from a user's.
func removeEmptyDirs(root string) {
	entries, _ := os.ReadDir(podsDir(root))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.IsDir() && info.Mode().Perm() == 0o700 {
			_ = unix.Rmdir(filepath.Join(podsDir(root), entry.Name()))
		}
	}
}

// Collect removes every pod that has ended, and returns the names of those that had a record.
// It leaves the record of a pod that went down with the machine, for `resume`.
// A namespace, unless empty, limits it to the pods there.
func Collect(root, namespace string) (removed []string, err error) {
	if err := CheckOwner(root); err != nil {
		return nil, err
	}
	removeEmptyDirs(root)
	pods, err := directories(root)
	for _, p := range pods {
		if p.Live || !p.IsIn(namespace) {
			continue
		}
		if p.awaitsResume() {
			err = errors.Join(err, p.Tidy())
			continue
		}
		switch hadRecord, removeErr := p.remove(); {
		case errors.Is(removeErr, ErrNameInUse):
			// A new pod has taken the name since.
		case removeErr != nil:
			err = errors.Join(err, removeErr)
		case hadRecord:
			removed = append(removed, p.Name)
		}
	}
	return removed, err
}

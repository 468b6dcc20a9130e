package pods

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/api"
	"podinit/internal/lock"
	"podinit/internal/remove"
	"podinit/internal/version"
	"podinit/stage0/network"
)

const (
	// earlierRecord is that of the last pod of a name, until the next has been set up.
	earlierRecord = "earlier"
	// previousRecord is what earlierRecord then becomes.
	previousRecord = "previous"
)

const (
	// gateTimeout bounds the wait for another command that is clearing the directory.
	gateTimeout = time.Minute
	// endTimeout bounds the wait for a pod that has stored its result, but not yet exited.
	endTimeout = 5 * time.Second
)

// A Dir is a pod's directory under the state root, held by its lock. Its holder
// also has the lock's gate, except from Record until the pod is cleared.
type Dir struct {
	Root, Path string
	// Lock is for PID 1 to inherit.
	Lock  *os.File
	state State
	// earlier is set while earlierRecord is kept.
	earlier *State
	// life is the byte that Record took, and cleared says that no process of a pod is left.
	life    lock.Byte
	cleared bool
	// Attachment is set only for the pod's own launcher.
	Attachment *network.Attachment
}

// ErrNameInUse means that a pod of that name is alive.
var ErrNameInUse = errors.New("is already running")

// Claim takes a name for a new pod, and clears what an earlier one left. Other
// commands wait until Record or Release is called.
func Claim(root, name string) (*Dir, error) {
	if err := CheckOwner(root); err != nil {
		return nil, err
	}
	err := os.MkdirAll(podsDir(root), 0o700)
	if err == nil {
		// PID 1 masks the root by its real path.
		root, err = realPath(root)
	}
	if err != nil {
		return nil, fmt.Errorf("make the state directory: %w; choose another with --root", err)
	}
	d, err := makeDir(root, name)
	if errors.Is(err, ErrNameInUse) && Find(root, name).awaitEnding() {
		d, err = makeDir(root, name)
	}
	if errors.Is(err, ErrNameInUse) {
		return nil, fmt.Errorf("%w; stop it, or give this one another name with --name", err)
	}
	if errors.Is(err, errForeignDir) {
		const advice = "give the pod another name with --name, or choose another state root with --root"
		return nil, fmt.Errorf("%w; %s", err, advice)
	}
	if err != nil {
		return nil, err
	}
	if err := d.vacate(); err != nil {
		d.Release()
		return nil, fmt.Errorf("clear up after an earlier pod named %s: %w", name, err)
	}
	return d, nil
}

// makeDir locks the directory, which it makes if need be.
func makeDir(root, name string) (*Dir, error) {
	path := filepath.Join(podsDir(root), name)
	for {
		err := os.Mkdir(path, 0o700)
		if errors.Is(err, os.ErrExist) {
			err = checkOurs(path)
		}
		var d *Dir
		if err == nil {
			d, err = lockDir(root, name, true)
		}
		switch {
		case err == nil, errors.Is(err, ErrNameInUse), errors.Is(err, errForeignDir), errors.Is(err, errNewerFormat):
			return d, err
		case errors.Is(err, os.ErrNotExist) && unix.Access(podsDir(root), unix.F_OK) == nil:
			// Its last holder has removed the directory meanwhile.
		default:
			_ = unix.Rmdir(path)
			return nil, fmt.Errorf("make the pod's directory: %w; choose another place with --root", err)
		}
	}
}

// checkOurs refuses a directory that holds files but no state file. podinit
// makes that file first and removes it last.
func checkOurs(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return fmt.Errorf("%s %w", path, errForeignDir)
	}
	entries, err := os.ReadDir(path)
	isStateFile := func(entry os.DirEntry) bool { return entry.Name() == stateFile && entry.Type().IsRegular() }
	if len(entries) > 0 && !slices.ContainsFunc(entries, isStateFile) {
		return fmt.Errorf("%s %w", path, errForeignDir)
	}
	return err
}

// lockDir takes a pod's directory. It waits for other commands that are clearing it, but not for a pod.
func lockDir(root, name string, create bool) (d *Dir, err error) {
	if err := CheckOwner(root); err != nil {
		return nil, err
	}
	d = &Dir{Root: root, Path: filepath.Join(podsDir(root), name)}
	d.Lock, err = lock.ClaimAtGate(d.file(stateFile), create, gateTimeout)
	if errors.Is(err, lock.ErrHeld) {
		return nil, fmt.Errorf("a pod named %s %w", name, ErrNameInUse)
	}
	if err != nil {
		return nil, fmt.Errorf("pod %s: %w", name, err)
	}
	d.state, err = readState(d.Lock)
	if err == nil {
		err = d.recoverEarlier()
	}
	if err != nil {
		d.Release()
		return nil, err
	}
	return d, nil
}

func (d *Dir) file(name string) string { return filepath.Join(d.Path, name) }

func (d *Dir) has(name string) bool { return unix.Access(d.file(name), unix.F_OK) == nil }

// recoverEarlier keeps the record that a launcher had set aside when it was killed.
func (d *Dir) recoverEarlier() error {
	if !d.has(earlierRecord) {
		return nil
	}
	return d.retireEarlier()
}

// retireEarlier makes the record that was set aside the previous one.
func (d *Dir) retireEarlier() error {
	if err := remove.Tree(d.file(previousRecord)); err != nil {
		return err
	}
	dropSaved(d.file(earlierRecord))
	return os.Rename(d.file(earlierRecord), d.file(previousRecord))
}

// vacate clears the directory for a new pod, but only sets a record aside.
func (d *Dir) vacate() error {
	if err := d.clearHost(); err != nil {
		return err
	}
	if err := d.keepRecords(); err != nil {
		return err
	}
	err := os.Rename(d.file(api.RecordDir), d.file(earlierRecord))
	if errors.Is(err, os.ErrNotExist) {
		err = nil
	} else if err == nil {
		d.earlier = new(d.state)
	}
	d.state = State{}
	return err
}

// keepRecords empties the directory of all but the records that outlive its pod.
func (d *Dir) keepRecords() error {
	if d.state.Remove {
		return d.emptyExcept(previousRecord)
	}
	return d.emptyExcept(api.RecordDir, previousRecord)
}

// KeepPrevious makes the last pod of the name the previous one, for `logs --previous`.
func (d *Dir) KeepPrevious() {
	if d.earlier != nil {
		_ = d.retireEarlier()
	}
	d.earlier = nil
}

// Withdraw clears up after a pod that could not be set up, and puts the earlier one back.
func (d *Dir) Withdraw() error {
	if d.earlier == nil {
		return d.Clear(false)
	}
	d.reenter()
	if err := errors.Join(d.clearHost(), d.emptyExcept(earlierRecord, previousRecord)); err != nil {
		return err
	}
	return errors.Join(d.write(*d.earlier), os.Rename(d.file(earlierRecord), d.file(api.RecordDir)))
}

// Release lets go of the directory. A PID 1 may still hold it.
func (d *Dir) Release() {
	d.Attachment.Close()
	// Closing the file first would not do: a child that has been forked meanwhile holds it until it execs.
	if d.cleared {
		d.life.Release(d.Lock)
		lock.Byte(0).Release(d.Lock)
	}
	lock.Gate.Release(d.Lock)
	_ = d.Lock.Close()
}

// Record marks the pod as alive, and lets other commands see it.
func (d *Dir) Record(s State) error {
	s.Version, s.Podinit, s.Life = stateVersion, version.Number(), rand.Int32()
	d.life, d.cleared = s.lifeByte(), false
	if err := d.life.Take(d.Lock); err != nil {
		return err
	}
	if err := d.write(s); err != nil {
		return err
	}
	lock.Gate.Release(d.Lock)
	return nil
}

// Update changes the state of a pod that has been recorded.
func (d *Dir) Update(change func(*State)) error {
	d.reenter()
	defer lock.Gate.Release(d.Lock)
	s := d.state
	change(&s)
	return d.write(s)
}

// reenter takes the gate again. While the pod has the name, others hold the gate
// only for a moment, unless one has been stopped; the work then goes on without it.
func (d *Dir) reenter() { _ = lock.Gate.TakeWithin(d.Lock, false, endTimeout) }

// write stores the state in place, padded to the file's length. Truncating would show
// readers an empty state, and has ext4 write the file to the disk at its close.
func (d *Dir) write(s State) error {
	d.state = s
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	info, err := d.Lock.Stat()
	if err != nil {
		return err
	}
	padding := bytes.Repeat([]byte(" "), max(0, int(info.Size())-len(text)-1))
	_, err = d.Lock.WriteAt(slices.Concat(text, padding, []byte("\n")), 0)
	return err
}

// emptyExcept removes all in the directory but the state file and those names.
func (d *Dir) emptyExcept(kept ...string) error {
	entries, err := os.ReadDir(d.Path)
	for _, entry := range entries {
		if entry.Name() != stateFile && !slices.Contains(kept, entry.Name()) {
			err = errors.Join(err, remove.Tree(d.file(entry.Name())))
		}
	}
	return err
}

// clearHost removes what an ended pod has outside its directory. The cgroup goes
// first: until it has, a process may be using the pod's address.
func (d *Dir) clearHost() error {
	if err := d.state.Cgroup.Remove(); err != nil {
		return err
	}
	d.cleared = true
	return network.Detach(d.Path, d.Attachment)
}

// Clear removes all that an ended pod made, or all but its record. The record
// of the pod before it stays.
func (d *Dir) Clear(keepRecord bool) error {
	d.reenter()
	if err := d.clearHost(); err != nil {
		return err
	}
	d.state.Remove = !keepRecord
	if err := d.keepRecords(); err != nil || keepRecord {
		return err
	}
	if d.has(previousRecord) {
		return d.write(State{Version: stateVersion, Remove: true, Life: d.state.Life})
	}
	return d.removeEmptied()
}

// Purge removes all that is left of the pods of this name.
func (d *Dir) Purge() error {
	if err := d.clearHost(); err != nil {
		return err
	}
	if err := d.emptyExcept(); err != nil {
		return err
	}
	return d.removeEmptied()
}

// removeEmptied removes the state file and the directory. It comes last, as that file
// names the cgroup and holds the lock.
func (d *Dir) removeEmptied() error {
	if err := os.Remove(d.Lock.Name()); err != nil {
		return err
	}
	// A new pod of this name may already have moved in.
	_ = unix.Rmdir(d.Path)
	return nil
}

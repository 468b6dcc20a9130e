package pods

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/internal/atomicfile"
	"podinit/internal/lock"
	"podinit/internal/remove"
	"podinit/manifest"
	"podinit/oci"
)

// A StoredClaim is a claim's directory under a state root. It need not exist.
type StoredClaim struct{ Root, Namespace, Name string }

// String is NAMESPACE/NAME, as in a ClaimUse.
func (c StoredClaim) String() string { return c.Namespace + "/" + c.Name }

// Path returns the directory.
func (c StoredClaim) Path() string { return filepath.Join(oci.ClaimsDir(c.Root), c.Namespace, c.Name) }

// ListClaims lists the claims under root, by namespace and name.
func ListClaims(root string) (claims []StoredClaim, err error) {
	namespaces, err := os.ReadDir(oci.ClaimsDir(root))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	for _, namespace := range namespaces {
		if !manifest.IsName(namespace.Name()) {
			continue
		}
		entries, readErr := os.ReadDir(filepath.Join(oci.ClaimsDir(root), namespace.Name()))
		err = errors.Join(err, readErr)
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), ".") {
				claims = append(claims, StoredClaim{root, namespace.Name(), entry.Name()})
			}
		}
	}
	return claims, err
}

// A ClaimUser is a pod or a workload that has a claim.
type ClaimUser struct {
	ClaimUse
	// Stopped is set for one that is not running, but can be started again.
	Stopped bool
}

// ClaimUsers lists the uses of the pods under root that run, or that can be started again.
func ClaimUsers(root string) (users []ClaimUser, err error) {
	all, err := directories(root)
	for _, p := range all {
		if errors.Is(p.readErr, errNewerFormat) {
			err = errors.Join(err, p.readErr)
		}
		if len(p.state.Claims) == 0 {
			continue
		}
		isStopped := p.awaitEnding()
		if _, savedErr := p.readSaved(); isStopped && errors.Is(savedErr, ErrNotSaved) {
			continue
		}
		for _, use := range p.state.Claims {
			users = append(users, ClaimUser{use, isStopped})
		}
	}
	return users, err
}

// UsersAmong returns one entry for each holder of the claim. It is stopped only if all of its uses are.
func (c StoredClaim) UsersAmong(all []ClaimUser) (users []ClaimUser) {
	for _, user := range all {
		if user.Claim != c.String() {
			continue
		}
		if i := slices.IndexFunc(users, func(u ClaimUser) bool { return u.Holder == user.Holder }); i >= 0 {
			users[i].Stopped = users[i].Stopped && user.Stopped
			users[i].Writes = users[i].Writes || user.Writes
		} else {
			users = append(users, user)
		}
	}
	return users
}

// CheckUnused refuses a claim that a pod or one of the workloads has. With allowsStopped, only those that run count.
func (c StoredClaim) CheckUnused(workloads []ClaimUser, allowsStopped bool) error {
	ofPods, err := ClaimUsers(c.Root)
	if err != nil {
		return err
	}
	for _, user := range c.UsersAmong(append(ofPods, workloads...)) {
		switch holder := user.QualifiedHolder(); {
		case !user.Stopped && allowsStopped:
			return fmt.Errorf("claim %s is in use by %s; `podinit stop %[2]s` stops that", c, holder)
		case !user.Stopped:
			return fmt.Errorf("claim %s is in use by %s; `podinit rm --force %[2]s` stops and removes that", c, holder)
		case !allowsStopped:
			return fmt.Errorf("claim %s is in use by %s, which can be started again; `podinit rm %[2]s` removes that",
				c, holder)
		}
	}
	// This ends any process that a killed pod has left amid a write.
	return CheckClaims(c.Root, []ClaimUse{{Claim: c.String(), Writes: true}}, nil)
}

// draftPrefix starts the name of a directory that is to become a claim, or has been one. No claim can have such a name.
const draftPrefix = ".draft-"

// A ClaimDraft is a directory beside the claims. Its lock tells it from one that a killed command has left.
type ClaimDraft struct {
	claim StoredClaim
	dir   *os.File
}

// NewDraft makes a draft that holds an empty directory at Path. It also deletes those that others have left.
func (c StoredClaim) NewDraft() (draft *ClaimDraft, err error) {
	if err := CheckOwner(c.Root); err != nil {
		return nil, err
	}
	var left []string
	err = withClaimsLocked(c.Root, func() error {
		left, _ = filepath.Glob(filepath.Join(oci.ClaimsDir(c.Root), draftPrefix+"*"))
		name, err := os.MkdirTemp(oci.ClaimsDir(c.Root), draftPrefix)
		if err != nil {
			return err
		}
		draft = &ClaimDraft{claim: c}
		if draft.dir, err = lockDraft(name); err != nil {
			return err
		}
		return os.Mkdir(draft.Path(), 0o700)
	})
	for _, name := range left {
		if dir, err := lockDraft(name); err == nil {
			_ = (&ClaimDraft{dir: dir}).Close()
		}
	}
	return draft, err
}

func lockDraft(name string) (*os.File, error) {
	dir, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}

func withClaimsLocked(root string, work func() error) error {
	mutex, err := lockClaims(root)
	if err != nil {
		return fmt.Errorf("lock the claims: %w", err)
	}
	defer func() {
		lock.Gate.Release(mutex)
		_ = mutex.Close()
	}()
	return work()
}

// Path is the directory to fill.
func (d *ClaimDraft) Path() string { return filepath.Join(d.dir.Name(), "files") }

// Close deletes what the draft holds: its own files, or after Commit those that the claim had.
func (d *ClaimDraft) Close() error { return errors.Join(remove.Tree(d.dir.Name()), d.dir.Close()) }

// Commit puts the draft in the claim's place, in one step, unless check fails. No pod can take the claim meanwhile.
func (d *ClaimDraft) Commit(check func() error) error {
	// After a power cut, a claim that exists must not hold empty files.
	if err := unix.Syncfs(int(d.dir.Fd())); err != nil {
		return err
	}
	return withClaimsLocked(d.claim.Root, func() error {
		path := d.claim.Path()
		if err := errors.Join(check(), os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
			return err
		}
		flags := uint(unix.RENAME_NOREPLACE)
		if info, err := os.Lstat(path); err == nil && !info.IsDir() {
			return fmt.Errorf("claim %s is a link to another place; unpack the archive there", d.claim)
		} else if err == nil {
			flags = unix.RENAME_EXCHANGE
		}
		if err := unix.Renameat2(unix.AT_FDCWD, d.Path(), unix.AT_FDCWD, path, flags); err != nil {
			return fmt.Errorf("replace %s: %w", path, err)
		}
		return atomicfile.SyncDir(filepath.Dir(path))
	})
}

// Remove deletes the claim, unless a pod or one of the workloads has it. The claim goes in one step, before its files.
func (c StoredClaim) Remove(workloads []ClaimUser) error {
	draft, err := c.NewDraft()
	if err != nil {
		return err
	}
	err = withClaimsLocked(c.Root, func() error {
		if err := c.CheckUnused(workloads, false); err != nil {
			return err
		}
		return os.Rename(c.Path(), filepath.Join(draft.Path(), c.Name))
	})
	return errors.Join(err, draft.Close())
}

package application

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"podinit/internal/atomicfile"
	"podinit/internal/lock"
	"podinit/manifest"
)

const (
	// recordsDir, under the state root, has a NAMESPACE.json for each namespace that anything is applied to.
	recordsDir    = "applications"
	recordVersion = 1
	lockTimeout   = time.Minute
)

// A record lists what has been applied to a namespace. It holds secrets.
type record struct {
	Version int      `json:"version"`
	Entries []*entry `json:"entries"`
}

// An entry is one thing that has been applied.
type entry struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Origin Origin `json:"origin"`

	// Source is set for a manifest.Object.
	Source *manifest.Source `json:"source,omitempty"`
	// One of these is set for what belongs to the namespace's network.
	Service *manifest.Service       `json:"service,omitempty"`
	Policy  *manifest.NetworkPolicy `json:"policy,omitempty"`
	Network *manifest.NamedNetwork  `json:"network,omitempty"`
	// Member is set for a pod or a workload.
	Member *memberEntry `json:"member,omitempty"`
}

// A memberEntry has what a pod or workload does not remember by itself.
type memberEntry struct {
	// UID is a workload's, once it has been made.
	UID string `json:"uid,omitempty"`
	// Digest is the OwnDigest of a workload's revision.
	Digest string `json:"digest,omitempty"`
	// Mapped names the images that --image stood in for.
	Mapped []string `json:"mapped,omitempty"`
	// Claims are those that it mounts, and ClaimPrefixes are followed by an ordinal in those of a StatefulSet.
	Claims        []string `json:"claims,omitempty"`
	ClaimPrefixes []string `json:"claimPrefixes,omitempty"`
}

const (
	podKind     = "Pod"
	claimKind   = "PersistentVolumeClaim"
	networkKind = "Network"
)

// sameAs reports whether two entries are for one thing. Pods and workloads of all kinds share their names.
func (e *entry) sameAs(other *entry) bool {
	isMember := e.Member != nil
	return e.Name == other.Name && isMember == (other.Member != nil) && (isMember || e.Kind == other.Kind)
}

func (e *entry) result(namespace, outcome string) Result {
	return Result{Kind: e.Kind, Name: e.Name, Namespace: namespace, Outcome: outcome, IsMember: e.Member != nil}
}

func (e *entry) object() manifest.Object {
	return manifest.Object{Kind: e.Kind, Name: e.Name, Source: *e.Source}
}

func (r *record) find(like *entry) *entry {
	if i := slices.IndexFunc(r.Entries, like.sameAs); i >= 0 {
		return r.Entries[i]
	}
	return nil
}

func (r *record) put(e *entry) {
	if i := slices.IndexFunc(r.Entries, e.sameAs); i >= 0 {
		r.Entries[i] = e
	} else {
		r.Entries = append(r.Entries, e)
	}
}

func (r *record) drop(e *entry) { r.Entries = slices.DeleteFunc(r.Entries, e.sameAs) }

// networking returns all that the namespace declares of its network.
func (r *record) networking() (n manifest.Networking) {
	for _, e := range r.Entries {
		switch {
		case e.Service != nil:
			n.Services = append(n.Services, e.Service)
		case e.Policy != nil:
			n.Policies = append(n.Policies, e.Policy)
		case e.Network != nil:
			n.Networks = append(n.Networks, *e.Network)
		}
	}
	return n
}

func recordPath(root, namespace string) string {
	return filepath.Join(root, recordsDir, namespace+".json")
}

// readRecord returns an empty record for a namespace that has none.
func readRecord(root, namespace string) (*record, error) {
	name, r := recordPath(root, namespace), &record{}
	text, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if err != nil {
		return nil, err
	}
	err = json.Unmarshal(text, r)
	if r.Version > recordVersion {
		return nil, fmt.Errorf("%s was made by a newer podinit (format %d); use that one", name, r.Version)
	}
	isUnsound := func(e *entry) bool { return e == nil || e.Member != nil && !manifest.IsName(e.Name) }
	if err != nil || r.Version < 1 || slices.ContainsFunc(r.Entries, isUnsound) {
		return nil, fmt.Errorf("%s is damaged; remove it, and apply the namespace's files again", name)
	}
	return r, nil
}

// recordedNamespaces lists those that have a record.
func recordedNamespaces(root string) (namespaces []string) {
	files, _ := os.ReadDir(filepath.Join(root, recordsDir))
	for _, file := range files {
		if name, isRecord := strings.CutSuffix(file.Name(), ".json"); isRecord && manifest.IsName(name) {
			namespaces = append(namespaces, name)
		}
	}
	return namespaces
}

// updateRecord stores a namespace's record as edit leaves it, unless edit fails. No other command changes the record
// meanwhile.
func updateRecord(root, namespace string, edit func(*record) error) error {
	mutex, err := lockRecords(root)
	if err != nil {
		return fmt.Errorf("lock the applied objects: %w", err)
	}
	defer func() {
		lock.Gate.Release(mutex)
		_ = mutex.Close()
	}()
	r, err := readRecord(root, namespace)
	if err != nil {
		return err
	}
	r.Version = recordVersion
	before := asJSON(r)
	if err := edit(r); err != nil {
		return err
	}
	switch text := asJSON(r); {
	case bytes.Equal(text, before):
	case len(r.Entries) == 0:
		err = os.Remove(recordPath(root, namespace))
	default:
		err = atomicfile.Write(recordPath(root, namespace), text, 0o600, atomicfile.Synced)
	}
	if err != nil {
		return fmt.Errorf("store the applied objects: %w", err)
	}
	return nil
}

func lockRecords(root string) (*os.File, error) {
	dir := filepath.Join(root, recordsDir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, ".lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := lock.Gate.TakeWithin(file, false, lockTimeout); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// asJSON encodes a value of a type that always encodes.
func asJSON[T any](value T) []byte {
	text, _ := json.Marshal(value)
	return text
}

// Namespaces lists those to which anything has been applied.
func Namespaces(root string) (names []string) {
	files, _ := os.ReadDir(filepath.Join(root, recordsDir))
	for _, file := range files {
		if name, isRecord := strings.CutSuffix(file.Name(), ".json"); isRecord && manifest.IsName(name) {
			names = append(names, name)
		}
	}
	return names
}

// AppliedObjects returns the objects that a namespace has from earlier applies, but for those that the scope, unless
// it is nil, would prune. NewPlan reports a record that cannot be read.
func AppliedObjects(root, namespace string, pruning *Scope) (objects []manifest.Object) {
	r, err := readRecord(root, namespace)
	if err != nil {
		return nil
	}
	for _, e := range r.Entries {
		isPruned := pruning != nil && e.Kind != claimKind && pruning.covers(e.Origin, namespace, true)
		if e.Source != nil && !isPruned {
			objects = append(objects, e.object())
		}
	}
	return objects
}

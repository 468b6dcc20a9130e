package controller

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/lock"
	"podinit/internal/remove"
	"podinit/manifest"
	"podinit/policy/workload"
	"podinit/stage0/pods"
)

// formatVersion is that of a workload's directory, of every file in it, and of its socket.
const formatVersion = 1

// Names in a workload's directory, which only its owner can read.
const (
	lockFile     = "lock"
	socketFile   = "control.sock"
	desiredFile  = "desired.json"
	progressFile = "progress.json"
	eventsFile   = "events.jsonl"
	// templatesDir has a file for each revision, by its hash.
	templatesDir = "templates"
	// resultsDir has a file for each pod that is yet to be counted, which its PID 1
	// writes. The pod's own record could be removed before that.
	resultsDir = "results"
)

// desired is what a workload is to be.
type desired struct {
	Version    int                `json:"version"`
	UID        string             `json:"uid"`
	Created    time.Time          `json:"created"`
	Generation int                `json:"generation"`
	Workload   *manifest.Workload `json:"workload"`
	Settings   Settings           `json:"settings"`
	// Revisions are oldest first, and the last is the one that is wanted.
	Revisions []*Revision `json:"revisions"`

	// withheld are addresses that Ports leaves out.
	withheld []string
}

// Settings are the flags that are no part of the pods' template.
type Settings struct {
	Publish []manifest.Published `json:"publish,omitempty"`
	// Config is the operator's file, unless that is the default one.
	Config  string `json:"config,omitempty"`
	Network string `json:"network,omitempty"`
	// NetworkByFlag: it came from --net, which unlike the environment overrides the manifest.
	NetworkByFlag bool   `json:"networkByFlag,omitempty"`
	Engine        string `json:"engine,omitempty"`
	KindSettings

	// The rest never change. Attached: the pods stop when the controller dies.
	Attached       bool   `json:"attached,omitempty"`
	Remove         bool   `json:"remove,omitempty"`
	Result         string `json:"result,omitempty"`
	Events         string `json:"events,omitempty"`
	TerminationLog string `json:"terminationLog,omitempty"`
}

// Revision is one template that the workload has had.
type Revision struct {
	Number  int       `json:"revision"`
	Hash    string    `json:"hash"`
	Created time.Time `json:"created"`
	Images  []string  `json:"images,omitempty"`
	Cause   string    `json:"changeCause,omitempty"`
}

// Ports are the manifest's and the flags'. A flag replaces those of the manifest
// that have its host port, or that lead where it does.
func (d *desired) Ports() []manifest.Published {
	all := append(slices.DeleteFunc(slices.Clone(d.Workload.Ports), func(own manifest.Published) bool {
		return slices.ContainsFunc(d.Settings.Publish, func(given manifest.Published) bool {
			return given.Protocol == own.Protocol &&
				(given.HostPort == own.HostPort || given.Target == own.Target || string(given.Target) == strconv.Itoa(own.Number))
		})
	}), d.Settings.Publish...)
	return slices.DeleteFunc(all, func(port manifest.Published) bool {
		return slices.Contains(d.withheld, port.Address())
	})
}

func (d *desired) current() *Revision { return d.Revisions[len(d.Revisions)-1] }

// progress is all that a controller knows and could not find out again. A pod is in
// Pods before it is launched, and leaves in the same write that counts it.
type progress struct {
	Version int             `json:"version"`
	Pods    []storedPod     `json:"pods,omitempty"`
	Records []record        `json:"records,omitempty"`
	Kind    json.RawMessage `json:"kind,omitempty"`
	Stop    *stopCause      `json:"stop,omitempty"`
	Final   *Report         `json:"final,omitempty"`
	// ClosedPorts are the addresses that the controller could not bind when it adopted the workload.
	ClosedPorts []string `json:"closedPorts,omitempty"`
}

type storedPod struct {
	workload.Pod
	// Begun: its PID 1 was set up, so to leave no result is a failure.
	Begun bool `json:"begun,omitempty"`
}

// A record is an ended pod whose directory is kept.
type record struct {
	Name   string `json:"name"`
	Failed bool   `json:"failed,omitempty"`
	Bytes  int64  `json:"bytes"`
	// Replaced keeps the pod out of the workload's plain `logs`.
	Replaced bool `json:"replaced,omitempty"`
	// Last is set if the pod ended in the workload's own stop.
	Last bool `json:"last,omitempty"`
	// Inherited is set if the pod belonged to an earlier workload of this name.
	Inherited bool `json:"inherited,omitempty"`
}

type stopCause struct {
	Signal int    `json:"signal"`
	Text   string `json:"text"`
	// KillAt, if set, stands in for the pods' grace periods.
	KillAt time.Time `json:"killAt,omitzero"`
}

type storedTemplate struct {
	Version  int                `json:"version"`
	Template *manifest.Template `json:"template"`
}

// A store is a workload's directory.
type store struct{ root, name string }

func workloadsDir(root string) string { return filepath.Join(root, "workloads") }

func (s store) path(names ...string) string {
	return filepath.Join(append([]string{workloadsDir(s.root), s.name}, names...)...)
}

// load leaves into as it is if the file is missing or empty.
func load[T any](name string, into *T) error {
	text, err := os.ReadFile(name)
	if errors.Is(err, os.ErrNotExist) || err == nil && len(text) == 0 {
		return nil
	} else if err != nil {
		return err
	}
	var header struct{ Version int }
	err = json.Unmarshal(text, &header)
	if header.Version > formatVersion {
		return fmt.Errorf(
			"%s was %w (format %d); use that one, or remove its directory",
			name,
			errNewer,
			header.Version,
		)
	}
	if err != nil || header.Version < 1 || json.Unmarshal(text, into) != nil {
		return fmt.Errorf(
			"%s is damaged; `podinit rm` removes the workload, and `podinit ps` shows any pods that are left",
			name,
		)
	}
	return nil
}

var errNewer = errors.New("made by a newer podinit")

// A durability says what a write must be after a power cut.
type durability int

const (
	// mayBeEmpty is for an attached workload, which ends with its machine.
	mayBeEmpty durability = iota
	mayBeStale
	mustBeThere
)

func (s *Settings) orLess(wanted durability) durability {
	if s.Attached {
		return mayBeEmpty
	}
	return wanted
}

// replace writes a file whole or not at all.
func replace(name string, text []byte, after durability) error {
	durable := after == mustBeThere
	file, err := os.OpenFile(name+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.Write(text); err == nil && durable {
		err = file.Sync()
	}
	switch err = errors.Join(err, file.Close()); {
	case err != nil:
	// A rename over a file has ext4 write the new one out at once, and an exchange does not.
	case after == mayBeEmpty && unix.Renameat2(unix.AT_FDCWD, file.Name(), unix.AT_FDCWD, name, unix.RENAME_EXCHANGE) == nil:
		err = unix.Unlink(file.Name())
	default:
		err = os.Rename(file.Name(), name)
	}
	if err != nil || !durable {
		return err
	}
	dir, err := os.Open(filepath.Dir(name))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func keep[T any](name string, value T, after durability) error {
	text, err := json.Marshal(value)
	if err == nil {
		err = replace(name, text, after)
	}
	if err != nil {
		return fmt.Errorf("store the workload: %w", err)
	}
	return nil
}

// lifeByte is apart from the claim on the lock file, so that those who only wait for
// the controller's end never keep another from starting.
const lifeByte lock.Byte = 1

// ErrAttended means that the workload has a controller already.
var ErrAttended = errors.New("is already running")

// checkOwner keeps podinit from running what another user has stored.
func (s store) checkOwner() error {
	var dir unix.Stat_t
	if unix.Stat(workloadsDir(s.root), &dir) == nil && (int(dir.Uid) != os.Geteuid() || dir.Mode&unix.S_IWOTH != 0) {
		return fmt.Errorf(
			"%s belongs to another user, or is open to all; act as its owner, or choose another state root with --root",
			workloadsDir(s.root),
		)
	}
	return pods.CheckOwner(s.root)
}

// attended reports whether a controller holds the directory.
func (s store) attended() bool {
	file, err := os.Open(s.path(lockFile))
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	return lifeByte.IsHeld(file)
}

// empty spares the lock, and any file that podinit did not put there. Without its
// desired state the workload is gone, so that goes first.
func (s store) empty() error {
	if err := remove.Tree(s.path(desiredFile)); err != nil {
		return err
	}
	entries, err := os.ReadDir(s.path())
	for _, entry := range entries {
		if entry.Name() != lockFile && isOwnName(entry.Name()) {
			err = errors.Join(err, remove.Tree(s.path(entry.Name())))
		}
	}
	return err
}

// remove removes a directory that is claimed.
func (s store) remove() error {
	err := s.empty()
	if err == nil {
		err = os.Remove(s.path(lockFile))
		// A new workload of this name may already have moved in.
		_ = unix.Rmdir(s.path())
	}
	return err
}

// atSocket passes on an address of the socket that fits in 108 bytes, as a state root may not.
func (s store) atSocket(use func(address string) error) error {
	dir, err := unix.Open(s.path(), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(dir) }()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir, socketFile))
}

package cni

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/containernetworking/cni/pkg/types"
	"golang.org/x/sys/unix"

	"podinit/internal/atomicfile"
	"podinit/stage0/network/internal/program"
)

const (
	planFile    = "plan.json"
	planVersion = 1
)

// A plan is all that it takes to add a pod to a CNI network, and to remove it
// when the network's file has changed or gone.
type plan struct {
	Version     int    `json:"version"`
	ContainerID string `json:"containerID"`
	// Args is the value of CNI_ARGS.
	Args       string        `json:"args"`
	PluginDirs []string      `json:"pluginDirs"`
	Network    networkConfig `json:"network"`
}

// A record is a directory in the pod's own, held by its lock. It has the plan, and for
// each plugin that has been started a file that the plugin itself writes its result to.
// So what was made is on record even if podinit dies meanwhile.
type record struct {
	plan
	dir  string
	lock *os.File
}

// store begins a record. Addresses are leased on the disk, so the plan too must outlast a power cut.
func (p *plan) store(dir string) error {
	text, err := json.Marshal(p)
	if err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(dir, planFile), text, 0o600, atomicfile.Synced)
}

// openRecord reads a record's plan and locks it. Every program that is started for
// the record shares the lock, so this waits for one that has outlived a killed podinit.
func openRecord(dir string) (*record, error) {
	file, err := os.Open(filepath.Join(dir, planFile))
	if err != nil {
		return nil, err
	}
	r := &record{dir: dir, lock: file}
	err = json.NewDecoder(file).Decode(&r.plan)
	switch {
	case r.Version > planVersion:
		err = fmt.Errorf("%s was made by a newer podinit (format %d); use that one", dir, r.Version)
	case err != nil:
		err = fmt.Errorf("read %s: %w", file.Name(), err)
	default:
		err = r.awaitLock()
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return r, nil
}

func (r *record) awaitLock() error {
	const interval = 20 * time.Millisecond
	deadline := time.Now().Add(program.Timeout)
	for unix.Flock(int(r.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		if time.Now().After(deadline) {
			return fmt.Errorf("network %s: a CNI plugin is still at work, and holds %s", r.Network.Name, r.lock.Name())
		}
		time.Sleep(interval)
	}
	return nil
}

// close unlocks the record, even if a plugin has left a copy of the lock with a daemon.
func (r *record) close() {
	_ = unix.Flock(int(r.lock.Fd()), unix.LOCK_UN)
	_ = r.lock.Close()
}

func (r *record) resultFile(index int) string {
	return filepath.Join(r.dir, "result-"+strconv.Itoa(index)+".json")
}

// results has an entry for each plugin that was started, which is nil unless that plugin succeeded.
func (r *record) results() (results []json.RawMessage, err error) {
	for i := range r.Network.Plugins {
		text, err := os.ReadFile(r.resultFile(i))
		if errors.Is(err, os.ErrNotExist) {
			break
		}
		if err != nil {
			return nil, err
		}
		if !isSuccess(text) {
			text = nil
		}
		results = append(results, text)
	}
	return results, nil
}

// isSuccess reports whether a plugin's answer is whole, and is not an error.
func isSuccess(answer []byte) bool {
	var refusal types.Error
	return json.Unmarshal(answer, &refusal) == nil && refusal.Code == 0 && refusal.Msg == ""
}

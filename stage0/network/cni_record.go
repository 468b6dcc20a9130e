package network

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// A pod on a CNI network has this directory in its own. It holds the plan, and
// for each plugin that has been started a file that the plugin itself writes its
// result to. So what was made is on record even if the launcher dies meanwhile.
const (
	recordDir = "network"
	planFile  = "plan.json"
)

func resultFile(dir string, index int) string {
	return filepath.Join(dir, "result-"+strconv.Itoa(index)+".json")
}

func (p *plan) store(dir string) error {
	text, err := json.Marshal(p)
	if err == nil {
		err = os.Mkdir(dir, 0o700)
	}
	if err != nil {
		return err
	}
	name := filepath.Join(dir, planFile)
	// Addresses are leased on the disk, so the plan too must outlast a power cut.
	file, err := os.OpenFile(name+".new", os.O_WRONLY|os.O_CREATE|os.O_SYNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(name+".new", name)
}

// openPlan reads a plan and locks it. Every program that the plan starts shares
// the lock, so this waits for one that has outlived a killed podinit.
func openPlan(dir string) (*plan, error) {
	file, err := os.Open(filepath.Join(dir, planFile))
	if err != nil {
		return nil, err
	}
	p := &plan{lock: file}
	err = json.Unmarshal(contents(file), p)
	if p.Version > planVersion {
		err = fmt.Errorf("%s was made by a newer podinit (format %d); use that one", dir, p.Version)
	} else if err != nil {
		err = fmt.Errorf("read %s: %w", file.Name(), err)
	}
	for deadline := time.Now().Add(timeout); err == nil && unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			err = fmt.Errorf("network %s: a CNI plugin is still at work, and holds %s", p.Network.Name, file.Name())
		}
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return p, nil
}

// close unlocks even a copy that a plugin has left with a daemon.
func (p *plan) close() {
	_ = unix.Flock(int(p.lock.Fd()), unix.LOCK_UN)
	_ = p.lock.Close()
}

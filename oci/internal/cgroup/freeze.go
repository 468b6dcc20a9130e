package cgroup

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Freeze stops or resumes every process in g, unnoticed by them. It needs the
// unified hierarchy. Version 1's freezer is no substitute: what it holds cannot
// be killed, so a PID 1 that died would leave its pod behind.
func (g Group) Freeze(frozen bool) error {
	d := g.unified()
	if d == nil {
		return errors.ErrUnsupported
	}
	value := "0"
	if frozen {
		value = "1"
	}
	// A cgroup that has not been made holds no process.
	if err := d.write("cgroup.freeze", value); !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil
}

// A Freezer pauses a bundle's container, in whichever hierarchy runc would use. The zero
// value is that of a container which has no such cgroup.
type Freezer struct{ dir Dir }

// FreezerOf finds the freezer among a container's cgroups, which are in the form of [Group.Paths].
func FreezerOf(paths map[string]string) Freezer {
	if len(paths) == 1 && paths[""] != "" {
		return Freezer{Dir{Path: paths[""], V2: true}}
	}
	return Freezer{Dir{Path: paths["freezer"]}}
}

// IsFrozen reports whether the cgroup itself has been told to freeze. A frozen ancestor does not count.
func (f Freezer) IsFrozen() bool {
	if f.dir.Path == "" {
		return false
	}
	file := "freezer.self_freezing"
	if f.dir.V2 {
		file = "cgroup.freeze"
	}
	frozen, _ := f.dir.readNumber(file)
	return frozen == 1
}

const (
	freezeTimeout = 10 * time.Second
	// refreezeEvery is how many checks of a v1 cgroup pass before it is thawed and frozen anew.
	// A process that forks or execs as the freeze begins can otherwise hold it up for good.
	refreezeEvery = 25
)

// Freeze returns once every process has stopped. If they do not, it thaws them again.
func (f Freezer) Freeze() error {
	deadline := time.Now().Add(freezeTimeout)
	for check := 1; time.Now().Before(deadline); check++ {
		if err := f.ask(true); err != nil {
			return err
		}
		if f.hasSettled() {
			return nil
		}
		time.Sleep(time.Millisecond)
		if !f.dir.V2 && check%refreezeEvery == 0 {
			_ = f.Thaw()
			time.Sleep(10 * time.Millisecond)
		}
	}
	return errors.Join(fmt.Errorf("the container's processes did not freeze within %s", freezeTimeout), f.Thaw())
}

// Thaw lets the processes run again.
func (f Freezer) Thaw() error { return f.ask(false) }

func (f Freezer) ask(frozen bool) error {
	switch {
	case f.dir.Path == "":
		return errors.New("the container has no cgroup with a freezer")
	case f.dir.V2 && frozen:
		return f.dir.write("cgroup.freeze", "1")
	case f.dir.V2:
		return f.dir.write("cgroup.freeze", "0")
	case frozen:
		return f.dir.write("freezer.state", "FROZEN")
	default:
		return f.dir.write("freezer.state", "THAWED")
	}
}

func (f Freezer) hasSettled() bool {
	if f.dir.V2 {
		events, _ := f.dir.read("cgroup.events")
		return field(events, "frozen") == "1"
	}
	state, _ := f.dir.read("freezer.state")
	return strings.TrimSpace(state) == "FROZEN"
}

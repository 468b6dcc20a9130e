package stage1

import (
	"sync"

	"podinit/oci"
	"podinit/reaper"
	"podinit/stage1/internal/plain"
)

// A box holds the processes of one app, from one run to the next.
type box interface {
	newRun() life
	// AddEnv must come before the first start.
	AddEnv(variables ...string)
	// Killer never blocks. What it returns kills all, unless a Drain has finished since.
	Killer() func()
	// Drain signals all, or kills them if signal is 0, and blocks until none is left.
	Drain(signal int)
	Usage() (memoryBytes *int64, cpuSeconds *float64)
}

// A life is one run of an app, over which its hooks and its command start.
type life interface {
	// spawn calls adopted as soon as there is a process, which is before its exec.
	spawn(as purpose, cmd oci.Command, adopted func(*reaper.Process)) (*reaper.Process, error)
	OOM() bool
	Message() string
	Close()
}

// A purpose says what else of the app is running when a process starts.
type purpose int

const (
	// asCommand is the app's own, and like asAlone has the app to itself.
	asCommand purpose = iota
	asAlone
	// asHelper runs beside the command.
	asHelper
)

// A containedBox has namespaces and a cgroup.
type containedBox struct {
	*oci.App
	children *reaper.Reaper
}

func (b containedBox) newRun() life { return containedLife{b.NewRun(), b.children} }

type containedLife struct {
	*oci.Run
	children *reaper.Reaper
}

func (l containedLife) spawn(
	as purpose,
	cmd oci.Command,
	adopted func(*reaper.Process),
) (process *reaper.Process, err error) {
	adopt := l.children.Spawn
	if cmd.Sweep {
		adopt = l.children.SpawnSweeping
	}
	cmd.Adopt = func(fork func() (int, error)) (err error) {
		if process, err = adopt(fork); err == nil {
			adopted(process)
		}
		return err
	}
	start := l.Start
	if as == asHelper {
		start = l.Exec
	}
	err = start(cmd)
	return process, err
}

// A plainBox has only its place in the process tree.
type plainBox struct{ *plain.App }

func (b plainBox) newRun() life { return &plainLife{App: b.App} }

type plainLife struct {
	*plain.App
	begun sync.Once
}

func (l *plainLife) spawn(as purpose, cmd oci.Command, adopted func(*reaper.Process)) (*reaper.Process, error) {
	l.begun.Do(l.ClearMessage)
	return l.Start(cmd, as == asCommand, adopted)
}

func (*plainLife) Close() {}

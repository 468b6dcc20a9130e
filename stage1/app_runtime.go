package stage1

import (
	"sync"

	"podinit/internal/filetree"
	"podinit/oci"
	"podinit/oci/unisolated"
	"podinit/reaper"
)

// An appRuntime holds the processes of one app, from one run to the next.
type appRuntime interface {
	newInstance() instance
	// AddEnv gives the app more variables. It must come before the first start.
	AddEnv(variables ...string)
	// Killer returns a function that kills all of the app's processes, unless a Drain
	// has finished in between. Killer itself never blocks.
	Killer() func()
	// Drain signals all of the app's processes, or kills them if signal is 0, and blocks until none is left.
	Drain(signal int)
	Usage() (memoryBytes *int64, cpuSeconds *float64)
	HasProcesses() bool
	// ReadEnvFile reads a file that the app's `envFile` names.
	ReadEnvFile(name string) ([]byte, error)
	// Inherited finds a variable that the app has from podinit's own environment.
	Inherited(name string) (value string, set bool)
	// Retire frees what an app that is down holds between runs. It can still be started again.
	Retire()
}

// An instance is what the hooks and the command of one run share, such as its writable layer.
type instance interface {
	// spawn starts a process. It calls adopted as soon as there is one, which is before its exec.
	spawn(kind spawnKind, cmd oci.Command, adopted func(*reaper.Process)) (*reaper.Process, error)
	// OpenRoot opens the files that the run's processes see. pid is that of its command, or 0 if that has ended.
	OpenRoot(pid int) (filetree.Root, *filetree.Owner, error)
	// OOM reports whether the kernel killed the command, which has ended, for memory.
	OOM() bool
	// Message returns the end of the termination file.
	Message() string
	// Retire frees what is quick to free of a run in which nothing more will start. Close must follow.
	Retire()
	// Close deletes the run's files.
	Close()
}

// A spawnKind says what else of the app is running when a process starts.
type spawnKind int

const (
	// spawnCommand is the app's own command, which starts with the app to itself.
	spawnCommand spawnKind = iota
	// spawnExclusive is any other process that has the app to itself, such as a preStart hook.
	spawnExclusive
	// spawnExec runs beside the command.
	spawnExec
)

// A containedApp has namespaces and a cgroup.
type containedApp struct {
	*oci.App
	children *reaper.Reaper
}

func (a containedApp) newInstance() instance { return containedInstance{a.NewRun(), a.children} }

type containedInstance struct {
	*oci.Run
	children *reaper.Reaper
}

func (i containedInstance) spawn(
	kind spawnKind, cmd oci.Command, adopted func(*reaper.Process),
) (process *reaper.Process, err error) {
	adopt := i.children.Spawn
	if cmd.Sweep {
		adopt = i.children.SpawnSweeping
	}
	cmd.Adopt = func(fork func() (int, error)) (err error) {
		process, err = adopt(fork)
		if err == nil {
			adopted(process)
		}
		return err
	}
	if kind == spawnExec {
		err = i.Exec(cmd)
	} else {
		err = i.Start(cmd)
	}
	return process, err
}

// An unisolatedApp has only its place in the process tree.
type unisolatedApp struct{ *unisolated.App }

func (a unisolatedApp) newInstance() instance { return &unisolatedInstance{App: a.App} }

// Retire has nothing to free.
func (unisolatedApp) Retire() {}

type unisolatedInstance struct {
	*unisolated.App
	begun sync.Once
}

func (i *unisolatedInstance) spawn(
	kind spawnKind, cmd oci.Command, adopted func(*reaper.Process),
) (*reaper.Process, error) {
	i.begun.Do(i.ClearMessage)
	if kind == spawnCommand {
		return i.StartCommand(cmd)
	}
	return i.Exec(cmd, adopted)
}

// Retire has nothing to free.
func (*unisolatedInstance) Retire() {}

// Close has nothing to delete, since the app uses podinit's own files.
func (*unisolatedInstance) Close() {}

package stage1

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"podinit/oci/unisolated"
	"podinit/reaper"
)

// Tini runs one command as tini does: with no pod, no files and no messages.
type Tini struct {
	Argv []string
	// Subreaper adopts orphans, as PID 1 does anyway.
	Subreaper bool
	// Group sends signals to the command's process group, and not to it alone.
	Group bool
	// ParentDeath, unless 0, is the signal that this process gets when its parent dies.
	ParentDeath unix.Signal
	// These are told of the command's start, of each signal, and of each orphan's end.
	Started, Reaped func(pid int)
	Passing         func(unix.Signal)
}

// tiniGrace is how long what the command left behind has to stop. It is less than the ten
// seconds that container engines allow, so that a leftover process cannot
// cost the command its exit code.
const tiniGrace = 8 * time.Second

// Run starts the command, passes signals on to it, and returns its exit code. With an error,
// the code is the one that stands for that error.
func (t *Tini) Run() (code int, err error) {
	signals := make(chan unix.Signal)
	children, err := t.prepare(signals)
	if err != nil {
		return 1, err
	}
	job, err := unisolated.StartJob(children, t.Argv, nil)
	if err != nil {
		return exitCodeOf(err), err
	}
	t.Started(job.Pid())
	// termed is the process group that has had its TERM.
	for stopping, termed := false, 0; ; {
		select {
		case signal := <-signals:
			stopping = stopping || isStop(signal)
			t.Passing(signal)
			if t.Group {
				_ = unix.Kill(-job.Pid(), signal)
				if signal == unix.SIGTERM {
					termed = job.Pid()
				}
			} else {
				job.Signal(int(signal))
			}
		case <-job.Done():
			// A terminal sends Ctrl-C to the command itself.
			stopping = stopping || isStop(unix.Signal(job.Wait().Signal))
			// The end of PID 1 kills all that is left.
			if stopping && os.Getpid() == 1 && !reaper.Childless() {
				stopLeftovers(termed, signals)
			}
			return job.Wait().Code, nil
		}
	}
}

// prepare has this process catch signals and reap children.
func (t *Tini) prepare(signals chan<- unix.Signal) (children *reaper.Reaper, err error) {
	if err := reaper.CatchSignals(func(signal unix.Signal, _ bool) { signals <- signal }); err != nil {
		return nil, err
	}
	if t.ParentDeath != 0 {
		if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(t.ParentDeath), 0, 0, 0); err != nil {
			return nil, fmt.Errorf("ask for a signal at the parent's death: %w", err)
		}
	}
	if !t.Subreaper {
		children = reaper.OfChildren()
	} else if children, err = reaper.New(); err != nil {
		return nil, err
	}
	children.OnOrphan(t.Reaped)
	return children, nil
}

// stopLeftovers sends TERM to those outside the group termed, which may be 0,
// and waits for the end of all or for an INT.
func stopLeftovers(termed int, signals <-chan unix.Signal) {
	descendants := func() []reaper.Entry {
		return reaper.TakeCensus().Trees(func(e reaper.Entry) bool { return e.Parent == 1 })
	}
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		for _, e := range descendants() {
			if termed == 0 || e.Group != termed {
				e.Signal(unix.SIGTERM)
			}
		}
		for left := descendants(); len(left) > 0 && left[0].Await(); {
			left = descendants()
		}
	}()
	for deadline := time.After(tiniGrace); ; {
		select {
		case <-gone:
			return
		case <-deadline:
			return
		case signal := <-signals:
			if signal == unix.SIGINT {
				return
			}
		}
	}
}

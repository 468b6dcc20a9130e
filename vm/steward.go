package vm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/full"
	"podinit/internal/report"
	"podinit/reaper"
)

// StewardVariable holds the Order of a process that is to be the machine's steward. That is the full program,
// which serves the host, watches the pods for the watchdog, and runs an appliance.
const StewardVariable = "_PODINIT_STEWARD"

// FirstControlDescriptor is that of the first of an Order's Controls. The others follow it.
const FirstControlDescriptor = 3

// An Order tells the steward what to do.
type Order struct {
	Appliance bool
	// Manifests and Flags are the operands and the flags of the machine's `podinit run`.
	Manifests, Flags []string
	Controls         []Control
	// Watchdog is its timeout, or 0 if there is none.
	Watchdog time.Duration
	// Result is the file that an appliance's steward writes as it ends.
	Result string
}

// A steward is that process as the boot stage sees it.
type steward struct {
	env       []string
	files     []uintptr
	current   atomic.Pointer[reaper.Process]
	dismissed atomic.Bool
}

// newSteward opens the devices that a steward works with. It returns nil if the machine needs none.
func newSteward(stop context.Context, s *Settings, dog *watchdog, order Order, env []string) (*steward, error) {
	if !s.appliance && len(s.controls) == 0 && s.watchdog <= 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeoutCause(stop, s.timeout(), s.expired())
	defer cancel()
	st := &steward{}
	for _, control := range s.controls {
		fd, err := control.open(ctx)
		if err != nil {
			return nil, fmt.Errorf("control %s: %w", control, err)
		}
		st.files = append(st.files, uintptr(fd))
	}
	var err error
	order.Appliance, order.Controls, order.Result = s.appliance, s.controls, podResultFile
	if order.Watchdog, err = dog.arm(ctx, s); err != nil {
		return nil, err
	}
	text, _ := json.Marshal(order)
	st.env, err = full.Environ("an appliance, a control or a watchdog", append(env, StewardVariable+"="+string(text)))
	return st, err
}

// keep runs the steward, and another whenever it dies, until one ends after a stop signal or three fail at once.
func (st *steward) keep(children *reaper.Reaper, signals <-chan unix.Signal) error {
	const mostFailures, shortLife = 3, 10 * time.Second
	isStopping := false
	for failures := 0; failures < mostFailures; failures++ {
		began := time.Now()
		child, err := spawn(children, []string{"podinit", "steward"}, st.env, st.files...)
		if err != nil {
			return err
		}
		st.current.Store(child)
		for isAlive := true; isAlive; {
			select {
			case signal := <-signals:
				if signal == unix.SIGTERM || signal == unix.SIGINT {
					isStopping = true
					child.Signal(int(signal))
				}
			case <-child.Done():
				isAlive = false
			}
		}
		switch status := child.Wait(); {
		case st.dismissed.Load(), status.Signal == 0 && status.Code == 0:
			return nil
		case isStopping:
			return errStopped
		}
		report.Stderr().Warnf("the machine's steward has died, and is started again")
		if time.Since(began) > shortLife {
			failures = -1
		}
	}
	return errors.New("the machine's steward keeps failing")
}

// dismiss lets the steward of a job finish its answers, such as that to the `stop` which has ended the job.
func (st *steward) dismiss() {
	if st == nil {
		return
	}
	st.dismissed.Store(true)
	if child := st.current.Load(); child != nil {
		child.Signal(int(unix.SIGTERM))
		select {
		case <-child.Done():
		case <-time.After(15 * time.Second):
		}
	}
}

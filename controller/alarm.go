package controller

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// An alarm rings when the wall clock gets to a time, even by a jump or while the machine is suspended.
// Go's timers count on the monotonic clock, which sees neither.
type alarm struct {
	fd   int
	file *os.File
}

// newAlarm returns an alarm that is not set. It calls ring on a goroutine of its own.
func newAlarm(ring func()) (*alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_REALTIME, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("make a timer: %w", err)
	}
	a := &alarm{fd, os.NewFile(uintptr(fd), "timer")}
	go func() {
		var expirations [8]byte
		for {
			if _, err := a.file.Read(expirations[:]); err != nil {
				return
			}
			ring()
		}
	}()
	return a, nil
}

// set replaces the alarm's time. Zero turns it off.
func (a *alarm) set(at time.Time) (err error) {
	var setting unix.ItimerSpec
	if !at.IsZero() {
		setting.Value, err = unix.TimeToTimespec(at)
	}
	if err == nil {
		err = unix.TimerfdSettime(a.fd, unix.TFD_TIMER_ABSTIME, &setting, nil)
	}
	if err != nil {
		return fmt.Errorf("set a timer for %v: %w", at, err)
	}
	return nil
}

func (a *alarm) close() { _ = a.file.Close() }

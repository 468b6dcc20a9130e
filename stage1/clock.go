package stage1

import (
	"errors"
	"math"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"podinit/policy"
)

// watchClock tells the policy the time of day now, and again whenever the clock is set or the machine wakes from
// sleep. In between, the clock and the loop's timer run at the same rate.
func (l *loop) watchClock() {
	err := onClockSet(func() {
		l.control.onLoop(func() { l.step(policy.ClockSet{Now: time.Now()}) })
	})
	l.out.Warnf("schedules will not follow a change of the clock: %v", err)
}

// onClockSet calls changed once, and then after each change. It returns only with an error.
func onClockSet(changed func()) error {
	fd, err := unix.TimerfdCreate(unix.CLOCK_REALTIME, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("timerfd_create", err)
	}
	timer := os.NewFile(uintptr(fd), "clock")
	defer func() { _ = timer.Close() }()
	// The timer never expires. The kernel cancels it, and so ends a read, when the clock is set.
	never := &unix.ItimerSpec{Value: unix.NsecToTimespec(math.MaxInt64)}
	for {
		err := unix.TimerfdSettime(fd, unix.TFD_TIMER_ABSTIME|unix.TFD_TIMER_CANCEL_ON_SET, never, nil)
		if err != nil && !errors.Is(err, unix.ECANCELED) {
			return os.NewSyscallError("timerfd_settime", err)
		}
		changed()
		var expirations [8]byte
		if _, err := timer.Read(expirations[:]); err != nil && !errors.Is(err, unix.ECANCELED) {
			return err
		}
	}
}

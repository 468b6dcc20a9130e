package vm

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"podinit/internal/report"
)

// HeartbeatSignal is what the steward sends to the machine's PID 1 while every pod's PID 1 answers. PID 1 relays
// it to the boot stage, which feeds the watchdog. So the feeding stops if any one of them hangs.
const HeartbeatSignal = unix.SIGALRM

const (
	watchdogDevice         = "/dev/watchdog"
	defaultWatchdogTimeout = time.Minute
)

// A watchdog is a device that resets the machine unless it is fed. The zero value stands for none.
type watchdog struct{ device atomic.Pointer[os.File] }

// arm starts the watchdog if the settings want one, and returns its timeout or else 0.
func (w *watchdog) arm(ctx context.Context, s *Settings) (time.Duration, error) {
	isThere := unix.Access(watchdogDevice, unix.F_OK) == nil
	if s.watchdog < 0 || s.watchdog == 0 && (!s.appliance || !isThere) {
		return 0, nil
	}
	if _, err := findOutput(ctx, watchdogDevice); err != nil {
		return 0, fmt.Errorf("watchdog: there is no such device, or its driver is not loaded: %w", err)
	}
	device, err := os.OpenFile(watchdogDevice, os.O_WRONLY, 0)
	if err != nil {
		return 0, err
	}
	w.device.Store(device)
	wanted, fd := int(cmp.Or(s.watchdog, defaultWatchdogTimeout).Seconds()), int(device.Fd())
	_ = unix.IoctlSetPointerInt(fd, unix.WDIOC_SETTIMEOUT, wanted)
	seconds, err := unix.IoctlGetUint32(fd, unix.WDIOC_GETTIMEOUT)
	if err != nil || seconds == 0 {
		return 0, fmt.Errorf("watchdog: %s does not tell its timeout; set watchdog=off", watchdogDevice)
	}
	if int(seconds) != wanted {
		report.Stderr().Warnf("the watchdog cannot wait %d s, and waits %d s", wanted, seconds)
	}
	return time.Duration(seconds) * time.Second, nil
}

func (w *watchdog) feed() {
	if device := w.device.Load(); device != nil {
		_, _ = device.Write([]byte{0})
	}
}

// disarm stops the watchdog, since syncing the disks may take longer than it waits.
func (w *watchdog) disarm() {
	if device := w.device.Swap(nil); device != nil {
		const magicClose = "V"
		_, _ = device.WriteString(magicClose)
		_ = device.Close()
	}
}

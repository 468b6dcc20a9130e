package vm

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"podinit/internal/report"

	"golang.org/x/sys/unix"
)

const inputDir = "/dev/input"

// watchPowerButton listens to every input device, those that come later too.
// The kernel sends no signal for the button: it is a key.
func watchPowerButton(pressed func()) {
	var watched sync.Map
	scan := func() {
		names, _ := filepath.Glob(inputDir + "/event*")
		for _, name := range names {
			if _, known := watched.LoadOrStore(name, true); known {
				continue
			}
			device, err := os.Open(name)
			if err != nil {
				watched.Delete(name)
				continue
			}
			go func() {
				defer watched.Delete(name)
				readKeys(device, pressed)
			}()
		}
	}
	_ = os.Mkdir(inputDir, 0o755)
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err == nil {
		_, err = unix.InotifyAddWatch(fd, inputDir, unix.IN_CREATE|unix.IN_ATTRIB)
	}
	scan()
	if err != nil {
		report.Stderr().Warn(fmt.Errorf("a power button that appears later will be missed: %w", err))
		return
	}
	go func() {
		changes := os.NewFile(uintptr(fd), inputDir)
		buffer := make([]byte, 4096)
		for {
			if _, err := changes.Read(buffer); err != nil {
				return
			}
			scan()
		}
	}()
}

// readKeys calls pressed for each press of the power key, until the device goes.
func readKeys(device *os.File, pressed func()) {
	defer func() { _ = device.Close() }()
	const keyPower, down = 116, 1
	// These are the offsets in struct input_event on a 64-bit machine, and its size.
	const atType, atCode, atValue, size = 16, 18, 20, 24
	order := binary.NativeEndian
	event := make([]byte, size)
	for {
		if _, err := io.ReadFull(device, event); err != nil {
			return
		}
		isPowerKey := order.Uint16(event[atType:]) == unix.EV_KEY && order.Uint16(event[atCode:]) == keyPower
		if isPowerKey && order.Uint32(event[atValue:]) == down {
			pressed()
		}
	}
}

// Package vm is podinit as the init of a virtual machine.
//
// PID 1 is C code, in pid1.c. It forks two stages in turn, and each is a
// fresh Go program. The first boots the machine and runs `podinit run`. The
// second, however the first ended, delivers the result and unmounts the disks.
// Only PID 1 signals every process, and only it switches the machine off.
package vm

// #include "pid1.h"
import "C"

import (
	"bytes"
	"encoding/json"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// IsStage reports whether a machine's PID 1 has forked this process to call Main.
func IsStage() bool { return C.podinit_stage != C.PODINIT_NO_MACHINE }

// Main runs the stage. readFile adds SettingsFile, if there is one, to the settings.
func Main(readFile func(*Settings) error) {
	if C.podinit_stage == C.PODINIT_BOOT {
		boot(readFile, os.NewFile(uintptr(C.podinit_signals), "signals"))
	} else {
		end(unix.WaitStatus(C.podinit_shared.boot_status))
	}
}

// notes are what the boot stage leaves for the ending.
type notes struct {
	Result string
	Wait   time.Duration
	// Done is false after a crash.
	Done bool
	Code int
	// Failure says why the pod has no result of its own.
	Failure string
	// Stopped says that this was a request to stop.
	Stopped bool
}

func sharedNotes() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&C.podinit_shared.notes)), len(C.podinit_shared.notes))
}

func (n notes) save() {
	// Even with every byte escaped, this much fits.
	const maxFailure = 4096
	n.Failure = n.Failure[:min(len(n.Failure), maxFailure)]
	text, _ := json.Marshal(n)
	copy(sharedNotes(), append(text, 0))
}

func loadNotes() (n notes) {
	text, _, _ := bytes.Cut(sharedNotes(), []byte{0})
	_ = json.Unmarshal(text, &n)
	return n
}

func announceExitCode(code int) { C.podinit_shared.exit_code = C.int(code) }

// insistOnPowerOff overrides end=reboot, which is about the pod's end and not about the power button.
func insistOnPowerOff() { C.podinit_shared.power_off = 1 }

func chooseReboot(reboot bool) {
	C.podinit_shared.reboot = 0
	if reboot {
		C.podinit_shared.reboot = 1
	}
}

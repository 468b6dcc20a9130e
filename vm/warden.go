// Package vm is podinit as the init of a virtual machine.
//
// PID 1 is the warden, in warden.c. It forks two stages in turn, and each is a
// fresh Go program. The first boots the machine and runs `podinit run`. The
// second, however the first ended, delivers the result and unmounts the disks.
// Only the warden signals every process, and only it switches the machine off.
package vm

// #include "warden.h"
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
	// Fault says why the pod has no result of its own.
	Fault string
	// Stopped says that this was a request to stop.
	Stopped bool
}

func sharedNotes() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&C.podinit_shared.notes)), len(C.podinit_shared.notes))
}

func (n notes) save() {
	// Even with every byte escaped, this much fits.
	const maxFault = 4096
	n.Fault = n.Fault[:min(len(n.Fault), maxFault)]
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

package boot

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"podinit/internal/atomicfile"
	"podinit/internal/full"
	"podinit/internal/report"
	"podinit/oci/managed"
)

// exitFile, in a bundle, holds the answer to `delete` once the task has ended. It is containerd's DeleteResponse.
const exitFile = "podinit-exit"

// killed is the status of a task that has left no other.
const killed = 137

// RecordExit stores how a bundle's task has ended, in case the server dies before containerd asks.
func RecordExit(bundle string, pid, status int, at time.Time) error {
	return atomicfile.Write(filepath.Join(bundle, exitFile), deleteResponse(pid, status, at), 0o600, atomicfile.Unsynced)
}

// delete removes what is left of one task. containerd runs it when the server has died, and
// also after each task's ordinary end, while the server and the Pod's other tasks live.
func (p Program) delete(call Call) error {
	bundle, err := filepath.Abs(call.Bundle)
	if err != nil {
		return err
	}
	host := &managed.Host{Library: p.Library, Reporter: report.Stderr()}
	err = host.Remove(call.ID, bundle)
	if needed, ok := errors.AsType[*managed.NeedsLibraryError](err); ok {
		return full.Exec(needed.Need, nil)
	}
	// containerd needs the exit whatever else has failed, and logs these.
	if err := errors.Join(err, managed.UnmountRoot(bundle)); err != nil {
		host.Reporter.Warn(err)
	}
	address, _ := os.ReadFile(filepath.Join(bundle, addressFile))
	if socket, found := strings.CutPrefix(string(address), "unix://"); found && !answers(socket) {
		_ = os.Remove(socket)
	}
	answer, err := os.ReadFile(filepath.Join(bundle, exitFile))
	if err != nil {
		answer = deleteResponse(0, killed, time.Now())
	}
	_, err = os.Stdout.Write(answer)
	return err
}

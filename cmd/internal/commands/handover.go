package commands

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"podinit/image"
	"podinit/internal/full"
	"podinit/internal/rootless"
	"podinit/manifest/loader"
	"podinit/stage0"
)

// The core hands a command over to the full program in one way. Whatever finds that it cannot go on returns an
// error that says so, before it has changed or printed anything. resolve then executes the full program, which
// starts the same command line again with what the core has carried over.

// carried is what a podinit that is executed again must not read, or do, a second time.
type carried struct {
	// Manifests has the text of each operand that is a pipe, by its name.
	Manifests map[string][]byte
	// Operator is the text of the file that --config names, once that has been read.
	Operator []byte
	// HostPrepared is set once the process has its systemd scope and user namespace.
	HostPrepared bool
}

// carriedVariable names a descriptor that holds carried, for the podinit that enters a user namespace.
const carriedVariable = "_PODINIT_CARRIED"

const workloadNeed = "a workload"

func (s *Session) isCore() bool { return s.program.Commands == nil }

// requireFull asks the core to hand over. need is a noun phrase for what the command is about to do.
func (s *Session) requireFull(need string) error {
	if s.isCore() {
		return &stage0.NeedsFullError{Need: need}
	}
	return nil
}

// requireWorkloads asks the core to hand over if the root has any workload.
func (s *Session) requireWorkloads(root stage0.Root) error {
	if s.isCore() && root.HasWorkloads() {
		return s.requireFull(workloadNeed)
	}
	return nil
}

// requireWorkload asks the core to hand over if the root has a workload of that name.
func (s *Session) requireWorkload(root stage0.Root, name string) error {
	if s.isCore() && root.HasWorkload(name) {
		return s.requireFull(workloadNeed)
	}
	return nil
}

// needOf returns what the core lacks, if that is what err says, or else "".
func needOf(err error) string {
	lack, is := errors.AsType[*stage0.NeedsFullError](err)
	switch {
	case is:
		return lack.Need
	case errors.Is(err, loader.ErrWorkload):
		return workloadNeed
	case errors.Is(err, loader.ErrTimeZone):
		return "a time zone that has no file in /usr/share/zoneinfo"
	case errors.Is(err, loader.ErrAppc):
		return "an appc pod"
	case errors.Is(err, image.ErrNeedsFetch):
		return "pulling or unpacking an image"
	default:
		return ""
	}
}

// resolve acts on an error that is not a failure. It hands over, and then does not return, or it turns
// a fetch that a signal has ended into that signal's exit code. It returns any other error as it is.
func (s *Session) resolve(err error) error {
	if need := needOf(err); need != "" {
		rootless.KeepAcrossExec()
		return full.Exec(need, s.carried.encode())
	}
	if interrupted, is := errors.AsType[*image.InterruptedError](err); is {
		s.Report.Error(interrupted)
		return ExitCode(128 + interrupted.Signal)
	}
	return err
}

// encode returns nil if there is nothing to carry.
func (c *carried) encode() []byte {
	if c.Manifests == nil && c.Operator == nil && !c.HostPrepared {
		return nil
	}
	// These types always encode.
	text, _ := json.Marshal(c)
	return text
}

// takeCarried reads what an earlier program of this process has left for it.
func (s *Session) takeCarried() error {
	text := s.program.State
	if fd, err := strconv.Atoi(os.Getenv(carriedVariable)); err == nil {
		file := os.NewFile(uintptr(fd), "what podinit had read")
		text, err = io.ReadAll(file)
		if err := errors.Join(err, file.Close(), os.Unsetenv(carriedVariable)); err != nil {
			return err
		}
	}
	if len(text) == 0 {
		return nil
	}
	return json.Unmarshal(text, &s.carried)
}

// carryIntoNamespace leaves carried for the podinit that enters a user namespace.
func (s *Session) carryIntoNamespace() error {
	text := s.carried.encode()
	if text == nil {
		return nil
	}
	fd, err := unix.MemfdCreate("podinit-carried", 0)
	if err == nil {
		_, err = unix.Pwrite(fd, text, 0)
	}
	if err == nil {
		err = os.Setenv(carriedVariable, strconv.Itoa(fd))
	}
	if err != nil {
		return fmt.Errorf("keep a copy of what podinit has read: %w", err)
	}
	return nil
}

// prepareHost readies this process to launch isolated pods. Without root, it executes podinit again.
func (s *Session) prepareHost(root stage0.Root, detached bool) error {
	if s.carried.HostPrepared {
		return nil
	}
	err := stage0.Host{
		Root:       root,
		Operator:   s.Operator,
		Detached:   detached,
		Warn:       s.Report.Warn,
		BeforeExec: s.carryIntoNamespace,
	}.Prepare()
	s.carried.HostPrepared = err == nil
	return err
}

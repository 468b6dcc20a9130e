package controller

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Command is the hidden command of podinit that must call Detached.
const Command = "__controller"

// A startReply is the line that a detached controller writes to its stdout once it answers, or has failed.
type startReply struct {
	Error string `json:"error,omitempty"`
	// IsRunning says that the error is ErrRunning.
	IsRunning bool `json:"isRunning,omitempty"`
}

// Spawn starts a detached controller, as Run would be, and returns once it answers. root must be absolute.
func Spawn(root, name string, change *Change) error {
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{"podinit", Command, "--root", root, name}, Dir: "/",
		Stdin: bytes.NewReader(asJSON(change)), SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	// The controller would hold its caller's pipes and locks for as long as it runs.
	open, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > unix.Stderr {
			unix.CloseOnExec(fd)
		}
	}
	replies, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return fmt.Errorf("start the controller: %w", err)
	}
	var answer startReply
	if json.NewDecoder(replies).Decode(&answer) != nil {
		return fmt.Errorf("the controller did not start: %w", cmd.Wait())
	}
	go func() { _ = cmd.Wait() }()
	switch {
	case answer.IsRunning:
		return fmt.Errorf("a workload named %s %w", name, ErrRunning)
	case answer.Error != "":
		return errors.New(answer.Error)
	default:
		return nil
	}
}

// Detached is the process that Spawn starts.
func Detached(name string, host Host) error {
	_ = os.WriteFile("/proc/self/comm", []byte("podinit"), 0)
	// Whoever spawned it may be gone by the time that it replies.
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
	var change *Change
	if err := json.NewDecoder(os.Stdin).Decode(&change); err != nil {
		return err
	}
	replied := false
	reply := func(answer startReply) {
		if !replied {
			replied, _ = true, json.NewEncoder(os.Stdout).Encode(answer)
		}
		// Each pod inherits it.
		if null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0); err == nil {
			_, _ = unix.Dup3(int(null.Fd()), unix.Stdout, 0), null.Close()
		}
	}
	host.Begun = func() { reply(startReply{}) }
	if _, err := Run(name, change, host); err != nil {
		reply(startReply{Error: err.Error(), IsRunning: errors.Is(err, ErrRunning)})
	}
	reply(startReply{})
	return nil
}

package controller

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"sync"
	"syscall"

	"podinit/internal/full"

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

// spawn starts a detached controller, and returns once it answers. With a change the controller
// creates the workload, and without one it adopts it. The store's root must be absolute.
func (s store) spawn(change *Change) error {
	env, err := full.Environ("a workload's controller", os.Environ())
	if err != nil {
		return err
	}
	cmd := &exec.Cmd{
		Path:        "/proc/self/exe",
		Args:        []string{"podinit", Command, "--root", s.root, s.name},
		Env:         env,
		Dir:         "/",
		Stdin:       bytes.NewReader(asJSON(change)),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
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
		return errNameInUse(s.name)
	case answer.Error != "":
		return errors.New(answer.Error)
	default:
		return nil
	}
}

// Detached is the main function of a detached controller. It reads its first change
// from stdin, and says on stdout whether it has started.
func Detached(root, name string) error {
	_ = os.WriteFile("/proc/self/comm", []byte("podinit"), 0)
	// Whoever spawned it may be gone by the time that it replies.
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
	var change *Change
	if err := json.NewDecoder(os.Stdin).Decode(&change); err != nil {
		return err
	}
	var once sync.Once
	reply := func(err error) { once.Do(func() { replyToSpawner(err) }) }
	_, err := runController(store{root, name}, change, runOptions{Stdout: io.Discard, Begun: func() { reply(nil) }})
	reply(err)
	return nil
}

// replyToSpawner sends the startReply, and then lets go of stdout, which each pod would inherit.
func replyToSpawner(startErr error) {
	var reply startReply
	if startErr != nil {
		reply = startReply{Error: startErr.Error(), IsRunning: errors.Is(startErr, ErrRunning)}
	}
	_ = json.NewEncoder(os.Stdout).Encode(reply)
	if null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0); err == nil {
		_ = unix.Dup3(int(null.Fd()), unix.Stdout, 0)
		_ = null.Close()
	}
}

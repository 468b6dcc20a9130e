package fullcommands

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"podinit/cmd/internal/commands"
	"podinit/controller"
	"podinit/manifest"
	"podinit/policy"
	"podinit/stage0"
	"podinit/stage0/pods"
)

// This file starts the lone pods of an application. Each has a launcher of its own, as if by `run -d`.

// A newPod is what StartNew reads.
type newPod struct {
	Saved *pods.Saved
	// Attached runs it in the foreground, and Remove then keeps no record of it.
	Attached, Remove bool
}

// command returns the child that is to launch the pod.
func (order newPod) command(s *commands.Session, id manifest.Identity) (*exec.Cmd, error) {
	text, err := json.Marshal(order)
	if err != nil {
		return nil, err
	}
	cmd, err := startCommand(s, commands.PodPrefix+pods.Locate(s.Root().Path, id), []string{"--new"})
	if err == nil {
		cmd.Stdin = bytes.NewReader(text)
	}
	return cmd, err
}

// podStarter returns what has a child start a detached pod.
func podStarter(s *commands.Session) func(manifest.Identity, *pods.Saved) error {
	return func(id manifest.Identity, saved *pods.Saved) error {
		cmd, err := newPod{Saved: saved}.command(s, id)
		if err != nil {
			return err
		}
		err = cmd.Run()
		if exit, is := errors.AsType[*exec.ExitError](err); is && exit.ExitCode() == policy.CodeInternal {
			// The child has said why.
			return errors.New("it did not start")
		}
		return err
	}
}

// StartNew launches the newPod on stdin.
func (Commands) StartNew(s *commands.Session, target string) error {
	var order newPod
	key, code := strings.TrimPrefix(target, commands.PodPrefix), 0
	err := json.NewDecoder(s.Stdin).Decode(&order)
	if err == nil && (!manifest.IsKey(key) || order.Saved == nil || len(order.Saved.Files) == 0) {
		err = errors.New("that is not a pod")
	}
	if err == nil {
		err = controller.FreeName(s.Root().Path, key)
	}
	if err == nil {
		code, err = launchSaved(s, key, order)
	}
	if err != nil {
		s.Report.Error(fmt.Errorf("start %s: %w", target, err))
		code = policy.CodeInternal
	}
	return commands.ExitCode(code)
}

// compileAgain makes a saved pod as its launcher would.
func compileAgain(id manifest.Identity, saved *pods.Saved) (*manifest.Pod, error) {
	operator, err := savedOperator(saved)
	if err != nil {
		return nil, err
	}
	network := stage0.NetworkChoice{Name: saved.Network, ByFlag: saved.NetworkByFlag}
	return compileSaved(id.Key(), saved, network.HostNetwork(operator.Network.Name))
}

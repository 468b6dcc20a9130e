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

// podStarter returns what has a child start a detached pod.
func podStarter(s *commands.Session) func(manifest.Identity, *pods.Saved) error {
	return func(id manifest.Identity, saved *pods.Saved) error {
		text, err := json.Marshal(saved)
		if err != nil {
			return err
		}
		cmd, err := startCommand(s, commands.PodPrefix+pods.Locate(s.Root().Path, id), []string{"--new"})
		if err != nil {
			return err
		}
		cmd.Stdin = bytes.NewReader(text)
		err = cmd.Run()
		if exit, is := errors.AsType[*exec.ExitError](err); is && exit.ExitCode() == policy.CodeInternal {
			// The child has said why.
			return errors.New("it did not start")
		}
		return err
	}
}

// StartNew starts the pod whose pods.Saved is on stdin.
func (Commands) StartNew(s *commands.Session, target string) error {
	key, saved := strings.TrimPrefix(target, commands.PodPrefix), &pods.Saved{}
	err := json.NewDecoder(s.Stdin).Decode(saved)
	if err == nil && (!manifest.IsKey(key) || len(saved.Files) == 0) {
		err = errors.New("that is not a pod")
	}
	if err == nil {
		err = controller.FreeName(s.Root().Path, key)
	}
	if err == nil {
		err = runSaved(s, key, saved)
	}
	if err != nil {
		s.Report.Error(fmt.Errorf("start %s: %w", target, err))
		return commands.ExitCode(policy.CodeInternal)
	}
	return nil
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

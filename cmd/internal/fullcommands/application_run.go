package fullcommands

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"podinit/application"
	"podinit/cmd/internal/commands"
	"podinit/internal/link"
	"podinit/manifest"
	"podinit/policy"
	"podinit/stage0/pods"
)

// This file runs an application in the foreground.

// inForeground completes a request for the foreground.
func inForeground(s *commands.Session, r *commands.ApplyRequest, request *application.Request) {
	request.Foreground, request.RunPod = true, podRunner(s, r.Remove)
	w := &request.Workload
	w.Stdout, w.LogFormat, w.Quiet, w.Remove = s.Stdout, r.LogFormat, r.Quiet, r.Remove
	w.Anew = true
	request.Pod.LogFormat, request.Pod.Quiet = cmp.Or(r.LogFormat, "prefix"), r.Quiet
}

// podRunner returns what has a child run a pod to its end.
func podRunner(s *commands.Session, removes bool) func(manifest.Identity, *pods.Saved) (code int, err error) {
	return func(id manifest.Identity, saved *pods.Saved) (int, error) {
		cmd, err := newPod{Saved: saved, Attached: true, Remove: removes}.command(s, id)
		if err != nil {
			return 0, err
		}
		err = runAttachedChild(cmd)
		exit, hasExited := errors.AsType[*exec.ExitError](err)
		switch {
		case !hasExited:
			return 0, err
		case exit.ExitCode() == policy.CodeInternal:
			return 0, fmt.Errorf("pod/%s did not run", id.Key())
		case exit.ExitCode() < 0:
			return 128 + int(exit.Sys().(syscall.WaitStatus).Signal()), nil
		default:
			return exit.ExitCode(), nil
		}
	}
}

// runAttachedChild runs a launcher that gets each of this process's signals once, and that dies with it.
func runAttachedChild(cmd *exec.Cmd) error {
	// The kernel sends Pdeathsig when the thread that forked the child ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: unix.SIGKILL}
	signals := make(chan os.Signal, 8)
	forwarded := slices.DeleteFunc(link.ForwardedSignals(), signal.Ignored)
	signal.Notify(signals, append(forwarded, unix.SIGTERM, unix.SIGINT)...)
	defer signal.Stop(signals)
	if err := cmd.Start(); err != nil {
		return err
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case received := <-signals:
			_ = cmd.Process.Signal(received)
		case err := <-ended:
			return err
		}
	}
}

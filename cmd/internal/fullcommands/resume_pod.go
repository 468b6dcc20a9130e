package fullcommands

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"podinit/cmd/internal/commands"
	"podinit/controller"
	"podinit/manifest"
	"podinit/manifest/loader"
	"podinit/manifest/loader/extras"
	"podinit/stage0"
	"podinit/stage0/config"
	"podinit/stage0/pods"
)

// startPod does again what `run -d` did for a pod that has ended, and reports whether it did.
// A pod that is running by now is left as it is.
func startPod(s *commands.Session, name string, resuming bool) (started bool, err error) {
	ended := pods.Find(s.Root().Path, name)
	if resuming && !ended.Interrupted() {
		return false, nil
	}
	saved, err := ended.Saved()
	if err == nil {
		err = runSaved(s, name, saved)
	}
	switch {
	case errors.Is(err, pods.ErrNameInUse):
		return false, nil
	case errors.Is(err, pods.ErrNotSaved):
		return false, fmt.Errorf("%w, since it ran in the foreground, belonged to a workload, "+
			"or was run by an earlier release; `podinit run` starts it anew", err)
	default:
		return err == nil, err
	}
}

func runSaved(s *commands.Session, name string, saved *pods.Saved) error {
	_, err := launchSaved(s, name, newPod{Saved: saved})
	return err
}

// launchSaved returns once a detached pod is set up, or with the exit code of an attached one.
func launchSaved(s *commands.Session, name string, order newPod) (code int, err error) {
	saved := order.Saved
	operator, err := savedOperator(saved)
	if err != nil {
		return 0, err
	}
	request := savedRequest(s, name, saved)
	request.Detach, request.Remove = !order.Attached, order.Remove
	request.Operator = func() (config.Config, error) { return operator, nil }
	request.PrepareHost = func(root stage0.Root, detached bool) error {
		return stage0.Host{Root: root, Operator: request.Operator, Detached: detached, Warn: s.Report.Warn}.Prepare()
	}
	run, err := stage0.Begin(request)
	if err != nil {
		return 0, err
	}
	defer run.Release()
	// This comes after Begin, which may execute podinit again, so that each warning is given once.
	run.Options.Result = usableOutput(s, "result", saved.Result)
	run.Options.Events = usableOutput(s, "events", saved.Events)
	run.Options.TerminationLog = usableOutput(s, "termination-log", saved.TerminationLog)
	run.Options.Key = name
	if !order.Attached {
		run.Options.Saved = saved
	}
	pod, err := compileSaved(name, saved, request.Network.HostNetwork(operator.Network.Name))
	if err != nil {
		return 0, err
	}
	// The app's terminal is of the type that the first caller had.
	if err := errors.Join(os.Setenv("TERM", saved.Term), run.Prepare(pod)); err != nil {
		return 0, err
	}
	return run.Start(pod)
}

// savedOperator returns the settings of --config as they were, or else the default file's as they are.
func savedOperator(saved *pods.Saved) (config.Config, error) {
	if saved.Config == "" {
		return config.Load("")
	}
	return config.Parse(saved.Config, saved.ConfigText)
}

func savedRequest(s *commands.Session, name string, saved *pods.Saved) *stage0.Request {
	images := s.Resolver(nil)
	images.Pinned = saved.Images
	return &stage0.Request{
		Root:           new(s.Root().Path),
		Name:           manifest.ParseKey(name).Name,
		Isolation:      stage0.IsolationPod,
		Engine:         saved.Engine,
		Network:        stage0.NetworkChoice{Name: saved.Network, ByFlag: saved.NetworkByFlag},
		Publish:        saved.Publish,
		IsCommand:      len(saved.Files) == 0,
		TTY:            saved.TTY,
		Detach:         true,
		Quiet:          saved.Quiet,
		LogFormat:      saved.LogFormat,
		TerminationLog: new(""),
		Images:         images,
		WorkloadClaims: controller.ClaimUses,
		Joiner:         controller.Joiner,
		Warn:           s.Report.Warn,
	}
}

// compileSaved makes the pod again. It gives no warning, since `run` has given them.
func compileSaved(name string, saved *pods.Saved, hostNetwork *bool) (*manifest.Pod, error) {
	opts := manifest.Options{
		Stored:      true,
		Machine:     stage0.ThisMachine(),
		Name:        manifest.ParseKey(name).Name,
		Namespace:   saved.Namespace,
		Workload:    saved.Workload,
		Lenient:     saved.Lenient,
		ExitPolicy:  saved.ExitPolicy,
		MaxRestarts: saved.MaxRestarts,
		MaxBackoff:  saved.MaxBackoff,
		Grace:       saved.Grace,
		Timeout:     saved.Timeout,
		HostNetwork: hostNetwork,
		Hold:        saved.Hold,
		Env:         saved.Env,
		Profiles:    saved.Profiles,
	}
	words := make([]string, len(saved.Command))
	for i, word := range saved.Command {
		words[i] = string(word)
	}
	if len(saved.Files) == 0 {
		return commands.CommandPod(words, opts)
	}
	opts.Command = words
	pod, _, err := loader.Load(saved.Files, opts, extras.Readers())
	return pod, err
}

// usableOutput returns the name of a report file, or "" for one that would keep the pod from
// starting: a FIFO, whose reader has gone, or a file in a directory that a boot has removed.
func usableOutput(s *commands.Session, flag, name string) string {
	if name == "" {
		return ""
	}
	info, err := os.Stat(name)
	if err == nil && info.Mode().Type() == os.ModeNamedPipe {
		s.Report.Warnf("--%s: %s is a FIFO, so it is not written again", flag, name)
		return ""
	}
	if _, err := os.Stat(filepath.Dir(name)); err != nil {
		s.Report.Warnf("--%s: %s is not written, since its directory has gone", flag, name)
		return ""
	}
	return name
}

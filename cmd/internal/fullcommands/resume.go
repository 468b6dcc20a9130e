package fullcommands

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"podinit/cmd/internal/commands"
	"podinit/controller"
	"podinit/internal/full"
	"podinit/internal/rootless"
	"podinit/internal/systemd"
	"podinit/manifest"
	"podinit/policy"
	"podinit/stage0"
	"podinit/stage0/pods"
)

// Start brings back the target. Its error is an exit code, since the failure has been reported.
func (Commands) Start(s *commands.Session, target string) error {
	if failed := startEach(s, []string{target}); len(failed) > 0 {
		return commands.ExitCode(policy.CodeInternal)
	}
	return nil
}

// Resume brings back all that was interrupted: the workloads and then the pods, each by name.
func (Commands) Resume(s *commands.Session) error {
	if err := s.Root().Check(); err != nil {
		return err
	}
	var targets []string
	workloads, workloadsErr := listWorkloads(s)
	for _, w := range controller.InStartOrder(workloads) {
		if w.Interrupted() || w.IsOutdated() {
			targets = append(targets, commands.WorkloadPrefix+w.Name)
		}
	}
	all, podsErr := pods.ListIn(s.Root().Path, s.Namespace)
	for _, pod := range all {
		if pod.Interrupted() {
			targets = append(targets, commands.PodPrefix+pod.Name)
		}
	}
	errs := errors.Join(workloadsErr, podsErr)
	if failed := startEach(s, targets, "--resume"); len(failed) > 0 {
		names := strings.Join(failed, ", ")
		errs = errors.Join(errs, fmt.Errorf("%d of %d failed: %s", len(failed), len(targets), names))
	}
	return errs
}

// turnTimeout is how long one start may hold up the next, as when its hostPath is on a dead server.
const turnTimeout = 10 * time.Second

// startEach has a child start each target, and returns those that failed. They take
// turns, so that of two that want one claim or port it is always the first that gets it.
func startEach(s *commands.Session, targets []string, flags ...string) (failed []string) {
	results := make([]error, len(targets))
	ends := make([]chan struct{}, len(targets))
	for i, target := range targets {
		ends[i] = make(chan struct{})
		go func() {
			defer close(ends[i])
			results[i] = startInChild(s, target, flags)
		}()
		select {
		case <-ends[i]:
		case <-time.After(turnTimeout):
		}
	}
	for i, target := range targets {
		<-ends[i]
		err := results[i]
		if err == nil {
			continue
		}
		failed = append(failed, target)
		// A child that has exited with podinit's own code has said why.
		if exit, is := errors.AsType[*exec.ExitError](err); !is || exit.ExitCode() != policy.CodeInternal {
			s.Report.Error(fmt.Errorf("start %s: %w", target, err))
		}
	}
	return failed
}

func startInChild(s *commands.Session, target string, flags []string) error {
	cmd, err := startCommand(s, target, flags)
	if err != nil {
		return err
	}
	return cmd.Run()
}

// startCommand returns a child that is to carry out commands.StartOneCommand.
func startCommand(s *commands.Session, target string, flags []string) (*exec.Cmd, error) {
	env, envErr := full.Environ("starting "+target, os.Environ())
	// Under the name /proc/self/exe, it would not be known for podinit at a shutdown.
	self, selfErr := os.Executable()
	if err := cmp.Or(envErr, selfErr); err != nil {
		return nil, err
	}
	return &exec.Cmd{
		Path:   self,
		Args:   slices.Concat([]string{"podinit", commands.StartOneCommand, "--root", s.Root().Path, target}, flags),
		Env:    env,
		Stdout: s.Stdout,
		Stderr: s.Stderr,
	}, nil
}

// StartOne brings back a pod or a workload in this process. If it is resuming, it does so only
// for one that is still interrupted, and prints the target.
func (Commands) StartOne(s *commands.Session, target string, resuming bool) (err error) {
	var started bool
	name := filepath.Base(target)
	switch {
	case !manifest.IsKey(name):
		err = errors.New("that is not a name")
	case target == commands.WorkloadPrefix+name:
		started, err = startWorkload(s, name, resuming)
	default:
		started, err = startPod(s, name, resuming)
	}
	if started && resuming {
		_, _ = fmt.Fprintln(s.Stdout, target, "resumed")
	}
	if err != nil {
		// It is printed here, since a manifest's problems would otherwise be shown without the target.
		s.Report.Error(fmt.Errorf("start %s: %w", target, err))
		return commands.ExitCode(policy.CodeInternal)
	}
	return nil
}

func startWorkload(s *commands.Session, name string, resuming bool) (started bool, err error) {
	w := controller.Find(s.Root().Path, name)
	if w == nil {
		return false, fmt.Errorf("it %w", controller.ErrRemoved)
	}
	w.Warn = s.Report.Warn
	start := w.Start
	if resuming {
		start = w.Resume
	}
	if started, err = start(); !started {
		return false, err
	}
	return true, w.CheckPorts()
}

// resumeUnit runs `podinit resume` at boot, for the default state root of root or of a user.
const resumeUnit = "podinit-resume.service"

// adviseResumeUnit says how to have workloads come back after a boot, if the unit would do that and is not enabled.
func adviseResumeUnit(s *commands.Session) {
	if !systemd.Booted() {
		return
	}
	root, command := stage0.SystemRoot, "systemctl enable"
	unitDirs := []string{"/etc/systemd/system"}
	if rootless.UID() != 0 {
		home := os.Getenv("HOME")
		root = filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), home+"/.local/state"), "podinit")
		command = "systemctl --user enable"
		own := filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), home+"/.config"), "systemd/user")
		unitDirs = []string{"/etc/systemd/user", own}
	}
	isEnabledIn := func(dir string) bool {
		links, _ := filepath.Glob(dir + "/*.wants/" + resumeUnit)
		return len(links) > 0
	}
	if filepath.Clean(s.Root().Path) == root && !slices.ContainsFunc(unitDirs, isEnabledIn) {
		s.Report.Infof("to have workloads come back after a reboot, run `%s %s`", command, resumeUnit)
	}
}

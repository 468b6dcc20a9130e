package commands

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"podinit/cmd/internal/cmdline"
	"podinit/manifest"
	"podinit/stage0"
	"podinit/stage0/pods"
)

// This file has the commands that start what is down, and what `run -d` keeps for them.

// StartOneCommand is the hidden command that brings back one pod or workload. Each has a process of
// its own, since that takes a systemd scope, and without root executes podinit again.
const StartOneCommand = "__start"

// The operand of StartOneCommand is one of these, and then a name.
const (
	PodPrefix      = "pod/"
	WorkloadPrefix = "workload/"
)

const startNeed = "starting a pod or workload again"

func (s *Session) startCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "start",
		Summary:  "start a pod, workload, group or app that is down, or a CronJob's Job",
		Operands: anyTargets(),
		Description: operateHelp + `

A detached pod or workload that has been stopped comes back with the manifests, images
and flags that it had. For a CronJob that has not been stopped, it starts one Job now,
and does not wait for its end.`,
		Define: s.defineStart,
	}
}

func (s *Session) defineStart(f *cmdline.Flags) cmdline.Action {
	s.declareRoot(f)
	return func(call *cmdline.Call) error { return s.start(call.Operands) }
}

func (s *Session) start(names []string) error {
	targets, errs := s.findTargets(names, lookup{})
	if errs != nil {
		return errs
	}
	var reported error
	// These come first, since the core must hand over before it has started anything.
	for i := range targets {
		if whole := targets[i].toBringBack(); whole != "" {
			if err := s.requireFull(startNeed); err != nil {
				return err
			}
			if err := s.program.Commands.Start(s, whole); err != nil {
				reported = err
			}
		}
	}
	for i := range targets {
		if t := &targets[i]; t.toBringBack() == "" {
			errs = errors.Join(errs, t.startWithin())
		}
	}
	if errs != nil {
		return errs
	}
	return reported
}

// toBringBack returns the target as StartOneCommand takes it, or "" if the start is within something that runs.
func (t *target) toBringBack() string {
	switch {
	case t.member != "":
		return ""
	case t.workload == nil && !t.pod.Live:
		return PodPrefix + t.pod.Name
	case t.workload != nil && (t.workload.Ended() || t.workload.Kind() != "CronJob"):
		return WorkloadPrefix + t.workload.Name()
	default:
		return ""
	}
}

// startWithin starts apps of a pod that is running, or a Job of a CronJob that is.
func (t *target) startWithin() (err error) {
	if t.workload != nil && t.member == "" {
		err = t.workload.StartJob()
	} else {
		err = t.request("start", "")
	}
	if err != nil {
		return fmt.Errorf("start %s: %w", t, err)
	}
	return nil
}

func (s *Session) resumeCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "resume",
		Summary:  "start the detached pods and workloads that were running when the machine went down",
		Operands: cmdline.Operands{Most: cmdline.None, Hint: "`podinit start NAME` starts one"},
		Description: `It leaves out what a command has stopped, what has ended by itself, and what was run
with --rm. It goes on after a failure, and may be repeated. The systemd unit
podinit-resume.service runs it at boot.`,
		Define: s.defineResume,
	}
}

func (s *Session) defineResume(f *cmdline.Flags) cmdline.Action {
	s.declareRoot(f)
	return func(*cmdline.Call) error {
		if err := s.requireFull(startNeed); err != nil {
			return err
		}
		return s.program.Commands.Resume(s)
	}
}

func (s *Session) startOneCommand() cmdline.Command {
	return cmdline.Command{Name: StartOneCommand, Hidden: true, Define: s.defineStartOne}
}

func (s *Session) defineStartOne(f *cmdline.Flags) cmdline.Action {
	var resuming, isNew bool
	f.Bool(&isNew, "new", "start the pod that is described on stdin")
	f.Bool(&resuming, "resume", "only if it was interrupted")
	s.declareRoot(f)
	return func(call *cmdline.Call) error {
		if err := s.requireFull(startNeed); err != nil {
			return err
		}
		if isNew {
			return s.program.Commands.StartNew(s, call.Operand(0))
		}
		return s.program.Commands.StartOne(s, call.Operand(0), resuming)
	}
}

// saved returns what would start a prepared pod again.
func (s *Session) saved(r *RunRequest, run *stage0.Run, compiled *Compiled) *pods.Saved {
	opts, launch := &r.Manifest.Options, &r.Launch
	saved := &pods.Saved{
		Files:          compiled.Sources,
		Images:         compiled.Pod.UsedImages(),
		TemplateFlags:  manifest.TemplateFlagsOf(opts),
		Namespace:      s.Namespace,
		Workload:       opts.Workload,
		Timeout:        opts.Timeout,
		Hold:           opts.Hold,
		Engine:         launch.Engine,
		Network:        launch.Network.Name,
		NetworkByFlag:  launch.Network.ByFlag,
		Publish:        launch.Publish,
		LogFormat:      launch.LogFormat,
		Quiet:          launch.Quiet,
		TTY:            launch.TTY,
		Config:         s.ConfigFile(),
		ConfigText:     s.carried.Operator,
		Result:         lastingPath(launch.Result),
		Events:         lastingPath(launch.Events),
		TerminationLog: lastingPath(run.Options.TerminationLog),
	}
	if launch.TTY {
		saved.Term = os.Getenv("TERM")
	}
	for _, word := range slices.Concat(r.Command, opts.Command) {
		saved.Command = append(saved.Command, []byte(word))
	}
	return saved
}

// lastingPath returns the name by which another process can open a file, or "" if it names a descriptor.
func lastingPath(name string) string {
	if name == "" {
		return ""
	}
	path, _ := filepath.Abs(name)
	if strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/dev/std") || strings.HasPrefix(path, "/proc/") {
		return ""
	}
	return path
}

package commands

import (
	"fmt"
	"time"

	"podinit/cmd/internal/cmdline"
)

// This file declares the commands that are only for workloads. The full program carries them out.

// declareChange declares the flags of a command that starts a rollout.
func (s *Session) declareChange(f *cmdline.Flags, follow *bool) {
	f.Bool(follow, "wait w", "follow the rollout to its end")
	s.declareOutputAndRoot(f)
}

// namedWorkload finds the workload that words name: one word, or as in kubectl a kind and a name.
func (s *Session) namedWorkload(call *cmdline.Call, words []string) (Workload, error) {
	if len(words) == 2 && kindNamed(words[0]) != "" {
		words = []string{words[0] + "/" + words[1]}
	}
	if len(words) != 1 {
		return nil, fmt.Errorf("usage: %s %s", call.Path, call.Command.Operands.Usage)
	}
	if err := s.requireFull(workloadNeed); err != nil {
		return nil, err
	}
	t, err := s.findTarget(words[0], lookup{})
	if err == nil && (t.workload == nil || t.member != "") {
		return nil, fmt.Errorf("%s is not a workload; `podinit ps` lists them", t)
	}
	return t.workload, err
}

// onWorkload returns an action for a command whose operands name one workload.
func (s *Session) onWorkload(do func(Workload) error) cmdline.Action {
	return func(call *cmdline.Call) error {
		w, err := s.namedWorkload(call, call.Operands)
		if err != nil {
			return err
		}
		return do(w)
	}
}

func (s *Session) scaleCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "scale",
		Summary:  "set the replicas of a Deployment, ReplicaSet or StatefulSet, or of a pod's app",
		Operands: cmdline.Operands{Usage: "WORKLOAD N | WORKLOAD --replicas N | POD/APP N", Names: cmdline.Workloads},
		Define:   s.defineScale,
	}
}

func (s *Session) defineScale(f *cmdline.Flags) cmdline.Action {
	var follow bool
	var count *string
	s.declareChange(f, &follow)
	f.Optional(&count, "replicas", "give `N` as kubectl takes it")
	return func(call *cmdline.Call) error {
		words := call.Operands
		if last := len(words) - 1; count == nil && last >= 0 {
			words, count = words[:last], &words[last]
		}
		if pod, app := s.replicatedApp(words); pod != nil {
			return scaleApp(pod, app, *count)
		}
		w, err := s.namedWorkload(call, words)
		if err != nil {
			return err
		}
		replicas, err := parseCount(*count)
		if err != nil {
			return err
		}
		return w.Scale(replicas, follow)
	}
}

func (s *Session) rolloutCommand() cmdline.Command {
	workload := cmdline.Operands{Usage: "WORKLOAD", Names: cmdline.Workloads}
	const unknown = "is not a rollout command; use status, history, undo, restart, pause or resume"
	return cmdline.Command{
		Name:        "rollout",
		Summary:     "follow, list, undo, restart or pause a workload's rollouts",
		SharesFlags: true,
		Define:      s.defineReport(s.groupAction(unknown)),
		Subcommands: []cmdline.Command{{
			Name:     "status",
			Summary:  "show a rollout's progress until it is complete",
			Operands: workload,
			Description: `The exit code is 0 once it is, 1 if it has stalled or the workload has ended, and 124
when the time runs out. A Job is followed to its end, and gives its own.`,
			Define: s.defineRolloutStatus,
		}, {
			Name:     "history",
			Summary:  "list the revisions",
			Operands: workload,
			Define:   s.defineReport(s.onWorkload(Workload.History)),
		}, {
			Name:     "undo",
			Summary:  "roll out an earlier revision",
			Operands: workload,
			Define:   s.defineRolloutUndo,
		}, {
			Name:        "restart",
			Summary:     "replace every pod, in a rollout of a new revision",
			Operands:    workload,
			Description: "The template and the images stay the same. A later apply neither undoes nor repeats it.",
			Define:      s.defineRolloutRestart,
		}, {
			Name:        "pause",
			Summary:     "hold a Deployment's rollouts back",
			Operands:    workload,
			Description: "It still scales, and replaces pods that end. A changed template waits until it is resumed.",
			Define:      s.defineReport(s.onWorkload(func(w Workload) error { return w.SetPaused(true, false) })),
		}, {
			Name:     "resume",
			Summary:  "let a paused Deployment's rollouts go on",
			Operands: workload,
			Define:   s.defineRolloutResume,
		}},
	}
}

func (s *Session) defineRolloutStatus(f *cmdline.Flags) cmdline.Action {
	var deadline time.Time
	declareDeadline(f, &deadline)
	s.declareOutputAndRoot(f)
	return s.onWorkload(func(w Workload) error { return w.FollowRollout(deadline) })
}

func (s *Session) defineRolloutUndo(f *cmdline.Flags) cmdline.Action {
	var follow bool
	var revision int
	s.declareChange(f, &follow)
	f.Func("to-revision", "go back to revision `N`", func(text string) (err error) {
		revision, err = parseCount(text)
		return err
	}).Default = "the one before"
	return s.onWorkload(func(w Workload) error { return w.Undo(revision, follow) })
}

func (s *Session) defineRolloutRestart(f *cmdline.Flags) cmdline.Action {
	var follow bool
	s.declareChange(f, &follow)
	return s.onWorkload(func(w Workload) error { return w.Restart(follow) })
}

func (s *Session) defineRolloutResume(f *cmdline.Flags) cmdline.Action {
	var follow bool
	s.declareChange(f, &follow)
	return s.onWorkload(func(w Workload) error { return w.SetPaused(false, follow) })
}

// controllerCommand is how package controller starts a detached controller.
func (s *Session) controllerCommand() cmdline.Command {
	return cmdline.Command{Name: "__controller", Hidden: true, Define: s.defineController}
}

func (s *Session) defineController(f *cmdline.Flags) cmdline.Action {
	s.declareRoot(f)
	return func(call *cmdline.Call) error {
		if err := s.requireFull(workloadNeed); err != nil {
			return err
		}
		return s.program.Commands.Control(s.Root().Path, call.Operand(0))
	}
}

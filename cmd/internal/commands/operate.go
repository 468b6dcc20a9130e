package commands

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"podinit/cmd/internal/cmdline"
	"podinit/manifest"
	"podinit/stage0/pods"
)

// This file has the commands that change a running pod or workload, and those that remove one.

const operateHelp = targetHelp + " The command returns when it is done, and spends no restart budget."

func anyTargets() cmdline.Operands {
	return cmdline.Operands{Usage: "[TARGET...]", Names: cmdline.Targets}
}

// A grace is the value of --grace. Its duration is nil for the manifest's.
type grace struct{ duration *time.Duration }

func (g *grace) declare(f *cmdline.Flags) {
	f.Func("grace t", "give the stop `DURATION` before SIGKILL; 0 kills at once", func(text string) error {
		duration, err := parseDuration(text)
		g.duration = &duration
		return err
	}).Default = "the manifest's"
}

// seconds returns the duration as the control socket takes it.
func (g *grace) seconds() string {
	if g.duration == nil {
		return ""
	}
	return fmt.Sprint(g.duration.Seconds())
}

// forEachTarget does one thing to each target, and reports every failure under the verb.
func (s *Session) forEachTarget(verb string, names []string, how lookup, do func(target) error) error {
	targets, errs := s.findTargets(names, how)
	if errs != nil {
		return errs
	}
	for _, t := range targets {
		if err := do(t); err != nil {
			errs = errors.Join(errs, fmt.Errorf("%s %s: %w", verb, t, err))
		}
	}
	return errs
}

// request sends a request to the PID 1 of a target that must be a pod.
func (t target) request(verb, argument string) error {
	if t.workload != nil {
		return t.notAPod()
	}
	return t.pod.Request(verb, t.member, argument)
}

// becomeOwner is for a command that deletes pods' files. Where there can be no
// user namespace, no file can have come from one, so a failure does not matter.
func (s *Session) becomeOwner() { _ = s.Root().BecomeOwner() }

func (s *Session) stopCommand() cmdline.Command {
	return cmdline.Command{
		Name:        "stop",
		Summary:     "stop a pod, group or app gracefully",
		Operands:    anyTargets(),
		Description: operateHelp,
		Define:      s.defineStop,
	}
}

func (s *Session) defineStop(f *cmdline.Flags) cmdline.Action {
	var g grace
	var isMachine bool
	g.declare(f)
	f.Bool(&isMachine, "machine", "with --host, stop all that the machine runs, and then the machine")
	s.declareRoot(f)
	return func(call *cmdline.Call) error {
		if isMachine {
			return errors.New("--machine: is for a virtual machine; write `podinit --host ADDRESS stop --machine`")
		}
		s.becomeOwner()
		return s.forEachTarget("stop", call.Operands, lookup{skipsStatus: true}, func(t target) error {
			switch {
			case t.member != "":
				return t.request("stop", g.seconds())
			case t.workload != nil:
				return t.workload.Stop(g.duration)
			default:
				return s.stopPod(t.pod, pods.StopOptions{Grace: g.duration})
			}
		})
	}
}

func (s *Session) stopPod(pod *pods.Pod, opts pods.StopOptions) error {
	killed, err := pod.Stop(opts)
	if killed && err == nil {
		s.Report.Warnf("pod %s did not answer, so it was killed", pod.Name)
	}
	return err
}

func (s *Session) restartCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "restart",
		Summary:  "stop a pod, group or app, and start it again",
		Operands: anyTargets(),
		Description: operateHelp + `

A workload's pods are restarted in place, each once the one before is ready again.
podinit rollout restart replaces them instead.`,
		Define: s.defineRestart,
	}
}

func (s *Session) defineRestart(f *cmdline.Flags) cmdline.Action {
	var g grace
	g.declare(f)
	s.declareRoot(f)
	return func(call *cmdline.Call) error {
		return s.forEachTarget("restart", call.Operands, lookup{}, func(t target) error {
			if t.workload != nil {
				return s.restartPods(t, g.seconds())
			}
			return t.request("restart", g.seconds())
		})
	}
}

func (s *Session) signalCommand() cmdline.Command {
	return cmdline.Command{
		Name:        "signal",
		Summary:     "send a signal to an app, a group, or a pod's main apps",
		Operands:    cmdline.Operands{Usage: "SIGNAL [TARGET...]", Names: cmdline.Targets},
		Description: targetHelp + "\n\nExample:\n  podinit signal HUP shop/web",
		Define:      s.defineSignal,
	}
}

func (s *Session) defineSignal(f *cmdline.Flags) cmdline.Action {
	s.declareRoot(f)
	return func(call *cmdline.Call) error {
		signal, err := manifest.ParseSignal(call.Operand(0))
		if err != nil {
			return err
		}
		return s.forEachTarget("signal", call.Operands[1:], lookup{}, func(t target) error {
			if t.workload != nil {
				return t.workload.Signal(string(signal), t.member)
			}
			return t.request("signal", string(signal))
		})
	}
}

func (s *Session) rmCommand() cmdline.Command {
	return cmdline.Command{
		Name:    "rm",
		Summary: "remove ended pods and workloads, with their status and logs",
		Operands: cmdline.Operands{
			Usage: "POD | WORKLOAD...",
			Names: cmdline.Pods,
			Needs: "a pod",
			Hint:  "`podinit gc` removes all that have ended",
		},
		Define: s.defineRm,
	}
}

func (s *Session) defineRm(f *cmdline.Flags) cmdline.Action {
	var force bool
	f.Bool(&force, "force f", "first stop what is running, or kill a pod that does not answer")
	s.declareRoot(f)
	return func(call *cmdline.Call) error { return s.remove(call.Operands, force) }
}

func (s *Session) remove(names []string, force bool) error {
	s.becomeOwner()
	targets, errs := s.findTargets(names, lookup{skipsStatus: true})
	if errs != nil {
		return errs
	}
	if i := slices.IndexFunc(targets, func(t target) bool { return t.member != "" }); i >= 0 {
		return fmt.Errorf("%s is not a pod; `podinit stop %[1]s` stops it", targets[i])
	}
	for _, t := range targets {
		if t.workload != nil {
			errs = errors.Join(errs, t.workload.Remove(force))
			continue
		}
		if force && t.pod.Live {
			errs = errors.Join(errs, s.stopPod(t.pod, pods.StopOptions{Force: true}))
		}
		errs = errors.Join(errs, t.pod.Remove())
	}
	return errs
}

func (s *Session) gcCommand() cmdline.Command {
	return cmdline.Command{
		Name:        "gc",
		Summary:     "remove every ended pod and workload, and all that a killed one left",
		Operands:    cmdline.Operands{Most: cmdline.None, Hint: "`podinit rm POD` removes one"},
		Description: "What went down with the machine stays, for podinit resume to bring back.",
		Define:      s.defineReport(s.collect),
	}
}

// collection is what `gc -o json` prints.
type collection struct {
	Removed []string `json:"removed"`
}

func (s *Session) collect(*cmdline.Call) error {
	s.becomeOwner()
	root := s.Root()
	if err := s.requireWorkloads(root); err != nil {
		return err
	}
	workloads, workloadsErr := s.program.Workloads.Collect(s)
	podNames, podsErr := pods.Collect(root.Path, s.Namespace)
	removed := append(append([]string{}, workloads...), podNames...)
	var text strings.Builder
	for _, name := range removed {
		text.WriteString(name + "\n")
	}
	return errors.Join(workloadsErr, podsErr, s.Write(collection{removed}, text.String()))
}

package commands

import (
	"errors"
	"time"

	"podinit/cmd/internal/cmdline"
	"podinit/image"
	"podinit/internal/api"
	"podinit/stage0/pods"
)

// This file declares `cp`, `top`, `inspect` and `image tag`, which only the full program carries out.

// EverydayCommands is the part of FullCommands that looks into pods, claims and images.
type EverydayCommands interface {
	Copy(*Session, *CopyRequest) error
	Top(*Session, *TopRequest) error
	Inspect(*Session, Target) error
	// MergeLogs prints the logs of any number of targets as one.
	MergeLogs(*Session, []Target, *LogsRequest) error
	TagImage(s *Session, store *image.Store, source, name string) error
	Volume(*Session, *VolumeRequest) error
}

// A Target is what the full program gets of an operand. One of Pod and Workload is set.
type Target struct {
	Pod      *pods.Pod
	Workload Workload
	// Member is an app or a group, or empty for the whole.
	Member string
	// Status and Apps, which the target stands for, are set for a pod.
	Status *api.Pod
	Apps   []string
}

func (t target) export() Target {
	exported := Target{Pod: t.pod, Workload: t.workload, Member: t.member, Status: t.status}
	if t.pod != nil {
		exported.Apps = t.apps()
	}
	return exported
}

// A CopyRequest is what `cp` asks for.
type CopyRequest struct {
	Pod *pods.Pod
	App string
	// AppPath is in the app. HostPath may be "-", for a tar archive on stdin or stdout.
	AppPath, HostPath string
	// ToApp is the direction.
	ToApp      bool
	KeepOwners bool
}

func (s *Session) cpCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "cp",
		Summary:  "copy files into a running app, or out of it",
		Operands: cmdline.Operands{Usage: "TARGET:PATH DEST | SOURCE TARGET:PATH", Names: cmdline.CopyEnds},
		Description: `The target is as for exec. A directory is copied with all that it holds, and DIR/.
copies only that. - stands for a tar archive on stdin or stdout. The app needs no
program for it, and no link leads out of the app's root or the host's directory.

Examples:
  podinit cp db:/var/log/postgresql ./logs
  podinit cp ./site/. shop/web:/usr/share/nginx/html
  podinit cp db:/backups - | tar -t`,
		Define: s.defineCp,
	}
}

func (s *Session) defineCp(f *cmdline.Flags) cmdline.Action {
	var r CopyRequest
	var how lookup
	f.Bool(&r.KeepOwners, "archive a", "keep the files' owners and setuid bits")
	how.declareContainer(f)
	s.declareOutputAndRoot(f)
	return func(call *cmdline.Call) error {
		word, err := r.setEnds(call.Operands)
		if err != nil {
			return call.UsageError(err)
		}
		if err := s.requireFull("copying files"); err != nil {
			return err
		}
		if s.host.Address != nil {
			s.host.Copy = &r
			return s.program.Commands.OnHost(s, &s.host)
		}
		if r.Pod, r.App, err = s.findApp(word, how); err != nil {
			return err
		}
		return s.program.Commands.Copy(s, &r)
	}
}

// setEnds reads the operands, and returns the target.
func (r *CopyRequest) setEnds(operands []string) (word string, err error) {
	if len(operands) != 2 || operands[0] == "" || operands[1] == "" {
		return "", errors.New("cp needs a source and a destination")
	}
	fromWord, fromPath, fromApp := cutTarget(operands[0])
	toWord, toPath, toApp := cutTarget(operands[1])
	switch {
	case fromApp && toApp:
		return "", errors.New("cp: both are in apps; write ./ before a host's file that has a colon in its name, " +
			"or pipe one cp to another with -")
	case fromApp:
		word, r.AppPath, r.HostPath = fromWord, fromPath, operands[1]
	case toApp:
		word, r.AppPath, r.HostPath, r.ToApp = toWord, toPath, operands[0], true
	default:
		return "", errors.New("cp: one of the two must be TARGET:PATH")
	}
	switch {
	case word == "":
		return "", errEmptyTarget
	case r.AppPath == "":
		return "", errors.New("cp: a path must follow the colon")
	}
	return word, nil
}

// A TopRequest is what `top` asks for.
type TopRequest struct {
	// Target is nil for all that runs.
	Target   *Target
	Interval time.Duration
	Once     bool
}

func (s *Session) topCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "top",
		Summary:  "show the state, restarts, CPU and memory of all that runs, or of one target",
		Operands: optionalTarget(),
		Description: `On a terminal it is drawn again until Ctrl-C. Otherwise it is printed once.
CPU is a percentage of one core, since the last drawing.`,
		Define: s.defineTop,
	}
}

func (s *Session) defineTop(f *cmdline.Flags) cmdline.Action {
	r := TopRequest{Interval: time.Second}
	f.Func("interval", "measure and draw every `DURATION`", func(text string) (err error) {
		if r.Interval, err = parseDuration(text); err == nil && r.Interval < 100*time.Millisecond {
			return errors.New("must be at least 100ms")
		}
		return err
	}).Default = "1s"
	f.Bool(&r.Once, "once", "print it once, even on a terminal")
	s.declareOutputAndRoot(f)
	return func(call *cmdline.Call) error {
		if err := s.requireFull("top"); err != nil {
			return err
		}
		if len(call.Operands) > 0 {
			t, err := s.oneTarget(call.Operands, lookup{})
			if err != nil {
				return err
			}
			r.Target = new(t.export())
		}
		return s.program.Commands.Top(s, &r)
	}
}

func (s *Session) inspectCommand() cmdline.Command {
	return cmdline.Command{
		Name:        "inspect",
		Summary:     "show the effective manifest, image ids, mounts, addresses, ports and host pids",
		Operands:    optionalTarget(),
		Description: targetHelp + " Secrets are hidden. The text is YAML.",
		Define:      s.defineReport(s.inspect),
	}
}

func (s *Session) inspect(call *cmdline.Call) error {
	if err := s.requireFull("inspect"); err != nil {
		return err
	}
	t, err := s.oneTarget(call.Operands, lookup{})
	if err != nil {
		return err
	}
	return s.program.Commands.Inspect(s, t.export())
}

func (s *Session) imageTagCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "tag",
		Summary:  "give a stored image another name",
		Operands: cmdline.Operands{Usage: "IMAGE NAME[:TAG]", Names: cmdline.Images},
		Description: `IMAGE is a name or an id. An image that had the new name loses it.

Example:
  podinit image tag myapp:1.4 myapp:stable`,
		Define: s.defineImageTag,
	}
}

func (s *Session) defineImageTag(f *cmdline.Flags) cmdline.Action {
	s.declareStore(f)
	return func(call *cmdline.Call) error {
		if len(call.Operands) != 2 {
			return call.UsageError(errors.New("image tag needs an image, and a new name for it"))
		}
		store, err := s.openStore("naming an image")
		if err != nil {
			return err
		}
		return s.program.Commands.TagImage(s, store, call.Operands[0], call.Operands[1])
	}
}

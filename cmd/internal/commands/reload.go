package commands

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"podinit/cmd/internal/cmdline"
	"podinit/internal/rootless"
	"podinit/manifest"
	"podinit/stage0"
)

// reloadVariable carries the pid of a `run` to the podinit that has entered a user namespace, and can no longer find it.
const reloadVariable = "_PODINIT_RELOAD"

func (s *Session) reloadCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "reload",
		Summary:  "read the files of a pod in the foreground again, and change it in place",
		Operands: cmdline.Operands{Usage: "[POD]", Names: cmdline.Pods, Most: cmdline.OneTarget},
		Description: `It is apply with the files and flags of the pod's own podinit run. Only the apps that
have changed are restarted.`,
		Define: s.defineReload,
	}
}

func (s *Session) defineReload(f *cmdline.Flags) cmdline.Action {
	var pid string
	var dryRun bool
	f.String(&pid, "pid", "take the pod of the podinit run that has this `PID`, such as a service's $MAINPID")
	f.Bool(&dryRun, "dry-run", "say what would be restarted, and why, and change nothing")
	s.declareRoot(f)
	return func(call *cmdline.Call) error {
		if err := s.requireFull("`podinit reload`"); err != nil {
			return err
		}
		runPid, err := s.findRun(pid, call.Operands)
		if err != nil {
			return err
		}
		return s.reload(runPid, dryRun)
	}
}

// reload reads the command line of a `run` as that did, in its directory and in a user namespace if it has one.
func (s *Session) reload(pid string, dryRun bool) error {
	process := "/proc/" + pid
	text, err := os.ReadFile(process + "/cmdline")
	words := strings.Split(strings.TrimSuffix(string(text), "\x00"), "\x00")[1:]
	call, parseErr := cmdline.Parse(new(Session).table(), words)
	if _, notNumber := strconv.Atoi(pid); errors.Join(notNumber, err, parseErr) != nil || call.Path != "podinit run" {
		return fmt.Errorf("process %s is not a `podinit run`", pid)
	}
	own, _ := os.ReadFile("/proc/self/uid_map")
	its, err := os.ReadFile(process + "/uid_map")
	needsNamespace := rootless.Begun() || err == nil && !slices.Equal(own, its)
	if !rootless.Begun() {
		if needsNamespace && os.Geteuid() == 0 {
			return errors.New("that pod is an ordinary user's; reload it as that user")
		}
		root, err := filepath.Abs(s.Root().Path)
		if err := errors.Join(err, os.Setenv(stage0.RootVariable, root), os.Setenv(reloadVariable, pid)); err != nil {
			return err
		}
		// In a container this may be forbidden, but both start in the image's directory.
		_ = os.Chdir(process + "/cwd")
	}
	s.root, s.rootFlag = nil, nil
	s.insteadOfRun = func(r *RunRequest) error {
		if needsNamespace {
			if err := s.Root().BecomeOwner(); err != nil {
				return err
			}
		}
		return s.changer().Reload(s, r, dryRun)
	}
	return s.dispatch(words)
}

// findRun returns the pid of the `run` that the command line means.
func (s *Session) findRun(pid string, names []string) (string, error) {
	switch {
	case rootless.Begun():
		return os.Getenv(reloadVariable), nil
	case pid != "" && len(names) > 0:
		return "", errors.New("give a pod or --pid, and not both")
	case pid != "":
		return pid, nil
	}
	targets, err := s.findTargets(names, lookup{})
	if err != nil {
		return "", err
	}
	t := &targets[0]
	if t.workload == nil && t.member == "" {
		if pid := t.pod.RunPid(); pid != 0 {
			return strconv.Itoa(pid), nil
		}
	}
	return "", fmt.Errorf("%s is not a pod that runs in the foreground; `podinit apply FILE` changes any other", t)
}

// PeekAtPod returns the identity of the one pod that a request's files hold. It prints nothing.
func (s *Session) PeekAtPod(r *ManifestRequest) (id manifest.Identity, isPod bool) {
	peek := *r
	peek.Options.Environment = os.LookupEnv
	compiled, err := s.compile(&peek, func(manifest.Problem) {})
	if err != nil || compiled.Pod.Workload() != nil {
		return id, false
	}
	return compiled.Pod.Identity(), true
}

// A PodChanger is the part of the full program's commands that changes a pod outside any application.
type PodChanger interface {
	// ApplyToEntrypoint is Apply if the files hold a pod that runs as an entrypoint does, and reports whether they do.
	ApplyToEntrypoint(*Session, *ApplyRequest) (isOne bool, err error)
	// Reload changes the pod of a `run` in the foreground to what that would run now.
	Reload(s *Session, r *RunRequest, dryRun bool) error
}

func (s *Session) changer() PodChanger {
	changer, _ := s.program.Commands.(PodChanger)
	return changer
}

package fullcommands

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"podinit/application"
	"podinit/cmd/internal/commands"
	"podinit/controller"
	"podinit/internal/link"
	"podinit/manifest"
	"podinit/manifest/loader"
	"podinit/stage0"
	"podinit/stage0/change"
	"podinit/stage0/pods"
)

// This file changes a pod that is no part of an application: an entrypoint, or one that is reloaded.

// ApplyToEntrypoint carries out a request whose files hold just a pod that is running as an entrypoint, without
// isolation, or with a command after its manifest. It reports whether they do.
func (Commands) ApplyToEntrypoint(s *commands.Session, r *commands.ApplyRequest) (isOne bool, err error) {
	if r.IsUp {
		return false, nil
	}
	now, live := findRunning(s, &r.Manifest)
	if now == nil || now.Host != nil && now.Pod.Engine == nil && !now.Console.Foreground {
		return false, nil
	}
	if now.Host != nil {
		if err := s.Root().BecomeOwner(); err != nil {
			return true, err
		}
	}
	if err := changePod(s, r, live, now); err != nil || !r.Follow || r.DryRun {
		return true, err
	}
	return true, awaitMembers(s, []application.Result{resultOf(now.Pod, "")}, r.Deadline)
}

// Reload changes the pod of a `run` in the foreground to what that would run now.
func (Commands) Reload(s *commands.Session, run *commands.RunRequest, dryRun bool) error {
	r := &commands.ApplyRequest{
		Manifest: run.Manifest,
		Images:   run.Launch.Images.Mappings,
		Publish:  run.Publish,
		Engine:   run.Engine,
		DryRun:   dryRun,
	}
	if len(r.Manifest.Files) == 0 || slices.ContainsFunc(r.Manifest.Files, isPipe) {
		return errors.New("that pod was not run from files that can be read again; `podinit apply FILE` changes it")
	}
	now, live := findRunning(s, &r.Manifest)
	if now != nil {
		return changePod(s, r, live, now)
	}
	r.Manifest.Options.Environment = os.LookupEnv
	compiled, err := s.Compile(&r.Manifest)
	switch {
	case errors.Is(err, loader.ErrApplication), err == nil && compiled.Pod.Workload() != nil:
		return errors.New("only a pod can be reloaded; `podinit apply` changes a workload")
	case err != nil:
		return err
	}
	live = pods.Find(s.Root().Path, pods.Locate(s.Root().Path, compiled.Pod.Identity()))
	if _, err := live.Describe(); errors.Is(err, pods.ErrOutdated) {
		return fmt.Errorf("pod %s cannot be changed in place, since %w; restart it", compiled.Pod.Name, err)
	}
	return fmt.Errorf("its files now hold pod %s, which is not running; restart it", compiled.Pod.Name)
}

func isPipe(name string) bool {
	info, err := os.Stat(name)
	return name == "-" || strings.HasPrefix(name, "/dev/") || err == nil && info.Mode().Type() == os.ModeNamedPipe
}

// findRunning finds the pod that a request's files hold, and describes it if it is running. It prints nothing.
func findRunning(s *commands.Session, r *commands.ManifestRequest) (now *link.Description, live *pods.Pod) {
	id, isPod := s.PeekAtPod(r)
	if !isPod {
		return nil, nil
	}
	live = pods.Find(s.Root().Path, pods.Locate(s.Root().Path, id))
	now, _ = live.Describe()
	return now, live
}

func changePod(s *commands.Session, r *commands.ApplyRequest, live *pods.Pod, now *link.Description) error {
	opts := &r.Manifest.Options
	if now.Host == nil || now.Pod.Engine != nil {
		opts.Environment = environmentOf(live.RunPid())
	}
	if i := slices.Index(now.Pod.AppNames(), now.Console.App); now.Console.Foreground && i >= 0 {
		opts.Command = now.Pod.Apps[i].Argv()
	}
	compiled, err := s.Compile(&r.Manifest)
	if err != nil {
		return err
	}
	operator, err := s.Operator()
	if err != nil {
		return err
	}
	// Compile has checked it.
	network, _ := stage0.ChooseNetwork(r.Manifest.Network)
	saved := s.SavedFlags(r, &compiled.Options, network)
	for _, given := range r.Publish {
		saved.Publish = append(saved.Publish, given.Port)
	}
	request := change.Request{
		Root:           s.Root().Path,
		Pod:            compiled.Pod,
		Saved:          &saved,
		Operator:       &operator,
		ImageMappings:  r.Images,
		WorkloadClaims: controller.ClaimUses(s.Root().Path),
		Warn:           s.Report.Warn,
	}
	if now.Host != nil {
		// The rules are applied before any pull, and again by the plan.
		if err := operator.Admit(request.Pod); err != nil {
			return err
		}
		images := s.Resolver(r.Images)
		images.Root, images.Options = request.Root, operator.Images
		images.Options.Warn = s.Report.Warn
		if request.Leases, err = images.Resolve(request.Pod); err != nil {
			return err
		}
	}
	plan, err := change.NewPlan(request)
	if err != nil {
		return err
	}
	if !r.DryRun {
		if err := plan.Apply(); err != nil {
			return err
		}
		if err := controller.Relabel(request.Root, request.Pod); err != nil {
			return err
		}
	}
	result := resultOf(request.Pod, application.Configured)
	if result.Reasons = plan.Lines(); plan.Unchanged() {
		result.Outcome = application.Unchanged
	}
	return writeResults(s, []application.Result{result}, r.DryRun)
}

// environmentOf looks variables up as a process would. If that cannot be seen, it takes this one's, which in a
// container are much the same.
func environmentOf(pid int) func(name string) (value string, set bool) {
	text, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
	if err != nil {
		return os.LookupEnv
	}
	return func(name string) (string, bool) {
		for pair := range strings.SplitSeq(string(text), "\x00") {
			if value, found := strings.CutPrefix(pair, name+"="); found {
				return value, true
			}
		}
		return "", false
	}
}

func resultOf(pod *manifest.Pod, outcome string) application.Result {
	id := pod.Identity()
	return application.Result{Kind: "Pod", Name: id.Name, Namespace: id.Namespace, Outcome: outcome, IsMember: true}
}

var _ commands.PodChanger = Commands{}

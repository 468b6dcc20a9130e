package commands

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"podinit/cmd/internal/cmdline"
	"podinit/internal/rootless"
	"podinit/manifest"
	"podinit/stage0"
	"podinit/stage0/pods"
	"podinit/vm"
)

// This file declares the commands for whole applications. The full program carries them out.

const applicationNeed = "an application"

func (s *Session) applyCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "apply",
		Summary:  "create or change, in the background, all that files and folders hold",
		Operands: cmdline.Operands{Usage: "FILE... | DIR... | -", Needs: needsManifest},
		Description: `All is checked before anything is touched, and what has not changed is not restarted.
A changed pod template, ConfigMap, Secret or image is rolled out as a new revision.
-p, --net, --engine and --config stay as they were unless they are given. The other
flags are part of the revision, so give them each time.

Examples:
  podinit apply ./k8s --wait -p web=8080:80
  podinit apply ./k8s --prune --dry-run
  podinit apply secret.yaml`,
		Define: s.defineApply,
	}
}

// An ApplyRequest is what `apply` or `up` asks for.
type ApplyRequest struct {
	Manifest ManifestRequest
	Images   []string
	Publish  []Publication
	// Engine is empty unless --engine is given.
	Engine string
	// Follow waits for the end of each rollout, until Deadline unless that is zero.
	Follow   bool
	Deadline time.Time
	DryRun   bool
	Prune    bool
	// IsUp is set for `up`, which prunes only what it can tell the origin of.
	IsUp bool
	// Foreground shows all output, and stops everything at the end. LogFormat and Quiet are for that.
	Foreground bool
	LogFormat  string
	Quiet      bool
	// Remove removes what has run in the foreground.
	Remove bool
	// Result, in a virtual machine, is the file that tells how that has ended.
	Result string
	// OnlyBuild has Apply stop once a Compose project has its images, and HasBuilt says that it has done so.
	OnlyBuild, HasBuilt bool
}

// A Publication is one value of -p.
type Publication struct {
	// Name is that of a pod or workload, or empty.
	Name string
	Port manifest.Port
}

// declareFolders declares the flags of a command that takes folders and Compose projects.
func (r *ManifestRequest) declareFolders(f *cmdline.Flags) {
	f.Bool(&r.Recursive, "recursive R", "also read the folders inside a folder")
}

// declarePublications declares a -p whose value may begin with a name.
func declarePublications(f *cmdline.Flags, all *[]Publication) {
	const usage = "forward a host port to a pod, or balance it over a workload's, given as `[NAME=][IP:]HOST:POD[/udp]`"
	f.Repeated("publish p", usage, func(text string) error {
		name, ports, isNamed := strings.Cut(strings.TrimSpace(text), "=")
		if !isNamed {
			name, ports = "", name
		}
		port, ok := parsePort(ports)
		if !ok {
			return fmt.Errorf("%q is not [IP:]HOST:POD[/tcp|/udp], as in 8080:80 or [::1]:53:53/udp", text)
		}
		*all = append(*all, Publication{Name: name, Port: port})
		return nil
	})
}

// checkPublicationNames refuses a value of -p that names another than the one pod or workload that there is.
func checkPublicationNames(all []Publication, pod *manifest.Pod) error {
	for _, given := range all {
		if given.Name != "" && given.Name != pod.Name && given.Name != pod.Identity().Key() {
			return fmt.Errorf("--publish: the files have no pod or workload named %s", given.Name)
		}
	}
	return nil
}

// declare declares the flags that `apply` and `up` share.
func (r *ApplyRequest) declare(s *Session, f *cmdline.Flags) {
	r.Manifest.declare(f, stage0.Auto)
	r.Manifest.declareFolders(f)
	declareImages(f, &r.Images)
	s.declareConfig(f)
	declarePublications(f, &r.Publish)
	declareEngine(f, &r.Engine)
	f.Bool(&r.Manifest.Build, "build", "build the images of a Compose file even if they are stored")
	f.Bool(&r.DryRun, "dry-run", "say what would be created, restarted or removed, and why, and change nothing")
	f.Func("wait-timeout", "give up waiting after `DURATION`, with exit code 124", func(text string) error {
		limit, err := parseDuration(text)
		r.Follow, r.Deadline = true, time.Now().Add(limit)
		return err
	}).Default = "never"
	s.declareOutputAndRoot(f)
}

func (s *Session) defineApply(f *cmdline.Flags) cmdline.Action {
	var r ApplyRequest
	r.declare(s, f)
	f.Bool(&r.Prune, "prune", "remove what an earlier apply of the same files or folders made, and they no longer hold")
	f.Bool(&r.Follow, "wait w", "wait until all is ready, or cannot get there")
	return func(call *cmdline.Call) error {
		r.Manifest.Files = call.Operands
		return s.apply(&r)
	}
}

func (s *Session) apply(r *ApplyRequest) error {
	if s.host.Address != nil {
		s.host.Apply = r
		return s.program.Commands.OnHost(s, &s.host)
	}
	if err := s.requireFull(applicationNeed); err != nil {
		return err
	}
	// In a container there is no host to prepare.
	if isOne, err := s.changer().ApplyToEntrypoint(s, r); isOne {
		return err
	}
	if err := s.chooseRoot(); err != nil {
		return err
	}
	// Without root, a builder makes a user namespace of its own, so it must run before podinit has entered one.
	if os.Geteuid() != 0 && !rootless.Begun() {
		first := *r
		first.OnlyBuild = true
		if err := s.program.Commands.Apply(s, &first); err != nil {
			return err
		}
	}
	r.HasBuilt = rootless.Begun()
	if err := s.prepareHost(s.Root(), !r.Foreground); err != nil {
		return err
	}
	return s.program.Commands.Apply(s, r)
}

// SavedFlags returns what would start a lone pod of the request again, less its files, images and ports.
func (s *Session) SavedFlags(r *ApplyRequest, opts *manifest.Options, network stage0.NetworkChoice) pods.Saved {
	return pods.Saved{
		TemplateFlags: manifest.TemplateFlagsOf(opts),
		Namespace:     opts.Namespace,
		Timeout:       opts.Timeout,
		Hold:          opts.Hold,
		Engine:        r.Engine,
		Network:       network.Name,
		NetworkByFlag: network.ByFlag,
		Config:        s.ConfigFile(),
		ConfigText:    s.carried.Operator,
	}
}

func (s *Session) upCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "up",
		Summary:  "run an application: the Compose file here, or the files and folders named",
		Operands: cmdline.Operands{Usage: "[FILE... | DIR... | -]"},
		Description: `It shows all output, and Ctrl-C stops everything. With -d it is apply --wait --prune.

Examples:
  podinit up
  podinit up -d ./k8s
  podinit up -d --profile debug --env-file staging.env`,
		Define: s.defineUp,
	}
}

func (s *Session) defineUp(f *cmdline.Flags) cmdline.Action {
	r := ApplyRequest{IsUp: true}
	var detach bool
	r.declare(s, f)
	f.Bool(&detach, "detach d", "return once all is ready, and leave it running")
	f.Bool(new(bool), "wait w", "has no effect, since -d waits").Hidden = true
	f.Choice(&r.LogFormat, "log-format", "write apps' output as `FORMAT`: prefix, raw or json",
		"prefix", "raw", "json").Default = "prefix"
	return func(call *cmdline.Call) error {
		r.Manifest.Files = call.Operands
		r.Foreground = !detach && !r.DryRun
		r.Follow, r.Prune = detach, r.Manifest.Options.Workload == ""
		return s.apply(&r)
	}
}

// runApplication is `run` for files that have turned out to hold more than one pod or workload.
func (s *Session) runApplication(r *RunRequest, run *stage0.Run) error {
	if err := s.requireFull(applicationNeed); err != nil {
		return err
	}
	launch := &r.Launch
	var errs error
	refuse := func(flag string, isGiven bool) {
		if isGiven {
			errs = errors.Join(errs, fmt.Errorf("--%s is for one pod or workload; choose one with --workload", flag))
		}
	}
	refuse("isolation none", !run.Isolated)
	refuse("interactive", launch.Interactive)
	refuse("tty", launch.TTY)
	refuse("result", launch.Result != "" && !vm.IsLauncher())
	refuse("events", launch.Events != "")
	refuse("termination-log", launch.TerminationLog != nil)
	refuse("rm with --detach", launch.Remove && launch.Detach)
	if errs != nil {
		return errs
	}
	run.Release()
	return s.program.Commands.Apply(s, &ApplyRequest{
		Manifest:   r.Manifest,
		Images:     launch.Images.Mappings,
		Publish:    r.Publish,
		Engine:     r.Engine,
		Foreground: !launch.Detach,
		LogFormat:  launch.LogFormat,
		Quiet:      launch.Quiet,
		Remove:     launch.Remove,
		Result:     launch.Result,
	})
}

// hasSeveral reports whether there is more than one pod or workload that a command could mean.
func (s *Session) hasSeveral() bool {
	all, _ := s.listPods()
	workloads, _ := s.program.Workloads.List(s)
	return len(all)+len(workloads) > 1
}

func (s *Session) downCommand() cmdline.Command {
	return cmdline.Command{
		Name:     "down",
		Summary:  "stop and remove an application: the Compose file here, or the files and folders named",
		Operands: cmdline.Operands{Usage: "[FILE... | DIR... | -]"},
		Description: `It removes what the files hold, and what an earlier apply of them made. Dependants stop
first. Claims keep their data unless --volumes is given. With -n and no file, it removes
all that was applied to that namespace.

Examples:
  podinit down
  podinit down ./k8s --volumes
  podinit down -n staging`,
		Define: s.defineDown,
	}
}

// A DownRequest is what `down` asks for.
type DownRequest struct {
	Manifest ManifestRequest
	Volumes  bool
}

func (s *Session) defineDown(f *cmdline.Flags) cmdline.Action {
	var r DownRequest
	r.Manifest.Network = stage0.Auto
	r.Manifest.declareChoice(f)
	r.Manifest.declareFolders(f)
	f.Strings(&r.Manifest.EnvFiles, "env-file", "read a Compose file's variables from `FILE`, and not from .env")
	f.Strings(new([]string), "profile", "has no effect, since the services of every profile `NAME` are removed")
	f.Bool(&r.Volumes, "volumes v", "also delete the application's claims, with their data")
	s.declareOutputAndRoot(f)
	return func(call *cmdline.Call) error {
		r.Manifest.Files = call.Operands
		if err := s.requireFull(applicationNeed); err != nil {
			return err
		}
		if err := s.chooseRoot(); err != nil {
			return err
		}
		s.becomeOwner()
		return s.program.Commands.Down(s, &r)
	}
}

package commands

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"podinit/cmd/internal/cmdline"
	"podinit/image"
	"podinit/internal/report"
	"podinit/internal/systemd"
	"podinit/manifest"
	"podinit/manifest/loader"
	"podinit/oci/supervise"
	"podinit/stage0"
	"podinit/stage0/pods"
)

func (s *Session) runCommand() cmdline.Command {
	return cmdline.Command{
		Name:    "run",
		Summary: "run a pod, a workload, or all that files and folders hold",
		Operands: cmdline.Operands{
			Usage: "FILE... -- CMD [ARG...] | FILE... | DIR... | - | -- CMD [ARG...]",
			Tail:  cmdline.TailOrOperands,
		},
		Description: `TERM or INT stops the pod gracefully, and a second INT kills it. HUP, USR1,
USR2, QUIT and WINCH go to the main apps. A command after -- gets podinit's stdio
and terminal, and by itself every signal. After a manifest, it starts once the
other apps are ready, their output goes to stderr, and its end is the pod's.

The exit code is the deciding app's, 128+N for signal N, 124 for a deadline,
125 for podinit's own errors, or 126 or 127 if a command cannot be run or found.

Examples:
  podinit run pod.json
  podinit run -- nginx -g "daemon off;"
  podinit run --rm -it --from alpine -v data:/data -- sh
  podinit run pod.yaml -- bash
  podinit run -d -p 8080:80 pod.json && podinit wait --for ready
  podinit run pod.yaml --timeout 10m --result result.json
  podinit run --net host -e PORT=8080 --log-format json pod.yaml
  podinit run pod.yaml configmap.yaml --image myapp:dev=oci:./build
  echo '{"apps": [{"name": "hi", "command": ["echo", "hi"]}]}' | podinit run -`,
		Define: s.defineRun,
		// A bad value, like any failure, must reach --result and follow --log-format.
		RunsIfInvalid: true,
	}
}

// A RunRequest is what `run` asks for.
type RunRequest struct {
	Manifest ManifestRequest
	// Command, unless nil, is run in place of a manifest.
	Command []string
	Launch  stage0.Request
	// Publish has the values of -p, which Launch has without their names.
	Publish []Publication
	// Engine is empty unless --engine is given.
	Engine string

	image imageRun
}

func (s *Session) defineRun(f *cmdline.Flags) cmdline.Action {
	r := &RunRequest{}
	launch := &r.Launch
	r.Manifest.declare(f, stage0.Auto)
	r.Manifest.declareFolders(f)
	r.image.declare(f)
	declareImages(f, &launch.Images.Mappings)
	s.declareConfig(f)
	declareIsolation(f, &launch.Isolation)
	f.Bool(&launch.Interactive, "interactive i", "pass stdin on to the one main app")
	f.Bool(&launch.TTY, "tty t", "give the one main app a terminal")
	declareEngine(f, &r.Engine)
	f.Choice(&launch.LogFormat, "log-format", "write apps' output as `FORMAT`: prefix, raw or json",
		"prefix", "raw", "json").Default = "raw for one app, else prefix"
	f.Bool(&launch.Quiet, "quiet q", "say nothing but warnings and the closing report")
	f.String(&launch.Result, "result", "write the pod's final status, as JSON, to `FILE`")
	f.String(&launch.Events, "events", "write events, as JSON lines, to `FILE`")
	f.Optional(&launch.TerminationLog, "termination-log", "write the closing report to `FILE`").Default =
		supervise.DefaultTerminationLog + ", if it exists or podinit is PID 1"
	declarePublications(f, &r.Publish)
	f.Bool(&launch.Detach, "detach d", "print the pod's name and return, once it is set up")
	f.Bool(&launch.Remove, "rm", "keep no status or logs once the pod ends")
	s.declareRoot(f)
	return func(call *cmdline.Call) error {
		r.Manifest.Files = call.Operands
		if len(call.Operands) > 0 {
			r.Manifest.Options.Command = call.Tail
		} else {
			r.Command = call.Tail
		}
		invalid := errors.Join(call.Invalid, s.useImage(r))
		if len(r.Manifest.Files) == 0 && r.Command == nil {
			invalid = errors.Join(invalid, call.UsageError(errors.New("run needs "+needsManifest)))
		}
		return s.run(r, invalid)
	}
}

// run runs a pod or a workload, and tells the request's files of a failure that no PID 1 could report.
func (s *Session) run(r *RunRequest, invalid error) error {
	if s.insteadOfRun != nil {
		return s.insteadOfRun(r)
	}
	format := report.FormatFor(r.Launch.LogFormat)
	if r.Launch.LogFormat == "" && systemd.IsJournal(unix.Stderr) {
		format = report.Journal
	}
	s.reportAs(report.Options{Format: format, Level: levelFor(r.Launch.Quiet)})
	networkErr := s.completeLaunch(r)
	run, err := stage0.Begin(&r.Launch)
	if err != nil {
		return errors.Join(invalid, err)
	}
	s.root = &run.Root
	if run.InheritsEnvironment() {
		r.Manifest.Options.Environment = os.LookupEnv
	}
	if run.WritesFiles() {
		// Only the full program can tell whether they are a workload's.
		err = s.requireWorkloads(run.Root)
	}
	if err == nil {
		err = errors.Join(invalid, networkErr, run.Check())
	}
	var code int
	if err == nil {
		code, err = s.compileAndStart(r, run)
	}
	run.Release()
	if err = s.resolve(err); err == nil {
		return ExitCode(run.End(code))
	}
	if !errors.As(err, new(ExitCode)) {
		run.Fail(err, func(file string) bool { return s.program.Workloads.IsOutput(run.Root.Path, file) })
	}
	return err
}

func levelFor(quiet bool) report.Level {
	if quiet {
		return report.Warning
	}
	return report.Info
}

// completeLaunch fills in the fields of r.Launch that no flag sets by itself.
func (s *Session) completeLaunch(r *RunRequest) (err error) {
	launch := &r.Launch
	for _, given := range r.Publish {
		launch.Publish = append(launch.Publish, given.Port)
	}
	launch.Root = s.rootFlag
	launch.Name = r.Manifest.Options.Name
	launch.Engine = cmp.Or(r.Engine, stage0.Auto)
	launch.IsCommand = r.Command != nil
	// As under docker, the output is the app's alone. A pull still shows its progress.
	launch.Quiet = launch.Quiet || r.image.isGiven()
	launch.ManifestOnStdin = slices.Contains(r.Manifest.Files, "-")
	launch.Operator = s.Operator
	launch.NeedsIsolation = func() bool { return s.needsIsolation(r) }
	launch.Images = s.Resolver(launch.Images.Mappings)
	launch.Extras = s.program.PodExtras
	launch.WorkloadClaims = s.program.Workloads.ClaimUses
	launch.Joiner = s.joiner()
	launch.PrepareHost = s.prepareHost
	launch.Warn = s.Report.Warn
	launch.Network, err = stage0.ChooseNetwork(r.Manifest.Network)
	return err
}

// needsIsolation reports whether the manifest asks for anything that plain
// processes cannot have. It prints nothing: the run itself reports any error.
func (s *Session) needsIsolation(r *RunRequest) bool {
	if len(r.Manifest.Files) == 0 {
		return false
	}
	r.Manifest.Options.Environment = os.LookupEnv
	compiled, err := s.compile(&r.Manifest, func(manifest.Problem) {})
	if err != nil {
		return needOf(err) != "" || errors.Is(err, loader.ErrApplication)
	}
	plain, err := stage0.Unisolated(r.Launch.Images.Mappings)
	return err != nil || compiled.Pod.Workload() != nil || compiled.Pod.WithoutIsolation(*plain) != nil
}

// compileAndStart returns when the pod or workload has ended or, if it is detached, has been set up.
func (s *Session) compileAndStart(r *RunRequest, run *stage0.Run) (code int, err error) {
	// The core holds a manifest's warnings until it knows that the full program will not print them again.
	var held []manifest.Problem
	warn := s.WarnOf
	if s.isCore() {
		warn = func(warning manifest.Problem) { held = append(held, warning) }
	}
	compiled, err := s.compileForRun(r, warn)
	if errors.Is(err, loader.ErrApplication) {
		return 0, s.runApplication(r, run)
	}
	if err == nil {
		err = checkPublicationNames(r.Publish, compiled.Pod)
	}
	if err == nil && compiled.Pod.Workload() != nil {
		if len(r.Manifest.Options.Command) > 0 {
			return 0, errors.New("a command after -- needs one pod, and this is a workload; use `podinit exec`")
		}
		if !run.Isolated {
			return 0, errors.New("a workload's pods need isolation, and --isolation is none; " +
				"run its pod template as a Pod")
		}
		return s.program.Commands.RunWorkload(s, r, run, compiled)
	}
	if err == nil {
		err = s.prepare(r, run, compiled.Pod)
	}
	if needOf(err) == "" {
		for _, warning := range held {
			s.WarnOf(warning)
		}
	}
	if err != nil {
		return 0, err
	}
	if r.Launch.Detach && !r.Launch.Remove {
		run.Options.Saved = s.saved(r, run, compiled)
	}
	if mode := run.Options.Console.Mode; mode.ReadsStdin() && mode.HasTerminal() {
		defer RawTerminal()()
	}
	if code, err = run.Start(compiled.Pod); err == nil && r.Launch.Detach {
		_, _ = fmt.Fprintln(s.Stdout, s.Address(compiled.Pod.Identity()))
	}
	return code, err
}

// prepare is run.Prepare, after what a manifest's pod has to settle with workloads: its name, and its claims.
func (s *Session) prepare(r *RunRequest, run *stage0.Run, pod *manifest.Pod) error {
	if r.Command != nil {
		return run.Prepare(pod)
	}
	key := pods.Locate(run.Root.Path, pod.Identity())
	if err := s.requireWorkload(run.Root, key); err != nil {
		return err
	}
	if len(pods.ClaimUses(pod, "pod/"+pod.Name)) > 0 {
		if err := s.requireWorkloads(run.Root); err != nil {
			return err
		}
	}
	if err := s.program.Workloads.FreeName(s, run.Root.Path, key); err != nil {
		return err
	}
	return run.Prepare(pod)
}

func (s *Session) compileForRun(r *RunRequest, warn func(manifest.Problem)) (*Compiled, error) {
	if r.Command != nil {
		pod, err := s.commandPod(r)
		return &Compiled{Pod: pod}, err
	}
	if words := r.Manifest.Options.Command; len(words) > 0 && words[0] == "" {
		return nil, errors.New("the command after -- is empty; its first word names the program")
	}
	compiled, err := s.compile(&r.Manifest, warn)
	if first := r.Manifest.Files[0]; errors.Is(err, fs.ErrNotExist) && looksLikeImage(first) {
		return nil, fmt.Errorf("%w; to run an image, write `podinit run --from %s`", err, first)
	}
	return compiled, err
}

// looksLikeImage tells the operand of a `docker run` from a file, even a mistyped one.
func looksLikeImage(name string) bool {
	if _, err := os.Stat(name); err == nil || name == "" || name == "-" || image.LooksLikePath(name) {
		return false
	}
	return strings.Contains(name, ":") || filepath.Ext(name) == ""
}

// commandPod is CommandPod for a request, which it checks first.
func (s *Session) commandPod(r *RunRequest) (*manifest.Pod, error) {
	if len(r.Command) == 0 || r.Command[0] == "" {
		return nil, errors.New("run needs a command after --, as in `podinit run -- sleep 1`")
	}
	if len(r.Launch.Images.Mappings) > 0 {
		return nil, errors.New("--image: a command after -- runs on podinit's own files; " +
			"to run it in an image, use --from")
	}
	opts, err := s.ManifestOptions(&r.Manifest)
	if err != nil {
		return nil, err
	}
	return CommandPod(r.Command, opts)
}

// CommandPod makes a pod of one app, which is named after the program unless the options name it.
func CommandPod(words []string, opts manifest.Options) (*manifest.Pod, error) {
	// The words need not be text, so they stay out of the manifest.
	const longestName = 40
	source := manifest.Source{
		File: fmt.Sprintf("%.*s", longestName, filepath.Base(words[0])),
		Text: []byte(`{"apps": [{"name": "main", "command": ["true"]}]}`),
	}
	pod, _, err := loader.Load([]manifest.Source{source}, opts, nil)
	if err != nil {
		return nil, err
	}
	app := pod.Apps[0]
	app.Name, app.Command = pod.Name, nil
	for _, word := range words {
		app.Command = append(app.Command, strings.ReplaceAll(word, "$", "$$"))
	}
	return pod, nil
}

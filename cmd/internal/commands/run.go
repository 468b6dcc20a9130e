package commands

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"podinit/controller"
	"podinit/internal/link"
	"podinit/manifest"
	"podinit/oci"
	"podinit/stage0"
	"podinit/stage0/pods"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "run a pod",
		ArgsUsage: "FILE... | - | BUNDLE_DIR | -- CMD [ARG...]",
		Description: `TERM or INT stops the pod gracefully, and a second INT kills it. HUP, USR1,
USR2, QUIT and WINCH go to the main apps. A command after -- gets podinit's stdio
and terminal, and every signal.

The exit code is the deciding app's, 128+N for signal N, 124 for a deadline,
125 for podinit's own errors, or 126 or 127 if a command cannot be run or found.

Examples:
  podinit run pod.json
  podinit run -- nginx -g "daemon off;"
  podinit run -d -p 8080:80 pod.json && podinit wait --for ready
  podinit run pod.yaml --timeout 10m --result result.json
  podinit run --net host -e PORT=8080 --log-format json pod.yaml
  podinit run pod.yaml configmap.yaml --image myapp:dev=oci:./build
  echo '{"apps": [{"name": "hi", "command": ["echo", "hi"]}]}' | podinit run -`,
		UseShortOptionHandling: true,
		Flags: append(
			append(manifestFlags(), imageFlags()...),
			isolationFlag(),
			&cli.BoolFlag{
				Name:               "interactive",
				Aliases:            []string{"i"},
				Usage:              "pass stdin on to the one main app",
				DisableDefaultText: true,
			},
			&cli.BoolFlag{
				Name:               "tty",
				Aliases:            []string{"t"},
				Usage:              "give the one main app a terminal",
				DisableDefaultText: true,
			},
			&cli.StringFlag{
				Name:  "engine",
				Usage: "start apps with `ENGINE`: auto, fast or libcontainer",
				Value: "auto",
			},
			&cli.StringFlag{
				Name:        "log-format",
				Usage:       "write apps' output as `FORMAT`: prefix, raw or json",
				DefaultText: "raw for one app, else prefix",
			},
			&cli.BoolFlag{
				Name:               "quiet",
				Aliases:            []string{"q"},
				Usage:              "say nothing but warnings and the closing report",
				DisableDefaultText: true,
			},
			&cli.StringFlag{Name: "result", Usage: "write the pod's final status, as JSON, to `FILE`"},
			&cli.StringFlag{Name: "events", Usage: "write events, as JSON lines, to `FILE`"},
			&cli.StringFlag{
				Name:        "termination-log",
				Usage:       "write the closing report to `FILE`",
				DefaultText: ownTerminationLog + ", if it exists or podinit is PID 1",
			},
			&cli.StringSliceFlag{
				Name:    "publish",
				Aliases: []string{"p"},
				Usage:   "forward a host port to the pod, given as `[IP:]HOST:POD[/udp]`",
			},
			&cli.BoolFlag{
				Name:               "detach",
				Aliases:            []string{"d"},
				Usage:              "print the pod's name and return, once it is set up",
				DisableDefaultText: true,
			},
			&cli.BoolFlag{Name: "rm", Usage: "keep no status or logs once the pod ends", DisableDefaultText: true},
			rootFlag(),
		),
		Action: func(c *cli.Context) error {
			if c.String("log-format") == "json" {
				stderr := c.App.ErrWriter
				c.App.ErrWriter = jsonMessages{stderr, "info"}
				// What is written after this is the error that is returned.
				defer func() { c.App.ErrWriter = jsonMessages{stderr, "error"} }()
			}
			code, err := runPod(c)
			if err == nil {
				return exitCode(code)
			}
			return err
		},
	}
}

const ownTerminationLog = "/dev/termination-log"

// chooseTerminationLog passes over a default that cannot be written.
func chooseTerminationLog(c *cli.Context) string {
	if c.IsSet("termination-log") {
		return c.String("termination-log")
	}
	if os.Getpid() == 1 {
		// As the kubelet's, it is open to apps of any user.
		if file, err := os.OpenFile(ownTerminationLog, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			_, _ = file.Chmod(0o666), file.Close()
		}
	}
	if unix.Access(ownTerminationLog, unix.W_OK) != nil {
		return ""
	}
	return ownTerminationLog
}

func runPod(c *cli.Context) (code int, err error) {
	isolated, err := isIsolated(c)
	if err != nil {
		return 0, err
	}
	var launcher *stage0.Launcher
	if isolated {
		if err := prepareHost(c); err != nil {
			return 0, err
		}
		launcher = stage0.NewLauncher()
		defer launcher.Close()
	}
	opts := stage0.Options{
		Engine: oci.Fast, Quiet: c.Bool("quiet"), Detach: c.Bool("detach"), Remove: c.Bool("rm"),
		Colour: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb",
		Result: c.String("result"), Events: c.String("events"), TerminationLog: chooseTerminationLog(c),
		Warn: func(err error) { _, _ = fmt.Fprintln(c.App.ErrWriter, "podinit: warning:", err) },
	}
	// A container's PID 1 leaves its image as it is.
	if isolated || namesRoot(c) || os.Getpid() != 1 {
		opts.Root = stateRoot(c)
	}
	if runsCommand(c) {
		opts.Quiet, opts.Remove = true, opts.Remove || !opts.Detach && !c.IsSet("name")
	}
	name := c.String("name")
	defer func() { code = serviceExitCode(code, opts.Root, name) }()
	defer func() {
		if err != nil && !errors.As(err, new(exitCode)) {
			reportFailure(name, opts, err)
		}
	}()
	engine, engineErr := choice(c, "engine", "auto", string(oci.Fast), string(oci.Libcontainer))
	if engine != "auto" {
		opts.Engine = oci.Engine(engine)
	}
	if c.IsSet("log-format") {
		opts.LogFormat, err = choice(c, "log-format", "prefix", "raw", "json")
	}
	if opts.Root == "" && namesRoot(c) {
		err = errors.Join(err, errors.New("--root: is empty; name a directory"))
	}
	if !isolated {
		err = errors.Join(err, CheckUnisolatedFlags(c))
	}
	var portErr error
	opts.Publish, portErr = parsePublished(c.StringSlice("publish"))
	if err = errors.Join(engineErr, portErr, err); err != nil {
		return 0, err
	}
	pod, runWorkload, err := loadOperands(c)
	switch {
	case err != nil:
		return 0, err
	case runWorkload != nil && !isolated:
		return 0, errors.New("a workload's pods need isolation, and --isolation is none; run its pod template as a Pod")
	case runWorkload != nil:
		return runWorkload(opts)
	}
	console, err := chooseConsole(c, pod, isolated)
	if err != nil {
		return 0, err
	}
	name = pod.Name
	opts.Begun = func() { notifyWhenReady(opts.Root, pod.Name) }
	if opts.LogFormat == "" {
		opts.LogFormat = "prefix"
		if len(pod.Apps) == 1 {
			opts.LogFormat = "raw"
		}
	}
	config, err := loadConfig(c)
	if err != nil {
		return 0, err
	}
	opts.Confinement, opts.Records = config.Confinement, config.Records
	if !isolated {
		defer shareKeys(console)()
		return runUnisolated(c, pod, &config, opts, console)
	}
	if err := chooseNetwork(c, config.Network, &opts); err != nil {
		return 0, err
	}
	if err := refuseTemporaryClaims(c, pod); err != nil {
		return 0, err
	}
	// Once before any pull, and again with what the images have added.
	if err := config.Admit(pod); err != nil {
		return 0, err
	}
	if opts.Leases, err = resolveImages(c, opts.Root, pod); err != nil {
		return 0, err
	}
	if err := config.Admit(pod); err != nil {
		return 0, err
	}
	opts.Console = console
	opts.WorkloadClaims = func() []pods.ClaimUse { return controller.ClaimUses(opts.Root) }
	defer shareKeys(console)()
	if code, err = launcher.Run(pod, opts); err == nil && opts.Detach {
		_, _ = fmt.Fprintln(c.App.Writer, pod.Name)
	} else if err != nil && os.Getpid() == 1 && !c.IsSet("isolation") && !strings.Contains(err.Error(), "--isolation") {
		err = fmt.Errorf("%w; --isolation none runs the apps as plain processes", err)
	}
	return code, err
}

// reportFailure spares the files of a workload whose controller is down, on which nobody holds a lock.
func reportFailure(name string, opts stage0.Options, err error) {
	for _, file := range []*string{&opts.Result, &opts.Events, &opts.TerminationLog} {
		if controller.IsOutput(opts.Root, *file) {
			*file = ""
		}
	}
	stage0.ReportFailure(name, opts, err)
}

func loadOperands(c *cli.Context) (pod *manifest.Pod, runWorkload func(stage0.Options) (int, error), err error) {
	if runsCommand(c) {
		pod, err = commandPod(c)
		return pod, nil, err
	}
	return loadForRun(c)
}

func shareKeys(console link.Console) (restore func()) {
	if console.Mode.ReadsStdin() && console.Mode.HasTerminal() {
		return rawTerminal()
	}
	return func() {}
}

package commands

import (
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"podinit/controller"
	"podinit/image"
	"podinit/manifest"
	"podinit/oci"
	"podinit/policy"
	"podinit/stage0"
)

func workloadCommands() []*cli.Command {
	return []*cli.Command{applyCommand(), scaleCommand(), rolloutCommand(), {
		Name: controller.Command, Hidden: true, Flags: []cli.Flag{rootFlag()},
		Action: func(c *cli.Context) error {
			return controller.Detached(stateRoot(c), c.Args().First())
		},
	}}
}

// loadForRun reads the operands. For a workload it returns no pod, but what runs the workload.
func loadForRun(c *cli.Context) (pod *manifest.Pod, runWorkload func(stage0.Options) (int, error), err error) {
	if pod, err = loadPod(c, false); err != nil {
		return nil, nil, err
	} else if sample := pod; sample.Workload() != nil {
		return nil, func(opts stage0.Options) (int, error) { return startWorkload(c, sample, opts) }, nil
	}
	if err = controller.FreeName(stateRoot(c), pod.Name); errors.Is(err, controller.ErrRunning) {
		err = nameInUse(c, err)
	}
	return pod, nil, err
}

// nameInUse keeps the error from --result and the like, which the name's holder may be writing.
func nameInUse(c *cli.Context, err error) error {
	_, _ = fmt.Fprintln(c.App.ErrWriter, "podinit:", err)
	return exitCode(policy.CodeInternal)
}

func startWorkload(c *cli.Context, sample *manifest.Pod, opts stage0.Options) (code int, err error) {
	r, err := workloadRequest(c, sample)
	if err != nil {
		return 0, err
	}
	r.Interactive, r.TTY = c.Bool("interactive"), c.Bool("tty")
	r.Detach, r.Remove, r.Quiet, r.LogFormat = opts.Detach, opts.Remove, opts.Quiet, opts.LogFormat
	r.Result, r.Events, r.TerminationLog, r.Stdout = opts.Result, opts.Events, opts.TerminationLog, c.App.Writer
	code, err = controller.Run(r)
	if errors.Is(err, controller.ErrRunning) {
		return 0, nameInUse(c, err)
	}
	if err == nil && opts.Detach {
		_, _ = fmt.Fprintln(c.App.Writer, sample.Workload().Name)
	}
	return code, interruption(c, err)
}

func warnTo(c *cli.Context) func(error) {
	return func(err error) { _, _ = fmt.Fprintln(c.App.ErrWriter, "podinit: warning:", err) }
}

func workloadRequest(c *cli.Context, sample *manifest.Pod) (controller.Request, error) {
	session := fetchSession(c)
	r := controller.Request{
		Root:         stage0.Root{Path: stateRoot(c)},
		Sample:       sample,
		Images:       image.Resolver{Mappings: c.StringSlice("image"), Warn: session.Warn, Fetch: session},
		Config:       c.String("config"),
		NetworkGiven: c.IsSet("net"),
		Warn:         warnTo(c),
	}
	r.Root.Given = slices.ContainsFunc(c.Lineage(), func(level *cli.Context) bool {
		return level.Command != nil && level.IsSet("root")
	})
	var errs [6]error
	r.Sources, errs[0] = readSources(c)
	r.Manifest, errs[1] = manifestOptions(c)
	r.Manifest.Workloads = true
	r.Manifest.Warn = func(warning manifest.Problem) { printWarnings(c, manifest.Problems{warning}) }
	r.Network, errs[2] = stage0.ChooseNetwork(c.String("net"))
	r.Publish, errs[3] = parsePublished(c.StringSlice("publish"))
	if c.IsSet("engine") {
		r.Engine, errs[4] = choice(c, "engine", "auto", string(oci.Fast), string(oci.Libcontainer))
	}
	_, errs[5] = loadConfig(c)
	return r, errors.Join(errs[:]...)
}

package commands

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"podinit/controller"
	"podinit/image"
	"podinit/internal/systemd"
	"podinit/manifest"
	"podinit/oci"
	"podinit/policy"
	"podinit/stage0"
)

func workloadCommands() []*cli.Command {
	return []*cli.Command{applyCommand(), scaleCommand(), rolloutCommand(), {
		Name: controller.Command, Hidden: true, Flags: []cli.Flag{rootFlag()},
		Action: func(c *cli.Context) error {
			return controller.Detached(c.Args().First(), controllerHost(c, stateRoot(c)))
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
	switch namesake := controller.Find(stateRoot(c), pod.Name); {
	case namesake == nil:
	case namesake.Ended():
		err = namesake.Remove()
	case namesake.Orphaned() && namesake.Remove() == nil:
	default:
		err = nameInUse(
			c,
			fmt.Errorf(
				"a workload named %s is already running; stop it, or give this pod another name with --name",
				pod.Name,
			),
		)
	}
	return pod, nil, err
}

// nameInUse keeps the error from --result and the like, which the name's holder may be writing.
func nameInUse(c *cli.Context, err error) error {
	_, _ = fmt.Fprintln(c.App.ErrWriter, "podinit:", err)
	return exitCode(policy.CodeInternal)
}

func startWorkload(c *cli.Context, sample *manifest.Pod, opts stage0.Options) (code int, err error) {
	name := sample.Workload().Name
	settings := controller.Settings{Attached: !opts.Detach, Remove: opts.Remove}
	for flag, file := range map[string][2]*string{
		"result": {&opts.Result, &settings.Result}, "events": {&opts.Events, &settings.Events}, "termination-log": {&opts.TerminationLog, &settings.TerminationLog},
	} {
		switch given := *file[0]; {
		case given == "" || !opts.Detach:
			*file[1] = given
		case given == "-" || given == "/dev/stdout" || given == "/dev/stderr":
			return 0, fmt.Errorf("--%s: a detached workload has no stdout or stderr; name a file", flag)
		case strings.HasPrefix(given, "/dev/fd/") || strings.HasPrefix(given, "/proc/self/"):
			return 0, fmt.Errorf("--%s: a detached workload inherits no descriptor; name a file or a FIFO", flag)
		default:
			*file[1], _ = filepath.Abs(given)
		}
	}
	running, err := findAttended(c, name)
	if err == nil && running != nil && !running.Ended() {
		err = fmt.Errorf("a workload named %s %w", name, controller.ErrRunning)
	}
	if err == nil {
		code, err = createWorkload(c, sample, settings, opts)
	}
	if errors.Is(err, controller.ErrRunning) {
		return 0, nameInUse(
			c,
			fmt.Errorf("%w; `podinit apply` changes it, and --name gives this one another name", err),
		)
	}
	if err == nil && opts.Detach {
		_, _ = fmt.Fprintln(c.App.Writer, name)
	}
	return code, err
}

// createWorkload returns when a detached workload has begun, or an attached one has ended.
func createWorkload(
	c *cli.Context,
	sample *manifest.Pod,
	settings controller.Settings,
	opts stage0.Options,
) (code int, err error) {
	change, release, err := prepareChange(c, sample, settings)
	if err != nil {
		return 0, err
	}
	defer release()
	root, err := filepath.Abs(stateRoot(c))
	if err != nil {
		return 0, err
	} else if !settings.Attached {
		return 0, controller.Spawn(root, change.Workload.Name, change)
	}
	host := controllerHost(c, root)
	host.Begun, host.LogFormat, host.Quiet, host.Stdout, host.Stderr = release, opts.LogFormat, opts.Quiet, c.App.Writer, os.Stderr
	if systemd.Listening() {
		host.Changed = tellSystemd(change.Workload)
	}
	final, err := controller.Run(change.Workload.Name, change, host)
	if err != nil {
		return 0, err
	}
	return *final.ExitCode, nil
}

// tellSystemd has a Job count as started at once, and any other workload when it is available.
func tellSystemd(w *manifest.Workload) func(*controller.Report) {
	ready := sync.OnceFunc(systemd.Ready)
	return func(r *controller.Report) {
		if r.Settled || w.Job != nil {
			ready()
		}
	}
}

// prepareChange finds the images, and holds them until release is called. The flags
// that are given replace those of settings.
func prepareChange(
	c *cli.Context,
	sample *manifest.Pod,
	settings controller.Settings,
) (change *controller.Change, release func(), err error) {
	w := sample.Workload()
	err = errors.Join(refuseFlags(c, w), refuseTemporaryClaims(c, sample), readSettings(c, sample, &settings))
	if err != nil {
		return nil, nil, err
	}
	// The controller asks again, with what the images have added.
	if _, err := prepareReplica(c.App, sample, settings); err != nil {
		return nil, nil, err
	}
	leases, err := resolveImages(c, stateRoot(c), sample)
	if err != nil {
		return nil, nil, err
	}
	w.Template.KeepImages(sample)
	return &controller.Change{Workload: w, Template: w.Template, Settings: settings}, sync.OnceFunc(func() {
		for _, lease := range leases {
			_ = lease.Close()
		}
	}), nil
}

func refuseFlags(c *cli.Context, w *manifest.Workload) (faults error) {
	refuse := func(flag string, when bool, why string) {
		if when {
			faults = errors.Join(faults, fmt.Errorf("--%s: cannot be used with a %s, %s", flag, w.Kind, why))
		}
	}
	refuse("interactive", c.Bool("interactive"), "whose pods have no stdin")
	refuse("tty", c.Bool("tty"), "whose pods have no terminal")
	refuse("hold", c.Bool("hold"), "which waits for a failed pod to end")
	refuse(
		"timeout",
		c.IsSet("timeout") && w.Job == nil,
		"which has no end; `podinit rollout status --timeout` bounds a wait for it",
	)
	return faults
}

func readSettings(c *cli.Context, sample *manifest.Pod, settings *controller.Settings) (err error) {
	if c.IsSet("config") {
		if settings.Config, err = lastingConfigPath(c.String("config")); err != nil {
			return err
		}
	}
	var engineErr, networkErr error
	if c.IsSet("engine") {
		settings.Engine, engineErr = choice(c, "engine", "auto", string(oci.Fast), string(oci.Libcontainer))
	}
	settings.Network, networkErr = requestedNetwork(c)
	settings.NetworkByFlag = c.String("net") != autoNetwork
	ports, portErr := parsePublished(c.StringSlice("publish"))
	if len(ports) > 0 {
		settings.Publish = nil
	}
	for _, port := range ports {
		given := manifest.Published{
			HostIP:   port.HostIP,
			HostPort: port.HostPort,
			Protocol: port.Protocol,
			Target:   manifest.PortRef(strconv.Itoa(port.ContainerPort)),
		}
		for _, earlier := range settings.Publish {
			if earlier.Address() == given.Address() {
				portErr = errors.Join(portErr, fmt.Errorf("--publish: %s is given twice", given.Address()))
			}
		}
		settings.Publish = append(settings.Publish, given)
	}
	if sample.HostNetwork && len(settings.Publish) > 0 {
		portErr = errors.Join(
			portErr,
			errors.New("--publish: the pods are on the host's network, so their ports are the host's already"),
		)
	}
	kindErr := readKindSettings(withSettings(c.App, *settings), sample.Workload(), &settings.KindSettings)
	return errors.Join(engineErr, networkErr, portErr, kindErr)
}

// lastingConfigPath returns a path at which the controller can read the operator's file
// again for each pod. A pipe would be empty by then, and an empty file has no rules.
func lastingConfigPath(name string) (string, error) {
	path, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	info, err := os.Stat(path)
	if err != nil {
		// The attempt to read it says what is wrong.
		return path, nil
	}
	// A descriptor's name, such as /dev/stdin, means another file in the controller.
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_MAGICLINKS,
	})
	if err == nil {
		_ = unix.Close(fd)
	}
	if errors.Is(err, unix.ELOOP) || !info.Mode().IsRegular() {
		return "", fmt.Errorf("--config: a workload reads %s again for each pod, so it must be a regular file", name)
	}
	return path, nil
}

func controllerHost(c *cli.Context, root string) controller.Host {
	images := sync.OnceValues(func() (*image.Store, error) { return image.Open(root, image.Options{}) })
	return controller.Host{
		Root: root, Machine: thisMachine(), Stdout: io.Discard,
		Prepare: func(pod *manifest.Pod, settings controller.Settings) (stage0.Options, error) {
			return prepareReplica(c.App, pod, settings)
		},
		Lease: func(id string) (*os.File, error) {
			store, err := images()
			if err != nil {
				return nil, err
			}
			held, err := store.Find(id)
			if err != nil {
				return nil, err
			}
			return held.Lease, nil
		},
	}
}

// withSettings is the command line that the settings stand for.
func withSettings(app *cli.App, settings controller.Settings) *cli.Context {
	flags := flag.NewFlagSet("settings", flag.ContinueOnError)
	flags.String("net", cmp.Or(settings.Network, autoNetwork), "")
	flags.String("config", "", "")
	if settings.Config != "" {
		_ = flags.Set("config", settings.Config)
	}
	return cli.NewContext(app, flags, nil)
}

// prepareReplica reads the operator's file anew for each pod, as `run` does.
func prepareReplica(app *cli.App, pod *manifest.Pod, settings controller.Settings) (opts stage0.Options, err error) {
	c := withSettings(app, settings)
	config, err := loadConfig(c)
	if err != nil {
		return opts, err
	}
	opts = stage0.Options{Engine: oci.Fast, Confinement: config.Confinement, Records: config.Records}
	if settings.Engine == string(oci.Libcontainer) {
		opts.Engine = oci.Libcontainer
	}
	return opts, errors.Join(chooseNetwork(c, config.Network, &opts), config.Admit(pod))
}

// findAttended gives nil if there is no such workload.
func findAttended(c *cli.Context, name string) (*controller.Workload, error) {
	w := controller.Find(stateRoot(c), name)
	if w == nil {
		return nil, nil
	}
	if err := cmp.Or(w.Err(), attend(c, w)); err != nil {
		return nil, err
	}
	w = w.Again()
	if w == nil {
		return nil, nil
	}
	return w, w.Err()
}

// attend gives a workload whose controller was killed a new one. If the workload was
// in the foreground, attend also waits for its end. It may execute podinit again.
func attend(c *cli.Context, w *controller.Workload) error {
	if !w.Orphaned() {
		return nil
	}
	if err := adopt(c, w); err != nil {
		return err
	}
	if w.Settings().Attached {
		// Its pods began to stop when its launcher died. The next question meets any error again.
		_, _ = w.AwaitEnd()
	}
	return nil
}

// adopt starts a controller for a workload that has none. It may execute podinit again.
func adopt(c *cli.Context, w *controller.Workload) error {
	// The workload's own operator's file says where its pods go.
	host := withSettings(c.App, w.Settings())
	root, err := filepath.Abs(stateRoot(c))
	if err == nil {
		err = errors.Join(os.Setenv(rootVariable, root), prepareHost(host))
	}
	if err == nil {
		err = controller.Spawn(root, w.Name, nil)
	}
	if errors.Is(err, controller.ErrRunning) {
		return nil
	}
	return err
}

// attending tries again for as long as the controller is killed under it.
func attending(c *cli.Context, w *controller.Workload, ask func() error) error {
	return retryUnattended(ask, func() error { return attend(c, w) })
}

// adopting is attending for a question that has a time limit, and so cannot wait for the workload's end.
func adopting(c *cli.Context, w *controller.Workload, ask func() error) error {
	return retryUnattended(ask, func() error { return adopt(c, w) })
}

func retryUnattended(ask, revive func() error) error {
	for {
		if err := ask(); !errors.Is(err, controller.ErrOrphaned) {
			return err
		}
		if err := revive(); err != nil {
			return err
		}
	}
}

package commands

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"podinit/image"
	"podinit/internal/link"
	"podinit/internal/rootless"
	"podinit/manifest"
	"podinit/oci"
	"podinit/stage0"
)

func isolationFlag() cli.Flag {
	return &cli.StringFlag{
		Name:  "isolation",
		Value: "auto",
		Usage: "`MODE`: pod (namespaces and cgroups), none (plain processes), " +
			"or auto, which is none for `-- COMMAND` and for a container's entrypoint whose manifest needs no isolation",
	}
}

func isIsolated(c *cli.Context) (bool, error) {
	mode, err := choice(c, "isolation", "auto", "pod", "none")
	switch {
	case mode != "auto":
		return mode == "pod", err
	case runsCommand(c):
		return false, nil
	case !isEntrypoint() || rootless.Begun():
		return true, nil
	default:
		// A container's privileges alone never change how its apps run.
		return oci.MayIsolate() && needsIsolation(c), nil
	}
}

// unisolated is nil unless --isolation is none.
func unisolated(c *cli.Context) (*manifest.Unisolated, error) {
	if mode, err := choice(c, "isolation", "auto", "pod", "none"); mode != "none" {
		return nil, err
	}
	return ownRootImages(c)
}

func ownRootImages(c *cli.Context) (*manifest.Unisolated, error) {
	isOwnRoot, err := image.MappedToOwnRoot(c.StringSlice("image"))
	return &manifest.Unisolated{IsOwnRoot: isOwnRoot}, err
}

func CheckUnisolatedFlags(c *cli.Context) (faults error) {
	for _, flag := range []struct {
		name  string
		given bool
	}{
		{"detach", c.Bool("detach")}, {"engine", c.String("engine") != "auto"}, {"publish", c.IsSet("publish")},
		{"net", !slices.Contains([]string{"auto", "host"}, c.String("net"))},
	} {
		if flag.given {
			faults = errors.Join(
				faults,
				fmt.Errorf(
					"--%s needs isolation, and --isolation is none; leave it out, or give --isolation pod",
					flag.name,
				),
			)
		}
	}
	return faults
}

func runUnisolated(
	c *cli.Context,
	pod *manifest.Pod,
	config *operatorConfig,
	opts stage0.Options,
	console link.Console,
) (int, error) {
	images, err := ownRootImages(c)
	if err = errors.Join(err, config.CheckUnisolated()); err != nil {
		return 0, err
	}
	if err := pod.WithoutIsolation(*images); err != nil {
		return 0, err
	}
	here := stage0.InProcess{Console: console, AnyName: runsCommand(c) && !c.IsSet("name")}
	// A command in podinit's place says for itself when it is ready.
	if !console.Mode.Direct() {
		here.Begun = func(root string) { notifyWhenReady(root, pod.Name) }
		here.Ready = readyNotifier(pod.Name)
	}
	if !namesRoot(c) {
		here.FallbackRoots = stage0.FallbackRoots(os.Geteuid())
	}
	// An entrypoint leaves its image as it is.
	if !namesRoot(c) && isEntrypoint() {
		opts.Root = ""
	}
	boundRuntime()
	if err := reservePids(len(pod.Apps), console.Mode.Wrapped()); err != nil {
		return 0, err
	}
	return here.Run(pod, opts)
}

func namesRoot(c *cli.Context) bool {
	return os.Getenv(rootVariable) != "" ||
		slices.ContainsFunc(
			c.Lineage(),
			func(level *cli.Context) bool { return level.Command != nil && level.IsSet("root") },
		)
}

// containerRoot is where a pod without isolation has had to keep its state, or "".
// It is for the commands that operate a pod, which `podman exec` may run as root
// whoever PID 1 is.
func containerRoot(c *cli.Context) string {
	commandIs := func(names ...string) bool {
		return slices.ContainsFunc(c.Lineage(), func(level *cli.Context) bool {
			return level.Command != nil && slices.Contains(names, level.Command.Name)
		})
	}
	if commandIs("run") && isEntrypoint() {
		// Even to look for a namesake in the usual root would make that, in the image.
		if isolated, _ := isIsolated(c); !isolated {
			return stage0.FallbackRoots(os.Geteuid())[0]
		}
	}
	if commandIs("run", "image", "apply") {
		return ""
	}
	root := stage0.FallbackRootInUse(os.Geteuid())
	if root != "" || os.Geteuid() != 0 {
		return root
	}
	// Of the other users, only that of PID 1 is trusted to name a pod for root.
	status, _ := os.ReadFile("/proc/1/status")
	_, ids, _ := strings.Cut(string(status), "\nUid:\t")
	id, _, _ := strings.Cut(ids, "\t")
	if uid, _ := strconv.Atoi(id); uid != 0 {
		return stage0.FallbackRootInUse(uid)
	}
	return ""
}
